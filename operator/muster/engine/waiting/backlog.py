"""The asks that stand in line, by profile, so that work follows what has changed.

Each level of the queue tree keeps the profiles below it as open or parked. One that failed at a
level stays parked there, whatever its number of asks, until something it lacks is freed. The root
stands for node room.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from muster.engine.model.ask import Ask, Profile
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.waiting.parked_index import ParkedIndex
from muster.engine.waiting.timed_asks import TimedAsks

Position = tuple[float, ...]
_Entry = tuple[Position, int, Ask]
_tickets = itertools.count()


class LineKey(NamedTuple):
    application: str = ""
    user: str | None = None


ANYONES = LineKey()


class Line(Struct, eq=False):
    """The asks of one profile in one queue; where that matters, of one application or user too."""

    level: "Level"
    profile: Profile
    key: LineKey
    closed: bool = False  # its user is at a limit
    has_groups: bool = False  # or has had
    earliest: Position = (math.inf,)  # its head is no earlier, and `head` makes it exact
    asks: dict[Ask, int] = {}  # with its ticket; an entry of the heap with another is outdated
    _heap: list[_Entry] = []

    def push(self, ask: Ask, position: Position) -> None:
        self.has_groups |= ask.owner is not None
        self.asks[ask] = ticket = next(_tickets)
        heapq.heappush(self._heap, (position, ticket, ask))
        self.earliest = self._heap[0][0]

    def discard(self, ask: Ask) -> None:
        del self.asks[ask]
        if len(self._heap) > 2 * len(self.asks) + 16:
            self._heap = self._current(self._heap)
            heapq.heapify(self._heap)

    def first(self, count: int) -> list[Ask]:
        return [ask for _, _, ask in heapq.nsmallest(count, self._current(self._heap[: 2**count]))]

    def head(self) -> Ask:
        while True:
            self.earliest, ticket, ask = self._heap[0]
            if self.asks.get(ask) == ticket:
                return ask
            heapq.heappop(self._heap)

    def _current(self, entries: list[_Entry]) -> list[_Entry]:
        return [entry for entry in entries if self.asks.get(entry[2]) == entry[1]]


class Level(Struct, eq=False):
    queue: Queue
    parent: "Level | None"
    lines: dict[Profile, dict[LineKey, Line]] = {}
    closed: dict[tuple[Profile, LineKey], Line] = {}
    below: dict[Profile, set["Level"]] = {}  # the children at which each profile is open
    open: set[Profile] = set()
    parked: set[Profile] = set()
    index: ParkedIndex | None = None
    # Profiles that are parked further down, with those of their variants that failed here.
    watchers: dict[tuple["Level", Profile], list[Profile]] = {}

    def offer(self, profile: Profile) -> None:
        level = self
        while profile not in level.open and profile not in level.parked:
            level.open.add(profile)
            if (parent := level.parent) is None:
                return
            parent.below.setdefault(profile, set()).add(level)
            level = parent

    def park(self, profile: Profile) -> None:
        if profile in self.open:
            self._hide(profile)
            self.parked.add(profile)
            if self.index is not None:
                self.index.add(profile)

    def wake(self, profile: Profile) -> None:
        self.parked.discard(profile)
        self.offer(profile)

    def retract_if_empty(self, profile: Profile) -> None:
        if profile not in self.lines and profile not in self.below:
            self.parked.discard(profile)
            self._hide(profile)

    def _hide(self, profile: Profile) -> None:
        level = self
        while profile in level.open:
            level.open.remove(profile)
            if (parent := level.parent) is None:
                return
            offering = parent.below[profile]
            offering.remove(level)
            if offering:
                return
            del parent.below[profile]
            if profile in parent.lines:
                return
            parent.parked.discard(profile)
            level = parent


class Backlog:
    def __init__(self, tree: QueueTree) -> None:
        self.root = Level(tree.root, None)
        self.levels: dict[Queue, Level] = {tree.root: self.root}
        self.line_of: dict[Ask, Line] = {}
        self.timed = TimedAsks()
        self.additions = 0
        self._closed: dict[str | None, dict[Line, None]] = {}  # by user

    def add(self, ask: Ask, key: LineKey, position: Position) -> None:
        level, profile = self._level(ask.queue), ask.profile
        line = level.closed.get((profile, key)) if level.closed else None
        if line is None and (line := level.lines.get(profile, {}).get(key)) is None:
            self._open(line := Line(level, profile, key))
        self.line_of[ask] = line
        line.push(ask, position)
        # It may be ahead of the work for which its user's limit is kept.
        if line.closed and line.head() is ask:
            self._unlist(line)
            self._open(line)
        self.additions += 1
        if ask.duration < math.inf and not ask.profile.resists:
            self.timed.add(ask)

    def remove(self, ask: Ask) -> None:
        if (line := self.line_of.pop(ask, None)) is None:
            return
        line.discard(ask)
        if ask.duration < math.inf and not line.profile.resists:
            self.timed.remove(ask, line.profile)
        if not line.asks:
            self._unlist(line)

    def close(self, line: Line) -> None:
        """Parking its profile would hold up other users."""
        self._unlist(line)
        line.closed, line.level.closed[line.profile, line.key] = True, line
        self._closed.setdefault(line.key.user, {})[line] = None

    def reopen(self, user: str) -> None:
        for line in list(self._closed.get(user, ())):
            self._unlist(line)
            self._open(line)
            self.additions += 1

    def _open(self, line: Line) -> None:
        line.closed = False
        line.level.lines.setdefault(line.profile, {})[line.key] = line
        line.level.offer(line.profile)

    def _unlist(self, line: Line) -> None:
        level = line.level
        if line.closed:
            del level.closed[line.profile, line.key], self._closed[line.key.user][line]
            if not self._closed[line.key.user]:
                del self._closed[line.key.user]
        elif len(lines := level.lines[line.profile]) > 1:
            del lines[line.key]
        else:
            del level.lines[line.profile]
            level.retract_if_empty(line.profile)

    def forget(self, queue: Queue) -> None:
        """Drop a level whose asks, and those below it, have all been removed."""
        self.levels.pop(queue, None)

    def lines(self, queue: Queue) -> Iterator[Line]:
        if level := self.levels.get(queue):
            for lines in level.lines.values():
                yield from lines.values()
            yield from level.closed.values()

    def _level(self, queue: Queue) -> Level:
        if queue not in self.levels:
            for each in reversed(queue.path):
                if each not in self.levels:
                    self.levels[each] = Level(each, self.levels[each.parent or self.root.queue])
        return self.levels[queue]
