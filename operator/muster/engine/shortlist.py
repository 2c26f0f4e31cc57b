"""Nodes for lone pods, ranked once for each shape while an admission pass only takes room."""

from array import array

import numpy as np

from muster.engine.planner import Planner
from muster.engine.shape import Shape


class Shortlist:
    __slots__ = ("_needs", "_ranked", "_taken_before", "_total")

    def __init__(self, planner: Planner, shape: Shape, taken: int) -> None:
        ranked = planner.ranked(shape, np.flatnonzero(planner.fitting(shape)))
        self._ranked = array("q", ranked[::-1].astype(np.int64).tobytes())  # a list is larger
        self._needs = [(planner.room[name].data, n) for name, n in shape.requests.items()]
        self._total = len(self._ranked)
        self._taken_before = taken

    def best(self) -> int | None:
        ranked = self._ranked
        while ranked:
            index = ranked[-1]
            for free, amount in self._needs:
                if free[index] < amount:
                    # Other shapes have filled a run of nodes, mostly in the same resource.
                    while ranked and free[ranked[-1]] < amount:
                        ranked.pop()
                    break
            else:
                return index
        return None

    def options(self, taken: int) -> int:
        """At least this many nodes still fit, since each grant can fill only one."""
        return max(self._total - (taken - self._taken_before), 1)
