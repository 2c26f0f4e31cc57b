"""Counts what stands between some seats and the nodes."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from muster.engine.model.ask import Demand
from muster.engine.model.causes import Misfit, RuledOut, ShapeFit, Supply
from muster.engine.model.node import NODE_FILTERS
from muster.engine.model.pod import Seat
from muster.engine.model.room import Mask
from muster.engine.placement.placer import Placer, Request


def find_misfit(placer: Placer, request: Request) -> Misfit:
    seats = request.seats
    for seat, count in samples(request):
        fitting = len(placer.place_some(replace(request, seats=[seat] * count)))
        if fitting < count:
            fit = survey(placer, request, seat, count)
            return Misfit(len(seats), fit.nodes, fit, fitting)
    demand = Demand.of(seats)
    suitable = np.any([placer.accepting(s, request.any_health) for s in demand.shapes], axis=0)
    totals = tuple(
        (name, needed, int(np.maximum(request.room[name][suitable], 0).sum(dtype=object)))
        for name, needed in sorted(demand.total.items())
    )
    return Misfit(len(seats), int(suitable.sum()), totals=totals)


def samples(request: Request) -> list[tuple[Seat, int]]:
    """A seat of each shape, and how many there are."""
    counts = Counter(seat.shape for seat in request.seats)
    return [(seat, counts[shape]) for shape, seat in {s.shape: s for s in request.seats}.items()]


def survey(placer: Placer, request: Request, seat: Seat, count: int) -> ShapeFit:
    nodes, rules = placer.nodes, seat.shape.rules._replace(any_health=request.any_health)
    left = present = nodes.column("present", lambda node: node.present)

    def rule_out(passed: Mask) -> int:
        nonlocal left
        failed, left = left & ~passed, left & passed
        return int(failed.sum())

    filters = [(constraint, 0, nodes.passing(constraint, rules)) for constraint in NODE_FILTERS]
    filters += placer.layout(request.stays).filters(seat)
    ruled_out = [RuledOut(name, n, port) for name, port, mask in filters if (n := rule_out(mask))]
    suitable, supplies = left, []
    for name, amount in seat.shape.requests.items():
        room = np.maximum(request.room[name][suitable], 0)
        short, best = rule_out(request.room[name] >= amount), room[room < amount].max(initial=0)
        total, slots = room.sum(dtype=object), (room // amount).sum()
        supplies.append(Supply(name, short, int(best), int(total), int(slots)))
    sizes = (int(present.sum()), tuple(ruled_out), tuple(supplies), int(left.sum()))
    return ShapeFit(seat.shape, count, *sizes)
