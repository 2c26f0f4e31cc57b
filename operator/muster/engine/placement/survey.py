"""Counts what stands between some seats and the nodes."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from muster.api.resource_names import takes_room
from muster.engine.model.ask import Demand
from muster.engine.model.causes import Misfit, ResourceFit, RuledOut, ShapeFit
from muster.engine.model.locality import Site
from muster.engine.model.node import NODE_FILTERS, Constraint
from muster.engine.model.pod import Seat
from muster.engine.model.room import Mask
from muster.engine.placement.domain_survey import domain_in_the_way
from muster.engine.placement.loosening import rules_in_the_way, without
from muster.engine.placement.placer import Placer, is_topological
from muster.engine.placement.request import Request


def find_misfit(placer: Placer, request: Request) -> Misfit:
    if is_topological(request.seats):
        if domain := domain_in_the_way(placer, request):
            return Misfit(len(request.seats), 0, domain=domain)
        request = without(request, Constraint.TOPOLOGY)
    seats = request.seats
    if len(seats) > 1 and (rules := rules_in_the_way(placer, request)):
        # With affinity, how many fit depends on where the first one goes.
        countable = len(samples(placer, request)) == 1 and not seats[0].shape.traits.affinity
        fitting = len(placer.place_some(request)) if countable else 0
        return Misfit(len(seats), 0, fitting=fitting, own_rules=rules)
    for seat, count in samples(placer, request):
        fitting = len(placer.place_some(replace(request, seats=[seat] * count)))
        if fitting < count:
            fit = survey(placer, request, seat, count)
            return Misfit(len(seats), fit.nodes, fit, fitting)
    demand = Demand.of(seats)
    suitable = np.any([placer.accepting(s, request.any_health) for s in demand.shapes], axis=0)
    totals = tuple(
        (name, needed, int(np.maximum(request.room[name][suitable], 0).sum(dtype=object)))
        for name, needed in sorted(demand.total.items())
        if takes_room(name)
    )
    return Misfit(len(seats), int(suitable.sum()), totals=totals)


def samples(placer: Placer, request: Request) -> list[tuple[Seat, int]]:
    """A seat of each shape, and how many there are."""
    seats = {seat.shape: seat for seat in request.seats}.values()
    if any(
        other is not seat and placer.neighbours.selects(term, other)
        for seat in seats
        for term in seat.shape.traits.affinity
        for other in seats
    ):
        # Taken alone, a role would seem to lack the company that another role brings.
        request = without(request, Constraint.AFFINITY)
    counts = Counter(seat.shape for seat in request.seats)
    return [(seat, counts[shape]) for shape, seat in {s.shape: s for s in request.seats}.items()]


def survey(placer: Placer, request: Request, seat: Seat, count: int) -> ShapeFit:
    nodes, rules = placer.nodes, seat.shape.rules._replace(any_health=request.any_health)
    left = present = nodes.on_site(Site(rules.site.flavor))

    def rule_out(passed: Mask) -> int:
        nonlocal left
        failed, left = left & ~passed, left & passed
        return int(failed.sum())

    filters = [(one, 0, nodes.passing(one, rules)) for one in (*NODE_FILTERS, Constraint.AVOIDED)]
    filters += placer.layout(request.stays).filters(seat)
    ruled_out = [RuledOut(name, n, port) for name, port, mask in filters if (n := rule_out(mask))]
    suitable, resources = left, []
    for name, amount in (entry for entry in seat.shape.requests.items() if takes_room(entry[0])):
        room = np.maximum(request.room[name][suitable], 0)
        short, best = rule_out(request.room[name] >= amount), room[room < amount].max(initial=0)
        total, slots = room.sum(dtype=object), (room // amount).sum()
        resources.append(ResourceFit(name, short, int(best), int(total), int(slots)))
    sizes = (int(present.sum()), tuple(ruled_out), tuple(resources), int(left.sum()))
    return ShapeFit(seat.shape, count, *sizes)
