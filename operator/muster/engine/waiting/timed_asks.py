"""Waiting work that declares a duration, by how soon it would be out of the way again."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

from msgspec import Struct

from muster.engine.model.ask import Ask, Profile
from muster.engine.model.queues import Queue

Durations = dict[Profile, float]
Passes = Callable[[Profile, Queue, float], bool]  # whether a level lets work of this duration start

_CONSIDERED = 256  # of one profile in one queue, the shortest; among these the order is the queue's
_MOST_PROFILES = 1024  # at one level, the shortest


class TimedAsks(Struct):
    longest_delay: float = 0.0  # that any short job has been allowed to cause
    _own: dict[Queue, dict[Profile, list[tuple[float, int, Ask]]]] = {}
    _children: dict[Queue, dict[Queue, None]] = {}  # those with timed asks below them
    _shortest: dict[Queue, Durations] = {}

    def __bool__(self) -> bool:
        return bool(self._own)

    def add(self, ask: Ask) -> None:
        if ask.queue not in self._own:
            self._own[ask.queue] = {}
            for level in ask.queue.path:
                self._children.setdefault(_above(level), {})[level] = None
        self.longest_delay = max(self.longest_delay, ask.profile.may_delay)
        entries = self._own[ask.queue].setdefault(ask.profile, [])
        bisect.insort(entries, (*_key(ask), ask))
        if entries[0][2] is ask:
            self.reconsider((ask.queue,))

    def remove(self, ask: Ask, profile: Profile) -> None:
        profiles = self._own[ask.queue]
        entries = profiles[profile]
        index = bisect.bisect_left(entries, _key(ask)) if len(entries) > 1 else 0
        del entries[index]
        if index == 0 and self._shortest:
            self.reconsider((ask.queue,))
        if not entries:
            del profiles[profile]
        if not profiles:
            del self._own[ask.queue]
            self._unlink(ask.queue)

    def reconsider(self, levels: Iterable[Queue]) -> None:
        """Call when these levels may let more through than before."""
        for freed in levels if self._shortest else ():
            level: Queue | None = freed
            while level is not None:
                self._shortest.pop(level, None)
                level = level.parent

    def children(self, level: Queue) -> Iterable[Queue]:
        return self._children.get(level, ())

    def shortest(self, level: Queue, passes: Passes) -> Durations:
        """For each profile, the shortest ask that this level and those below it would let start.

        It is remembered, so an event costs only the levels on its own path.
        """
        unknown = [] if level in self._shortest else [level]
        for above in unknown:
            unknown += [child for child in self.children(above) if child not in self._shortest]
        for queue in reversed(unknown):
            merged = self.own_shortest(queue)
            for child in self.children(queue):
                for profile, duration in self._shortest[child].items():
                    if duration < merged.get(profile, math.inf):
                        merged[profile] = duration
            many = len(merged) > _MOST_PROFILES
            profiles = sorted(merged.items(), key=itemgetter(1)) if many else merged.items()
            passing = (entry for entry in profiles if passes(entry[0], queue, entry[1]))
            self._shortest[queue] = dict(itertools.islice(passing, _MOST_PROFILES))
        return self._shortest[level]

    def own_shortest(self, queue: Queue) -> Durations:
        return {profile: entries[0][0] for profile, entries in self._own.get(queue, {}).items()}

    def has_own(self, queue: Queue) -> bool:
        return queue in self._own

    def within(self, queue: Queue, profile: Profile, seconds: float) -> Iterator[Ask]:
        for duration, _, ask in itertools.islice(self._own[queue][profile], _CONSIDERED):
            if duration > seconds:
                return
            yield ask

    def _unlink(self, queue: Queue) -> None:
        for level in queue.path:
            if level in self._own or level in self._children:
                return
            siblings = self._children[_above(level)]
            del siblings[level]
            if not siblings:
                del self._children[_above(level)]


def _above(level: Queue) -> Queue:
    assert level.parent is not None
    return level.parent


def _key(ask: Ask) -> tuple[float, int]:
    return (ask.duration, ask.subject.arrival)
