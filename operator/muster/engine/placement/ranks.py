"""Gives neighbouring ranks neighbouring nodes."""

from collections.abc import Hashable, Sequence

from muster.api.locality import NO_RANK
from muster.engine.model.locality import natural
from muster.engine.model.node import Node
from muster.engine.model.pod import Seat
from muster.engine.model.room import Plan
from muster.engine.placement.request import by_shape


def slice_of(seat: Seat) -> int | None:
    """None if it is in no slice, or in one whose domain is settled."""
    slices = seat.shape.traits.wish.slices
    if slices is None or seat.rank == NO_RANK:
        return None
    return (
        seat.rank // slices.size
        if not seat.shape.rules.site.domains or seat.shape.is_sliced
        else None
    )


def in_rank_order(seats: Sequence[Seat], plan: Plan, nodes: Sequence[Node]) -> Plan:
    """Swap nodes between seats of one shape, and whole slices if all their seats are alike."""
    plan = list(plan)
    for shape, positions in by_shape(seats).items():
        wish = shape.traits.wish
        keys = (*wish.preferred, *wish.required[-1:])

        def address(index: int, keys: tuple[str, ...] = keys) -> tuple[object, ...]:
            node = nodes[index]
            return (*(natural(node.labels.get(key, "")) for key in keys), natural(node.name))

        addresses = {index: address(index) for index in {plan[p] for p in positions}}
        runs: dict[Hashable, list[int]] = {}
        for position in sorted(positions, key=lambda position: seats[position].rank):
            runs.setdefault(slice_of(seats[position]), []).append(position)
        whole = [run for run in runs.values() if wish.slices and len(run) == wish.slices.size]
        chosen = {
            id(run): sorted((plan[p] for p in run), key=addresses.__getitem__)
            for run in runs.values()
        }
        if None not in runs:
            ordered = sorted((chosen[id(run)] for run in whole), key=lambda run: addresses[run[0]])
            chosen.update(zip(map(id, whole), ordered, strict=True))
        for run in runs.values():
            for position, index in zip(run, chosen[id(run)], strict=True):
                plan[position] = index
    return plan
