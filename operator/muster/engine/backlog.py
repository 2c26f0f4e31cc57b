"""Waiting asks, grouped by kind, so that work follows what has changed and not what exists.

Each level of the queue tree keeps the kinds below it as open or shut. A kind that failed at a
level stays shut there, whatever its number of asks, until something it lacks is freed. The root
stands for node room.
"""

import heapq
import itertools
import math
from collections.abc import Iterator

from muster.engine.asks import Ask, Kind
from muster.engine.queues import Queue
from muster.engine.shut_index import ShutIndex
from muster.engine.timed_asks import TimedAsks

Position = tuple[float, ...]
_Entry = tuple[Position, int, Ask]  # outdated once the ask has another ticket, or none


class Line:
    """The asks of one kind in one queue; in a Fair queue, of one running application too."""

    __slots__ = ("_heap", "earliest", "kind", "lane", "level", "mixed", "size")
    _tickets = itertools.count()

    def __init__(self, level: "Level", kind: Kind, lane: str) -> None:
        self.level = level
        self.kind = kind
        self.lane = lane
        self.size = 0
        self.mixed = False  # it has had asks other than lone pods
        self.earliest: Position = (math.inf,)  # its head is no earlier, and `head` makes it exact
        self._heap: list[_Entry] = []

    def __iter__(self) -> Iterator[Ask]:
        """In no particular order."""
        return (ask for _, _, ask in _current(self._heap))

    def push(self, ask: Ask, position: Position) -> None:
        self.mixed |= ask.owner is not None
        self.size += 1
        ask.ticket = next(self._tickets)
        heapq.heappush(self._heap, (position, ask.ticket, ask))
        self.earliest = self._heap[0][0]

    def discard(self, ask: Ask) -> None:
        ask.ticket = None
        self.size -= 1
        if len(self._heap) > 2 * self.size + 16:
            self._heap = _current(self._heap)
            heapq.heapify(self._heap)

    def first(self, count: int) -> list[Ask]:
        return [ask for _, _, ask in heapq.nsmallest(count, _current(self._heap[: 2**count]))]

    def head(self) -> tuple[Position, Ask]:
        while True:
            self.earliest, ticket, ask = self._heap[0]
            if ask.ticket == ticket:
                return self.earliest, ask
            heapq.heappop(self._heap)


def _current(entries: list[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if entry[2].ticket == entry[1]]


class Level:
    __slots__ = ("below", "index", "lines", "open", "parent", "queue", "shut")

    def __init__(self, queue: Queue, parent: "Level | None") -> None:
        self.queue = queue
        self.parent = parent
        self.lines: dict[Kind, dict[str, Line]] = {}
        self.below: dict[Kind, set[Level]] = {}  # the children at which each kind is open
        self.open: set[Kind] = set()
        self.shut: set[Kind] = set()
        self.index: ShutIndex | None = None

    def offer(self, kind: Kind) -> None:
        level = self
        while kind not in level.open and kind not in level.shut:
            level.open.add(kind)
            if (parent := level.parent) is None:
                return
            if kind in parent.below:
                parent.below[kind].add(level)
            else:
                parent.below[kind] = {level}
            level = parent

    def close(self, kind: Kind) -> None:
        if kind in self.open:
            self._hide(kind)
            self.shut.add(kind)
            if self.index is not None:
                self.index.add(kind)

    def reopen(self, kind: Kind) -> None:
        self.shut.discard(kind)
        self.offer(kind)

    def retract_if_empty(self, kind: Kind) -> None:
        if kind not in self.lines and kind not in self.below:
            self.shut.discard(kind)
            if kind in self.open:
                self._hide(kind)

    def _hide(self, kind: Kind) -> None:
        self.open.remove(kind)
        if parent := self.parent:
            offering = parent.below[kind]
            offering.remove(self)
            if not offering:
                del parent.below[kind]
                parent.retract_if_empty(kind)


class Backlog:
    def __init__(self, root: Queue) -> None:
        self.root = Level(root, None)
        self.levels: dict[Queue, Level] = {root: self.root}
        self.timed = TimedAsks()
        self.additions = 0

    def add(self, ask: Ask, lane: str, position: Position) -> None:
        level = self._level(ask.queue)
        lanes = level.lines.setdefault(ask.kind, {})
        if lane not in lanes:
            lanes[lane] = Line(level, ask.kind, lane)
            level.offer(ask.kind)
        ask.line = lanes[lane]
        ask.line.push(ask, position)
        self.additions += 1
        if ask.duration < math.inf:
            self.timed.add(ask)

    def remove(self, ask: Ask) -> None:
        line, ask.line = ask.line, None
        if line is None:
            return
        line.discard(ask)
        if ask.duration < math.inf:
            self.timed.remove(ask, line.kind)
        if not line.size:
            level = line.level
            if len(lanes := level.lines[line.kind]) > 1:
                del lanes[line.lane]
            else:
                del level.lines[line.kind]
                level.retract_if_empty(line.kind)

    def forget(self, queue: Queue) -> None:
        """Drop a level whose asks, and those below it, have all been removed."""
        self.levels.pop(queue, None)

    def lines(self, queue: Queue) -> Iterator[Line]:
        if level := self.levels.get(queue):
            for lanes in level.lines.values():
                yield from lanes.values()

    def _level(self, queue: Queue) -> Level:
        if queue not in self.levels:
            self.levels[queue] = Level(queue, self._level(queue.parent or self.root.queue))
        return self.levels[queue]
