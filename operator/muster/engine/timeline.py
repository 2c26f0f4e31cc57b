"""When admitted pods have said that they will end."""

import bisect
import math
from collections.abc import Iterator

from muster.engine.exits import Exits, exits_of
from muster.engine.pod import Pod

# A pod's start is known only to the second, and its exit takes a moment to be seen.
OVERRUN_GRACE = 5.0


class Timeline:
    def __init__(self) -> None:
        self._times: list[float] = []
        self._ending: dict[float, dict[Pod, None]] = {}
        self.ends: dict[Pod, float] = {}
        # The arrays are brought up to date only when they are asked for.
        self._exits = Exits.none()
        self._outdated: list[Pod] = []
        self._missing: dict[Pod, float] = {}

    def __bool__(self) -> bool:
        return bool(self.ends)

    def __iter__(self) -> Iterator[tuple[float, dict[Pod, None]]]:
        return ((moment, self._ending[moment]) for moment in self._times)

    def set(self, pod: Pod, end: float) -> None:
        """Call whenever its charge changes too."""
        old = self.ends.get(pod, math.inf)
        if old < math.inf and self._missing.pop(pod, None) is None:
            self._outdated.append(pod)
        if end < math.inf:
            self._missing[pod] = end
        if old == end:
            return
        if old < math.inf:
            del self.ends[pod], self._ending[old][pod]
            if not self._ending[old]:
                del self._ending[old], self._times[bisect.bisect_left(self._times, old)]
        if end < math.inf:
            self.ends[pod] = end
            if end not in self._ending:
                self._ending[end] = {}
                bisect.insort(self._times, end)
            self._ending[end][pod] = None

    def exits(self) -> Exits:
        self._exits = self._exits.without(self._outdated).plus(exits_of(self._missing.items()))
        self._outdated, self._missing = [], {}
        return self._exits

    def overrunning(self, now: float) -> Iterator[Pod]:
        for moment, pods in self:
            if moment + OVERRUN_GRACE > now:
                return
            yield from pods
