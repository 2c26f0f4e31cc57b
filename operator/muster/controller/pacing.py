"""How long the operator works at a stretch, and rests so that it takes events in batches."""

import time

from muster.engine.model.time_slice import TimeSlice

_QUICK_STEP = 0.0005
_TIMES_AS_LONG = 8
_UNNOTICED = 0.02
_LONGEST_REST = 0.25
_SLICE = 0.01
BETWEEN_SLICES = 0.005


class TimedSlice(TimeSlice):
    """Begins when it is first asked. If getting there took long, it lasts as long again."""

    def __init__(self) -> None:
        self._made = time.monotonic()
        self._ends: float | None = None

    def is_over(self) -> bool:
        now = time.monotonic()
        if self._ends is None:
            self._ends = now + max(_SLICE, now - self._made)
        return now > self._ends


def rest_after(spent: float) -> float:
    """Seconds to rest after a step that took `spent`.

    A step that reads a whole gang costs the same for one event as for ten. So rest several times
    as long while that goes unnoticed, and otherwise as long again.
    """
    if spent <= _QUICK_STEP:
        return 0
    return max(min(_TIMES_AS_LONG * spent, _UNNOTICED), min(spent, _LONGEST_REST))
