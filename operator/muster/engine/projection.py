"""The one picture of when quota and room will come free. It only moves forward in time."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from muster.api.quantity import Resources
from muster.engine.asks import Ask
from muster.engine.nodes import Room
from muster.engine.planner import Plan, Planner
from muster.engine.pod import Pod, is_stuck
from muster.engine.queues import Queue
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.world import World

Headroom = dict[tuple[Queue, str], int]


class Exit(NamedTuple):
    queue: Queue
    node: int | None
    requests: Resources


class Projection:
    """Starts from the given room and quota headroom, and leaves the caller's copies alone."""

    def __init__(self, world: World, room: Room, headroom: Headroom) -> None:
        self._world = world
        self.time = world.clock.now
        self._room_now = room
        self.room = {name: amounts.copy() for name, amounts in room.items()}
        self.headroom = dict(headroom)
        self._total = {n: int(np.maximum(a, 0).sum(dtype=float)) for n, a in room.items()}
        self._gone: set[Pod] = set()
        self._declared = self._declared_exits()
        self._numbers = itertools.count(1)
        self._coming: list[tuple[float, int, Iterable[Pod | Exit]]] = []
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
            worth_planning = (
                worth_planning
                or ask.demand.social
                or any(
                    all(self.room[name].item(index) >= n for name, n in ask.demand.least.items())
                    for index in nodes
                )
            )

    def start(self, ask: Ask, plan: Plan) -> None:
        """Take the ask to start now, and to end when it says it will."""
        nodes: Sequence[int | None] = plan or [None] * len(ask.seats)
        exits = [
            Exit(ask.queue, n, s.shape.requests) for s, n in zip(ask.seats, nodes, strict=True)
        ]
        for taken in exits:
            self._add(taken, -1)
        if ask.duration < np.inf:
            heapq.heappush(self._coming, (self.time + ask.duration, next(self._numbers), exits))

    def _plan(self, ask: Ask) -> Plan | None:
        # Planning on the room that is yet to come leaves most of what is free now to others.
        planner = Planner(self._world.ledger, self.room, self._stays, self.freed)
        return planner.plan(ask.seats)

    def _stays(self, pod: Pod) -> bool:
        return pod not in self._gone

    def _declared_exits(self) -> Iterator[tuple[float, Iterable[Pod]]]:
        now, ledger = self._world.clock.now, self._world.ledger
        leaving = [
            (max(pod.deadline or now, now), pod.arrival, pod)
            for pod in ledger.leaving
            if not (is_stuck(pod, now) or pod.floor)
        ]
        declared = (
            # What has overrun may run for ever, unless it can be evicted for that.
            (moment, pods if moment + OVERRUN_GRACE > now else [p for p in pods if p.backfilled])
            for moment, pods in ledger.timeline
        )
        terminating = ((moment, [pod]) for moment, _, pod in sorted(leaving))
        return heapq.merge(declared, terminating, key=lambda entry: entry[0])

    def _pull(self) -> None:
        if entry := next(self._declared, None):
            heapq.heappush(self._coming, (entry[0], 0, entry[1]))

    def _advance(self) -> set[int]:
        moment, nodes = self._coming[0][0], set()
        self.time = max(self.time, moment)
        while self._coming and self._coming[0][0] == moment:
            _, number, exits = heapq.heappop(self._coming)
            if not number:
                self._pull()
            for ended in exits:
                if isinstance(ended, Pod):
                    charge = ended.charge
                    if ended in self._gone or charge is None or charge.queue is None:
                        continue
                    self._gone.add(ended)
                    index = charge.node.index if charge.node else None
                    ended = Exit(charge.queue, index, charge.requests)
                self._add(ended, 1)
                if ended.node is not None:
                    nodes.add(ended.node)
        return nodes

    def _add(self, change: Exit, sign: int) -> None:
        for name, amount in change.requests.items():
            if change.node is not None and name in self.room:
                self.room[name].data[change.node] += sign * amount
                self._total[name] += sign * amount
            for level in change.queue.path if self.headroom else ():
                if (level, name) in self.headroom:
                    self.headroom[level, name] += sign * amount
