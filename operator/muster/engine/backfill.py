"""Starts work that will have ended before the room that is kept back is needed."""

import bisect
import math
from collections.abc import Container

import numpy as np

from muster.engine.asks import LAST, Ask, Kind, Span
from muster.engine.granter import Granter
from muster.engine.order import position_in_queue
from muster.engine.planner import Plan
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.timed_asks import Durations
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

# A queue's turn is one grant. Finding whose turn is next costs more than a grant, so in a long run
# the turns lengthen by one after this many.
_TURNS_LENGTHEN_EVERY = 200


class Backfill:
    def __init__(self, world: World, waitlist: Waitlist, granter: Granter) -> None:
        self._world = world
        self._waitlist = waitlist
        self._granter = granter
        self._timed = waitlist.backlog.timed
        self._gatherings = waitlist.gatherings
        self._prospects = Prospects(world, self._gatherings)
        self._root = world.queues.root
        self._backfilled_at: object = None
        # The rest lives for one run, in which quota and room only shrink.
        self._window = 0.0
        self._granted = 0
        self._room_needed_at: list[float] = []
        self._bounds: dict[tuple[object, ...], tuple[int, float]] = {}
        self._failed: dict[tuple[Kind, Queue], float] = {}  # the shortest that a level refused

    def reconsider(self, levels: set[Queue]) -> None:
        """Something came free at these levels, if only because less is kept back."""
        if levels:
            self._backfilled_at = None
            self._timed.reconsider(levels)

    def run(self) -> bool:
        """Return whether anything was granted."""
        world, gatherings = self._world, self._gatherings
        facts = (
            world.ledger.changes,
            world.nodes.version,
            self._waitlist.changes,
            gatherings.changes + world.ledger.fixed_version,
        )
        if not self._timed or facts == self._backfilled_at:
            return False
        self._backfilled_at, bookings = facts, gatherings.bookings.kept.values()
        booked = [booking.due for booking in bookings]
        needed_at = [*booked, *(gathering.until for gathering in gatherings.by_ask.values())]
        self._window = max(needed_at, default=-math.inf) - world.clock.now
        if self._window <= 0:
            return False
        self._room_needed_at = sorted([*booked, *(g.until for g in gatherings.on_nodes)])
        # What a booking keeps back also depends on which pods could be evicted for it.
        self._timed.reconsider(level for booking in bookings for level in booking.queue.path)
        self._granter.shares.forget()
        self._failed.clear()
        self._granted = 0
        while self._serve_one_queue():
            pass
        return self._granted > 0

    def _serve_one_queue(self) -> bool:
        self._bounds.clear()
        hopeful = {
            kind
            for kind, duration in self._timed.shortest(self._root, self._passes).items()
            if duration <= self._window and self._may_fit_nodes(kind, duration)
        }
        return bool(hopeful) and self._serve(self._root, hopeful, alone=True)

    def _serve(self, level: Queue, hopeful: Container[Kind], alone: bool) -> bool:
        """Go down the tree in fair order. `alone`: no other queue has timed work."""
        timed, shares = self._timed, self._granter.shares
        takers = [*timed.children(level), *([level] if timed.has_own(level) else [])]
        alone &= len(takers) == 1
        if len(takers) > 1:
            takers.sort(key=lambda q: shares.of_own_pods(q) if q is level else shares.of_queue(q))
        for taker in takers:
            own = taker is level
            shortest = timed.own_shortest(level) if own else timed.shortest(taker, self._passes)
            kinds = {
                k: d for k, d in shortest.items() if k in hopeful and self._untried(k, d, taker)
            }
            if kinds and (
                self._serve_own(level, kinds, alone) if own else self._serve(taker, kinds, alone)
            ):
                return True
        return False

    def _serve_own(self, queue: Queue, kinds: Durations, alone: bool) -> bool:
        before = self._granted
        for ask in self._in_order(queue, kinds):
            if ask.line and self._untried(ask.kind, ask.duration, queue) and self._start(ask):
                self._granted += 1
                self._waitlist.follow_applications()
                if not alone and self._granted - before > before // _TURNS_LENGTHEN_EVERY:
                    break
        return self._granted > before

    def _in_order(self, queue: Queue, kinds: Durations) -> list[Ask]:
        asks = [ask for kind in kinds for ask in self._timed.within(queue, kind, self._window)]
        return sorted(asks, key=lambda ask: (-ask.demand.priority, position_in_queue(ask)))

    def _start(self, ask: Ask) -> bool:
        kind, duration = ask.kind, ask.duration
        for level in ask.queue.path:
            if not self._passes(kind, level, duration):
                self._failed[kind, level] = duration
                self._timed.reconsider((level,))
                return False
        plan, options = Plan(), 0
        if self._may_fit_nodes(kind, duration):
            plan, options = self._granter.plan(
                ask.seats, ask.demand, LAST, self._span(kind, duration)
            )
        if not plan:
            self._failed[kind, self._root] = duration
            self._bounds.clear()
            return False
        for pod in ask.pods:
            pod.backfilled = True
        self._granter.grant(ask, [self._world.nodes.slots[index] for index in plan], options)
        return True

    def _untried(self, kind: Kind, duration: float, queue: Queue) -> bool:
        """Whether nothing of this kind, as short or shorter, has failed on the way to the nodes."""
        failed = self._failed
        return duration <= self._window and (
            not failed
            or all(duration < failed.get((kind, q), math.inf) for q in (self._root, *queue.path))
        )

    def _passes(self, kind: Kind, level: Queue, duration: float) -> bool:
        if self._prospects.closed(kind, level):
            return False
        needs, headroom = kind.demand.total, self._gatherings.headroom
        for name, limit in level.policy.max.items():
            if name in needs and (
                needs[name] > limit - level.used.get(name, 0)
                or needs[name] > headroom(level, name, LAST, self._span(kind, duration))
            ):
                return False
        return True

    def _may_fit_nodes(self, kind: Kind, duration: float) -> bool:
        """A cheap test that never says no wrongly."""
        world, demand = self._world, kind.demand
        # Work that outlasts the same holders sees the same room.
        outlasted = bisect.bisect_left(self._room_needed_at, world.clock.now + duration)
        priority = demand.priority if demand.may_preempt and world.nodes.outside else None
        for name, amount in demand.total.items():
            key = (name, outlasted, kind.span.notice, priority)
            if key not in self._bounds:
                room = self._gatherings.room([name], LAST, priority, self._span(kind, duration))
                free = np.maximum(room[name], 0)
                self._bounds[key] = (int(free.max(initial=0)), free.sum(dtype=float) * 1.000001)
            most, total = self._bounds[key]
            if amount > total or demand.least.get(name, 0) > most:
                return False
        return True

    def _span(self, kind: Kind, duration: float) -> Span:
        return Span(self._world.clock.now + duration, kind.span.notice)
