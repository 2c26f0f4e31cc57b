"""A Reservation is booked, takes its places, gives them to its members, and expires."""

from collections import Counter

from muster.api import crds
from muster.api.duration import format_time, parse_duration, parse_time, read_time
from muster.api.locality import flavors_in
from muster.api.names import USER_ANNOTATION, Reason, Why
from muster.engine.explain.explainer import seats_of
from muster.engine.explain.words import in_words
from muster.engine.groups.gang_life import GangLife
from muster.engine.groups.handover import Handover, in_flight
from muster.engine.groups.heirs import stopping_members
from muster.engine.groups.life import Life
from muster.engine.groups.offers import Offers, offered
from muster.engine.launch.rounds import BINDINGS_PER_SECOND
from muster.engine.model.ask import PARTIAL, REPAIR, Ask, Demand, Rank, Seated, Term
from muster.engine.model.group import Reservation
from muster.engine.model.pod import Seat, Stage
from muster.engine.model.queues import Queue, QueueMarks
from muster.engine.state.device_claims import UNSIZED, doubts_in_words
from muster.engine.state.groups import Groups
from muster.engine.waiting.bookings import Booking, Bookings
from muster.engine.waiting.calendar import Rights

_START_MARGIN = 3.0
_KEEPS_ITS_TURN = 600.0  # a booking that is later than this waits like any other work


