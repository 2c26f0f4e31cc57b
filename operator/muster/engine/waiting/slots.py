"""Numbers each resource of each node and of each limited level, so that one table holds both."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct

from muster.engine.model.queues import Queue
from muster.engine.model.room import Mask, Tally
from muster.engine.model.table import Column, Table

_PER_RESOURCE = 2**32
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
        room = Tally(size)
        for name in names:
            index = slots - self.of_node(0, name)
            here = (index >= 0) & (index < size)
            sums = np.bincount(index[here].astype(np.intp), amounts[here], size)
            room[name] = np.minimum(sums, 2.0**62).astype(np.int64)
        return room
