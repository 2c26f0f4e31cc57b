"""A gang applies for its minimum, is brought up whole, and is then kept supplied."""

import math
from collections import Counter
from collections.abc import Sequence

from muster.api import crds, names
from muster.api.duration import parse_duration
from muster.api.names import Reason, Why
from muster.api.quantity import parse_resources
from muster.engine.admission.granter import Granter
from muster.engine.groups.declarations import Declarations
from muster.engine.groups.handover import Handover, in_flight
from muster.engine.groups.holdings import describe_pause
from muster.engine.groups.life import Life
from muster.engine.groups.offers import Offers, excess, offered
from muster.engine.groups.other_flavors import OtherFlavors
from muster.engine.groups.roster import AGE, Roster
from muster.engine.groups.runs import Runs, restore
from muster.engine.groups.sizing import Sizing
from muster.engine.groups.spare import SPARE_ROLE, spare_seats
from muster.engine.groups.supply import Supply
from muster.engine.groups.timeouts import Timeouts
from muster.engine.model.ask import REPAIR, Ask, Demand, Seated
from muster.engine.model.group import Gang, Reservation, State
from muster.engine.model.pod import BLANK, Pod, Seat, Stage
from muster.engine.model.queues import Queue, QueueMarks


class GangLife(Life[Gang]):
    granter: Granter
    handover: Handover
    offers: Offers
    sizing: Sizing
    runs: Runs
    timeouts: Timeouts
    supply: Supply
    declarations: Declarations
    other_flavors: OtherFlavors

    def observe(self, gang: Gang, view: crds.PodGroup) -> None:
        if not gang.metadata.uid:
            restore(gang, view)
        gang.metadata, gang.spec, gang.invalid = view.metadata, view.spec, ""
        try:
            gang.timeout = parse_duration(view.spec.timeout)
            limit = view.spec.ready_timeout
            gang.ready_timeout = math.inf if limit is None else parse_duration(limit)
            gang.min_resources = parse_resources(view.spec.min_resources)
            for role in view.spec.roles:
                parse_resources(role.resources or {})
        except ValueError as error:
            gang.invalid = str(error)

    def reconcile(self, gang: Gang) -> None:
        vacated, gang.vacated, gang.wanted = gang.vacated, [], 0
        roster, resumed = self._take_stock(gang), gang.restored
        if (queue := self._queue_of(gang)) is None:
            self._wait_for_a_queue(gang)
            return
        if gang.members:
            gang.last_queue = queue.name
        if roster.live and gang.state is State.WAITING and not any(roster.admitted.values()):
            gang.user = roster.live[0].user
        if resumed:
            self.homes.settle(gang, queue, roster)
            self._resume(gang, queue, roster)
        if not gang.reservation and self.supply.tend_heirs(gang, queue):
            roster = Roster(gang)
        if vacated and not gang.reservation and gang.admitted_at and gang.state is not State.ENDED:
            # A placeholder must not take the ResourceQuota that the replacement needs.
            both = Demand.of([pod for pod, _ in vacated] * 2).total
            if not self.native_quotas.shortfall(gang.ref.namespace, both):
                self.supply.keep_places(gang, queue, vacated)
        roster = Roster(gang) if resumed or vacated else roster
        if self.homes.settle(gang, queue, roster):
            roster = Roster(gang)
        if self.declarations.is_outlived(gang, roster):
            gang.why = Why(Reason.WAITING_FOR_MEMBERS, "its PodGroup is being renewed for this run")
            self.declarations.retire(gang)
            return
        match gang.state:
            case State.WAITING:
                self._apply(gang, queue, roster)
            case State.ADMITTED:
                self._bring_up(gang, queue, roster)
            case State.BOUND | State.RUNNING | State.REPAIRING | State.RELEASED:
                self.supply.keep_supplied(gang, queue, roster)
                self.timeouts.watch_run(gang, roster)
            case State.ENDED if roster.live:
                self.runs.begin_next(gang, roster)
            case State.FAILED:
                self.timeouts.keep_failing(gang, roster)
        self.declarations.retire_if_abandoned(gang)

    def _take_stock(self, gang: Gang) -> Roster:
        """Bring its minimum and its state up to date with its members."""
        if gang.restored and gang.found_done is not gang.done:
            _credit_successes(gang)
        roster = Roster(gang)
        self.sizing.resize(gang, roster)
        self.runs.follow(gang, roster)
        unfinished = gang.state is State.ENDED and gang.done.total() < gang.minimum.total()
        gang.expects_pods = unfinished and self.sizing.expects_pods(gang)
        return roster

    def granted(self, gang: Gang, queue: Queue, seated: Seated) -> None:
        pods = [seat for seat, _ in seated if isinstance(seat, Pod)]
        held = seated
        if any(node is None for _, node in seated) or any(map(self.handover.goes_stepwise, pods)):
            self.launcher.nominations.clear_later(pods)
        else:
            held = [(seat, node) for seat, node in seated if not isinstance(seat, Pod)]
            for seat, node in seated:
                if isinstance(seat, Pod) and self.granter.grant(seat, queue, node):
                    self.launcher.need_their_node.add(seat)
        self.hold(gang, queue, held)
        for place in gang.places:
            if place.role == SPARE_ROLE and place.kept_until == math.inf:
                scale_up = queue.policy.scale_up_timeout if not place.pinned_to else 0
                place.kept_until = place.admitted_at + scale_up + gang.timeout
        if gang.state is State.WAITING:
            gang.granted_count, gang.granted_sizes = len(seated), {}
            gang.note_granted(seat for seat, _ in seated)
            self.runs.admit(gang, f"{len(seated)} places in queue {queue.name}")
        self.agenda.touch(gang)

    def roll_back(self, gang: Gang) -> None:
        if gang.state is State.ADMITTED and not self.runs.has_opened(gang):
            self.runs.reset(gang)

    def why_waiting(self, gang: Gang, pod: Pod) -> Why:
        if gang.failed:
            message = f"{gang.failed}. It is {describe_pause(gang)}; then this pod fails too"
            return Why(Reason.WAITING_FOR_MEMBERS, message)
        if gang.one_by_one and gang.reservation and not gang.why:
            return self.offers.why_waiting(gang.reservation, pod)
        if (leader := gang.followers.get(pod)) and (why := self.offers.explainer.why(leader)):
            return Why(why.reason, f"pod {leader.name} of its gang goes first: {why.message}")
        why, ask = self.offers.explainer.why(gang), self.asks.of.get(gang)
        if why and not (ask and gang.opened and pod not in ask.seats):
            return why
        message = f"gang {gang.ref.name} is starting; this pod follows once the others are bound"
        return Why(Reason.WAITING_FOR_TURN, message)

    def _queue_of(self, gang: Gang) -> Queue | None:
        first = min(gang.members, key=AGE, default=None)
        invalid = gang.invalid or self.templates.unknown_class(gang.spec.roles)
        if (not gang.ref.uid or invalid) and not self.settings.observe:
            problem = f"is invalid: {invalid}" if invalid else self.declarations.declare(gang)
            gang.why = Why(Reason.WAITING_FOR_MEMBERS, f"PodGroup {gang.ref.name} {problem}")
            return None
        if reservation := gang.reservation:
            self.choices.set(gang, reservation.queue)
            if reservation.queue is None and first:
                gang.why = self.offers.why_waiting(reservation, first)
            return reservation.queue
        # With its pods, the label that named its queue is gone.
        marks = (
            first.queue_marks if first else QueueMarks(label=gang.last_queue if gang.runs else "")
        )
        preferred = (
            gang.metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION) or marks.preferred
        )
        # A run keeps its queue, whichever of its members is the oldest by now.
        in_a_run = gang.admitted_at is not None and gang.state is not State.ENDED
        namespace = self.choices.namespace_of(gang)
        keeps = in_a_run and self.choices.tree.is_usable(gang.last_queue, namespace)
        label = gang.last_queue if keeps else marks.label
        return self.usable_queue(gang, QueueMarks(gang.spec.queue, label, preferred))

    def _wait_for_a_queue(self, gang: Gang) -> None:
        """Members that were lifted before it lost its queue must still be whole or go."""
        self.roll_back(gang)
        self.holdings.dissolve(gang)
        if not gang.ref.uid or self.settings.observe:
            return
        roster = Roster(gang)
        if gang.state is State.ENDED and roster.live:
            self.runs.begin_next(gang, roster)
        elif gang.one_by_one:
            self.timeouts.watch_run(gang, roster)
        elif gang.state is not State.ADMITTED:
            self.timeouts.finish_rollback(gang, roster)
        elif roster.bound:
            self.runs.start(gang)
        else:
            self.timeouts.watch_start(gang, roster)

    def _resume(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        """After a restart, take up the plan that the members' nominations record."""
        gang.restored, gang.had_its_turn = False, gang.state is State.ADMITTED
        gang.note_granted(roster.staged(Stage.LIFTED))
        for role in roster.minimum if gang.had_its_turn and not gang.reservation else ():
            nominated = [pod for pod in roster.ready[role] if pod.nominated]
            for pod in nominated[: roster.shortage(role)]:
                if node := self.ledger.nodes.by_name.get(pod.nominated):
                    self.granter.grant(pod, queue, node)
        for place in gang.places:
            place.application = gang.application
            self.agenda.touch(place)

    def _templates(self, gang: Gang, roster: Roster) -> dict[str, Seat]:
        priority, templates = roster.live[0].shape.priority if roster.live else 0, {}
        for role in (role for role in gang.spec.roles if role.resources is not None):
            labels = {names.POD_GROUP_LABEL: gang.ref.name, names.ROLE_LABEL: role.name}
            seat = self.templates.role_seat(role, gang.ref.namespace, labels, priority)
            templates[role.name] = seat.shaped(seat.shape.avoiding(gang.avoided))
        return templates

    def _seats(self, gang: Gang, queue: Queue, roster: Roster) -> tuple[list[Seat], Counter[str]]:
        templates = self._templates(gang, roster)
        seats, unknown = roster.seats(templates)
        if gang.is_local:
            self.templates.claims.let_bear([seat for seat in seats if isinstance(seat, Pod)])
        if gang.is_local and templates:
            seats = [s if isinstance(s, Pod) else s.shaped(s.shape) for s in seats]
            for seat, shape in zip(seats, self.homes.shapes(gang, queue, seats), strict=True):
                seat.shape = seat.shape if isinstance(seat, Pod) else shape
        return seats, unknown

    def _request(
        self, gang: Gang, seats: list[Seat], queue: Queue, since: float, first: bool
    ) -> None:
        first &= len(seats) <= gang.granted_count and all(map(gang.was_granted, seats))
        rank = (REPAIR, since, gang.arrival) if first else None
        ask = Ask(gang, seats, Demand.of(seats), queue, since, rank, self)
        ask.precedence = gang.spec.priority or max((p.precedence for p in ask.pods), default=0)
        self.holdings.request(ask)

    def _apply(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        if places := gang.places:
            self.holdings.release(places)
            roster = Roster(gang)
        if withheld := self.controls.of_gang(gang, next(iter(roster.live), None), queue):
            gang.why, gang.stalled_since, gang.had_its_turn = withheld, None, False
            gang.was_held = True
            self.asks.withdraw(gang)
            self.timeouts.finish_rollback(gang, roster)
            return
        seats, unknown = self._seats(gang, queue, roster)
        if not unknown and not gang.reservation:
            seats += spare_seats(gang.min_resources, [*roster.staged(Stage.LIFTED), *seats])
        gang.why = self._impossibility(gang, queue, seats, unknown.total())
        if gang.why is None and (unknown or not roster.live):
            gang.why = Why(Reason.WAITING_FOR_MEMBERS, roster.describe_missing(unknown))
        wait = self.native_quotas.waits.get(gang.ref)
        if wait and (wait.aside or ((unknown or not roster.live) and not gang.infeasible)):
            gang.why = wait.why
            if wait.patient:
                gang.stalled_since = None
                self.asks.withdraw(gang)
                return
        # A placeholder and the pod that claims it are both charged for a moment.
        unborn = [] if gang.reservation else [s for s in seats if not isinstance(s, Pod)] * 2
        if not self.timeouts.may_ask(gang, roster) or self.lacks_native_quota(gang, unborn):
            self.asks.withdraw(gang)
        elif not seats:
            self.runs.admit(gang, "the places of its running members")
        elif gang.reservation:
            self._apply_to(gang.reservation, gang, queue, seats, roster)
        else:
            self._request(gang, seats, queue, roster.live[0].created, gang.had_its_turn)

    def _impossibility(
        self, gang: Gang, queue: Queue, seats: list[Seat], unknown: int
    ) -> Why | None:
        if reservation := gang.reservation:
            needed, places = len(seats) + unknown, reservation.spec.replicas
            has = f"Reservation {reservation.ref.name} has only {places}"
            message = f"this gang needs {needed} places, but {has}"
            return Why(Reason.WAITING_FOR_RESERVATION, message) if needed > places else None
        # Of a pod that does not exist yet, all that is known is that it counts as one.
        return self.impossibility(
            gang, seats, queue, [Seat(BLANK, gang.ref.namespace, {})] * unknown
        )

    def _apply_to(
        self,
        reservation: Reservation,
        gang: Gang,
        queue: Queue,
        seats: Sequence[Seat],
        roster: Roster,
    ) -> None:
        places = self.homes.narrow(gang, offered(reservation, gang), len(seats))
        pods, name = roster.entrants, reservation.ref.name
        paired = {pod for pod, _ in self.handover.pair_up(pods, places)}
        refusal = self.offers.refusal(reservation, roster.live[0])
        if len(places) >= len(seats) and len(paired) == len(pods) and not refusal:
            self.runs.admit(gang, f"{len(seats)} places in Reservation {name}")
            gang.owed = len(seats)
        elif len(places) < len(seats) and not any(excess(reservation, pod) for pod in pods):
            overdue = self.agenda.is_due(gang, roster.live[0].created + queue.policy.overtake_for)
            gang.wanted = len(seats) if overdue and not refusal else 0
            has = f"Reservation {name} has {len(places)} of {reservation.spec.replicas} free"
            has += f" in one {key}" if (key := gang.topology and gang.topology.required) else ""
            gang.why = Why(
                Reason.WAITING_FOR_RESERVATION, f"this gang needs {len(seats)} places, and {has}"
            )
        else:
            unpaired = next((pod for pod in pods if pod not in paired), roster.live[0])
            gang.why = self.offers.why_waiting(reservation, unpaired)
            if refusal:
                self.agenda.look_again(gang)

    def _bring_up(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        """Between the admission and the moment when every role has its minimum bound."""
        if roster.bound:
            self.runs.start(gang)
            return
        granted = [p for p in roster.staged(Stage.GRANTED) if not self.launcher.is_launching(p)]
        if not self.runs.has_opened(gang):
            if not self._is_ready_to_open(gang, queue, roster, granted):
                return
        elif not (roster.live or roster.leaving) or (
            gang.ran_for and not any(roster.admitted.values())
        ):
            self.runs.reset(gang)
            return
        if not self.supply.fill_places(gang, queue, roster, granted):
            self.placeholder_failed(gang, "the places that were held do not suit its pods")
        if gang.placeholders or gang.reservation or roster.places or gang.admitted_at is None:
            roster = Roster(gang)
        gang.owed = sum(map(roster.shortage, roster.minimum)) if gang.reservation else 0
        seats, _ = self._seats(gang, queue, roster)
        if (
            gang.opened
            and seats
            and not gang.reservation
            and not self.holdings.is_backing_off(gang)
        ):
            self._request(gang, seats, queue, gang.admitted_at or 0.0, first=True)
        else:
            self.asks.withdraw(gang)
        if gang.opened:
            self._admit_extras(gang, queue, roster)
        if gang.state is State.ADMITTED and (gang.opened or not in_flight(roster.live)):
            self.timeouts.watch_start(gang, roster)

    def _is_ready_to_open(
        self, gang: Gang, queue: Queue, roster: Roster, granted: list[Pod]
    ) -> bool:
        whole = roster.live and (gang.reservation or roster.covered)
        # With no placeholders to wait for, the launch checks the plan soon enough.
        lost = not whole or (gang.placeholders and not all(map(self.launcher.plan_holds, granted)))
        if lost or self.other_flavors.have_room(gang, queue, self._templates(gang, roster)):
            gang.had_its_turn = True
            self.note_lost_plan(gang, 1)
            self.runs.reset(gang)
            return False
        if gang.unrecorded:
            return False
        for pod in granted:
            self.launcher.nominations.set_to_plan(pod)
        if not all(place.node_name for place in gang.places):
            return False
        if starting := next((p.node_name for p in gang.places if p.starting_since), ""):
            message = f"it has room on node {starting}, which is still starting"
            gang.why = Why(Reason.WAITING_FOR_NODES, message)
            return False
        # Those that survived a rollback may be all the pods there are.
        gang.opened = not (roster.staged(Stage.GRANTED) or roster.entrants)
        return True

    def _admit_extras(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        """One of them may be what creates the missing pods, so it cannot wait for those."""
        # From 1.37, kube-scheduler tries no pod of a native group while one of them is gated.
        together = any(pod.native_group for pod in roster.live[:1])
        secure = roster.covered and (together or not in_flight(roster.live))
        secure = secure and not gang.reservation
        entrants = set(roster.entrants)
        for pod in roster.all_ready:
            if secure and pod not in entrants and pod not in gang.followers:
                self.asks.submit_alone(pod, queue)
            else:
                self.asks.withdraw(pod)


def _credit_successes(gang: Gang) -> None:
    """The status has their number. Only those whose pods still exist tell their roles."""
    deleted, gang.done = gang.done.total() - gang.found_done.total(), gang.found_done
    roster = Roster(gang, gang.done)
    for role in roster.minimum:
        credit = max(min(deleted, roster.shortage(role) - len(roster.ready[role])), 0)
        gang.done[role] += credit
        deleted -= credit
    gang.done[""] += max(deleted, 0)
