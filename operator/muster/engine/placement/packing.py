"""Exhaustive search for a small gang of mixed shapes that greedy packing has missed."""

from collections.abc import Mapping, Sequence

import numpy as np

from muster.engine.model.room import Indexes, Plan, Room
from muster.engine.model.shape import Shape

_MOST_SEATS = 64
_MOST_STEPS = 20_000


def search_packing(
    seats: Sequence[Shape], order: Sequence[Shape], options: Mapping[Shape, Indexes], room: Room
) -> Plan | None:
    if len(seats) > _MOST_SEATS:
        return None
    names = list(room)
    usable = np.unique(np.concatenate(list(options.values())))
    needs = {shape: [shape.requests.get(name, 0) for name in names] for shape in order}
    for column, name in enumerate(names):
        if sum(needs[shape][column] for shape in seats) > np.maximum(room[name][usable], 0).sum():
            return None

    # No more nodes are needed for a shape than there are seats.
    choices = {shape: options[shape][: len(seats)].tolist() for shape in order}
    accepted = {shape: set(indexes) for shape, indexes in choices.items()}
    left = {i: [int(room[name][i]) for name in names] for s in order for i in choices[s]}
    suits = {index: tuple(index in accepted[shape] for shape in order) for index in left}
    positions = sorted(range(len(seats)), key=lambda position: order.index(seats[position]))
    plan = [0] * len(seats)
    steps = 0

    def place(depth: int, first: int) -> bool:
        nonlocal steps
        if depth == len(positions):
            return True
        shape = seats[positions[depth]]
        repeats = depth + 1 < len(positions) and seats[positions[depth + 1]] is shape
        tried = set()
        for offset, index in enumerate(choices[shape][first:], first):
            steps += 1
            if steps > _MOST_STEPS:
                return False
            before = left[index]
            likeness = (*before, suits[index])
            if likeness in tried or any(
                need and need > have for have, need in zip(before, needs[shape], strict=True)
            ):
                continue
            tried.add(likeness)
            left[index] = [have - need for have, need in zip(before, needs[shape], strict=True)]
            plan[positions[depth]] = index
            if place(depth + 1, offset if repeats else 0):
                return True
            left[index] = before
        return False

    return plan if place(0, 0) else None
