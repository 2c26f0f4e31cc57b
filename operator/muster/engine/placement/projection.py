"""The one picture of when quota and room will come free. It only moves forward in time."""

import bisect
import copy
import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from muster.engine.model.ask import Ask
from muster.engine.model.pod import Pod
from muster.engine.model.queues import QuotaKey
from muster.engine.model.room import Amounts, Plan, Room, copy_of, less
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request
from muster.engine.state.exits import NO_NODE, Exit, Exits, exits_of
from muster.engine.state.ledger import Ledger
from muster.engine.state.timeline import OVERRUN_GRACE

Headroom = dict[QuotaKey, int]
_MOST_TURNS = 32  # each costs a placement


class _Moment(NamedTuple):
    exits: int  # how many of those to come have happened by then
    time: float
    room: Room


class Projection:
    """Starts from the given room and quota headroom, and leaves the caller's copies alone."""

    def __init__(
        self, placer: Placer, ledger: Ledger, now: float, room: Room, headroom: Headroom
    ) -> None:
        self._placer, self._ledger = placer, ledger
        self.time = self._now = now
        self.room = self._room_now = room
        self.headroom = dict(headroom)
        self._coming = _declared_exits(ledger, now)

    @property
    def freed(self) -> Room:
        return less(self.room, self._room_now)

    def first_fit(self, ask: Ask) -> Plan | None:
        """Move on to the first moment at which the ask fits. None if there is no such moment."""
        fewest = self._fewest_exits(ask)
        if fewest > len(self._coming):
            return None
        moment = self._after(fewest, _Moment(0, self.time, self.room))
        plans: dict[int, Plan] = {}

        def may_fit(moment: _Moment) -> bool:
            return self._placer.may_fit(self._request(ask, moment))

        def fits(moment: _Moment) -> bool:
            plans[moment.exits] = self._placer.place(self._request(ask, moment)).plan
            return bool(plans[moment.exits])

        # Members with rules about other pods are costly to place, so a bound finds where to begin.
        tests = (may_fit, fits) if ask.demand.inter_pod and len(ask.seats) > 1 else (fits,)
        for test in () if ask.demand.quota_only else tests:
            if (found := moment if test(moment) else self._search(ask, moment, test)) is None:
                return None
            moment = found
        self._move_to(moment)
        return plans.get(moment.exits, [])

    def earliest(self, variants: Sequence[Ask]) -> tuple[Ask, Plan] | None:
        """As `first_fit`, in whichever variant is the first to fit."""
        if len(variants) > 1:
            trials = {ask: copy.copy(self) for ask in variants}
            times = {a: t.time for a, t in trials.items() if t.first_fit(a) is not None}
            variants = sorted(times, key=times.__getitem__)
        plan = self.first_fit(variants[0]) if variants else None
        return None if plan is None else (variants[0], plan)

    def start(self, ask: Ask, plan: Plan) -> None:
        """Take the ask to start now, and to end when it says it will."""
        self.room = copy_of(self.room)
        for seat, node in zip(ask.seats, plan, strict=False):
            for name in self.room.keys() & seat.shape.requests.keys():
                self.room[name][node] -= seat.shape.requests[name]
        for key in self._limits(ask):
            self.headroom[key] -= ask.demand.total[key.resource]
        if ask.duration < math.inf:
            placed = zip(ask.seats, plan or itertools.repeat(NO_NODE), strict=False)
            end = self.time + ask.duration
            exits = [Exit(end, ask.queue, node, seat.shape.requests) for seat, node in placed]
            self._coming = self._coming.plus(exits)

    def _limits(self, ask: Ask) -> list[QuotaKey]:
        return [key for key in ask.queue.quotas_of(ask.demand.total) if key in self.headroom]

    def _fewest_exits(self, ask: Ask) -> int:
        """Until its quota is free, and its total is on all nodes together."""
        needs, coming, counts = ask.demand.total, self._coming, [0]
        for key in self._limits(ask):
            if (short := needs[key.resource] - self.headroom[key]) > 0:
                counts.append(_count_to(short, coming.freeing(key)))
        for name, amount in () if ask.demand.quota_only else needs.items():
            # The margin covers the rounding of floats, which cannot overflow.
            free = np.maximum(self.room[name], 0).sum(dtype=float)
            if (lacking := amount / 1.000001 - free) > 0:
                counts.append(_count_to(lacking, coming.amounts(name)))
        return max(counts)

    def _search(self, ask: Ask, failed: _Moment, fits: Callable[[_Moment], bool]) -> _Moment | None:
        """Room only grows, so stride ahead until the ask fits, and then halve the last stride."""
        found, stride, last = None, 1, len(self._coming)
        turns = self._turning_points(ask)
        while failed.exits < last:
            ahead = (last - failed.exits + 1) // 2 if found else min(stride, last - failed.exits)
            if (turn := bisect.bisect_left(turns, failed.exits)) < len(turns):
                ahead = min(ahead, max(turns[turn] - failed.exits, 1))
            moment = self._after(failed.exits + ahead, failed)
            if fits(moment):
                found = moment
                last = int(self._coming.times.searchsorted(self._coming.times[moment.exits - 1]))
            else:
                failed, stride = moment, min(stride * 8, last)
        return found

    def _turning_points(self, ask: Ask) -> list[int]:
        """How many exits precede each end of a pod that its affinity or spread counts.

        The ask may fit before such an end and not after it, so no stride may pass the next few.
        """
        traits, ends = [shape.traits for shape in ask.demand.shapes], self._ledger.timeline.ends
        since = self._coming.times[0] if len(self._coming) else math.inf
        terms = {term for t in traits for term in (*t.affinity, *(s.term for s in t.spread))}
        counted = (pod for term in terms for pod in self._placer.neighbours.selected(term))
        coming = {ends[pod] for pod in counted if ends.get(pod, -math.inf) >= since}
        times = heapq.nsmallest(_MOST_TURNS, coming)
        turns: list[int] = self._coming.times.searchsorted(times).tolist() if times else []
        return turns

    def _after(self, exits: int, earlier: _Moment) -> _Moment:
        """The moment of this many exits, with all others that happen at the same time."""
        if exits == earlier.exits:
            return earlier
        time = float(self._coming.times[exits - 1])
        since = slice(earlier.exits, int(self._coming.times.searchsorted(time, "right")))
        nodes = self._coming.nodes[since]
        placed = nodes != NO_NODE
        room = copy_of(earlier.room)
        for name, amounts in room.items():
            np.add.at(amounts, nodes[placed], self._coming.amounts(name)[since][placed])
        return _Moment(since.stop, max(time, self.time), room)

    def _move_to(self, moment: _Moment) -> None:
        past, self._coming = self._coming.split(moment.exits)
        if len(past):
            self.headroom = {k: n + sum(past.freeing(k).tolist()) for k, n in self.headroom.items()}
        self.time, self.room = moment.time, moment.room

    def _request(self, ask: Ask, moment: _Moment) -> Request:
        ledger, since = self._ledger, self._now - OVERRUN_GRACE

        def stays(pod: Pod) -> bool:
            ended = since < ledger.timeline.ends.get(pod, math.inf) <= moment.time
            return not ended and pod not in ledger.leaving

        # Planning on the room that is yet to come leaves most of what is free now to others.
        coming = less(moment.room, self._room_now)
        return Request(ask.seats, moment.room, stays, coming)


def _declared_exits(ledger: Ledger, now: float) -> Exits:
    exits = ledger.timeline.exits()
    if len(exits) and exits.times[0] + OVERRUN_GRACE <= now:
        # What has overrun may run for ever, unless it can be evicted for that.
        exits = exits.only((exits.times + OVERRUN_GRACE > now) | exits.backfilled)
    leaving = (pod for pod in ledger.leaving if not (pod.is_stuck(now) or pod.place_size))
    return exits.plus(exits_of((pod, pod.deadline or now) for pod in leaving))


def _count_to(total: float, amounts: Amounts) -> int:
    """How many of the amounts it takes to reach the total; more than there are if they never do."""
    return int(amounts.cumsum(dtype=float).searchsorted(total)) + 1
