"""Reservations whose startTime has not come. They hold nothing yet, but keep a plan possible.

Work may use booked room if it ends in time, or if the booking has the right to evict it in time.
Work that was admitted before the booking was made is never evicted for it.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from muster.engine.model.ask import Demand, Term
from muster.engine.model.causes import Cause, Overbooked, TooManyBookings
from muster.engine.model.decisions import Ref
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.model.rights import guarantor
from muster.engine.model.room import Indexes, Mask, Plan, Tally, less
from muster.engine.model.table import Table
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request
from muster.engine.state.freed import Freed
from muster.engine.waiting.calendar import Calendar, Rights
from muster.engine.waiting.leavers import Leaver, Leavers
from muster.engine.waiting.slots import Slots

MOST_IN_A_QUEUE = 10_000


class Booking(Struct, eq=False):
    seats: Sequence[Seat]
    demand: Demand
    term: Term
    arrival: int
    rights: Rights
    plan: Plan = []
    grace: float = 0.0  # the longest grace period of the pods that may have to go


class Bookings(Struct):
    placer: Placer
    freed: Freed
    slots: Slots
    leavers: Leavers
    calendar: Calendar
    version: int = 0  # changes when one gives up room
    honoured: dict[Ref, Booking] = {}
    ever: bool = False  # from the first on, what work may use depends on its queue
    _counts: Counter[Queue] = field(default_factory=Counter)
    _nodes: Memo[None, Indexes] = field(default_factory=Memo)

    def book(self, ref: Ref, variants: Sequence[Booking]) -> Cause | None:
        """Honour one of these, which differ in flavor, or say why that cannot be done."""
        old, queue = self.honoured.get(ref), variants[0].rights.queue
        if old is None and self._counts[queue] >= MOST_IN_A_QUEUE:
            return TooManyBookings(queue, MOST_IN_A_QUEUE)
        self.leavers.cover(variants[0].term.made)
        self.calendar.catch_up()
        refusals = []
        # It keeps its flavor if it can, since other work has been placed around it.
        for booking in sorted(variants, key=lambda one: not old or one.demand is not old.demand):
            earlier, gone = self._entitle(booking)
            facts = (earlier, gone)
            if refusal := self._lacks_quota(booking, *facts) or self._plan(booking, old, *facts):
                refusals.append(refusal)
                continue
            if old and _terms(old) != _terms(booking):
                self.cancel(ref)
            self._enter(ref, booking, gone)
            return None
        self.cancel(ref)
        return refusals[0]

    def cancel(self, ref: Ref) -> None:
        if booking := self.honoured.pop(ref, None):
            self._counts[booking.rights.queue] -= 1
            self._give_up(booking.rights.queue, booking.plan)
            self.calendar.table.drop(ref)
            if not self.honoured:
                self.calendar.rights, self.calendar.shares, self._counts = {}, {}, Counter()

    def nodes(self) -> Indexes:
        """Those on which room is booked."""
        table = self.calendar.table
        if None not in (known := self._nodes.at(table.version)):
            booked = self.slots.nodes(table["slot"][table["amount"] > 0])
            known[None] = np.unique(booked).astype(np.intp)
        return known[None]

    def dues(self) -> list[float]:
        table = self.calendar.table
        dues: list[float] = np.unique(table["due"][table["amount"] > 0]).tolist()
        return dues

    def _give_up(self, queue: Queue, nodes: Plan) -> None:
        self.version += 1
        self.freed.nodes.update(nodes)
        self.freed.levels.update(queue.path)

    def _entitle(self, booking: Booking) -> tuple[Mask, Mask]:
        """Settle its rights. Return the bookings that go before it, and the pods that will go."""
        booked, (made, due, end) = self.calendar.table, booking.term
        beside = (booked["due"] < end) & (due < booked["end"])
        beside &= booked["arrival"] != booking.arrival
        tied = (booked["made"] == made) & (booked["arrival"] < booking.arrival)
        older, gone = beside & ((booked["made"] < made) | tied), self._gone_by(booking)

        def usage(level: Queue, name: str) -> int:
            return level.used.get(name, 0) + self._change(level, name, older, gone)

        if level := guarantor(booking.rights.queue, booking.demand.total, usage):
            booking.rights = booking.rights._replace(entitled_at=level)
            return older & (booked["entitled"] > 0), self._gone_by(booking)
        return older | (beside & (booked["entitled"] > 0)), gone

    def _gone_by(self, booking: Booking) -> Mask:
        table, queues = self.leavers.table, self.leavers.queues
        gone, live = table["end"] <= booking.term.due, table["amount"] > 0
        if len(lent := np.flatnonzero(live & (table["lent_at"] >= booking.term.made))):
            numbers = table["queue"][lent].astype(np.intp)
            highest = np.zeros(numbers.max() + 1)
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                highest[number] = booking.rights.highest_evicted(queues[number])
            gone[lent] |= table["priority"][lent] <= highest[numbers]
        return gone & live

    def _is_gone(self, booking: Booking, leaver: Leaver) -> bool:
        highest = booking.rights.highest_evicted(self.leavers.queues[leaver.queue])
        lent = leaver.lent_at >= booking.term.made and leaver.priority <= highest
        return lent or leaver.end <= booking.term.due

    def _change(self, level: Queue, name: str, earlier: Mask, gone: Mask) -> int:
        """In a level's usage, between now and then."""
        booked = self.slots.total(self.calendar.table, earlier, level, name)
        return booked - self.slots.total(self.leavers.table, gone, level, name)

    def _lacks_quota(self, booking: Booking, earlier: Mask, gone: Mask) -> Overbooked | None:
        needs = booking.demand.total
        for key in booking.rights.queue.quotas_of(needs):
            needed = needs[key.resource] + self._change(key.scope, key.resource, earlier, gone)
            if needed > key.free:
                return Overbooked(
                    key.scope, booking.term.due, self._count(earlier), needed - key.free, key
                )
        return None

    def _plan(
        self, booking: Booking, old: Booking | None, earlier: Mask, gone: Mask
    ) -> Overbooked | None:
        nodes, needs = self.placer.nodes, booking.demand.total

        def room_of(table: Table, rows: Mask) -> Tally:
            return self.slots.room(table["slot"][rows], table["amount"][rows], needs, size)

        def stays(pod: Pod) -> bool:
            entry = self.leavers.entries.get(pod)
            return not (entry and self._is_gone(booking, entry[0]))

        size = len(nodes.slots)
        left, freed = room_of(self.calendar.table, earlier), room_of(self.leavers.table, gone)
        room = {name: now + freed[name] for name, now in less(nodes.room(needs), left).items()}
        # Staying on the same nodes spares the work that was placed around them.
        before = Tally(size).add_plan((s.shape for s in old.seats), old.plan) if old else None
        near = nodes.room(room, of=before) if old else None
        if (own := self._makes_way(booking, gone)).any():
            near = nodes.room(room, of=room_of(self.leavers.table, own))
        request = Request(booking.seats, room, stays, near)
        booking.plan = self.placer.place(request).plan
        if booking.plan or booking.rights.queue.policy.scale_up:
            return None
        short = len(booking.seats) - len(self.placer.place_some(request))
        return Overbooked(
            None, booking.term.due, self._count(earlier), short, places=len(booking.seats)
        )

    def _makes_way(self, booking: Booking, gone: Mask) -> Mask:
        """Its queue's pods, if it is firm only because they will go.

        It takes their nodes, or the one guarantee would keep other queues from both.
        """
        queue = booking.rights.queue
        if not booking.rights.entitled_at or guarantor(queue, booking.demand.total):
            return np.zeros_like(gone)
        own: Mask = gone & (self.leavers.table["queue"] == queue.number)
        return own

    def _count(self, rows: Mask) -> int:
        return len(np.unique(self.calendar.table["arrival"][rows]))

    def _enter(self, ref: Ref, booking: Booking, gone: Mask) -> None:
        calendar, leavers, queue = self.calendar, self.leavers.table, booking.rights.queue
        amounts = Counter(dict(self.slots.on_path(queue, booking.demand.total)))
        placed = zip((seat.shape for seat in booking.seats), booking.plan, strict=False)
        for (shape, index), count in Counter(placed).items():
            for name, amount in shape.requests.items():
                amounts[self.slots.of_node(index, name)] += count * amount
        slots = sorted(amounts)
        in_way = np.flatnonzero(gone)
        in_way = in_way[np.isin(leavers["slot"][in_way], slots)]
        positions = np.searchsorted(slots, leavers["slot"][in_way])
        freed = np.bincount(positions, leavers["amount"][in_way], len(slots)).tolist()
        evicted = in_way[leavers["end"][in_way] > booking.term.due]
        booking.grace = leavers["grace"][evicted].max(initial=0).item()

        made, due, end = booking.term
        rights = calendar.rights.setdefault(booking.rights, len(calendar.rights))
        terms = (due, end, made, booking.arrival, rights, bool(booking.rights.entitled_at))
        rows = [(slot, amounts[slot], n, *terms) for slot, n in zip(slots, freed, strict=True)]
        calendar.table.put(ref, rows)
        self._counts[queue] += ref not in self.honoured
        self.honoured[ref], self.ever = booking, True
        for level in queue.path:
            share = calendar.share_of(level)
            if share > calendar.shares.get(level, share):
                self._give_up(queue, self.nodes().tolist())
            calendar.shares[level] = share


def _terms(booking: Booking) -> object:
    return booking.plan, booking.term, booking.rights, booking.demand.flavors
