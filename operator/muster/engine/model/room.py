"""Room on nodes, as one array for each resource."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from muster.api.quantity import Resources
from muster.engine.model.shape import Shape

Amounts = NDArray[np.int64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Room = dict[str, Amounts]
Plan = list[int]  # a node's index for each seat, in the order of the seats


class Tally(Room):
    """Room that is kept up to date. An unknown resource reads as zeros."""

    def __init__(self, size: int = 0) -> None:
        super().__init__()
        self.size = size
        # The same arrays as memoryviews, which are quicker for one node at a time.
        self.cells: dict[str, memoryview] = {}

    def __setitem__(self, resource: str, amounts: Amounts) -> None:
        super().__setitem__(resource, amounts)
        self.cells[resource] = amounts.data

    def __missing__(self, resource: str) -> Amounts:
        return np.zeros(self.size, np.int64)

    def at(self, resource: str, index: int) -> int:
        return self.cells[resource][index] if resource in self.cells else 0

    def add(self, index: int, resources: Resources, sign: int = 1) -> None:
        cells = self.cells
        for name, amount in resources.items():
            if name not in cells:
                self[name] = self[name]
            cells[name][index] += sign * amount

    def add_plan(self, shapes: Iterable[Shape], plan: Sequence[int]) -> "Tally":
        by_shape: dict[Shape, list[int]] = {}
        for index, shape in zip(plan, shapes, strict=False):
            by_shape.setdefault(shape, []).append(index)
        for shape, indexes in by_shape.items():
            counts = np.bincount(indexes, minlength=self.size)
            for name, amount in shape.requests.items():
                self[name] = self[name] + counts * amount
        return self

    def grow(self, size: int) -> "Tally":
        for name, amounts in self.items() if size != self.size else ():
            self[name] = np.pad(amounts, (0, size - self.size))
        self.size = size
        return self


def copy_of(room: Room) -> Room:
    return {name: amounts.copy() for name, amounts in room.items()}


def less(room: Room, taken: Room) -> Room:
    return {name: amounts - taken[name] for name, amounts in room.items()}
