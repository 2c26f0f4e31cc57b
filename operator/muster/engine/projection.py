"""The one picture of when quota and room will come free. It only moves forward in time."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from muster.engine.asks import Ask
from muster.engine.nodes import Room
from muster.engine.planner import Plan, Planner
from muster.engine.pod import Pod, is_stuck
from muster.engine.queues import Queue
from muster.engine.shape import Shape
from muster.engine.timeline import OVERRUN_GRACE, Exit, exits_of
from muster.engine.world import World

Headroom = dict[tuple[Queue, str], int]
_NO_NODES = np.zeros(0, np.intp)


class Projection:
    """Starts from the given room and quota headroom, and leaves the caller's copies alone."""

    def __init__(self, world: World, room: Room, headroom: Headroom) -> None:
        self._world = world
        self.time = world.clock.now
        self._room_now = room
        self.room = {name: amounts.copy() for name, amounts in room.items()}
        self.headroom = dict(headroom)
        self._total = {n: int(np.maximum(a, 0).sum(dtype=float)) for n, a in room.items()}
        self._declared = self._declared_exits()
        self._numbers = itertools.count(1)
        self._coming: list[tuple[float, int, list[Exit]]] = []
        self._pull()

    @property
    def freed(self) -> Room:
        return {name: amounts - self._room_now[name] for name, amounts in self.room.items()}

    def first_fit(self, ask: Ask) -> Plan | None:
        """Move on to the first moment at which the ask fits. None if there is no such moment."""
        needs, worth_planning = ask.demand.total, True
        limits = [key for key in itertools.product(ask.queue.path, needs) if key in self.headroom]
        while True:
            if all(self.headroom[key] >= needs[key[1]] for key in limits):
                if ask.demand.quota_only:
                    return []
                enough = all(self._total[name] * 1.000001 >= n for name, n in needs.items())
                if enough and worth_planning:
                    if plan := self._plan(ask):
                        return plan
                    worth_planning = False
            if not self._coming:
                return None
            nodes = self._advance()
            if not worth_planning:
                least = ask.demand.least.items()
                fits = np.all([self.room[name][nodes] >= n for name, n in least], axis=0)
                worth_planning = ask.demand.social or bool(fits.any())

    def start(self, ask: Ask, plan: Plan) -> None:
        """Take the ask to start now, and to end when it says it will."""
        by_shape: dict[Shape, list[int | None]] = {}
        for position, seat in enumerate(ask.seats):
            by_shape.setdefault(seat.shape, []).append(plan[position] if plan else None)
        exits = [Exit.of(ask.queue, shape.requests, nodes) for shape, nodes in by_shape.items()]
        for taken in exits:
            self._add(taken, -1)
        if ask.duration < np.inf:
            heapq.heappush(self._coming, (self.time + ask.duration, next(self._numbers), exits))

    def _plan(self, ask: Ask) -> Plan | None:
        # Planning on the room that is yet to come leaves most of what is free now to others.
        planner = Planner(self._world.ledger, self.room, self._stays, self.freed)
        return planner.plan(ask.seats)

    def _stays(self, pod: Pod) -> bool:
        ledger = self._world.ledger
        return pod not in ledger.leaving and not (
            self._world.clock.now - OVERRUN_GRACE
            < ledger.timeline.ends.get(pod, np.inf)
            <= self.time
        )

    def _declared_exits(self) -> Iterator[tuple[float, list[Exit]]]:
        now, ledger = self._world.clock.now, self._world.ledger
        timeline = ledger.timeline
        # What has overrun may run for ever, unless it can be evicted for that.
        declared = (
            (moment, timeline.exits(moment))
            if moment + OVERRUN_GRACE > now
            else (moment, exits_of(pod for pod in pods if pod.backfilled))
            for moment, pods in timeline
        )
        leaving: dict[float, list[Pod]] = {}
        for pod in ledger.leaving:
            if not (is_stuck(pod, now) or pod.floor):
                leaving.setdefault(pod.deadline or now, []).append(pod)
        terminating = ((moment, exits_of(leaving[moment])) for moment in sorted(leaving))
        return (
            heapq.merge(declared, terminating, key=lambda entry: entry[0]) if leaving else declared
        )

    def _pull(self) -> None:
        if entry := next(self._declared, None):
            heapq.heappush(self._coming, (entry[0], 0, entry[1]))

    def _advance(self) -> NDArray[np.intp]:
        """Return the nodes on which room came free."""
        moment, nodes = self._coming[0][0], [_NO_NODES]
        self.time = max(self.time, moment)
        while self._coming and self._coming[0][0] == moment:
            _, number, exits = heapq.heappop(self._coming)
            if not number:
                self._pull()
            for ended in exits:
                self._add(ended, 1)
                nodes.append(ended.nodes)
        return nodes[1] if len(nodes) == 2 else np.concatenate(nodes)

    def _add(self, change: Exit, sign: int) -> None:
        for name, amount in change.requests.items():
            if name in self.room:
                self.room[name][change.nodes] += change.per_node * (sign * amount)
                self._total[name] += sign * amount * change.pods
            for level in change.queue.path if self.headroom else ():
                if (level, name) in self.headroom:
                    self.headroom[level, name] += sign * amount * change.pods
