"""Finds the required topology that stands between some seats and the nodes."""

import numpy as np
from msgspec.structs import replace

from muster.engine.model.causes import DomainFit
from muster.engine.model.locality import NO_WISH
from muster.engine.model.node import Constraint
from muster.engine.placement.domains import Domains
from muster.engine.placement.loosening import without
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request, by_shape


def domain_in_the_way(placer: Placer, request: Request) -> DomainFit | None:
    """The widest required topology that has too little room, if there is room for any pod."""
    seats, parts = request.seats, dict[tuple[str, str | None], list[int]]()
    for position, seat in enumerate(seats):
        wish = seat.shape.traits.wish
        for key, role in ((wish.of_group.required, None), (wish.of_role.required, wish.role)):
            parts.setdefault((key, role), []).append(position)
    for key in (key for shape in by_shape(seats) for key in shape.traits.wish.required):
        if not placer.nodes.domains(key).any():
            return DomainFit(key, len(seats), 0, labelled=False)
    for (key, _), positions in parts.items():
        part = request.of(positions)
        if key and (most := Domains(placer, _unsliced(part), key).parts.max()) < 1:
            fitting = int(most * len(positions) + 1e-6)
            return (
                DomainFit(key, len(positions), fitting, _one_a_node(placer, part))
                if fitting
                else None
            )
    for shape, positions in by_shape(seats).items():
        if shape.is_sliced and (slices := shape.traits.wish.slices):
            part, key = request.of(positions), shape.traits.wish.of_group.required
            part = part.within(Domains(placer, part, key).roomiest()) if key else part
            slots = placer.slots(part, part.seats)
            each = np.bincount(placer.nodes.domains(slices.required), slots) // slices.size
            needed = -(-len(positions) // slices.size)
            if slots.any() and each.sum() < needed:
                return DomainFit(slices.required, needed, int(each.sum()), slice_size=slices.size)
    keys = [key for shape in by_shape(seats) for key in shape.traits.wish.required]
    if keys and placer.place(without(request, Constraint.TOPOLOGY)).plan:
        return DomainFit(keys[0], len(seats), len(seats))
    return None


def _unsliced(request: Request) -> Request:
    shapes = {shape: shape.wishing(NO_WISH) for shape in by_shape(request.seats)}
    return replace(request, seats=[seat.shaped(shapes[seat.shape]) for seat in request.seats])


def _one_a_node(placer: Placer, request: Request) -> bool:
    emptied = replace(request, room=placer.nodes.room(request.room, of=placer.nodes.capacity))
    return len(by_shape(request.seats)) == 1 and placer.slots(emptied, request.seats).max() == 1
