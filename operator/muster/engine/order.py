"""Whose turn it is: between sibling queues, and within one queue."""

import bisect
import heapq
import itertools
from collections.abc import Mapping
from operator import itemgetter

from muster.api.quantity import Resources
from muster.engine.asks import Ask, Kind
from muster.engine.backlog import Backlog, Level, Line, Position
from muster.engine.counts import add_counts
from muster.engine.queues import Queue
from muster.engine.world import World

Share = tuple[int, float, int]  # 0 while under its guarantee; how much it has; its last turn
_Sibling = tuple[int, float, int, str, Level]  # a Share comes first: flat tuples compare quicker
_Turn = tuple[Position, Line]
_POSITION = itemgetter(0)


def position_in_queue(ask: Ask) -> Position:
    """Priority and, in a Fair queue, the application's share come before this."""
    if ask.queue.policy.ordering == "ShortestFirst" and not ask.overdue:
        return (1, ask.duration, ask.since, ask.arrival)
    return (0, 0, ask.since, ask.arrival)


class Shares:
    def __init__(self, world: World) -> None:
        self._world = world
        self._pools: dict[Queue, Resources] = {}  # what siblings share; kept until `forget`
        self._turns = itertools.count(1)

    def served(self, queue: Queue) -> None:
        """Equal shares take turns."""
        queue.own_turn = turn = next(self._turns)
        for level in queue.path:
            level.turn = turn

    def of_queue(self, queue: Queue, covered: bool = True) -> Share:
        """Queues under their guarantee first, then by weighted dominant share of what is spare."""
        guaranteed, used = queue.policy.guaranteed, queue.used
        if guaranteed and covered:
            parts = (used.get(name, 0) / whole for name, whole in guaranteed.items() if whole)
            filled = max(parts, default=1)
            if filled < 1:
                return (0, filled, queue.turn)
        share = self._dominant(used, guaranteed, queue.parent or queue)
        return (1, share / queue.policy.weight, queue.turn)

    def of_own_pods(self, queue: Queue) -> Share:
        own = queue.used.copy()
        for child in queue.children.values():
            add_counts(own, child.used, -1)
        return (1, self._dominant(own, {}, queue), queue.own_turn)

    def of_line(self, line: Line) -> Position:
        """Too early, if its head has gone since it was last asked for."""
        application = line.lane and self._world.ledger.applications.running.get(line.lane)
        share = self._dominant(application.used, {}, line.level.queue) if application else 0
        return (-line.kind.demand.priority, share, *line.earliest)

    def forget(self) -> None:
        self._pools.clear()

    def _dominant(self, used: Mapping[str, int], free_of_charge: Resources, pool: Queue) -> float:
        wholes = self._pools.get(pool)
        if wholes is None:
            wholes = self._pools[pool] = {n: t for n, t in self._world.nodes.total.items() if t}
            for level in pool.path:
                for name, limit in level.policy.max.items():
                    if limit:
                        wholes[name] = min(wholes.get(name, limit), limit)
        share = 0.0
        for name, amount in used.items():
            if free_of_charge:
                amount -= free_of_charge.get(name, 0)
            if name in wholes and (part := amount / wholes[name]) > share:
                share = part
        return share


class Walk:
    """Yields the next ask that is open at every level. Shares may only grow while it is in use."""

    def __init__(self, backlog: Backlog, shares: Shares) -> None:
        self._backlog = backlog
        self._shares = shares
        shares.forget()
        self._additions = backlog.additions
        self._uncovered: set[Level] = set()  # their next ask wants nothing that is guaranteed
        self._children: dict[Level, list[_Sibling]] = {}  # heaps
        self._lines: dict[Level, list[_Turn]] = {}  # sorted, since most lines are served once
        self._served: list[_Turn] = []

    def next(self) -> Ask | None:
        if self._additions != self._backlog.additions:
            self._additions = self._backlog.additions
            self._children.clear()
            self._lines.clear()
        elif self._served and not self._served[0][1].size:
            del self._served[0]  # now, while its memory is still in the processor's cache
        root = self._backlog.root
        return self._first(root, (root.open,)) if root.open else None

    def _first(self, level: Level, opens: tuple[set[Kind], ...]) -> Ask | None:
        if not level.below:
            return self._first_own(level, opens)
        heap = self._children.get(level)
        if heap is None:
            heap = self._children[level] = self._siblings(level, opens)
        while heap:
            tier, _, turn, _, child = heap[0]
            contested = len(heap) > 1
            # A share changes only when its queue is served, which also gives it a new turn.
            if contested and turn != (level.queue.own_turn if child is level else child.queue.turn):
                heapq.heapreplace(heap, self._sibling(level, child))
                continue
            if child is level:
                ask = self._first_own(level, opens)
            else:
                ask = self._first(child, (*opens, child.open)) if child.open else None
            if not ask:
                heapq.heappop(heap)
            elif tier == 0 and contested and not _is_covered(ask, child.queue):
                self._uncovered.add(child)
                heapq.heapreplace(heap, self._sibling(level, child))
            else:
                return ask
        return None

    def _siblings(self, level: Level, opens: tuple[set[Kind], ...]) -> list[_Sibling]:
        """The level stands among its children for its own pods."""
        children = {level} if level.lines else set()
        children.update(*filter(None, map(level.below.get, _common(opens))))
        if len(children) == 1:
            return [(1, 0.0, 0, "", children.pop())]
        heap = [self._sibling(level, child) for child in children]
        heapq.heapify(heap)
        return heap

    def _sibling(self, level: Level, child: Level) -> _Sibling:
        queue = child.queue
        if child is level:
            tier, share, turn = self._shares.of_own_pods(queue)
        else:
            tier, share, turn = self._shares.of_queue(queue, child not in self._uncovered)
        return (tier, share, turn, queue.name, child)

    def _first_own(self, level: Level, opens: tuple[set[Kind], ...]) -> Ask | None:
        turns = self._lines.get(level)
        if turns is None:
            lines = (line for k in _common(opens) for line in level.lines.get(k, {}).values())
            turns = self._lines[level] = [(self._shares.of_line(line), line) for line in lines]
            turns.sort(key=_POSITION)
        self._served = turns
        while turns:
            position, line = turns[0]
            kind = line.kind
            for kinds in opens:
                if kind not in kinds:
                    break
            else:
                if line.size:
                    place, ask = line.head()
                    # Only in a Fair queue does a line move while its head stays.
                    if len(turns) == 1 or (not line.lane and place == position[2:]):
                        return ask
                    current = self._shares.of_line(line)
                    if current == position:
                        return ask
                    bisect.insort(turns, (current, line), lo=1, key=_POSITION)
            del turns[0]
        return None


def _is_covered(ask: Ask, queue: Queue) -> bool:
    return any(queue.policy.guaranteed.get(name) for name in ask.demand.total)


def _common(opens: tuple[set[Kind], ...]) -> set[Kind]:
    return opens[0] if len(opens) == 1 else opens[-1].intersection(*opens[:-1])
