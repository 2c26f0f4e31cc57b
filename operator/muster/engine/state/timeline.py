"""When admitted pods have said that they will end."""

import math

from muster.engine.model.pod import Pod
from muster.engine.state.exits import Exits, exits_of

# A pod's start is known only to the second, and its exit takes a moment to be seen.
OVERRUN_GRACE = 5.0


class Timeline:
    def __init__(self) -> None:
        self.ends: dict[Pod, float] = {}
        # The arrays are brought up to date only when they are asked for.
        self._exits = Exits.none()
        self._outdated: list[Pod] = []
        self._missing: dict[Pod, float] = {}

    def __bool__(self) -> bool:
        return bool(self.ends)

    def set(self, pod: Pod, end: float) -> None:
        """Call whenever its charge changes too."""
        if self.ends.pop(pod, None) is not None and self._missing.pop(pod, None) is None:
            self._outdated.append(pod)
        if end < math.inf:
            self.ends[pod] = self._missing[pod] = end

    def exits(self) -> Exits:
        self._exits = self._exits.without(self._outdated).plus(exits_of(self._missing.items()))
        self._outdated, self._missing = [], {}
        return self._exits

    def ending_by(self, moment: float) -> list[Pod]:
        pods = [pod for pod, end in self.ends.items() if end <= moment]
        return sorted(pods, key=lambda pod: (self.ends[pod], pod.arrival))

    def overrunning(self, now: float) -> list[Pod]:
        return self.ending_by(now - OVERRUN_GRACE)
