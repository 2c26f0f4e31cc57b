"""What a Queue's status says of its budget, and of its draining."""

from collections.abc import Iterator, Mapping

from muster.api import crds, names
from muster.api.duration import format_time
from muster.api.names import Reason
from muster.api.objects import Condition
from muster.api.quantity import format_amount
from muster.engine.model.queues import Queue
from muster.engine.state.spending import WARN_AT

# Work that waits for one of these is not going to start by itself.
_NOT_COMING = {
    *(Reason.QUEUE_DRAINING, Reason.HELD, Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER),
    *(Reason.QUEUE_NOT_ALLOWED, Reason.QUEUE_NOT_FOUND),
}


def budget_status(queue: Queue, parts: Mapping[str, float]) -> crds.BudgetStatus | None:
    percents = {name: int(part * 100) for name, part in parts.items()}
    return crds.BudgetStatus(percents, format_time(queue.renews_at)) if parts else None


def budget_conditions(queue: Queue, parts: Mapping[str, float]) -> Iterator[Condition]:
    if not (parts and (budget := queue.policy.budget)):
        return
    name = max(parts, key=parts.__getitem__)
    whole = f"its budget of {format_amount(name, budget.seconds[name] // 3600)} {name} hours"
    until = f"it renews at {format_time(queue.renews_at)}"
    effect = (
        "it has no guarantee and goes last" if budget.borrows else "new work that needs any waits"
    )
    for kind, reached, message in (
        (
            names.BUDGET_LOW,
            WARN_AT <= parts[name] < 1,
            f"{WARN_AT:.0%} of {whole} is spent; {until}",
        ),
        (names.BUDGET_SPENT, parts[name] >= 1, f"{whole} is spent, so {effect}; {until}"),
    ):
        yield Condition(kind, str(reached), kind if reached else "NotReached", message * reached)


def drained_condition(queue: Queue, waiting: Mapping[str, int]) -> Condition:
    busy = queue.used or any(reason not in _NOT_COMING for reason in waiting)
    return Condition(names.DRAINED, str(not busy), "WorkRemains" if busy else names.DRAINED)
