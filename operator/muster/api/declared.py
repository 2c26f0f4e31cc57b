"""How long a pod says that it will run."""

import math

from muster.api import names, objects
from muster.api.duration import DurationError, parse_duration


def declared_duration(view: objects.Pod) -> float:
    if declared := view.metadata.annotations.get(names.DURATION_ANNOTATION):
        try:
            return parse_duration(declared)
        except DurationError:  # the webhook refuses these, but never saw an unmanaged pod
            return math.inf
    return view.spec.active_deadline_seconds or math.inf
