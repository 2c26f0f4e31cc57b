"""The time that the engine was last told, and its alarms."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

S = TypeVar("S", bound=Hashable)
# When, a number that breaks ties, the subject, and the action. Cancelling empties the last two.
_Alarm = list[Any]
_WHEN, _NUMBER, _SUBJECT, _ACTION = range(4)


def wake(_: object) -> None:
    """The action of an alarm that has only to cause a step."""


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[_Alarm] = []
        self._alarms: dict[Hashable, _Alarm] = {}
        self._numbers = itertools.count()

    def alarm(self, subject: S, when: float, action: Callable[[S], object]) -> None:
        """Run `action(subject)` at `when`, in place of any alarm for this subject."""
        if current := self._alarms.get(subject):
            if current[_WHEN] == when:
                return
            self.cancel(subject)
        if when < math.inf:
            alarm = self._alarms[subject] = [when, next(self._numbers), subject, action]
            heapq.heappush(self._heap, alarm)

    def cancel(self, subject: Hashable) -> None:
        if alarm := self._alarms.pop(subject, None):
            alarm[_SUBJECT] = alarm[_ACTION] = None
            if len(self._heap) > 4 * len(self._alarms) + 1000:
                self._heap = list(self._alarms.values())
                heapq.heapify(self._heap)

    @property
    def next_alarm(self) -> float:
        while self._heap and self._heap[0][_ACTION] is None:
            heapq.heappop(self._heap)
        when: float = self._heap[0][_WHEN] if self._heap else math.inf
        return when

    def advance(self, now: float) -> None:
        self.now = max(self.now, now)
        while self.next_alarm <= self.now:
            _, _, subject, action = heapq.heappop(self._heap)
            del self._alarms[subject]
            action(subject)
