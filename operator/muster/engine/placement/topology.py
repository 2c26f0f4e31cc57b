"""Places seats within topology domains: first the group's, then each role's, then each slice's."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from muster.api.crds import Topology
from muster.engine.model.locality import HOSTNAME, NO_TOPOLOGY
from muster.engine.model.pod import Seat
from muster.engine.model.room import Plan
from muster.engine.placement.domains import Domains
from muster.engine.placement.filler import Filler
from muster.engine.placement.packing import MOST_SEATS, Tie, search_packing
from muster.engine.placement.ranks import in_rank_order, slice_of
from muster.engine.placement.request import Request, by_shape
from muster.engine.placement.slices import place_like_slices

# Domains are tried only if a bound says that they might do, so failures are rare.
_MOST_FAILURES = 48
_MOST_SEARCHES = 12
_MOST_UNLIKE_SLICES = 512

Parts = dict[Hashable, list[int]]


class Arrangement:
    """Lives for one placement."""

    def __init__(self, filler: Filler) -> None:
        self._filler = filler
        self._failures = self._searches = 0

    def plan(self, request: Request) -> Plan:
        wishes = {shape.traits.wish.of_group for shape in {seat.shape for seat in request.seats}}
        whole = next((wish for wish in wishes if wish != NO_TOPOLOGY), NO_TOPOLOGY)
        plan = self._within(request, whole, self._by_role)
        return plan and in_rank_order(request.seats, plan, self._filler.nodes.slots)

    def _within(self, request: Request, wanted: Topology, then: Callable[[Request], Plan]) -> Plan:
        for required in self._in_one(request, wanted.required, wanted.preferred):
            for confined in self._in_few(required, wanted.preferred):
                if plan := then(confined):
                    return plan
                self._failures += 1
            if self._failures > _MOST_FAILURES:
                break
        return []

    def _in_one(self, request: Request, key: str, inner: str = "") -> Iterator[Request]:
        if not key:
            return iter((request,))
        return map(request.within, Domains(self._filler, request, key).fitting(inner))

    def _in_few(self, request: Request, key: str) -> Iterator[Request]:
        if key:
            domains = Domains(self._filler, request, key)
            for sets in (domains.fitting(), domains.fewest()):
                for nodes in sets:
                    if self._failures > _MOST_FAILURES:
                        break
                    yield request.within(nodes)
        yield request

    def _by_role(self, request: Request) -> Plan:
        roles: Parts = {}
        for shape, positions in by_shape(request.seats).items():
            wish = shape.traits.wish
            own = wish.of_role != NO_TOPOLOGY or wish.slices
            part = ("claim", wish.shared_claim) if wish.shared_claim else own and wish.role
            roles.setdefault(part if own or wish.shared_claim else None, []).extend(positions)
        if list(roles) == [None]:
            return self._filler.fill(request).plan
        size_of = self._filler.size_of
        largest = sorted(roles.values(), key=lambda part: -size_of(request.seats[part[0]].shape))
        plan = self._in_turn(request, largest, self._one_role)
        if not plan and len(largest) > 1:
            plan = self._in_turn(request, largest[::-1], self._one_role)
        return plan or self._search(request)

    def _one_role(self, request: Request) -> Plan:
        wish = request.seats[0].shape.traits.wish
        if wish.shared_claim and len(request.seats) > 1:
            return self._within(request, Topology(HOSTNAME), self._fill)
        return self._within(request, wish.of_role, self._by_slice)

    def _by_slice(self, request: Request) -> Plan:
        seats, runs = request.seats, Parts()
        if not (slices := seats[0].shape.traits.wish.slices):
            return self._fill(request)
        for position, seat in enumerate(seats):
            runs.setdefault(slice_of(seat), []).append(position)
        pinned = runs.pop(None, [])
        full = [position for run in runs.values() if len(run) == slices.size for position in run]
        short = [run for run in runs.values() if len(run) != slices.size]

        def in_one_domain(part: Request) -> Plan:
            if slice_of(part.seats[0]) is None:
                return self._fill(part)
            if len(part.seats) > slices.size:
                return place_like_slices(self._filler, part, slices)
            return self._within(part, Topology(slices.required), self._fill)

        if len(full) > slices.size:
            if plan := self._in_turn(request, [pinned, full, *short], in_one_domain):
                return plan
            like = len(by_shape(seats)) == 1 and not self._filler.minds_others(request)
            if (like and not short) or len(runs) > _MOST_UNLIKE_SLICES:
                return []
        return self._in_turn(request, [pinned, *runs.values()], in_one_domain)

    def _fill(self, request: Request) -> Plan:
        return self._filler.fill(request).plan

    def _in_turn(
        self, request: Request, parts: Sequence[list[int]], place: Callable[[Request], Plan]
    ) -> Plan:
        plan, parts = [0] * len(request.seats), [part for part in parts if part]
        for positions in parts:
            part = request.of(positions)
            if not (nodes := place(part)):
                return []
            for position, index in zip(positions, nodes, strict=True):
                plan[position] = index
            if positions is not parts[-1]:
                request = request.after(part.seats, nodes)
        return plan

    def _search(self, request: Request) -> Plan:
        """For a small gang whose parts, placed one after the other, spoil each other's domains."""
        seats, filler = request.seats, self._filler
        self._searches += 1
        if len(seats) > MOST_SEATS or self._searches > _MOST_SEARCHES:
            return []
        if filler.minds_others(request):
            return []
        groups = by_shape(seats)
        options = {
            shape: np.flatnonzero(filler.slots(request, [seats[positions[0]]]))
            for shape, positions in groups.items()
        }
        ties: dict[tuple[str, Hashable], list[int]] = {}
        for position, seat in enumerate(seats):
            for tie in _ties_of(seat):
                ties.setdefault(tie, []).append(position)
        tied = [Tie(positions, filler.nodes.domains(key)) for (key, _), positions in ties.items()]
        order = sorted(groups, key=filler.size_of, reverse=True)
        return search_packing([s.shape for s in seats], order, options, request.room, tied) or []


def _ties_of(seat: Seat) -> Iterator[tuple[str, Hashable]]:
    """For each domain that it must share: the label's key, and with whom."""
    wish = seat.shape.traits.wish
    if wish.of_role.required:
        yield wish.of_role.required, wish.role
    if wish.slices and (number := slice_of(seat)) is not None:
        yield wish.slices.required, (wish.role, number)
    if wish.shared_claim:
        yield HOSTNAME, ("claim", wish.shared_claim)
