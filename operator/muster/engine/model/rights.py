"""The one rule for what a guarantee gives. Pods, gangs, Reservations and bookings all go by it."""

from collections.abc import Callable, Mapping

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
