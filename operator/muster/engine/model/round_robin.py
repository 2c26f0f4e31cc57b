"""A line in which namespaces take turns, so that one's flood does not delay another."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class RoundRobin(Generic[T]):
    def __init__(self) -> None:
        self._lines: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._lines)

    def has(self, namespace: str, item: T) -> bool:
        return item in self._lines.get(namespace, ())

    def add(self, namespace: str, item: T) -> None:
        """One that is in line already keeps its place."""
        self._lines.setdefault(namespace, OrderedDict())[item] = None

    def discard(self, namespace: str, item: T) -> None:
        if self.has(namespace, item):
            del self._lines[namespace][item]
            if not self._lines[namespace]:
                del self._lines[namespace]

    def take(self) -> T:
        namespace, line = next(iter(self._lines.items()))
        self._lines.move_to_end(namespace)
        self.discard(namespace, item := next(iter(line)))
        return item
