"""Whether seats would fit the nodes if nothing else ran."""

from collections.abc import Sequence

from msgspec import Struct, field

from muster.engine.model.ask import Demand
from muster.engine.model.causes import Misfit
from muster.engine.model.memo import Memo
from muster.engine.model.node import Constraint
from muster.engine.model.pod import Seat
from muster.engine.model.room import less
from muster.engine.model.shape import NodeRules
from muster.engine.placement.layout import nobody
from muster.engine.placement.loosening import without
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request
from muster.engine.placement.survey import find_misfit


class EmptyCluster(Struct):
    placer: Placer
    _fits: Memo[Demand, bool] = field(default_factory=Memo)
    _misfits: Memo[Demand, Misfit] = field(default_factory=Memo)
    _last_fit: Memo[NodeRules, int] = field(default_factory=Memo)  # a node that took such a pod

    def fits(self, seats: Sequence[Seat], demand: Demand) -> bool:
        known = self._fits.at(self.placer.nodes.version)
        if demand not in known:
            known[demand] = demand.quota_only or self._fits_anew(seats, demand)
        return known[demand]

    def _fits_anew(self, seats: Sequence[Seat], demand: Demand) -> bool:
        """A backlog of unlike pods would otherwise cost a pass over the nodes for each."""
        if len(seats) != 1 or demand.inter_pod or demand.topological:
            return bool(self.placer.place(self.request(seats, demand)).plan)
        nodes, shape = self.placer.nodes, seats[0].shape
        last = self._last_fit.at(nodes.version)
        if (index := last.get(shape.rules)) is not None and all(
            amount <= nodes.capacity.at(name, index) - nodes.daemons.at(name, index)
            for name, amount in shape.requests.items()
        ):
            return True
        if plan := self.placer.place(self.request(seats, demand)).plan:
            last[shape.rules] = plan[0]
        return bool(plan)

    def misfit(self, seats: Sequence[Seat], demand: Demand) -> Misfit:
        known = self._misfits.at(self.placer.nodes.version)
        if demand not in known:
            known[demand] = find_misfit(self.placer, self.request(seats, demand))
        return known[demand]

    def request(self, seats: Sequence[Seat], demand: Demand) -> Request:
        nodes = self.placer.nodes
        room = nodes.room(demand.total, of=nodes.capacity)
        if not nodes.preemptible(demand.preempts_below):
            room = less(room, nodes.daemons)
        request = Request(seats, room, nobody, any_health=True)
        attracted = any(shape.traits.affinity for shape in demand.shapes)
        if attracted and not self._attract_each_other(seats):
            return without(request, Constraint.AFFINITY)  # the pods to be near may yet come
        return request

    def _attract_each_other(self, seats: Sequence[Seat]) -> bool:
        samples, selects = {s.shape: s for s in seats}.values(), self.placer.neighbours.selects
        return all(
            any(
                all(selects(term, other) for term in seat.shape.traits.affinity)
                for other in samples
            )
            for seat in samples
        )
