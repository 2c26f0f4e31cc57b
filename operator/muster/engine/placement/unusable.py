"""Free room that no waiting pod could take, and what is in the way."""

from collections.abc import Iterable, Iterator

import numpy as np

from muster.api.resource_names import takes_room
from muster.engine.model.node import NODE_FILTERS
from muster.engine.model.overview import Unusable
from muster.engine.model.pod import Seat
from muster.engine.model.room import Mask, Room
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request

_FITS = 1000  # beyond every test's stage


def unusable_room(
    placer: Placer, seats: Iterable[Seat], room: Room, resource: str
) -> dict[int, Unusable]:
    """By node. Each seat is tried alone, so quota and the rest of its gang do not count."""
    size = len(placer.nodes.slots)
    furthest, blame = np.full(size, -1), np.zeros(size, np.intp)
    causes: list[Unusable] = []
    wanting = (seat for seat in seats if seat.shape.requests.get(resource))
    # Of those that get equally far, the smallest is the one to name.
    for seat in sorted(wanting, key=lambda seat: seat.shape.requests[resource]):
        left = (room[resource] > 0) & (furthest < _FITS)
        if not left.any():
            break
        for stage, cause, passing in _tests(placer, seat, room, resource):
            if (nearer := left & ~passing & (furthest < stage)).any():
                furthest[nearer], blame[nearer] = stage, len(causes)
                causes.append(cause)
            left &= passing
        furthest[left] = _FITS
    blocked = np.flatnonzero((furthest >= 0) & (furthest < _FITS))
    return {int(index): causes[blame[index]] for index in blocked}


def _tests(
    placer: Placer, seat: Seat, room: Room, resource: str
) -> Iterator[tuple[int, Unusable, Mask]]:
    shape, stage = seat.shape, len(NODE_FILTERS)
    for order, one in enumerate(NODE_FILTERS):
        yield order, Unusable(one.value), placer.nodes.passing(one, shape.rules)
    for one, _, passing in placer.layout(Request([seat], room).stays).filters(seat):
        yield stage, Unusable(one.value), passing
    names = sorted(filter(takes_room, shape.requests), key=resource.__ne__)
    for name in names:
        needed = shape.requests[name]
        yield stage + 1 + (name != resource), Unusable("", name, needed), room[name] >= needed
