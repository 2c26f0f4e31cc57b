"""A Reservation: a number of equal places, each held by a placeholder or used by a member."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from muster.api import crds
from muster.api.duration import format_time, parse_duration, parse_time
from muster.api.names import Reason
from muster.api.quantity import format_amount
from muster.engine.asks import PARTIAL, REPAIR, Demand
from muster.engine.bookings import Booking
from muster.engine.feasibility import infeasibility
from muster.engine.handover import goes_stepwise, hand_over, in_flight, pair_up
from muster.engine.holder import LOOK_AGAIN, Holder, Parts
from muster.engine.launch import BINDINGS_PER_SECOND
from muster.engine.nodes import Node
from muster.engine.pod import Placeholder, Pod, Seat, Stage, Why, read_time
from muster.engine.queues import Queue
from muster.engine.templates import never_preempts, template_seat

if TYPE_CHECKING:
    from muster.engine.gang import Gang

_START_MARGIN = 3.0


class Reservation(Holder):
    kind = "Reservation"
    noun = "reservation"

    def __init__(self, parts: Parts, namespace: str, name: str, uid: str) -> None:
        super().__init__(parts, namespace, name, uid)
        self.spec = crds.ReservationSpec()
        self.gangs: dict[Gang, None] = {}
        self.seat: Seat | None = None
        self.queue: Queue | None = None  # None while it cannot use one
        self.available_at: float | None = None
        self.expired = False
        self.booked = self.overbooked = False  # before its startTime: whether that can be honoured
        self._called = False  # the time to take its room has come
        self._was_booked = False
        self._promised = 0  # the size at which it was last whole
        self._since = 0.0
        self._ttl = math.inf
        self.start = 0.0

    def observe(self, view: crds.Reservation) -> None:
        if not self.metadata.uid:
            status = view.status
            self._since = read_time(view.metadata.creation_timestamp, 0)
            self.expired = status.phase == "Expired"
            self._was_booked = (
                bool(view.spec.start_time)
                and status.phase in ("Pending", "Reserving")
                and status.estimated_start is not None
            )
            if status.available_at:
                self.available_at = parse_time(status.available_at)
                self._promised = status.reserved
        elif view.spec.replicas > self.spec.replicas and self.available_at is not None:
            self._since = self.world.clock.now
        self.metadata, self.spec = view.metadata, view.spec
        try:
            self._ttl = parse_duration(view.spec.ttl)
            self.start = read_time(view.spec.start_time, 0)
            self.invalid = ""
        except ValueError as error:
            self.invalid = f"spec.ttl: {error}"

    @property
    def expires_at(self) -> float:
        if self.available_at is None:
            return math.inf
        return max(self.available_at, self.start) + self._ttl

    @property
    def claimants(self) -> list[Pod]:
        return [pod for pod in self.members if pod.charge]

    def held_nodes(self) -> Counter[str]:
        """Its places, claimed or not, that are really on a node."""
        pods = [*(p for p in self.places if p.node_name), *self.claimants]
        nodes = (pod.charge.node for pod in pods if pod.charge)
        return Counter(node.name for node in nodes if node and node.present)

    def offered(self, gang: "Gang | None" = None) -> list[Placeholder]:
        """The places that may be claimed now, less those owed to other gangs."""
        if self.queue is None or (self.available_at is None and self.spec.mode != "Trickle"):
            return []
        places = [place for place in self.places if place.node_name or place.pinned_to]
        places.sort(key=lambda place: not place.node_name)
        owed = sum(other.owed for other in self.gangs if other is not gang)
        if gang is None or gang.admitted_at is None:
            earlier = (g for g in self.gangs if gang is None or g.arrival < gang.arrival)
            owed += sum(other.wanted for other in earlier)
        return places[: max(len(places) - owed, 0)]

    def granted(self, seats: Sequence[Seat], nodes: Sequence[Node | None]) -> None:
        if self.ask and self.queue:
            self.draft_all(seats, self.queue, nodes)
            for place in self.placeholders:
                place.class_name = self.spec.template.spec.priority_class_name
            if not self.ask.seats:
                self.ask = None
        self.touch()

    def roll_back(self) -> None:
        if self.available_at is None and (self.places or self._promised > len(self.claimants)):
            self._promised = 0
            self.release(self.places)
            self.touch()

    def why_waiting(self, pod: Pod) -> Why:
        return Why(Reason.WAITING_FOR_RESERVATION, self._obstacle(pod))

    def _reconcile(self) -> None:
        self.queue = self._open()
        bookings = self.waitlist.gatherings.bookings
        bookings.expiries[self.key] = self.expires_at
        if not (self.queue and self.seat and self._is_booked_ahead(self.queue, self.seat)):
            self.booked = self.overbooked = False
            bookings.cancel(self.ref)
        if self.booked or self.overbooked:
            self.withdraw()
        elif self.queue and self.seat:
            for place in self.places:
                place.stand_for(self.seat)
            self._note_if_whole()
            self._resize(self.queue, self.seat)
        else:
            self.withdraw()
            self.release(self.places)
        floor = self.seat.shape.requests if self.queue and self.seat else None
        for pod in self.claimants:
            if pod.charge and pod.stage is Stage.LIFTED and bool(pod.floor) != bool(floor):
                pod.floor = floor
                self.world.ledger.charge(pod, pod.charge.queue, pod.charge.node)
        for gang in sorted(self.gangs, key=lambda gang: gang.arrival):
            gang.step()
        self._seat_lone_pods()

    def _open(self) -> Queue | None:
        name = self.ref.name
        if not self.ref.uid:
            self.why = Why(Reason.WAITING_FOR_RESERVATION, f"Reservation {name} does not exist")
            return None
        if not self.expired and self.is_due(self.expires_at):
            self.expired = True
            self.record()
            self.notice("Expired", "its ttl has passed; unclaimed room is released")
        queue = self.usable_queue(self.spec.queue)
        if self.expired:
            self.why = Why(Reason.WAITING_FOR_RESERVATION, f"Reservation {name} has expired")
        elif queue:
            try:
                if self.invalid:
                    raise ValueError(self.invalid)
                self.seat = template_seat(self.world, self.ref.namespace, self.spec.template)
                self.never_preempts = never_preempts(self.world, self.spec.template)
                return queue
            except ValueError as error:
                message = f"Reservation {name} is invalid: {error}"
                self.why = Why(Reason.WAITING_FOR_RESERVATION, message)
        return None

    def dissolve(self) -> None:
        super().dissolve()
        self.waitlist.gatherings.bookings.cancel(self.ref)
        self.waitlist.gatherings.bookings.expiries.pop(self.key, None)

    @property
    def _due(self) -> float:
        """When its room must be clear, for the placeholders to be bound by its startTime."""
        return self.start - _START_MARGIN - self.spec.replicas / BINDINGS_PER_SECOND

    def _is_booked_ahead(self, queue: Queue, seat: Seat) -> bool:
        now, bookings = self.world.clock.now, self.waitlist.gatherings.bookings
        begun = self.available_at is not None or self.placeholders or self._called
        if begun or now >= self._due or not self.spec.replicas:
            return False
        seats = [seat] * self.spec.replicas
        booking = Booking(
            seats, queue, (self._since, self.arrival), self._due, self.start + self._ttl
        )
        refusal = infeasibility(self.world, seats, queue, self.noun) or bookings.book(
            self.ref, booking
        )
        if refusal:
            bookings.cancel(self.ref)
        if refusal and not self.overbooked:
            self.notice("CannotBeHonoured", refusal.message, warning=True)
        self.booked, self.overbooked = refusal is None, refusal is not None
        self._was_booked = self.booked
        self._called = self.is_due(self._due - booking.notice) and self.booked
        # Work that is admitted meanwhile may need a longer notice, and nodes come and go.
        self.is_due(now + min(max((self._due - now) / 20, 1), 60))
        booked = Why(Reason.WAITING_FOR_TURN, f"booked for {format_time(self.start)}")
        self.why = refusal or booked
        return not self._called

    def _note_if_whole(self) -> None:
        if self.held_nodes().total() < self.spec.replicas:
            return
        self._promised = self.spec.replicas
        self.attempts = 0
        if self.available_at is None:
            self.available_at = self.world.clock.now
            self.record()
            self.notice("Available", f"all {self.spec.replicas} places are held")
            self.is_due(self.expires_at)

    def _resize(self, queue: Queue, seat: Seat) -> None:
        replicas, places = self.spec.replicas, self.places
        held = len(places) + len(self.claimants)
        trickle = self.spec.mode == "Trickle"
        self._promised = min(max(self._promised, held if trickle else 0), replicas)
        if held >= replicas:
            self.withdraw()
            places.sort(key=lambda place: bool(place.node_name))
            self.release(places[: held - replicas])
            return
        self.why = infeasibility(self.world, [seat] * replicas, queue, self.noun)
        if held < self._promised:
            if not self.backing_off():
                seats, rank = [seat] * (self._promised - held), (REPAIR, self._since, self.arrival)
                self.request(seats, queue, self._since, rank=rank, partial=True)
            return
        if places and not trickle and self.available_at is None:
            self.roll_back()  # a part was lost before the whole was ever there
            return
        if self.why or self.backing_off() or self._lacks_native_quota(seat, replicas - held):
            self.withdraw()
            if self.why and self.retry_at <= self.world.clock.now:
                self.roll_back()
            return
        turn = (PARTIAL, self._since, self.arrival) if trickle and held else None
        # Only a booking that was made ahead, and could be kept, has a claim to lent room.
        honoured = self.available_at is None and (self._called or self._was_booked)
        turn = (REPAIR, self._since, self.arrival) if honoured else turn
        self.request([seat] * (replicas - held), queue, self._since, rank=turn, partial=trickle)
        if self.ask and honoured:
            self.ask.booking = (self._since, self._due)

    def _lacks_native_quota(self, seat: Seat, missing: int) -> bool:
        unborn = max(self.spec.replicas - len(self.members), 0)
        needed = Demand.of([seat] * (missing + unborn)).total
        if shortfall := self.world.native_quotas.shortfall(self.ref.namespace, needed):
            self.why = Why(Reason.WAITING_FOR_QUOTA, shortfall)
        return bool(shortfall)

    def _seat_lone_pods(self) -> None:
        places, queue = self.offered(), self.queue
        if not places or queue is None:
            return
        waiting = [p for p in self.members if p.stage is Stage.WAITING and not (p.why or p.group)]
        waiting.sort(key=lambda pod: (-pod.shape.priority, pod.created, pod.arrival))
        for pod, place in pair_up(self.world, waiting, places):
            if self.entry_refusal(pod) or (
                goes_stepwise(self.world, pod) and in_flight(self.claimants)
            ):
                self.is_due(self.world.clock.now + LOOK_AGAIN)
            else:
                hand_over(self, queue, [(pod, place)])

    def entry_refusal(self, pod: Pod) -> str:
        """Room is no licence to start in a queue that is paused or has its applications."""
        applications = self.world.ledger.applications
        for level in self.queue.path if self.queue else ():
            if level.policy.paused:
                return f"queue {level.name} is paused"
            if pod.application not in applications.running and (
                refusal := applications.refusal(level)
            ):
                return refusal
        return ""

    def excess(self, pod: Pod) -> str:
        """Say in what the pod is too large for a place, if it is."""
        place = next(iter(self.placeholders), None)
        size = place.requests if place else self.seat.shape.requests if self.seat else {}
        for resource, amount in pod.requests.items():
            if amount > size.get(resource, 0):
                need, have = (format_amount(resource, n) for n in (amount, size.get(resource, 0)))
                name = self.ref.name
                return f"this pod needs {need} {resource}; a place in Reservation {name} has {have}"
        return ""

    def _obstacle(self, pod: Pod) -> str:
        name, places, why = self.ref.name, self.offered(), self.explain()
        if self.queue is None or self.seat is None:
            return why.message if why else f"Reservation {name} is not ready"
        if excess := self.excess(pod):
            return excess
        if places:
            return self.entry_refusal(pod) or (
                f"none of the {len(places)} free places of Reservation {name} is on a node that "
                "suits this pod's selectors, tolerations, volumes and affinity"
            )
        held, replicas = self.held_nodes().total(), self.spec.replicas
        if self.places and any(gang.owed or gang.wanted for gang in self.gangs):
            return f"the free places of Reservation {name} are kept for an earlier gang"
        if held >= replicas:
            until = f"; it expires at {format_time(self.expires_at)}" if self.available_at else ""
            return f"all {replicas} places of Reservation {name} are claimed{until}"
        cause = f": {why.message}" if why else ""
        return f"Reservation {name} holds {held} of {replicas} places, and offers none now{cause}"
