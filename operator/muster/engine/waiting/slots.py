"""Numbers each resource of each node and of each limited level, so that one table holds both."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct

from muster.engine.model.queues import Queue
from muster.engine.model.room import Mask, Tally
from muster.engine.model.table import Column, Table

_BITS = 32
_PER_RESOURCE = 1 << _BITS
_FIRST_LEVEL = 2**31


class Slots(Struct):
    _resources: dict[str, int] = {}

    def of_node(self, index: int, name: str) -> int:
        return self._resources.setdefault(name, len(self._resources)) * _PER_RESOURCE + index

    def of_level(self, level: Queue, name: str) -> int:
        return self.of_node(_FIRST_LEVEL + level.number, name)

    def on_path(self, queue: Queue, amounts: Mapping[str, int]) -> Iterator[tuple[int, int]]:
        for level in queue.path:
            for name in amounts.keys() & (level.policy.max.keys() | level.policy.guaranteed.keys()):
                yield self.of_level(level, name), amounts[name]

    def nodes(self, slots: Column) -> Column:
        """The indexes of the nodes among these."""
        places = slots % _PER_RESOURCE
        return places[places < _FIRST_LEVEL]

    def total(self, table: Table, rows: Mask, level: Queue, name: str) -> int:
        return int(table["amount"][rows & (table["slot"] == self.of_level(level, name))].sum())

    def room(self, slots: Column, amounts: Column, names: Iterable[str], size: int) -> Tally:
        """The sums for each node."""
        room, numbers = Tally(size), {name: self.of_node(0, name) >> _BITS for name in names}
        # One count for all: a line for each resource, and a spare line and column for the rest.
        lines = np.full(len(self._resources), len(numbers) * (size + 1))
        lines[list(numbers.values())] = np.arange(len(numbers)) * (size + 1)
        whole = slots.astype(np.int64)
        cells = lines.take(whole >> _BITS) + np.minimum(whole & (_PER_RESOURCE - 1), size)
        sums = np.bincount(cells, amounts, (len(numbers) + 1) * (size + 1)).reshape(-1, size + 1)
        for name, line in zip(numbers, sums, strict=False):
            room[name] = np.minimum(line[:size], 2.0**62).astype(np.int64)
        return room
