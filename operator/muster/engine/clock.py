"""The time that the engine was last told, and its alarms."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable


def wake() -> None:
    """The action of an alarm that has only to cause a step."""


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[tuple[float, int]] = []
        self._actions: dict[int, tuple[Hashable, float, Callable[[], object]]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._counter = itertools.count()

    def alarm(self, name: Hashable, when: float, action: Callable[[], object]) -> None:
        """Run `action` at `when`, in place of any alarm of this name."""
        current = self._numbers.get(name)
        if current is not None and self._actions[current][1] == when:
            return
        self.cancel(name)
        if when < math.inf:
            number = self._numbers[name] = next(self._counter)
            self._actions[number] = (name, when, action)
            heapq.heappush(self._heap, (when, number))

    def cancel(self, name: Hashable) -> None:
        number = self._numbers.pop(name, None)
        if number is not None:
            del self._actions[number]
            if len(self._heap) > 2 * len(self._actions) + 1000:
                self._heap = [entry for entry in self._heap if entry[1] in self._actions]
                heapq.heapify(self._heap)

    @property
    def next_alarm(self) -> float:
        while self._heap and self._heap[0][1] not in self._actions:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def advance(self, now: float) -> None:
        self.now = max(self.now, now)
        while self.next_alarm <= self.now:
            name, _, action = self._actions.pop(heapq.heappop(self._heap)[1])
            del self._numbers[name]
            action()
