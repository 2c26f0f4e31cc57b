"""The time that the engine was last told, and its alarms."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec import Struct

S = TypeVar("S", bound=Hashable)
_numbers = itertools.count()
_JITTER = 1.0  # a smaller step back is waited out


def wake(_: object) -> None:
    """The action of an alarm that has only to cause a step."""


class _Alarm(Struct, order=True):
    when: float
    number: int  # breaks ties
    subject: Hashable  # None once it is cancelled
    action: Callable[[Any], object]


class Clock(Struct, eq=False):
    now: float = 0.0
    _set_back: float = 0.0  # in all
    _heap: list[_Alarm] = []
    _alarms: dict[Hashable, _Alarm] = {}

    def alarm(self, subject: S, when: float, action: Callable[[S], object]) -> None:
        """Run `action(subject)` at `when`, in place of any alarm for this subject."""
        if current := self._alarms.get(subject):
            if current.when == when:
                return
            self.cancel(subject)
        if when < math.inf:
            alarm = self._alarms[subject] = _Alarm(when, next(_numbers), subject, action)
            heapq.heappush(self._heap, alarm)

    def cancel(self, subject: Hashable) -> None:
        if alarm := self._alarms.pop(subject, None):
            alarm.subject = None
            if len(self._heap) > 4 * len(self._alarms) + 1000:
                self._heap = list(self._alarms.values())
                heapq.heapify(self._heap)

    @property
    def next_alarm(self) -> float:
        while self._heap and self._heap[0].subject is None:
            heapq.heappop(self._heap)
        return self._heap[0].when if self._heap else math.inf

    def steady(self, moment: float) -> float:
        """The moment on a scale that never goes back. Keep the ends of waits on it."""
        return moment + self._set_back

    def wall(self, steady: float) -> float:
        return steady - self._set_back

    def advance(self, now: float) -> None:
        """If the wall clock was set back, follow it, and leave every alarm as far off as it was."""
        if (back := self.now - now) > _JITTER:
            self.now, self._set_back = now, self._set_back + back
            for alarm in self._heap:
                alarm.when -= back
            heapq.heapify(self._heap)  # rounding may have made ties
        self.now = max(self.now, now)
        while self.next_alarm <= self.now:
            alarm = heapq.heappop(self._heap)
            del self._alarms[alarm.subject]
            alarm.action(alarm.subject)