class ReservationLife(Life[Reservation]):
    groups: Groups
    bookings: Bookings
    handover: Handover
    offers: Offers
    gangs: GangLife

    def observe(self, reservation: Reservation, view: crds.Reservation) -> None:
        before = (reservation.spec.replicas, reservation.start, reservation.ttl)
        if first := not reservation.metadata.uid:
            _restore(reservation, view)
        reservation.metadata, reservation.spec, reservation.invalid = view.metadata, view.spec, ""
        try:
            reservation.ttl, reservation.start = (
                parse_duration(view.spec.ttl),
                read_time(view.spec.start_time, 0),
            )
        except ValueError as error:
            reservation.invalid = f"spec.ttl: {error}"
        reservation.wants_more |= not first and _wants_more(reservation, *before)

    def reconcile(self, reservation: Reservation) -> None:
        if reservation.wants_more:  # what is added or moved has not waited
            reservation.since = self.clock.now
            reservation.wants_more = reservation.called = reservation.was_booked = False
            self.asks.withdraw(reservation)
        queue = reservation.queue = self._queue_of(reservation)
        seat = reservation.seat if queue else None
        if queue and seat:
            self._shed_strangers(reservation, queue, seat)
        self._note_expiry(reservation)
        if not (queue and seat and self._is_booked_ahead(reservation, queue, seat)):
            reservation.booked = reservation.overbooked = False
            self.bookings.cancel(reservation.ref)
        if reservation.booked or reservation.overbooked:
            self.asks.withdraw(reservation)
        elif queue and seat:
            self._keep_places(reservation, queue, seat)
            for place in reservation.places:
                place.stand_for(seat)
            self._note_if_whole(reservation)
            self._resize(reservation, queue, seat)
        else:
            self.asks.withdraw(reservation)
            self.holdings.release([*reservation.places, *reservation.heirs])
        reservation.vacated.clear()
        for pod in reservation.claimants:
            if pod.stage is Stage.LIFTED and bool(pod.place_size) != bool(seat):
                pod.place_size = seat.shape.requests if seat else None
                self.ledger.charge(pod, pod.queue, pod.node)
        for gang in sorted(reservation.gangs, key=lambda gang: gang.arrival):
            self.gangs.step(gang)
        self._seat_lone_pods(reservation)

    def granted(self, reservation: Reservation, queue: Queue, seated: Seated) -> None:
        self.hold(reservation, queue, seated)
        for place in reservation.placeholders:
            place.class_name = reservation.spec.template.spec.priority_class_name
        self.agenda.touch(reservation)

    def roll_back(self, reservation: Reservation) -> None:
        if reservation.available_at is None and (
            reservation.places or reservation.promised > len(reservation.claimants)
        ):
            reservation.promised = 0
            self.holdings.release(reservation.places)
            self.agenda.touch(reservation)

    def _queue_of(self, reservation: Reservation) -> Queue | None:
        queue, problem = None, "does not exist"
        if reservation.ref.uid:
            if not reservation.expired and self.agenda.is_due(reservation, reservation.expires_at):
                reservation.expired = True
                self.outbox.record(reservation)
                self.outbox.notice(
                    reservation, "Expired", "its ttl has passed; unclaimed room is released"
                )
            queue = self.usable_queue(reservation, QueueMarks(reservation.spec.queue))
            age = (reservation.created, reservation.arrival)
            if queue and not reservation.expired and (why := self.controls.draining(queue, *age)):
                reservation.why, queue = why, None
            problem = (
                "has expired"
                if reservation.expired
                else (queue and self._read_template(reservation)) or ""
            )
        if problem:
            reservation.why = Why(
                Reason.WAITING_FOR_RESERVATION, f"Reservation {reservation.ref.name} {problem}"
            )
        return None if problem else queue

    def _shed_strangers(self, reservation: Reservation, queue: Queue, seat: Seat) -> None:
        """A pod from a deleted namesake brings along only a place that it pays for in full."""
        for pod in reservation.claimants:
            older = not pod.place_size and pod.admitted_at < reservation.created
            if not (older or pod in reservation.inherited):
                continue
            if pod.queue is not queue or Counter(seat.shape.requests) - Counter(pod.requests):
                self.groups.count_out(pod, reservation)
                pod.place_size = None
                self.ledger.charge(pod, pod.queue, pod.node)
        reservation.inherited = {pod for pod in reservation.inherited if pod.charge}

    def _read_template(self, reservation: Reservation) -> str:
        """Return what is wrong, if anything is."""
        try:
            if reservation.invalid:
                raise ValueError(reservation.invalid)
            template = reservation.spec.template
            seat = self.templates.seat(reservation.ref.namespace, template, reservation.ref.name)
        except ValueError as error:
            return f"is invalid: {error}"
        if doubts := self.templates.doubts:
            self.outbox.warn_once(reservation, UNSIZED, doubts_in_words(doubts))
        named = flavors_in(template.metadata.annotations)
        seat = seat.shaped(seat.shape.avoiding(reservation.avoided))
        reservation.seat = self.homes.wishing(reservation, seat, named)
        reservation.never_preempts = self.templates.never_preempts(reservation.spec.template)
        return ""

    def _is_booked_ahead(self, reservation: Reservation, queue: Queue, seat: Seat) -> bool:
        now, due, replicas = self.clock.now, _due(reservation), reservation.spec.replicas
        begun = (
            reservation.available_at is not None or reservation.placeholders or reservation.called
        )
        if begun or now >= due or not replicas:
            return False
        seats = self.homes.seats(reservation, queue, seat, replicas)
        term, booked = _term(reservation, queue), f"booked for {format_time(reservation.start)}"
        may_evict = queue.policy.evicts and not reservation.never_preempts
        rights = Rights(queue, None, seat.shape.priority, may_evict)
        ways = self.homes.flavoring.ways(seats, queue)
        variants = [Booking(*way, term, reservation.arrival, rights) for way in ways]
        cause = self.judge.impossibility(seats, queue, reservation.user)
        opens = reservation.start - queue.policy.booking_horizon
        if cause is None and not self.agenda.is_due(reservation, min(opens, due)):
            self.bookings.cancel(reservation.ref)
            not_yet = f"nothing is kept for it before {format_time(opens)} (bookingHorizon)"
            reservation.why = Why(Reason.WAITING_FOR_TURN, f"{booked}; {not_yet}")
            reservation.booked, reservation.overbooked, reservation.was_booked = True, False, False
            return True
        cause = cause or self.bookings.book(reservation.ref, variants)
        reservation.why = Why(Reason.WAITING_FOR_TURN, booked)
        if cause:
            self.bookings.cancel(reservation.ref)
            reservation.why = in_words(cause, reservation.noun, queue)
            if not reservation.overbooked:
                self.outbox.warn(reservation, "CannotBeHonoured", reservation.why.message)
        reservation.booked = reservation.was_booked = cause is None
        reservation.overbooked = not reservation.booked
        grace = max((booking.grace for booking in variants), default=0)
        reservation.called = self.agenda.is_due(reservation, due - grace) and reservation.booked
        # Work that is admitted meanwhile may need a longer grace, and nodes come and go.
        self.agenda.look_again(reservation, min(max((due - now) / 20, 1), 60))
        return not reservation.called

    def _keep_places(self, reservation: Reservation, queue: Queue, seat: Seat) -> None:
        """Those whose pods are stopping or have ended, and those caught in a restart."""
        inherited = Counter(place.pinned_to for place in self.heirs.inherit(reservation, queue))
        count, replicas = (
            len(reservation.places) + len(reservation.claimants),
            reservation.spec.replicas,
        )
        lacking = min(reservation.promised, replicas) - count
        for name in list((Counter(reservation.vacated) - inherited).elements())[: max(lacking, 0)]:
            node, free = self.ledger.nodes.by_name.get(name), self.ledger.nodes.free
            if node and any(n > free[r].item(node.index) for r, n in seat.shape.requests.items()):
                self.outbox.place_lost(reservation, name, "its pod ended, and the room was gone")
        nominees = (p for p in reservation.members if p.nominated and p.stage is Stage.WAITING)
        for pod in nominees if reservation.restored else ():
            node = self.ledger.nodes.by_name.get(pod.nominated)
            if (
                lacking > 0
                and node
                and (place := self.holdings.draft(reservation, seat, queue, node))
            ):
                if self.ledger.overfull(place):
                    self.holdings.release([place])
                else:
                    lacking -= 1
        reservation.restored = False
        stopping = [pod for pod in stopping_members(reservation) if not pod.preempted]
        stopping = stopping[max(count - replicas, 0) :]
        self.heirs.appoint(reservation, queue, [(pod, seat) for pod in stopping])
        for place in reservation.placeholders if stopping or lacking else ():
            place.class_name = reservation.spec.template.spec.priority_class_name

    def _note_if_whole(self, reservation: Reservation) -> None:
        if reservation.held_nodes().total() < reservation.spec.replicas:
            return
        reservation.promised, reservation.attempts = reservation.spec.replicas, 0
        if reservation.available_at is None:
            reservation.available_at = self.clock.now
            self.outbox.record(reservation)
            self.outbox.notice(
                reservation, "Available", f"all {reservation.spec.replicas} places are held"
            )
            self.agenda.is_due(reservation, reservation.expires_at)
            self._note_expiry(reservation)

    def _note_expiry(self, reservation: Reservation) -> None:
        expiries, key = self.bookings.leavers.expiries, reservation.ref.key
        if expiries.get(key) != reservation.expires_at:
            expiries[key] = reservation.expires_at
            for place in reservation.places:
                self.ledger.note_change(place)

    def _resize(self, reservation: Reservation, queue: Queue, seat: Seat) -> None:
        replicas, places, trickle = (
            reservation.spec.replicas,
            reservation.places,
            reservation.spec.mode == "Trickle",
        )
        count = len(places) + len(reservation.claimants)
        reservation.promised = min(max(reservation.promised, count if trickle else 0), replicas)

        def request(size: int, rank: Rank | None, partial: bool) -> Ask:
            seats = self.homes.seats(reservation, queue, seat, size - count)
            traits = seat.shape.traits  # places that share a slice or a claim choose together
            partial &= not (traits.wish.slices or traits.claimed.shared)
            ask = Ask(
                reservation, seats, Demand.of(seats), queue, reservation.since, rank, self, partial
            )
            return self.holdings.request(ask)

        if count >= replicas:
            self.asks.withdraw(reservation)
            self.holdings.release(
                sorted(places, key=lambda p: bool(p.node_name))[: count - replicas]
            )
            return
        reservation.why = self.impossibility(reservation, seats_of(reservation)[0], queue)
        to_create = [seat] * (replicas - count + max(replicas - len(reservation.members), 0))
        if count < reservation.promised:
            if not self.holdings.is_backing_off(reservation):
                request(
                    reservation.promised,
                    (REPAIR, reservation.since, reservation.arrival),
                    partial=True,
                )
        elif places and not trickle and reservation.available_at is None:
            self.roll_back(reservation)  # a part was lost before the whole was ever there
        elif (
            reservation.why
            or self.holdings.is_backing_off(reservation)
            or self.lacks_native_quota(reservation, to_create)
        ):
            self.asks.withdraw(reservation)
            if reservation.retry_at <= self.clock.now:
                self.roll_back(reservation)
        elif self._has_its_turn(reservation):
            # Only a booking that was made ahead, and could be kept, has a claim to lent room.
            ask = request(replicas, (REPAIR, reservation.since, reservation.arrival), trickle)
            ask.booking = _term(reservation, queue)
        else:
            request(
                replicas,
                (PARTIAL, reservation.since, reservation.arrival) if trickle and count else None,
                trickle,
            )

    def _has_its_turn(self, reservation: Reservation) -> bool:
        if reservation.available_at is not None or not (
            reservation.called or reservation.was_booked
        ):
            return False
        if self.agenda.is_due(reservation, reservation.start + _KEEPS_ITS_TURN):
            reservation.called = reservation.was_booked = False
            self.asks.withdraw(reservation)
        return reservation.called or reservation.was_booked

    def _seat_lone_pods(self, reservation: Reservation) -> None:
        places, queue = offered(reservation), reservation.queue
        if not places or queue is None:
            return
        waiting = [
            p for p in reservation.members if p.stage is Stage.WAITING and not (p.why or p.gang)
        ]
        waiting.sort(key=lambda pod: (-pod.shape.priority, pod.created, pod.arrival))
        for pod, place in self.handover.pair_up(waiting, places):
            must_follow = self.handover.goes_stepwise(pod) and in_flight(reservation.claimants)
            if must_follow or self.offers.refusal(reservation, pod):
                self.agenda.look_again(reservation)
            else:
                self.handover.hand_over(queue, [(pod, place)])


