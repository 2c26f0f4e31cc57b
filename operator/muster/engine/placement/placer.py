"""Finds a node for every seat of a request."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muster.engine.model.node import Node
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.room import Plan
from muster.engine.model.shape import Shape
from muster.engine.placement.domains import Domains
from muster.engine.placement.filler import Filler
from muster.engine.placement.request import Placement, Request, by_shape
from muster.engine.placement.topology import Arrangement


class Placer(Filler):
    def place(self, request: Request) -> Placement:
        if not is_topological(request.seats):
            return self.fill(request)
        return Placement(Arrangement(self).plan(request), options=1)

    def place_some(self, request: Request) -> Plan:
        """Place as many of the seats, which are all alike, as fit."""
        if not is_topological(request.seats[:1]):
            return self.fill_some(request)
        wish = request.seats[0].shape.traits.wish
        for key in filter(None, (wish.of_group.required, wish.of_role.required)):
            request = request.within(Domains(self, request, key).roomiest())
        plan = self.fill_some(request)
        return (
            plan and self.place(replace(request, seats=request.seats[: len(plan)])).plan
        ) or plan

    def by_domain(self, request: Request) -> Iterator[list[Seat]]:
        """The seats, pinned as a plan would pin them, for each widest domain that has one."""
        seats, nodes = request.seats, self.nodes.slots
        wishes = [seat.shape.traits.wish for seat in seats]
        key, positions = wishes[0].of_group.required, list(range(len(seats)))
        if not key and (own := next((wish for wish in wishes if wish.of_role.required), None)):
            key, positions = (
                own.of_role.required,
                [p for p in positions if wishes[p].role == own.role],
            )
        masks = Domains(self, request.of(positions), key).fitting() if key else ()
        for value in (nodes[int(mask.argmax())].labels[key] for mask in masks) if key else ("",):
            trial = list(seats)
            for shape, own_positions in by_shape(seats).items() if key else ():
                site = shape.rules.site
                pinned = shape.at(site._replace(domains=(*site.domains, (key, value))))
                for position in set(own_positions).intersection(positions):
                    trial[position] = seats[position].shaped(pinned)
            plan = self.place(replace(request, seats=trial)).plan
            placed = zip(seats, plan, strict=False)
            yield [s.shaped(s.shape.at(nodes[index].site_for(s.shape))) for s, index in placed]


def is_topological(seats: Sequence[Seat]) -> bool:
    if len(seats) == 1:
        return seats[0].shape.topological
    return any(shape.topological for shape in {seat.shape for seat in seats})


def keep_nominations(
    seats: Sequence[Seat], plan: Plan, nodes: Sequence[Node], pods: Sequence[Seat]
) -> Plan:
    """Swap nodes between seats of one shape, so that as few of their pods' nominations move."""
    if len(plan) < 2 or not any(isinstance(pod, Pod) and pod.nominated for pod in pods):
        return plan
    if is_topological(seats):  # each rank has its own place
        return plan
    spare: dict[Shape, dict[str, list[int]]] = {}
    for seat, index in zip(seats, plan, strict=True):
        spare.setdefault(seat.shape, {}).setdefault(nodes[index].name, []).append(index)
    kept: dict[int, int] = {}
    for position, (seat, pod) in enumerate(zip(seats, pods, strict=True)):
        if isinstance(pod, Pod) and (indexes := spare[seat.shape].get(pod.nominated)):
            kept[position] = indexes.pop()
    rest = {shape: itertools.chain(*by_node.values()) for shape, by_node in spare.items()}
    return [kept[p] if p in kept else next(rest[seat.shape]) for p, seat in enumerate(seats)]
