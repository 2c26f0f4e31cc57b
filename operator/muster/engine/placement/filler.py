"""Finds a node for every seat of a request, by kube-scheduler's rules alone."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from muster.engine.model.node import Constraint
from muster.engine.model.pod import Seat
from muster.engine.model.room import Amounts, Indexes, Mask, Plan, Room, copy_of
from muster.engine.model.shape import Shape
from muster.engine.placement.layout import Layout, Stays
from muster.engine.placement.packing import search_packing
from muster.engine.placement.request import Placement, Request, by_shape, slots_in
from muster.engine.placement.scores import scores
from muster.engine.placement.series import Series
from muster.engine.state.neighbours import Neighbours
from muster.engine.state.nodes import Nodes

_FIRST_DOMAINS = 16  # how many domains to try for seats that attract each other
_NEVER_EASED = (Constraint.HOST_PORT, Constraint.ANTI_AFFINITY)  # by placing more seats
_SERIES_FROM = 16  # for fewer like seats, a pass over the nodes for each costs less


class Filler(Struct):
    nodes: Nodes
    neighbours: Neighbours

    def fill(self, request: Request) -> Placement:
        seats = request.seats
        if len(seats) != 1:
            return Placement(self._place_many(request))
        mask = self.fitting(seats[0].shape, request.room, request.any_health)
        if self.minds_others(request):
            mask &= self.layout_for(request).allowed(seats[0])
        if not len(indexes := np.flatnonzero(mask)):
            return Placement([])
        best = self.best(seats[0].shape, indexes, request.room, request.first)
        return Placement([best], len(indexes))

    def fill_some(self, request: Request) -> Plan:
        """Place as many of the seats, which are all alike, as fit."""
        seats = request.seats
        if self.minds_others(request.of([0])):
            return list(self._one_by_one(request, [list(range(len(seats)))], None).values())
        return self._fill(request, seats[0].shape, len(seats), copy_of(request.room), None)

    def may_fit(self, request: Request) -> bool:
        """A few passes over the nodes for each shape. It never says no wrongly."""
        layout, seats = self.layout_for(request), request.seats
        for shape, positions in by_shape(seats).items():
            slots = slots_in(request.room, shape)
            slots *= self.accepting(shape, request.any_health)
            alike = [seats[position] for position in positions]
            if layout.most(alike, slots, len(seats) - len(alike)) < len(alike):
                return False
        return True

    def layout(self, stays: Stays) -> Layout:
        return Layout(self.nodes, self.neighbours, stays)

    def layout_for(self, request: Request) -> Layout:
        layout = self.layout(request.stays)
        for seat, index in request.beside:
            layout.place(seat, index)
        return layout

    def minds_others(self, request: Request) -> bool:
        return request.beside_inter_pod or self.neighbours.matter_to(request.seats)

    def slots(self, request: Request, seats: Sequence[Seat]) -> Amounts:
        """A bound on how many of these seats, of one shape, each node could take."""
        seat = seats[0]
        slots = slots_in(request.room, seat.shape) * self.accepting(seat.shape, request.any_health)
        for key in seat.shape.traits.wish.required:
            slots *= self.nodes.domains(key) > 0
        if seat.shape.inter_pod:
            layout = self.layout_for(request)
            for constraint, _, passed in layout.filters(seat, spreads=False):
                slots *= passed if constraint in _NEVER_EASED else 1
            for domains in layout.exclusive_domains(seat):
                slots = np.where(domains > 0, np.minimum(slots, 1), slots)
        return slots

    def accepting(self, shape: Shape, any_health: bool = False) -> Mask:
        rules = shape.rules._replace(any_health=True) if any_health else shape.rules
        return self.nodes.accepting(rules)

    def fitting(self, shape: Shape, room: Room, any_health: bool = False) -> Mask:
        mask = self.accepting(shape, any_health)
        for name, amount in shape.requests.items():
            mask = mask & (room[name] >= amount)
        return mask

    def reach(self, shapes: Iterable[Shape]) -> Mask:
        """The nodes that could take any of these if they were empty."""
        reach: Mask = np.any([self.fitting(s, self.nodes.capacity) for s in shapes], axis=0)
        return reach

    def size_of(self, shape: Shape) -> float:
        """Its largest share of any of the cluster's resources."""
        total = self.nodes.total
        return max(amount / (total.get(name) or 1) for name, amount in shape.requests.items())

    def ranked(self, shape: Shape, indexes: Indexes, room: Room, first: Room | None) -> Indexes:
        ranked: Indexes = indexes[np.lexsort(list(scores(self.nodes, shape, indexes, room, first)))]
        return ranked

    def best(self, shape: Shape, indexes: Indexes, room: Room, first: Room | None = None) -> int:
        """Cheaper than ranking them all."""
        keys = list(scores(self.nodes, shape, indexes, room, first))
        while len(keys) > 1:
            strongest = keys.pop()
            tied = strongest == strongest.min()
            indexes, keys = indexes[tied], [key[tied] for key in keys]
        return int(indexes[keys[0].argmin()])

    def _place_many(self, request: Request) -> Plan:
        seats, room, groups = request.seats, request.room, by_shape(request.seats)
        options = {s: np.flatnonzero(self.fitting(s, room, request.any_health)) for s in groups}
        slots = {shape: int(slots_in(room, shape, options[shape]).sum()) for shape in groups}
        if any(slots[shape] < len(positions) for shape, positions in groups.items()):
            return []

        hardest = sorted(groups, key=lambda shape: slots[shape] / len(groups[shape]))
        largest = sorted(hardest, key=self.size_of, reverse=True)
        orders = [largest] if largest == hardest else [largest, hardest]
        if self.minds_others(request):
            if len(seats) >= _SERIES_FROM and not self.may_fit(request):
                return []
            for order, domain in ((o, d) for o in orders for d in self._domains(request)):
                placed = self._one_by_one(request, [groups[shape] for shape in order], domain)
                if len(placed) == len(seats):
                    return [placed[position] for position in range(len(seats))]
            return []
        firsts = (request.first, None) if request.first else (None,)
        for first, order in itertools.product(firsts, orders):
            if plan := self._pack(request, {shape: groups[shape] for shape in order}, first):
                return plan
        return search_packing([seat.shape for seat in seats], largest, options, room) or []

    def _pack(self, request: Request, groups: dict[Shape, list[int]], first: Room | None) -> Plan:
        room, first = copy_of(request.room), first and copy_of(first)
        plan = [0] * len(request.seats)
        for shape, positions in groups.items():
            chosen = self._fill(request, shape, len(positions), room, first)
            if len(chosen) < len(positions):
                return []
            for position, index in zip(positions, chosen, strict=True):
                plan[position] = index
        return plan

    def _fill(
        self, request: Request, shape: Shape, count: int, room: Room, first: Room | None
    ) -> Plan:
        chosen: Plan = []
        preferred = [{n: np.minimum(room[n], first[n]) for n in shape.requests}] if first else []
        for source in (*preferred, room):
            indexes = np.flatnonzero(self.fitting(shape, source, request.any_health))
            wanted = count - len(chosen)
            if not (wanted and len(indexes)):
                continue
            indexes = self.ranked(shape, indexes, source, first)[:wanted]
            ends = np.minimum(np.cumsum(slots_in(source, shape, indexes)), wanted)
            taken = np.diff(ends, prepend=0)
            for name, amount in shape.requests.items():
                for account in (room, first) if first else (room,):
                    account[name][indexes] -= taken * amount
            chosen += np.repeat(indexes, taken).tolist()
        return chosen

    def _domains(self, request: Request) -> Iterator[Mask | None]:
        """The first seat decides where those attracted to it must go, so try several domains."""
        yield None
        shape = next((seat.shape for seat in request.seats if seat.shape.traits.affinity), None)
        if shape is None:
            return
        indexes = np.flatnonzero(self.fitting(shape, request.room, request.any_health))
        domains = self.nodes.domains(shape.traits.affinity[0].topology_key)
        apart = shape.traits.anti_affinity or shape.traits.ports
        slots = np.bincount(
            domains[indexes], None if apart else slots_in(request.room, shape, indexes)
        )
        for domain in np.argsort(-slots, kind="stable")[:_FIRST_DOMAINS]:
            if domain and slots[domain]:
                yield domains == domain

    def _one_by_one(
        self, request: Request, groups: list[list[int]], domain: Mask | None
    ) -> dict[int, int]:
        layout, placed, seats = self.layout_for(request), dict[int, int](), request.seats
        room, first = copy_of(request.room), request.first and copy_of(request.first)
        left = replace(request, room=room, first=first)
        pending = [list(reversed(positions)) for positions in groups]
        # A group that is stuck may be waiting for the pods of a later one.
        while True:
            before = len(placed)
            for positions in pending:
                rest = [seats[position] for position in reversed(positions)]
                chosen = self._nodes_for(rest, left, layout, domain)
                for seat, index in zip(rest, chosen, strict=False):
                    placed[positions.pop()] = index
                    layout.place(seat, index)
                    for name, amount in seat.shape.requests.items():
                        for account in (room, first) if first else (room,):
                            account[name][index] -= amount
            if len(placed) in (before, len(seats)):
                return placed

    def _nodes_for(
        self, seats: Sequence[Seat], left: Request, layout: Layout, domain: Mask | None
    ) -> Iterator[int]:
        """Until one of the seats, of one shape, has none. The caller places each in turn."""

        def in_domain_first(indexes: Indexes) -> list[NDArray[Any]]:
            keys = list(scores(self.nodes, seat.shape, indexes, left.room, left.first))
            return keys if domain is None else [*keys, ~domain[indexes]]

        done = 0
        while done < len(seats):
            seat = seats[done]
            mask = self.fitting(seat.shape, left.room, left.any_health) & layout.allowed(seat)
            if domain is not None and (mask & domain).any():
                mask &= domain
            if not mask.any():
                return
            yield self.best(seat.shape, np.flatnonzero(mask), left.room, left.first)
            done = end = done + 1
            likeness = layout.likeness(seat) if len(seats) - done >= _SERIES_FROM else None
            while likeness and end < len(seats) and layout.likeness(seats[end]) == likeness:
                end += 1
            if end - done >= _SERIES_FROM:
                mask = self.fitting(seat.shape, left.room, left.any_health)
                series = Series(layout, seat, mask, left.room, in_domain_first)
                for index in itertools.islice(series, end - done):
                    yield index
                    done += 1