def _restore(reservation: Reservation, view: crds.Reservation) -> None:
    status, reservation.created = view.status, read_time(view.metadata.creation_timestamp, 0)
    reservation.user = view.metadata.annotations.get(USER_ANNOTATION, "")
    reservation.since = read_time(status.requeued_at, reservation.created)
    # An edit that no operator has seen may have been of any kind.
    seen = max((condition.observed_generation or 0 for condition in status.conditions), default=0)
    reservation.wants_more = view.metadata.generation > max(seen, 1)
    reservation.inherited = {pod for pod in reservation.members if pod.charge}
    reservation.expired = status.phase == "Expired"
    waited = status.phase in ("Pending", "Reserving") and status.estimated_start
    reservation.was_booked = bool(view.spec.start_time and waited)
    if status.available_at:
        reservation.available_at = parse_time(status.available_at)
        reservation.promised = status.reserved


def _wants_more(reservation: Reservation, replicas: int, start: float, ttl: float) -> bool:
    """Whether it asks for places, or for a time, that it did not with these values."""
    other_time = reservation.start != start or (start > 0 and reservation.ttl > ttl)
    return reservation.spec.replicas > replicas or (other_time and reservation.available_at is None)


def _term(reservation: Reservation, queue: Queue) -> Term:
    made = max(reservation.since, reservation.start - queue.policy.booking_horizon)
    return Term(made, _due(reservation), reservation.start + reservation.ttl)


def _due(reservation: Reservation) -> float:
    """When its room must be clear, for the placeholders to be bound by its startTime."""
    return reservation.start - _START_MARGIN - reservation.spec.replicas / BINDINGS_PER_SECOND
