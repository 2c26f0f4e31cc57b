"""What a level of the queue tree can refuse work for, however much quota and room is free.

Admission, backfill, preemption, Reservations, estimates and reasons all ask through `LIMITS`.
Refused work is tried again when anything below the level ends, or a Queue is edited.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from muster.engine.model import causes
from muster.engine.model.ask import Ask
from muster.engine.model.queues import Queue


class Entrant(Struct, frozen=True):
    """Work that wants to start, as a limit sees it."""

    needs: Mapping[str, int]  # beyond what is charged for it already; `pods` counts its pods
    new_application: bool = False
    ahead: Sequence[Ask] = ()  # victims are leaving for these, so they count as started


def _larger_than_max(level: Queue, entrant: Entrant) -> causes.Cause | None:
    for key in level.own_quotas:
        if entrant.needs.get(key.resource, 0) > key.limit:
            return causes.ExceedsQuota(level, key, entrant.needs[key.resource])
    return None


def _paused(level: Queue, _: Entrant) -> causes.Cause | None:
    return causes.Paused(level) if level.policy.paused else None


def _applications(level: Queue, entrant: Entrant) -> causes.Cause | None:
    if not entrant.new_application:
        return None
    coming = [a for a in entrant.ahead if a.profile.new_application and level in a.queue.path]
    running, limit = len(level.applications) + len(coming), level.policy.max_applications
    if limit is not None and running >= limit:
        return causes.TooManyApplications(level, running, limit)
    if level.policy.ordering == "StateAware" and (
        level.starting or any(ask.queue is level and ask.pods[0].state_aware for ask in coming)
    ):
        return causes.AnotherIsStarting(level)
    return None


# A person is told of the earlier ones first.
LIMITS: Sequence[Callable[[Queue, Entrant], causes.Cause | None]] = (
    _larger_than_max,
    _paused,
    _applications,
)


def first_refusal(levels: Sequence[Queue], entrant: Entrant) -> causes.Cause | None:
    for level in levels:
        for limit in LIMITS:
            if cause := limit(level, entrant):
                return cause
    return None
