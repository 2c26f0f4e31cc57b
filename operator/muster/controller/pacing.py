"""How long the operator rests between steps, so that it takes events in batches."""

_QUICK_STEP = 0.0005
_TIMES_AS_LONG = 8
_UNNOTICED = 0.02
_LONGEST_REST = 0.25


def rest_after(spent: float) -> float:
    """Seconds to rest after a step that took `spent`.

    A step that reads a whole gang costs the same for one event as for ten. So rest several times
    as long while that goes unnoticed, and otherwise as long again.
    """
    if spent <= _QUICK_STEP:
        return 0
    return max(min(_TIMES_AS_LONG * spent, _UNNOTICED), min(spent, _LONGEST_REST))
