"""What PodGroups and Reservations share: members, one ask, and places held by placeholders."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from muster.api.duration import format_duration, format_time
from muster.api.names import Reason
from muster.api.objects import Metadata
from muster.engine.asks import Ask, Demand, Rank
from muster.engine.decisions import Notice, Record, Release
from muster.engine.explain import Explainer
from muster.engine.gathering import ScaleUp
from muster.engine.granter import Granter
from muster.engine.launch import BINDINGS_PER_SECOND, Launcher
from muster.engine.nodes import Node
from muster.engine.pod import HolderRef, Placeholder, Pod, Seat, Stage, Why, arrivals
from muster.engine.queues import Queue
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

LOOK_AGAIN = 2.0  # for waits that no event of the holder's own ends
_FIRST_BACK_OFF = 10.0
_LONGEST_BACK_OFF = 600.0
_PLACEHOLDER_BIND_TIMEOUT = 60.0


class Parts(NamedTuple):
    world: World
    waitlist: Waitlist
    launcher: Launcher
    granter: Granter
    explainer: Explainer


class Holder(ABC):
    """It exists while its object does, or while any pod names it."""

    kind: ClassVar[str]
    noun: str

    def __init__(self, parts: Parts, namespace: str, name: str, uid: str) -> None:
        self.world, self.waitlist, self.launcher, self.granter, self.explainer = parts
        self.ref = HolderRef(self.kind, namespace, name, uid)
        self.key = f"{namespace}/{name}"
        self.metadata = Metadata()
        self.arrival = next(arrivals)
        self.members: dict[Pod, None] = {}
        self.placeholders: dict[Placeholder, None] = {}
        self.named_queue: Queue | None = None
        self.ask: Ask | None = None
        self.why: Why | None = None  # why it is not asking
        self.invalid = ""
        self.never_preempts = False
        self.attempts = 0
        self.retry_at = 0.0
        self.setback = Why(Reason.WAITING_FOR_TURN, "its last attempt was rolled back")
        self.unrecorded = 0
        self._losses: list[float] = []
        self._wake_at = math.inf
        self._announced: Reason | None = None

    def touch(self) -> None:
        self.world.stale_holders[self] = None

    def step(self) -> None:
        self._wake_at = math.inf
        self.why = None
        self._tend_places()
        self._reconcile()
        self._write_drafts()
        self._track_scale_up()
        self._announce()
        self.world.clock.alarm(self, self._wake_at, Holder.touch)

    @abstractmethod
    def _reconcile(self) -> None: ...

    @abstractmethod
    def granted(self, seats: Sequence[Seat], nodes: Sequence[Node | None]) -> None: ...

    @abstractmethod
    def roll_back(self) -> None:
        """Let go of what is held in vain, now that the rest cannot be had."""

    def give_way(self) -> bool:
        held = len(self.places)
        self.roll_back()
        if len(self.places) < held:
            self.withdraw()
        return self.ask is None

    def explain(self) -> Why | None:
        """Say why it waits; None if it has what it asked for."""
        if self.why or not self.ask:
            return self.why
        return self.explainer.explain(self.ask)

    def dissolve(self) -> None:
        """Hold nothing and ask for nothing. Running members stay as they are."""
        self.withdraw()
        self.release(self.places)
        for pod in self.members:
            self.waitlist.withdraw_alone(pod)
            if pod.stage is Stage.GRANTED:
                self.launcher.revoke(pod)

    def is_due(self, moment: float) -> bool:
        """Whether this moment has come; if not, step again when it does."""
        if moment > self.world.clock.now:
            self._wake_at = min(self._wake_at, moment)
        return moment <= self.world.clock.now

    def record(self) -> None:
        self.unrecorded += 1
        self.world.decisions.append(Record(self.ref))

    def notice(self, reason: str, message: str, warning: bool = False) -> None:
        self.world.decisions.append(Notice(self.ref, reason, message, warning))

    def usable_queue(self, name: str) -> Queue | None:
        """Return its queue, or set the reason why it cannot use one."""
        namespace = self.world.namespaces[self.ref.namespace]
        queue = self.world.queues.named(name or namespace.queue)
        self.world.depend(self, queue)
        if self.world.settings.observe:
            self.why = Why(Reason.QUEUE_PAUSED, "Muster is in observe mode, and holds nothing")
        elif not namespace.managed:
            message = f"namespace {namespace.name} is not managed by Muster"
            self.why = Why(Reason.QUEUE_NOT_ALLOWED, message)
        else:
            self.why = self.world.queues.refusal(queue, namespace)
        return None if self.why else queue

    def request(
        self,
        seats: Sequence[Seat],
        queue: Queue,
        since: float,
        *,
        rank: Rank | None = None,
        partial: bool = False,
    ) -> None:
        ask = self.ask
        wanted = (queue, partial, [s for s in seats if isinstance(s, Pod)], Demand.of(seats))
        if ask and (ask.queue, ask.partial, ask.pods, ask.demand) == wanted:
            return
        self.withdraw()
        self.ask = Ask(seats, queue, since, self.arrival, self)
        self.ask.rank, self.ask.partial = rank, partial
        self.waitlist.submit(self.ask)

    def withdraw(self) -> None:
        if self.ask:
            self.waitlist.withdraw(self.ask)
            self.ask = None

    def back_off(self, cause: Why) -> None:
        self.setback = cause
        pause = min(_FIRST_BACK_OFF * 2 ** min(self.attempts, 10), _LONGEST_BACK_OFF)
        self.attempts += 1
        self.retry_at = self.world.clock.now + pause
        self.record()

    def backing_off(self) -> bool:
        if self.is_due(self.retry_at):
            return False
        self.withdraw()
        self.why = Why(
            self.setback.reason,
            f"backing off until {format_time(self.retry_at)} after attempt {self.attempts}: "
            f"{self.setback.message}",
        )
        return True

    def placeholder_failed(self, cause: Why) -> None:
        if self.retry_at <= self.world.clock.now:
            self.notice("PlaceholderFailed", cause.message, warning=True)
            self.back_off(cause)
        self.roll_back()
        self.touch()

    @property
    def places(self) -> list[Placeholder]:
        """The placeholders that still hold a place."""
        return [place for place in self.placeholders if not place.released and not place.leaving]

    def draft(self, seat: Seat, queue: Queue, node: Node | None) -> Placeholder:
        """Charge a place now. Its pod is created at the end of the step, unless it is taken."""
        seed = f"{self.ref.uid}/{self.world.clock.now}/{next(arrivals)}"
        suffix = hashlib.blake2s(seed.encode(), digest_size=5).hexdigest()
        name = f"{self.ref.name[:40].rstrip('.-')}-place-{suffix}"
        place = Placeholder(self.ref.namespace, name, self.ref)
        place.stand_for(seat)
        place.requests = seat.shape.requests
        place.admitted_queue = queue.name
        place.admitted_at = self.world.clock.now
        place.pinned_to = node.name if node else ""
        place.application = self.application
        self.placeholders[place] = None
        self.world.pods[place.key] = place
        self.world.ledger.charge(place, queue, node)
        if node:
            self.launcher.pressing.add(place)
        return place

    def draft_all(self, seats: Sequence[Seat], queue: Queue, nodes: Sequence[Node | None]) -> None:
        peers = list({(seat.role, seat.shape): seat for seat in seats}.values())
        for seat, node in zip(seats, nodes, strict=True):
            self.draft(seat, queue, node).peers = peers
        self._track_scale_up()

    @property
    def application(self) -> str:
        return ""

    def release(self, places: Iterable[Placeholder]) -> None:
        for place in places:
            place.released = True
            if place.requested_at is None:
                place.gone = True
                self.world.ledger.release(place)
                self.world.touch(place)
            else:
                self.world.ledger.note_leaving(place)
                self.world.decisions.append(Release(place))

    def _tend_places(self) -> None:
        nodes = self.world.nodes
        for place in self.places:
            if place.released:
                continue
            node = nodes.by_name.get(place.node_name or place.pinned_to)
            lost = node is not None and not node.accepts(place.shape.rules)
            taken = (
                place.unschedulable and not place.node_name and self.world.ledger.overfull(place)
            )
            if taken:
                self.note_lost_plan(len(self.placeholders))
            if place.released:
                continue
            if lost or taken or place.holder != self.ref or self.is_due(place.kept_until):
                self.release([place])
            elif node and not place.node_name and self._is_late(place):
                self.release([place])
                cause = place.unschedulable or "kube-scheduler has not reported on it"
                message = f"a placeholder was not bound to node {node.name}: {cause}"
                self.placeholder_failed(Why(Reason.WAITING_FOR_NODES, message))

    def note_lost_plan(self, parts: int) -> None:
        """Planning again at once is right when a node is taken now and then, but not for ever."""
        now = self.world.clock.now
        self._losses = [moment for moment in self._losses if moment > now - _FIRST_BACK_OFF]
        self._losses.append(now)
        if len(self._losses) > 4 * parts:
            message = "other pods keep taking the nodes that were planned for it"
            self.placeholder_failed(Why(Reason.WAITING_FOR_NODES, message))

    def _is_late(self, place: Placeholder) -> bool:
        allowed = _PLACEHOLDER_BIND_TIMEOUT + len(self.placeholders) / BINDINGS_PER_SECOND
        return place.requested_at is not None and self.is_due(place.requested_at + allowed)

    def _write_drafts(self) -> None:
        for place in self.places if not self.unrecorded else ():
            if place.requested_at is None:
                self.launcher.create(place)

    def _track_scale_up(self) -> None:
        unbound = [place for place in self.places if not place.pinned_to and not place.node_name]
        queue = self.named_queue
        if not unbound or queue is None:
            self.waitlist.gatherings.set_scale_up(self, None)
            return
        self.waitlist.gatherings.set_scale_up(self, ScaleUp(Demand.of(unbound), queue))
        since = min(place.admitted_at for place in unbound)
        timeout = format_duration(queue.policy.scale_up_timeout)
        if self.is_due(since + queue.policy.scale_up_timeout):
            self.release(unbound)
            message = f"no node came for {len(unbound)} placeholders in {timeout} (scaleUpTimeout)"
            self.placeholder_failed(Why(Reason.WAITING_FOR_NODES, message))
        elif self.why is None:
            message = f"{len(unbound)} placeholders wait up to {timeout} for the autoscaler's nodes"
            self.why = Why(Reason.WAITING_FOR_NODES, message)

    @property
    def infeasible(self) -> bool:
        return bool(self.why and self.why.reason in (Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER))

    def _announce(self) -> None:
        reason = self.why.reason if self.why and self.infeasible else None
        if self.why and reason and reason != self._announced:
            self.notice("Infeasible", self.why.message, warning=True)
        self._announced = reason
