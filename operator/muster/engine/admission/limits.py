"""What a level of the queue tree can refuse work for, however much quota and room is free.

Admission, backfill, preemption, Reservations, estimates and reasons all ask through `LIMITS`.
Refused work is tried again when anything below the level ends, or a Queue is edited; if the cause
is `OfUser`, when anything of that user's ends.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from muster.engine.model import causes
from muster.engine.model.ask import Ask
from muster.engine.model.queues import Queue, Use

_UNUSED = Use()


class Entrant(Struct, frozen=True):
    """Work that wants to start, as a limit sees it."""

    needs: Mapping[str, int]  # beyond what is charged for it already; `pods` counts its pods
    new_application: bool = False
    ahead: Sequence[Ask] = ()  # victims are leaving for these, so they count as started
    user: str = ""
    own_ahead: Sequence[Ask] = ()  # the same user's, which go first
    continues: bool = False  # running work cannot go on without it


def _larger_than_max(level: Queue, entrant: Entrant) -> causes.Cause | None:
    for key in level.own_quotas:
        if entrant.needs.get(key.resource, 0) > key.limit:
            return causes.ExceedsQuota(level, key, entrant.needs[key.resource])
    return None


def _paused(level: Queue, _: Entrant) -> causes.Cause | None:
    return causes.Paused(level, level.policy.all_paused) if level.policy.paused else None


def _applications(level: Queue, entrant: Entrant) -> causes.Cause | None:
    if not entrant.new_application:
        return None
    coming = [a for a in entrant.ahead if a.profile.new_application and level in a.queue.path]
    running, limit = len(level.applications) + len(coming), level.policy.max_applications
    if limit is not None and running >= limit:
        return causes.TooManyApplications(level, running, limit)
    if level.policy.order.state_aware and (
        level.starting or any(ask.queue is level and ask.pods[0].state_aware for ask in coming)
    ):
        return causes.AnotherIsStarting(level)
    return None


def _budget(level: Queue, entrant: Entrant) -> causes.Cause | None:
    if not level.spent or entrant.continues or level.policy.goes_last:
        return None
    spent = min(level.spent.intersection(entrant.needs), default="")
    return causes.BudgetSpent(level, spent, level.renews_at) if spent else None


def _of_user(level: Queue, entrant: Entrant) -> causes.Cause | None:
    if (usual := level.policy.per_user) is None or not (user := entrant.user):
        return None
    limit, use, needs = (
        level.policy.users.get(user, usual),
        level.users.get(user, _UNUSED),
        entrant.needs,
    )
    for name, most in limit.max.items():
        if needs.get(name, 0) > most:
            return causes.ExceedsUserLimit(level, user, name, most, needs[name])
    ahead = [ask for ask in entrant.own_ahead if level in ask.queue.path]
    for name, most in limit.max.items():
        kept = sum(ask.demand.total.get(name, 0) for ask in ahead) if ahead else 0
        if name in needs and needs[name] + (used := use.used.get(name, 0)) + kept > most:
            return causes.UserAtLimit(level, user, name, most, needs[name], used, kept)
    if entrant.new_application and (count := limit.max_applications) is not None:
        running, coming = len(use.applications), sum(a.profile.new_application for a in ahead)
        if running + coming >= count:
            return causes.UserAtLimit(level, user, "", count, 1, running, coming)
    return None


# A person is told of the earlier ones first.
LIMITS: Sequence[Callable[[Queue, Entrant], causes.Cause | None]] = (
    _larger_than_max,
    _paused,
    _budget,
    _applications,
    _of_user,
)


def first_refusal(levels: Sequence[Queue], entrant: Entrant) -> causes.Cause | None:
    for level in levels:
        for limit in LIMITS:
            if cause := limit(level, entrant):
                return cause
    return None
