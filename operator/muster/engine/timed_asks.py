"""Waiting work that declares a duration, by how soon it would be out of the way again."""

import bisect
import itertools
from collections.abc import Iterator

from muster.engine.asks import Ask, Kind

_CONSIDERED = 256  # of one kind, the shortest ones; among these the order is the queue's own


class TimedAsks:
    def __init__(self) -> None:
        self.by_kind: dict[Kind, list[tuple[float, int, int, Ask]]] = {}

    def add(self, ask: Ask) -> None:
        bisect.insort(self.by_kind.setdefault(ask.kind, []), (*_key(ask), ask))

    def remove(self, ask: Ask, kind: Kind) -> None:
        entries = self.by_kind[kind]
        del entries[bisect.bisect_left(entries, _key(ask))]
        if not entries:
            del self.by_kind[kind]

    def within(self, kind: Kind, seconds: float) -> Iterator[Ask]:
        for duration, _, _, ask in itertools.islice(self.by_kind[kind], _CONSIDERED):
            if duration > seconds:
                return
            yield ask


def _key(ask: Ask) -> tuple[float, int, int]:
    return (ask.duration, ask.arrival, id(ask))
