"""Nodes for the lone pods of one shape, ranked once for as long as room is only taken."""

from array import array

import numpy as np

from muster.engine.model.shape import Shape
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Placement


class RankedNodes:
    def __init__(self, placer: Placer, shape: Shape, granted: int) -> None:
        """`granted` counts all seats granted so far."""
        room = placer.nodes.room(shape.requests)
        ranked = placer.ranked(shape, np.flatnonzero(placer.fitting(shape, room)), room, None)
        self._ranked = array("q", ranked[::-1].astype(np.int64).tobytes())  # a list is larger
        self._needs = [(room[name].data, amount) for name, amount in shape.requests.items()]
        self._exhausted_at = granted + len(ranked)  # each grant can fill only one node

    def best(self, granted: int) -> Placement | None:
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
                return Placement([index], max(self._exhausted_at - granted, 1))
        return None
