"""Nodes for a series of like seats with rules about other pods, without a pass over all for each.

It chooses as `Placer` does for one seat at a time. Each seat changes the score of one node, closes
the domains that it keeps its like out of, and adds to its spreads.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.engine.model.pod import Seat
from muster.engine.model.room import Indexes, Mask, Room
from muster.engine.placement.layout import Layout

Scores = Callable[[Indexes], list[NDArray[Any]]]  # the weakest first
_Entry = tuple[Any, ...]  # a node's scores, the strongest first, and then its index


class Series:
    def __init__(self, layout: Layout, seat: Seat, fitting: Mask, room: Room, scores: Scores):
        """One such seat must be in the layout, since the first decides what attracts the rest."""
        self._needs = [(room[name], amount) for name, amount in seat.shape.requests.items()]
        self._scores = scores
        self._closed = [(domains, set[int]()) for domains in layout.exclusive_domains(seat)]
        skews = [layout.skew(seat, spread) for spread in seat.shape.traits.spread]
        # Each large domain has a heap of its own. The nodes of a small one are set aside.
        self._large = [s for s in skews if s.domains.max() ** 2 <= len(fitting)]
        self._small = {
            s: list[tuple[list[_Entry], _Entry]]() for s in skews if s not in self._large
        }
        fitting = fitting & layout.allowed(seat, spreads=False)
        for skew in skews:
            fitting &= skew.domains > 0
        indexes = np.flatnonzero(fitting)
        cells = zip(*(skew.domains[indexes].tolist() for skew in self._large), strict=True)
        heaps: dict[tuple[int, ...], list[_Entry]] = {}
        for entry in self._entries(indexes):
            heaps.setdefault(next(cells, ()), []).append(entry)
        self._heaps = list(heaps.values())
        for heap in self._heaps:
            heapq.heapify(heap)

    def __iter__(self) -> Iterator[int]:
        """The caller takes each node's room before it asks for the next."""
        while heap := min(filter(self._is_open, self._heaps), key=lambda h: h[0], default=None):
            yield (index := heapq.heappop(heap)[-1])
            for domains, closed in self._closed:
                if domain := domains.item(index):
                    closed.add(domain)
            for skew in self._large:
                skew.add(index)
            for skew, aside in self._small.items():
                if skew.add(index):
                    while aside:
                        heapq.heappush(*aside.pop())
            if not self._is_closed(index) and all(free[index] >= n for free, n in self._needs):
                heapq.heappush(heap, next(self._entries(np.array([index]))))

    def _entries(self, indexes: Indexes) -> Iterator[_Entry]:
        columns = [*reversed(self._scores(indexes)), indexes]
        return zip(*(column.tolist() for column in columns), strict=True)

    def _is_closed(self, index: int) -> bool:
        return any(domains.item(index) in closed for domains, closed in self._closed)

    def _is_open(self, heap: list[_Entry]) -> bool:
        """Whether it has a node for the next seat, which is then on top."""
        if not (heap and all(skew.allows(heap[0][-1]) for skew in self._large)):
            return False
        while heap:
            if self._is_closed(index := heap[0][-1]):
                heapq.heappop(heap)
            elif full := next((skew for skew in self._small if not skew.allows(index)), None):
                self._small[full].append((heap, heapq.heappop(heap)))
            else:
                return True
        return False
