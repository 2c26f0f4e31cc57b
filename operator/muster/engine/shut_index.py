"""Finds the shut kinds that are small enough, when a level has too many to look at each."""

from collections.abc import Callable, Iterator

import numpy as np

from muster.engine.asks import Kind
from muster.engine.nodes import Tally


class ShutIndex:
    def __init__(self, shut: set[Kind]) -> None:
        self._shut = shut
        self._kinds: list[Kind] = []
        self._slots: dict[Kind, int] = {}
        self._least = Tally(0)
        self._live = np.zeros(0, np.bool_)
        for kind in sorted(shut, key=lambda kind: (-kind.demand.priority, kind.number)):
            self.add(kind)

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, kind: Kind) -> None:
        slot = self._slots.setdefault(kind, len(self._kinds))
        if slot == len(self._kinds):
            self._kinds.append(kind)
            if slot == self._least.size:
                self._least.grow(2 * slot + 1)
                self._live = np.pad(self._live, (0, slot + 1))
            if not (kind.demand.social or kind.terms.repelled_by):  # any move may help those
                self._least.add(slot, kind.demand.least)
        self._live[slot] = True

    def within(self, most: Callable[[str], float], start: int) -> Iterator[tuple[int, Kind]]:
        """Those from slot `start` on that need at most `most` of each resource, oldest first."""
        mask = self._live[start:].copy()
        for name, amounts in self._least.items():
            mask &= amounts[start:] <= max(most(name), 0)
        for offset in np.flatnonzero(mask):
            slot = start + int(offset)
            if self._kinds[slot] in self._shut:
                yield slot, self._kinds[slot]
            else:
                self._live[slot] = False
