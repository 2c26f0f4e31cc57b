"""The one rule for what a guarantee gives. Pods, gangs, Reservations and bookings all go by it."""

from collections.abc import Callable, Mapping

from muster.api.quantity import Resources
from muster.api.resource_names import Flavored, by_flavor, unflavored
from muster.engine.model.counts import total_of
from muster.engine.model.queues import Queue

Usage = Callable[[Queue, str], float]


def _in_use(level: Queue, name: str) -> int:
    return level.used.get(name, 0)


def guarantor(queue: Queue, needs: Mapping[str, int], usage: Usage = _in_use) -> Queue | None:
    """The lowest level whose guarantee covers these needs beside its usage."""
    for level in queue.path:
        listed = level.policy.covering(needs) if level.policy.guaranteed else {}
        if listed and all(usage(level, name) + needs[name] <= n for name, n in listed.items()):
            return level
    return None


def fence_of(queue: Queue) -> Queue:
    """Its work evicts nothing outside this level."""
    fenced = (level for level in queue.path if level.policy.fence)
    return next(fenced, queue.path[-1].parent or queue)


def may_reclaim(queue: Queue, entitled_at: Queue | None, other: Queue) -> bool:
    """Whether work within the guarantee of `entitled_at` may take back what `other` borrows."""
    fence = fence_of(queue)
    inside = fence.parent is None or fence in other.path
    return entitled_at is not None and entitled_at not in other.path and inside


def guards(other: Queue, against: Queue) -> tuple[Queue, ...]:
    """The levels whose guarantees shield the work of `other` from that queue."""
    return tuple(v for v in other.path if v.policy.guaranteed and v not in against.path)


def borrowed(used: Resources, guaranteed: Resources) -> Resources:
    """The number of pods is borrowed only where a number is guaranteed."""
    above = {name: amount - guaranteed.get(name, 0) for name, amount in used.items()}
    in_flavors = total_of(
        by_flavor({n: min(used.get(n, 0), g) for n, g in guaranteed.items()}).values()
    )
    for name, covered in in_flavors.items():
        above[name] = min(above.get(name, 0), used.get(name, 0) - covered)
    for name in used:
        if isinstance(name, Flavored) and name not in guaranteed:
            above[name] = min(above[name], above.get(name.resource, 0))
    return {
        name: amount
        for name, amount in above.items()
        if amount > 0 and (unflavored(name) != "pods" or name in guaranteed)
    }
