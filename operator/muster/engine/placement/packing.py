"""Exhaustive search for a small gang of mixed shapes that greedy packing has missed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from muster.engine.model.room import Amounts, Indexes, Plan, Room
from muster.engine.model.shape import Shape

MOST_SEATS = 64
_MOST_STEPS = 20_000


class Tie(NamedTuple):
    """Seats that must be in one domain."""

    positions: Sequence[int]
    domains: Amounts  # of each node


def search_packing(
    seats: Sequence[Shape],
    order: Sequence[Shape],
    options: Mapping[Shape, Indexes],
    room: Room,
    ties: Sequence[Tie] = (),
) -> Plan | None:
    if len(seats) > MOST_SEATS:
        return None
    names = list(room)
    usable = np.unique(np.concatenate(list(options.values())))
    needs = {shape: [shape.requests.get(name, 0) for name in names] for shape in order}
    for column, name in enumerate(names):
        if sum(needs[shape][column] for shape in seats) > np.maximum(room[name][usable], 0).sum():
            return None

    # No more nodes are needed for a shape than there are seats.
    most = _MOST_STEPS if ties else len(seats)
    choices = {shape: options[shape][:most].tolist() for shape in order}
    accepted = {shape: set(indexes) for shape, indexes in choices.items()}
    left = {i: [int(room[name][i]) for name in names] for s in order for i in choices[s]}
    domains = [tie.domains.tolist() for tie in ties]
    suits = {i: (*(i in accepted[s] for s in order), *(d[i] for d in domains)) for i in left}
    kinds = [
        (order.index(shape), [n for n, tie in enumerate(ties) if position in tie.positions])
        for position, shape in enumerate(seats)
    ]
    positions = sorted(range(len(seats)), key=kinds.__getitem__)
    leaders = [min(tie.positions, key=positions.index) for tie in ties]
    plan = [0] * len(seats)
    steps = 0

    def place(depth: int, first: int) -> bool:
        nonlocal steps
        if depth == len(positions):
            return True
        shape, kind = seats[position := positions[depth]], kinds[positions[depth]]
        repeats = depth + 1 < len(positions) and kinds[positions[depth + 1]] == kind
        bound = [(domains[n], plan[leaders[n]]) for n in kind[1] if leaders[n] != position]
        tried = set()
        for offset, index in enumerate(choices[shape][first:], first):
            steps += 1
            if steps > _MOST_STEPS:
                return False
            if bound and any(of_node[index] != of_node[other] for of_node, other in bound):
                continue
            before = left[index]
            likeness = (*before, suits[index])
            if likeness in tried or any(
                need and need > have for have, need in zip(before, needs[shape], strict=True)
            ):
                continue
            tried.add(likeness)
            left[index] = [have - need for have, need in zip(before, needs[shape], strict=True)]
            plan[position] = index
            if place(depth + 1, offset if repeats else 0):
                return True
            left[index] = before
        return False

    return plan if place(0, 0) else None
