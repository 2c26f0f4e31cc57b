"""The honoured bookings as one table, and what each keeps from which work."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from muster.engine.model.ask import Access, Profile
from muster.engine.model.clock import Clock
from muster.engine.model.memo import Memo
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.rights import guarantor, may_reclaim
from muster.engine.model.room import Mask, Tally
from muster.engine.model.table import Column, Table
from muster.engine.waiting.leavers import Leavers
from muster.engine.waiting.order import Order
from muster.engine.waiting.slots import Slots

# `freed` is what will have left the slot by `due`; `rights` is an index into `Calendar.rights`.
COLUMNS = ("slot", "amount", "freed", "due", "end", "made", "arrival", "rights", "entitled")


class Rights(NamedTuple):
    """What a plain pod of a booking's queue could do."""

    queue: Queue
    entitled_at: Queue | None
    priority: int
    may_evict: bool

    def highest_evicted(self, other: Queue) -> float:
        """The highest priority at which it may take back room that it lent to this queue."""
        if self.may_evict and other is self.queue:
            return math.inf
        lawful = self.may_evict and may_reclaim(self.queue, self.entitled_at, other)
        return self.priority if lawful else -math.inf


class _Kept(NamedTuple):
    """The most that any booking lacks of each slot."""

    slots: Column
    amounts: Column
    due: float  # of the first
    room: Tally


class Calendar(Struct):
    clock: Clock
    order: Order
    slots: Slots
    leavers: Leavers
    table: Table = field(default_factory=lambda: Table(COLUMNS))
    rights: dict[Rights, int] = {}
    # Of the levels with bookings. These are not read anew, since no event tells that one has risen.
    shares: dict[Queue, float] = {}
    _kept: Memo[bytes, _Kept] = field(default_factory=Memo)

    def catch_up(self) -> None:
        """Count what has happened to the pods that bookings count on."""
        table = self.table
        for (leaver, amounts), sign in self.leavers.changes():
            if not self.rights:
                continue
            queue = self.leavers.queues[leaver.queue]
            lawful = self._by_rights(
                leaver.priority <= rights.highest_evicted(queue) for rights in self.rights
            )
            gone = (leaver.end <= table["due"]) | (lawful & (leaver.lent_at >= table["made"]))
            for slot, amount in amounts if gone.any() else ():
                table["freed"][gone & (table["slot"] == slot)] += sign * amount
            table.version += 1

    def quota(self, key: QuotaKey, access: Access) -> int:
        """What work with this access must leave alone."""
        kept = self._kept_from(access)
        return int(kept.amounts[kept.slots == self.slots.of_level(key.scope, key.resource)].sum())

    def room(self, names: Iterable[str], access: Access, size: int) -> Tally:
        kept = self._kept_from(access)
        missing = [name for name in names if name not in kept.room.grow(size)]
        kept.room.update(self.slots.room(kept.slots, kept.amounts, missing, size))
        return kept.room

    def first_due(self, access: Access) -> float:
        """Of the bookings that keep anything from this access."""
        return self._kept_from(access).due

    def share_of(self, level: Queue) -> float:
        return self.order.of_queue(level, covered=False)[1]

    def _by_rights(self, answers: Iterable[bool]) -> Mask:
        mask: Mask = np.fromiter(answers, np.bool_)[self.table["rights"].astype(np.intp)]
        return mask

    def _kept_from(self, access: Access) -> _Kept:
        self.catch_up()
        table, work = self.table, access.work
        stands = table["amount"] > 0
        binds = table["due"] < access.end
        if work and work.queue:
            stands &= self._stands_against(work, work.queue, access.since)
            binds &= ~(
                self._lent_to(work, work.queue) & (self.clock.now + work.grace + 1 <= table["due"])
            )
        binds &= stands
        known, key = self._kept.at(table.version), np.packbits((stands, binds)).tobytes()
        if key not in known:
            short = np.maximum(self._needed(stands) - table["freed"], 0)[binds]
            slots, positions = np.unique(table["slot"][binds], return_inverse=True)
            amounts = np.zeros(len(slots))
            np.maximum.at(amounts, positions, short)
            known[key] = _Kept(slots, amounts, table["due"][binds].min(initial=math.inf), Tally())
        return known[key]

    def _stands_against(self, work: Profile, queue: Queue, since: float) -> Mask:
        """Outside its guarantee, a booking yields to all that would go before a pod of its own."""
        level = guarantor(queue, work.demand.total)

        def yields(theirs: Queue) -> bool:
            if level and level not in theirs.path:
                return True
            apart = zip(reversed(queue.path), reversed(theirs.path), strict=False)
            ours, rival = next(((a, b) for a, b in apart if a is not b), (None, None))
            return bool(ours and rival and self.share_of(ours) < self.shares.get(rival, 0))

        firm = self._by_rights(
            bool(r.entitled_at and (r.entitled_at is queue or r.entitled_at not in queue.path))
            for r in self.rights
        )
        passed = self._by_rights(yields(rights.queue) for rights in self.rights)
        return firm | ~(passed | (since < self.table["made"]))

    def _lent_to(self, work: Profile, queue: Queue) -> Mask:
        covered = guarantor(queue, work.demand.total) is queue
        priority = math.inf if covered else max(shape.priority for shape in work.demand.shapes)
        return self._by_rights(priority <= rights.highest_evicted(queue) for rights in self.rights)

    def _needed(self, stands: Mask) -> Column:
        """For each row, what all bookings together need of its slot when it is due."""
        table, size = self.table, len(stands)
        amounts = table["amount"] * stands
        # Ends, then starts, then the rows' own questions; a stable sort keeps that order in a tie.
        times = np.concatenate((table["end"], table["due"], table["due"]))
        order = np.lexsort((times, np.tile(table["slot"], 3)))
        totals = np.empty(3 * size)
        totals[order] = np.concatenate((-amounts, amounts, np.zeros(size)))[order].cumsum()
        return totals[2 * size :]
