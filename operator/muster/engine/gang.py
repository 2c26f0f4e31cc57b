"""A PodGroup: admitted whole, started whole, and then kept supplied."""

import math
from collections import Counter
from collections.abc import Sequence

from muster.api import crds, names
from muster.api.duration import parse_duration, parse_time
from muster.api.names import Reason
from muster.api.quantity import Resources, parse_resources
from muster.engine.asks import REPAIR, Demand
from muster.engine.declaration import Declaration
from muster.engine.feasibility import exceeds_quota, infeasibility
from muster.engine.gang_timeout import Patience
from muster.engine.handover import goes_stepwise, in_flight, pair_up
from muster.engine.holder import LOOK_AGAIN, Holder, Parts
from muster.engine.nodes import Node
from muster.engine.pod import BLANK, Pod, Seat, Stage, Why
from muster.engine.queues import Queue
from muster.engine.reservation import Reservation
from muster.engine.roster import AGE, Roster, role_of
from muster.engine.spare import SPARE_ROLE, spare_seats
from muster.engine.supply import fill_places, keep_places, supply
from muster.engine.templates import role_seat


class Gang(Holder):
    kind = "PodGroup"
    noun = "gang"

    def __init__(self, parts: Parts, namespace: str, name: str, uid: str) -> None:
        super().__init__(parts, namespace, name, uid)
        self.spec = crds.PodGroupSpec()
        self.reservation: Reservation | None = None
        self.patience = Patience(self)
        self.admitted_at: float | None = None
        self.started_at: float | None = None
        self.opened = False  # a member has been lifted, so the admission cannot be undone
        self.done: Counter[str] = Counter()  # members that have succeeded, by role
        self.owed = 0  # places of its Reservation that it has been promised
        self.wanted = 0  # places there that later work may no longer take
        self.declaration = Declaration(self)
        self._total: Resources = {}
        self._vacated: list[tuple[Pod, str]] = []
        self._found: Counter[str] = Counter()
        self._restored = False
        self._had_its_turn = False

    def observe(self, view: crds.PodGroup) -> None:
        if not self.metadata.uid:
            status = view.status
            self.admitted_at = parse_time(status.admitted_at) if status.admitted_at else None
            self.started_at = parse_time(status.started_at) if status.started_at else None
            self.retry_at = parse_time(status.retry_at) if status.retry_at else 0.0
            self.attempts = status.attempts
            self.done[""] = status.succeeded
            self.patience.restore(status)
            self._restored = self.admitted_at is not None
        self.metadata, self.spec, self.invalid = view.metadata, view.spec, ""
        try:
            self.patience.timeout = parse_duration(view.spec.timeout)
            self._total = parse_resources(view.spec.min_resources)
            for role in view.spec.roles:
                role_seat(self.world, role, self.ref.namespace, {}, 0)
        except ValueError as error:
            self.invalid = str(error)

    @property
    def application(self) -> str:
        return next((pod.application for pod in self.members), "")

    @property
    def one_by_one(self) -> bool:
        return self.started_at is not None or self.patience.released

    def roster(self) -> Roster:
        return Roster(self.spec, self.members, self.places, {} if self.one_by_one else self.done)

    def member_ended(self, pod: Pod) -> None:
        """Called while the pod still has its charge."""
        if pod.charge is None or pod.stage is not Stage.LIFTED:
            return
        if pod.phase == "Succeeded" and not pod.leaving:
            self.done[role_of(pod, self.spec)] += 1
        elif pod.charge.node and self.admitted_at is not None and not pod.evicted:
            self._vacated.append((pod, pod.charge.node.name))

    def found_succeeded(self, pod: Pod) -> None:
        """It ended before this operator started."""
        if self._restored and pod.admitted_queue and pod.admitted_at >= (self.admitted_at or 0):
            self._found[role_of(pod, self.spec)] += 1

    def granted(self, seats: Sequence[Seat], nodes: Sequence[Node | None]) -> None:
        queue, self.ask = self.named_queue, None
        assert queue is not None
        pods = [seat for seat in seats if isinstance(seat, Pod)]
        by_proxy = None in nodes or any(goes_stepwise(self.world, pod) for pod in pods)
        held = []
        for seat, node in zip(seats, nodes, strict=True):
            if isinstance(seat, Pod) and not by_proxy:
                self.launcher.grant(seat, queue, node)
                self.launcher.pressing.add(seat)
            else:
                held.append((seat, node))
        self.launcher.unsteer_later(pods if by_proxy else ())
        self.draft_all([seat for seat, _ in held], queue, [node for _, node in held])
        for place in self.places:
            if place.role == SPARE_ROLE and place.kept_until == math.inf:
                scale_up = queue.policy.scale_up_timeout if not place.pinned_to else 0
                place.kept_until = place.admitted_at + scale_up + self.patience.timeout
        if self.admitted_at is None:
            self._admit(f"{len(seats)} places in queue {queue.name}")
        self.touch()

    def roll_back(self) -> None:
        if self.admitted_at is not None and not self._has_opened() and not self.one_by_one:
            self.reset()

    def _has_opened(self) -> bool:
        since = (self.admitted_at or 0) - 1  # stored times have whole seconds
        self.opened = self.opened or any(
            pod.stage is Stage.LIFTED and pod.admitted_at >= since for pod in self.members
        )
        return self.opened

    def reset(self) -> None:
        """Go back to waiting for the whole minimum."""
        self.dissolve()
        self.admitted_at = self.started_at = self.patience.stalled_since = None
        self.opened, self.owed = False, 0
        self.record()
        self.touch()

    def start(self) -> None:
        self.started_at, self.patience.stalled_since = self.world.clock.now, None
        self.attempts, self.retry_at, self.owed = 0, 0.0, 0
        self.withdraw()
        self.release(place for place in self.places if place.kept_until == math.inf)
        self.record()
        self.touch()

    def why_waiting(self, pod: Pod) -> Why:
        if self.one_by_one and self.reservation and not self.why:
            return self.reservation.why_waiting(pod)
        why = self.explain()
        if why and not (self.ask and self.opened and pod not in self.ask.seats):
            return why
        message = f"gang {self.ref.name} is starting; this pod follows once the others are bound"
        return Why(Reason.WAITING_FOR_TURN, message)

    def _reconcile(self) -> None:
        vacated, self._vacated, self.wanted = self._vacated, [], 0
        queue = self._open()
        if queue is None:
            self.roll_back()
            self.dissolve()
            if self.ref.uid and not self.one_by_one and not self.world.settings.observe:
                self._watch_without_queue()
            return
        if self._restored:
            self._resume(queue)
        if vacated and not self.reservation:
            keep_places(self, queue, vacated)
        roster = self.roster()
        if self.declaration.is_outlived(roster):
            self.why = Why(Reason.WAITING_FOR_MEMBERS, "its PodGroup is being renewed for this run")
            self.declaration.retire()
        elif self.patience.failed:
            self.patience.keep_failing(roster)
        elif self.one_by_one:
            self.withdraw()
            supply(self, queue, roster)
        elif self.admitted_at is None:
            self._apply(queue, roster)
        else:
            self._bring_up(queue, roster)
        self.declaration.retire_if_abandoned()

    def _watch_without_queue(self) -> None:
        """Members that were lifted before it lost its queue must still start whole or go."""
        roster = self.roster()
        if self.admitted_at is None:
            self.patience.finish_rollback(roster)
        elif roster.bound:
            self.start()
        else:
            self.patience.watch_start(roster)

    def _open(self) -> Queue | None:
        first = min(self.members, key=AGE, default=None)
        if (not self.ref.uid or self.invalid) and not self.world.settings.observe:
            problem = f"is invalid: {self.invalid}" if self.invalid else self.declaration.declare()
            self.why = Why(Reason.WAITING_FOR_MEMBERS, f"PodGroup {self.ref.name} {problem}")
            return None
        if self.reservation:
            self.world.depend(self, self.reservation.queue)
            if self.reservation.queue is None and first:
                self.why = self.reservation.why_waiting(first)
            return self.reservation.queue
        label = first.labels.get(names.QUEUE_LABEL, "") if first else ""
        preferred = self.metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION) or (
            first.preferred_queue if first else ""
        )
        return self.usable_queue(
            self.spec.queue or label or self.world.preferred(self, self.ref, preferred)
        )

    def _resume(self, queue: Queue) -> None:
        """After a restart, take up the plan that the members' nominations record."""
        self._restored, self._had_its_turn = False, True
        deleted, self.done = self.done.total() - self._found.total(), self._found
        roster = Roster(self.spec, self.members, self.places, self.done)
        for role in roster.minimum:  # status has only their number, not their roles
            credit = max(min(deleted, roster.shortage(role) - len(roster.ready[role])), 0)
            self.done[role] += credit
            deleted -= credit
        self.done[""] += max(deleted, 0)
        roster = self.roster()
        for role in roster.minimum if not self.reservation and not self.one_by_one else ():
            nominated = [pod for pod in roster.ready[role] if pod.nominated]
            for pod in nominated[: roster.shortage(role)]:
                node = self.world.nodes.by_name.get(pod.nominated)
                if node and not self.waitlist.gatherings.lacking_quota(queue, pod.requests, None):
                    self.launcher.grant(pod, queue, node)
        for place in self.places:
            place.application = self.application
            self.world.touch(place)

    def _admit(self, where: str) -> None:
        self.admitted_at, self.patience.stalled_since = self.world.clock.now, None
        self._had_its_turn = self.patience.rolling_back = False
        self.record()
        self.notice("Admitted", f"holding {where}")

    def _seats(self, roster: Roster) -> tuple[list[Seat], Counter[str]]:
        priority = roster.live[0].shape.priority if roster.live else 0
        templates = {}
        for role in (role for role in self.spec.roles if role.resources is not None):
            labels = {names.POD_GROUP_LABEL: self.ref.name, names.ROLE_LABEL: role.name}
            templates[role.name] = role_seat(self.world, role, self.ref.namespace, labels, priority)
        return roster.seats(templates)

    def _apply(self, queue: Queue, roster: Roster) -> None:
        if places := self.places:
            self.release(places)
            roster = self.roster()
        seats, unknown = self._seats(roster)
        if not unknown and not self.reservation:
            seats += spare_seats(self._total, [*roster.staged(Stage.LIFTED), *seats])
        self.why = self._impossibility(queue, seats, unknown.total())
        if self.why is None and (unknown or not roster.live):
            missing = unknown if roster.live else Counter({"": self.spec.minimum})
            message = roster.describe_missing(missing) if roster.live else self._no_pods()
            self.why = Why(Reason.WAITING_FOR_MEMBERS, message)
        if not self.patience.may_ask(roster) or self._lacks_native_quota(seats):
            self.withdraw()
        elif not seats:
            self._admit("the places of its running members")
            self.touch()
        elif self.reservation:
            self._apply_to(self.reservation, queue, seats, roster)
        else:
            since = roster.live[0].created
            rank = (REPAIR, since, self.arrival) if self._had_its_turn else None
            self.request(seats, queue, since, rank=rank)

    def _impossibility(self, queue: Queue, seats: list[Seat], unknown: int) -> Why | None:
        if self.reservation:
            needed, places = len(seats) + unknown, self.reservation.spec.replicas
            name = self.reservation.ref.name
            message = f"this gang needs {needed} places, but Reservation {name} has only {places}"
            return Why(Reason.WAITING_FOR_RESERVATION, message) if needed > places else None
        # Of a pod that does not exist yet, all that is known is that it counts as one.
        blanks = [Seat(BLANK, self.ref.namespace, {})] * unknown
        return exceeds_quota(Demand.of(seats + blanks), queue, self.noun) or (
            infeasibility(self.world, seats, queue, self.noun) if seats else None
        )

    def _no_pods(self) -> str:
        return f"0 of {self.spec.minimum} pods exist; nothing is held until the first one does"

    def _lacks_native_quota(self, seats: Sequence[Seat]) -> bool:
        unborn = [seat for seat in seats if not isinstance(seat, Pod)]
        if not unborn or self.reservation:
            return False
        needed = Demand.of(unborn * 2).total
        if shortfall := self.world.native_quotas.shortfall(self.ref.namespace, needed):
            self.why = Why(Reason.WAITING_FOR_QUOTA, shortfall)
        return bool(shortfall)

    def _apply_to(
        self, reservation: Reservation, queue: Queue, seats: Sequence[Seat], roster: Roster
    ) -> None:
        places, pods, name = reservation.offered(self), roster.entrants, reservation.ref.name
        paired = {pod for pod, _ in pair_up(self.world, pods, places)}
        refusal = reservation.entry_refusal(roster.live[0])
        if len(places) >= len(seats) and len(paired) == len(pods) and not refusal:
            self._admit(f"{len(seats)} places in Reservation {name}")
            self.owed = len(seats)
            self.touch()
        elif len(places) < len(seats) and not any(map(reservation.excess, pods)):
            overtaking_ends = roster.live[0].created + queue.policy.overtake_for
            self.wanted = len(seats) if self.is_due(overtaking_ends) and not refusal else 0
            message = (
                f"this gang needs {len(seats)} places, and Reservation {name} has "
                f"{len(places)} of {reservation.spec.replicas} free"
            )
            self.why = Why(Reason.WAITING_FOR_RESERVATION, message)
        else:
            unpaired = next((pod for pod in pods if pod not in paired), roster.live[0])
            self.why = reservation.why_waiting(unpaired)
            if refusal:
                self.is_due(self.world.clock.now + LOOK_AGAIN)

    def _bring_up(self, queue: Queue, roster: Roster) -> None:
        """Between the admission and the moment when every role has its minimum bound."""
        if roster.bound:
            self.start()
            return
        granted = [pod for pod in roster.staged(Stage.GRANTED) if pod.launch is None]
        if not self._has_opened():
            whole = roster.live and (self.reservation or roster.covered)
            # With no placeholders to wait for, the launch checks the plan soon enough.
            if not whole or (self.placeholders and not all(map(self.launcher.plan_holds, granted))):
                self._had_its_turn = True
                self.note_lost_plan(1)
                self.reset()
                return
            if self.unrecorded:
                return
            for pod in granted:
                self.launcher.steer_to_plan(pod)
            if not all(place.node_name for place in self.places):
                return
            # Those that survived a rollback may be all the pods there are.
            self.opened = not (roster.staged(Stage.GRANTED) or roster.entrants)
        elif not roster.live and not roster.leaving:
            self.reset()
            return
        fill_places(self, queue, roster, granted)
        if self.placeholders or self.reservation or roster.places or self.admitted_at is None:
            roster = self.roster()
        self.owed = sum(map(roster.shortage, roster.minimum)) if self.reservation else 0
        seats, _ = self._seats(roster)
        if self.opened and seats and not self.reservation and not self.backing_off():
            since = self.admitted_at or 0.0
            self.request(seats, queue, since, rank=(REPAIR, since, self.arrival))
        else:
            self.withdraw()
        if self.opened:
            self._admit_extras(queue, roster)
        if self.admitted_at is not None and (self.opened or not in_flight(roster.live)):
            self.patience.watch_start(roster)

    def _admit_extras(self, queue: Queue, roster: Roster) -> None:
        """One of them may be what creates the missing pods, so it cannot wait for those."""
        secure = roster.covered and not in_flight(roster.live) and not self.reservation
        entrants = set(roster.entrants)
        for pod in (pod for ready in roster.ready.values() for pod in ready):
            if secure and pod not in entrants:
                self.waitlist.submit_alone(pod, queue)
            else:
                self.waitlist.withdraw_alone(pod)
