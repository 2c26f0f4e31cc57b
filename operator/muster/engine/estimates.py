"""Where the first asks of a queue stand, and when they should start."""

import heapq
import math
from typing import NamedTuple

from muster.api.duration import format_time
from muster.engine.asks import LAST, Ask
from muster.engine.feasibility import infeasibility
from muster.engine.order import position_in_queue
from muster.engine.projection import Projection
from muster.engine.queues import Queue
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

_FIRST = 10  # lone pods beyond these get no position, since each change of one costs a write
_PROJECTED = 50
_FRESH_FOR = 2.0


class Estimate(NamedTuple):
    position: int
    start: float | None
    unknown_because: str = ""

    def describe(self, queue: Queue) -> str:
        when = f"is unknown, since {self.unknown_because}"
        when = (
            when if self.start is None else f"is estimated for {format_time(math.ceil(self.start))}"
        )
        return f"It is number {self.position} in queue {queue.name}; its start {when}"


class Estimates:
    def __init__(self, world: World, waitlist: Waitlist) -> None:
        self._world = world
        self._waitlist = waitlist
        self._known: dict[Queue, tuple[object, float, dict[Ask, Estimate]]] = {}

    def of(self, ask: Ask) -> Estimate | None:
        world, waitlist, queue = self._world, self._waitlist, ask.queue
        order = (waitlist.moves, waitlist.gatherings.changes)
        facts = (world.ledger.changes, world.nodes.version, order)
        known = self._known.get(queue)
        # A long queue is not worked out again for every event.
        costly = known and len(queue.dependents) > _PROJECTED
        if not known or (known[0] != facts and not (costly and world.clock.now < known[1])):
            known = self._known[queue] = (
                facts,
                world.clock.now + _FRESH_FOR,
                self._work_out(queue),
            )
        return known[2].get(ask)

    def forget(self, queue: Queue) -> None:
        self._known.pop(queue, None)

    def _work_out(self, queue: Queue) -> dict[Ask, Estimate]:
        world, gatherings = self._world, self._waitlist.gatherings
        asks = self._in_order(queue)
        while len(asks) > _FIRST and not asks[-1].owner:
            asks.pop()
        ahead = sorted(gatherings.on_nodes, key=lambda gathering: gathering.rank)
        others = (
            [g.ask for g in ahead if g.ask.queue is not queue and g.rank < self._rank(asks[0])]
            if asks
            else []
        )
        first = [*others, *asks[:_PROJECTED]]
        names = {name for ask in first for name in ask.demand.total}
        headroom = {
            (level, name): gatherings.headroom(level, name, None)
            for level in queue.path
            for name in level.policy.max
        }
        projection = Projection(world, world.nodes.room(names), headroom)
        unknown = ""
        if any(level.policy.paused for level in queue.path):
            unknown = "the queue is paused"
        for other in others:
            if not unknown and (plan := projection.first_fit(other)) is not None:
                projection.start(other, plan)
            else:
                unknown = unknown or "room gathers for earlier work whose own start is unknown"
        estimates = {}
        for position, ask in enumerate(asks, 1):
            if not unknown and position > _PROJECTED:
                unknown = f"only the first {_PROJECTED} are worked out"
            if not unknown and ask.kind.terms.new_application and self._lacks_slot(ask):
                unknown = "it waits for another application"
            plan = None if unknown else projection.first_fit(ask)
            if plan is not None:
                projection.start(ask, plan)
                estimates[ask] = Estimate(position, projection.time)
                continue
            cause = unknown or "it needs room from work that declares no duration"
            unknown = unknown or "that of the work ahead of it is"
            if ask.owner or position <= _FIRST:
                estimates[ask] = Estimate(position, None, cause)
        return {a: e for a, e in estimates.items() if a.owner or e.position <= _FIRST}

    def _in_order(self, queue: Queue) -> list[Ask]:
        """All its asks if any is a gang's or a Reservation's; else only the first."""
        lines = list(self._waitlist.backlog.lines(queue))
        gathering = [ask for ask in self._waitlist.gatherings.by_ask if ask.queue is queue]
        asks = [*gathering]
        whole = any(line.head()[1].owner for line in lines)
        heads = (
            lines
            if whole
            else heapq.nsmallest(_PROJECTED, lines, key=lambda x: self._key(x.head()[1]))
        )
        for line in heads:
            head = line.head()[1]
            if not infeasibility(self._world, head.seats, queue, head.noun):
                asks += line if whole else line.first(_FIRST)
        return sorted(asks, key=self._key)

    def _key(self, ask: Ask) -> tuple[object, ...]:
        return (self._rank(ask), -ask.demand.priority, position_in_queue(ask))

    def _rank(self, ask: Ask) -> tuple[int, float, int]:
        gathering = self._waitlist.gatherings.by_ask.get(ask)
        return gathering.rank if gathering else LAST

    def _lacks_slot(self, ask: Ask) -> bool:
        refusal = self._waitlist.gatherings.application_refusal
        return any(refusal(level, ask) for level in ask.queue.path)
