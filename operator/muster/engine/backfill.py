"""Starts work that will have ended before the room that is kept back is needed."""

import math

import numpy as np

from muster.engine.asks import LAST, Ask, Kind
from muster.engine.granter import Granter
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.waitlist import Waitlist
from muster.engine.world import World


class Backfill:
    def __init__(self, world: World, waitlist: Waitlist, granter: Granter) -> None:
        self._world = world
        self._waitlist = waitlist
        self._granter = granter
        self._backlog = waitlist.backlog
        self._gatherings = waitlist.gatherings
        self._prospects = Prospects(world, self._gatherings)
        self._backfilled_at: object = None

    def run(self) -> bool:
        """Return whether anything was granted."""
        world, gatherings, timed = self._world, self._gatherings, self._backlog.timed
        facts = (
            world.ledger.changes,
            world.nodes.version,
            self._waitlist.changes,
            gatherings.changes + world.ledger.fixed_version,
        )
        if not timed.by_kind or facts == self._backfilled_at:
            return False
        self._backfilled_at, now = facts, world.clock.now
        needed_at = [gathering.until for gathering in gatherings.by_ask.values()]
        needed_at += [booking.due for booking in gatherings.bookings.kept.values()]
        window = max(needed_at, default=now) - now
        if window <= 0:
            return False
        free = {
            name: float(np.maximum(a, 0).sum(dtype=float)) for name, a in world.nodes.free.items()
        }

        def may_fit(kind: Kind) -> bool:
            return all(n <= free.get(name, 0) * 1.000001 for name, n in kind.demand.total.items())

        self._granter.shares.forget()
        asks = [
            ask for kind in filter(may_fit, timed.by_kind) for ask in timed.within(kind, window)
        ]
        failed: dict[tuple[Kind, Queue], float] = {}  # the shortest duration that did not fit
        granted = False
        for ask in sorted(asks, key=self._granter.shares.of_ask):
            kind = ask.kind
            if ask.duration >= failed.get((kind, ask.queue), math.inf) or not may_fit(kind):
                continue
            if self._start_if_it_ends_in_time(ask):
                granted = True
                for name, amount in kind.demand.total.items():
                    free[name] -= amount
                self._waitlist.follow_applications()
            else:
                failed[kind, ask.queue] = ask.duration
        return granted

    def _start_if_it_ends_in_time(self, ask: Ask) -> bool:
        span = ask.kind.span._replace(end=self._world.clock.now + ask.duration)
        if any(self._prospects.closed(ask.kind, level, ask) for level in ask.queue.path):
            return False
        if self._gatherings.lacking_quota(ask.queue, ask.demand.total, LAST, span):
            return False
        plan, options = self._granter.plan(ask.seats, ask.demand, LAST, span)
        if plan:
            for pod in ask.pods:
                pod.backfilled = True
            self._granter.grant(ask, [self._world.nodes.slots[index] for index in plan], options)
        return bool(plan)
