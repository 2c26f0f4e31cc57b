"""What the lives of gangs and Reservations share: a queue, and placeholders to look after."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from muster.api.duration import format_duration
from muster.api.names import Reason, Why
from muster.engine.admission.judge import Judge
from muster.engine.explain.words import in_words
from muster.engine.groups.heirs import Heirs
from muster.engine.groups.holdings import FIRST_BACK_OFF, Holdings
from muster.engine.groups.homes import Homes
from muster.engine.groups.progress import Progress
from muster.engine.groups.setbacks import Setbacks
from muster.engine.launch.launcher import Launcher
from muster.engine.launch.rounds import BINDINGS_PER_SECOND
from muster.engine.model.ask import Demand, Seated
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang, Group, Reservation
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Seat, Stage
from muster.engine.model.queues import Queue, QueueMarks
from muster.engine.model.settings import Settings
from muster.engine.state.agenda import Agenda
from muster.engine.state.claim_users import names_a_claim
from muster.engine.state.controls import Controls
from muster.engine.state.ledger import Ledger
from muster.engine.state.native_quota import NativeQuotas
from muster.engine.state.outbox import Outbox
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.state.templates import Templates
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.gatherings import ScaleUp

G = TypeVar("G", bound=Group)
_PLACEHOLDER_BIND_TIMEOUT = 60.0
_NODE_START_TIMEOUT = 300.0
_NODE_WATCH_LAG = 5.0


class Life(Struct, Generic[G], eq=False):
    settings: Settings
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    choices: QueueChoices
    templates: Templates
    native_quotas: NativeQuotas
    ledger: Ledger
    launcher: Launcher
    asks: Asks
    judge: Judge
    holdings: Holdings
    heirs: Heirs
    progress: Progress
    homes: Homes
    controls: Controls
    setbacks: Setbacks

    def step(self, group: G) -> None:
        group.wake_at, group.why = math.inf, None
        self.agenda.reviews.discard(group.ref.namespace, group)
        self.progress.forget(group)
        self.setbacks.review(group)
        self._tend_places(group)
        self.reconcile(group)
        self._file_claims(group)
        for place in (*group.places, *group.heirs) if not group.unrecorded else ():
            if place.requested_at is None or (place.to_lift and place.uid):
                self.launcher.create(place)
        self._track_scale_up(group)
        reason = group.why.reason if group.why and group.infeasible else None
        if group.why and reason and reason != group.announced:
            self.outbox.warn(group, "Infeasible", group.why.message)
        group.announced = reason
        self.progress.note(group)
        self.clock.alarm(group, group.wake_at, self.agenda.review)

    @abstractmethod
    def reconcile(self, group: G, /) -> None:
        """Bring what it asks for and holds in line with its object and its members."""

    @abstractmethod
    def roll_back(self, group: G, /) -> None:
        """Let go of what is held in vain, now that the rest cannot be had."""

    def is_owed_places(self, group: G, /) -> bool:
        """Whether a placeholder that is not yet bound stands for a place that it has had."""
        if isinstance(group, Gang):
            return group.opened or group.one_by_one
        return isinstance(group, Reservation) and len(group.places) + len(group.claimants) <= (
            group.promised
        )

    def give_way(self, group: G) -> bool:
        held = len(group.places)
        self.roll_back(group)
        if len(group.places) < held:
            self.asks.withdraw(group)
        return group not in self.asks.of

    def usable_queue(self, group: G, marks: QueueMarks) -> Queue | None:
        """Return its queue, or set the reason why it cannot use one."""
        queue, group.why = self.choices.choose(group, marks)
        if self.settings.observe:
            group.why = Why(Reason.QUEUE_PAUSED, "Muster is in observe mode, and holds nothing")
        elif not self.choices.namespace_of(group).managed:
            message = f"namespace {group.ref.namespace} is not managed by Muster"
            group.why = Why(Reason.QUEUE_NOT_ALLOWED, message)
        if group.why:
            return None
        # Handing over a place that another queue paid for would take this one past its limits.
        self.holdings.release(p for p in group.places if p.queue and p.queue is not queue)
        return queue

    def impossibility(
        self, group: G, seats: Sequence[Seat], queue: Queue, unknown: Sequence[Seat] = ()
    ) -> Why | None:
        cause = self.judge.impossibility(seats, queue, group.user, unknown)
        group.unfit = (seats, unknown) if cause else ((), ())
        return in_words(cause, group.noun, queue) if cause else None

    def lacks_native_quota(self, group: G, to_create: Sequence[Seat]) -> bool:
        needed = Demand.of(to_create).total
        if shortfall := self.native_quotas.shortfall(group.ref.namespace, needed):
            group.why = Why(Reason.WAITING_FOR_QUOTA, shortfall)
        return bool(shortfall)

    def hold(self, group: G, queue: Queue, seated: Seated) -> None:
        peers = list({(seat.role, seat.shape): seat for seat, _ in seated}.values())
        for seat, node in seated:
            if place := self.holdings.draft(group, seat, queue, node):
                place.peers = peers
        self._track_scale_up(group)

    def placeholder_failed(
        self, group: G, message: str, reason: Reason = Reason.WAITING_FOR_NODES
    ) -> None:
        if group.retry_at <= self.clock.now:
            self.outbox.warn(group, "PlaceholderFailed", message)
            self.holdings.back_off(group, Why(reason, message))
        self.roll_back(group)
        self.agenda.touch(group)

    def note_lost_plan(self, group: G, parts: int) -> None:
        """Planning again at once is right when a node is taken now and then, but not for ever."""
        now = self.clock.now
        group.lost_plans = [*(at for at in group.lost_plans if at > now - FIRST_BACK_OFF), now]
        if len(group.lost_plans) > 4 * parts:
            self.placeholder_failed(
                group, "other pods keep taking the nodes that were planned for it"
            )

    def _file_claims(self, group: G) -> None:
        users = self.templates.claims.users
        if users.keys and group.named_queue:
            waiting = [pod for pod in group.members if pod.stage is Stage.WAITING]
            users.charge_to(waiting, group.named_queue, group.user)
            if isinstance(group, Gang):
                users.set_apart(filter(names_a_claim, waiting), group.infeasible)

    def _tend_places(self, group: G) -> None:
        allowed = _PLACEHOLDER_BIND_TIMEOUT + len(group.placeholders) / BINDINGS_PER_SECOND
        for place in (place for place in group.places if not place.released):
            node = self.ledger.nodes.by_name.get(place.node_name or place.pinned_to)
            lost = node is not None and not self._may_stay(group, place, node)
            taken = place.unschedulable and not place.node_name and self.ledger.overfull(place)
            if node and (lost or taken) and (place.node_name or self.is_owed_places(group)):
                cause = "the node no longer suits it" if lost else "another pod took the room"
                self.outbox.place_lost(group, node.name, cause)
            if node and lost and _is_new_there(place) and not _may_be_stale(node, place):
                # The next would be bound there too.
                self.setbacks.fail(group, _misplaced(node))
            if taken:
                self.note_lost_plan(group, len(group.placeholders))
            if place.released:
                continue
            if (
                lost
                or taken
                or place.group != group.ref
                or self.agenda.is_due(group, place.kept_until)
            ):
                self.holdings.release([place])
                continue
            if place.node_name or place.to_lift or place.requested_at is None or not node:
                continue
            if self.launcher.rounds.is_hidden(place):
                # Renewed early, so that it has time to bind once its room shows.
                place.requested_at = self.clock.now
                self.agenda.is_due(group, self.clock.now + allowed / 2)
            elif self.agenda.is_due(group, place.requested_at + allowed):
                self.holdings.release([place])
                cause = place.unschedulable or "kube-scheduler has not reported on it"
                message = f"a placeholder was not bound to node {node.name}: {cause}"
                self.placeholder_failed(group, message)

    def _may_stay(self, group: G, place: Placeholder, node: Node) -> bool:
        """A bound place waits for its node to finish starting, but not for ever."""
        if node.accepts(place.shape.rules):
            place.starting_since, place.settled_in = None, True
            return True
        if place.node_name and node.accepts_once_started(place.shape.rules):
            allowed = _NODE_START_TIMEOUT
        elif _is_new_there(place) and _may_be_stale(node, place):
            allowed = _NODE_WATCH_LAG
        else:
            return False
        place.starting_since = place.starting_since or self.clock.now
        return not self.agenda.is_due(group, place.starting_since + allowed)

    def _track_scale_up(self, group: G) -> None:
        unbound = [place for place in group.places if not place.pinned_to and not place.node_name]
        queue = group.named_queue
        if not unbound or queue is None:
            self.asks.gatherings.set_scale_up(group, None)
            return
        self.asks.gatherings.set_scale_up(group, ScaleUp(Demand.of(unbound), queue))
        since, count = min(place.admitted_at for place in unbound), len(unbound)
        timeout = format_duration(queue.policy.scale_up_timeout)
        if self.agenda.is_due(group, since + queue.policy.scale_up_timeout):
            self.holdings.release(unbound)
            message = f"no node came for {count} placeholders in {timeout} (scaleUpTimeout)"
            self.placeholder_failed(group, message)
        elif group.why is None:
            message = f"{count} placeholders wait up to {timeout} for the autoscaler's nodes"
            group.why = Why(Reason.WAITING_FOR_NODES, message)


def _is_new_there(place: Placeholder) -> bool:
    return not (place.pinned_to or place.settled_in)


def _may_be_stale(node: Node, place: Placeholder) -> bool:
    """kube-scheduler can bind to a new node before our own watch shows it, or shows it ready."""
    return not node.present or node.accepts(place.shape.rules._replace(any_health=True))


def _misplaced(node: Node) -> str:
    return (
        f"a placeholder was bound to node {node.name}, which does not suit the pods that it stands "
        "for. If admission gives them a toleration, state that in the template or the role"
    )
