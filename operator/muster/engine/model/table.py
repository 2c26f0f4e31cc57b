"""Rows of numbers by key, for questions about all of them at once."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]


class Table:
    """Dropped rows linger as zeros, so every question must weigh rows by some column."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.version = 0
        self._columns = {name: index for index, name in enumerate(columns)}
        self._cells = np.zeros((len(columns), 0))
        self._spans: dict[Hashable, slice] = {}
        self._size = 0

    def __getitem__(self, column: str) -> Column:
        values: Column = self._cells[self._columns[column], : self._size]
        return values

    def put(self, key: Hashable, rows: Sequence[Sequence[float]]) -> slice:
        """In place of those that the key has. The span holds until the next `put`."""
        self.version += 1
        span = self._spans.get(key)
        if span is None or span.stop - span.start != len(rows):
            self.drop(key)
            if self._size + len(rows) > self._cells.shape[1]:
                self._compact(len(rows))
            span = self._spans[key] = slice(self._size, self._size + len(rows))
            self._size = span.stop
        if rows:
            self._cells.T[span] = rows
        return span

    def drop(self, key: Hashable) -> None:
        if span := self._spans.pop(key, None):
            self.version += 1
            self._cells[:, span] = 0

    def _compact(self, more: int) -> None:
        live = sum(span.stop - span.start for span in self._spans.values())
        old, self._size = self._cells, 0
        self._cells = np.zeros((len(self._columns), 2 * (live + more)))
        for key, span in self._spans.items():
            moved = self._spans[key] = slice(self._size, self._size + span.stop - span.start)
            self._cells[:, moved], self._size = old[:, span], moved.stop
