"""The one picture of when quota and room will come free. It only moves forward in time."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from muster.engine.asks import Ask
from muster.engine.exits import NO_NODE, Exit, Exits, exits_of
from muster.engine.nodes import Amounts, Room
from muster.engine.planner import Plan, Planner
from muster.engine.pod import Pod, is_stuck
from muster.engine.queues import Queue
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.world import World

Headroom = dict[tuple[Queue, str], int]


class _Moment(NamedTuple):
    exits: int  # how many of those to come have happened by then
    time: float
    room: Room


class Projection:
    """Starts from the given room and quota headroom, and leaves the caller's copies alone."""

    def __init__(self, world: World, room: Room, headroom: Headroom) -> None:
        self._world = world
        self.time = world.clock.now
        self.room = self._room_now = room
        self.headroom = dict(headroom)
        self._coming = _declared_exits(world)

    @property
    def freed(self) -> Room:
        return self._freed(self.room)

    def first_fit(self, ask: Ask) -> Plan | None:
        """Move on to the first moment at which the ask fits. None if there is no such moment."""
        fewest = self._fewest_exits(ask)
        if fewest > len(self._coming):
            return None
        moment = self._after(fewest, _Moment(0, self.time, self.room))
        plan = [] if ask.demand.quota_only else self._plan(ask, moment)
        found = (moment, plan) if plan is not None else self._search(ask, moment)
        if found is None:
            return None
        self._move_to(found[0])
        return found[1]

    def start(self, ask: Ask, plan: Plan) -> None:
        """Take the ask to start now, and to end when it says it will."""
        self.room = {name: amounts.copy() for name, amounts in self.room.items()}
        for seat, node in zip(ask.seats, plan, strict=False):
            for name in self.room.keys() & seat.shape.requests.keys():
                self.room[name][node] -= seat.shape.requests[name]
        for key in self._limits(ask):
            self.headroom[key] -= ask.demand.total[key[1]]
        if ask.duration < math.inf:
            placed = zip(ask.seats, plan or itertools.repeat(NO_NODE), strict=False)
            end = self.time + ask.duration
            exits = [Exit(end, ask.queue, node, seat.shape.requests) for seat, node in placed]
            self._coming = self._coming.plus(exits)

    def _limits(self, ask: Ask) -> list[tuple[Queue, str]]:
        keys = itertools.product(ask.queue.path, ask.demand.total)
        return [key for key in keys if key in self.headroom]

    def _fewest_exits(self, ask: Ask) -> int:
        """Until its quota is free, and its total is on all nodes together."""
        needs, coming, counts = ask.demand.total, self._coming, [0]
        for level, name in self._limits(ask):
            if (short := needs[name] - self.headroom[level, name]) > 0:
                counts.append(_count_to(short, coming.amounts(name) * coming.below(level)))
        for name, amount in () if ask.demand.quota_only else needs.items():
            # The margin covers the rounding of floats, which cannot overflow.
            free = np.maximum(self.room[name], 0).sum(dtype=float)
            if (lacking := amount / 1.000001 - free) > 0:
                counts.append(_count_to(lacking, coming.amounts(name)))
        return max(counts)

    def _search(self, ask: Ask, failed: _Moment) -> tuple[_Moment, Plan] | None:
        """Room only grows, so stride ahead until the ask fits, and then halve the last stride."""
        found, stride, last = None, 1, len(self._coming)
        # Work that needs other pods may fit only for a while, which a stride could pass.
        fleeting = any(shape.traits.affinity or shape.traits.spread for shape in ask.demand.shapes)
        while failed.exits < last:
            ahead = (last - failed.exits + 1) // 2 if found else min(stride, last - failed.exits)
            moment = self._after(failed.exits + ahead, failed)
            if plan := self._plan(ask, moment):
                found = (moment, plan)
                last = int(self._coming.times.searchsorted(self._coming.times[moment.exits - 1]))
            else:
                failed, stride = moment, 1 if fleeting else stride * 8
        return found

    def _after(self, exits: int, earlier: _Moment) -> _Moment:
        """The moment of this many exits, with all others that happen at the same time."""
        if exits == earlier.exits:
            return earlier
        time = float(self._coming.times[exits - 1])
        since = slice(earlier.exits, int(self._coming.times.searchsorted(time, "right")))
        nodes = self._coming.nodes[since]
        placed = nodes != NO_NODE
        room = {name: amounts.copy() for name, amounts in earlier.room.items()}
        for name, amounts in room.items():
            np.add.at(amounts, nodes[placed], self._coming.amounts(name)[since][placed])
        return _Moment(since.stop, max(time, self.time), room)

    def _move_to(self, moment: _Moment) -> None:
        past, self._coming = self._coming.split(moment.exits)
        for level, name in self.headroom if len(past) else ():
            self.headroom[level, name] += sum(past.amounts(name)[past.below(level)].tolist())
        self.time, self.room = moment.time, moment.room

    def _plan(self, ask: Ask, moment: _Moment) -> Plan | None:
        ledger, since = self._world.ledger, self._world.clock.now - OVERRUN_GRACE

        def stays(pod: Pod) -> bool:
            ended = since < ledger.timeline.ends.get(pod, math.inf) <= moment.time
            return not ended and pod not in ledger.leaving

        # Planning on the room that is yet to come leaves most of what is free now to others.
        return Planner(ledger, moment.room, stays, self._freed(moment.room)).plan(ask.seats)

    def _freed(self, room: Room) -> Room:
        return {name: amounts - self._room_now[name] for name, amounts in room.items()}


def _declared_exits(world: World) -> Exits:
    now, exits = world.clock.now, world.ledger.timeline.exits()
    if len(exits) and exits.times[0] + OVERRUN_GRACE <= now:
        # What has overrun may run for ever, unless it can be evicted for that.
        exits = exits.only((exits.times + OVERRUN_GRACE > now) | exits.backfilled)
    leaving = (pod for pod in world.ledger.leaving if not (is_stuck(pod, now) or pod.floor))
    return exits.plus(exits_of((pod, pod.deadline or now) for pod in leaving))


def _count_to(total: float, amounts: Amounts) -> int:
    """How many of the amounts it takes to reach the total; more than there are if they never do."""
    return int(amounts.cumsum(dtype=float).searchsorted(total)) + 1
