"""The one way to read quota: a key for each resource that a scope has a `max` of."""

from collections.abc import Container

from msgspec import Struct

from muster.engine.model.queues import Queue


class QuotaKey(Struct, frozen=True):
    scope: Queue
    resource: str

    @property
    def limit(self) -> int:
        return self.scope.policy.max[self.resource]

    @property
    def free(self) -> int:
        """Below zero if the limit was lowered under running work."""
        return self.scope.policy.max[self.resource] - self.scope.used.get(self.resource, 0)

    def counts(self, queue: Queue) -> bool:
        """Whether the work of this queue is charged to it."""
        return self.scope in queue.path


def keys_at(level: Queue) -> list[QuotaKey]:
    return [QuotaKey(level, name) for name in level.policy.max]


def keys_for(queue: Queue, resources: Container[str] | None = None) -> list[QuotaKey]:
    """Those that count the queue's work, the nearest first; only of `resources`, if given."""
    return [
        QuotaKey(level, name)
        for level in queue.path
        for name in level.policy.max
        if resources is None or name in resources
    ]
