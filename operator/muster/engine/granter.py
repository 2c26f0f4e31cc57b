"""Plans an ask on the room that is free now, and grants it."""

from collections.abc import Sequence

import numpy as np

from muster.api.quantity import Resources
from muster.engine.asks import Ask, Demand, Rank, Span
from muster.engine.launch import Launcher
from muster.engine.layout import Layout, everyone
from muster.engine.nodes import Node
from muster.engine.order import Shares
from muster.engine.planner import Plan, Planner, keep_nominations
from muster.engine.pod import Pod, Seat
from muster.engine.shortlist import Shortlist
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

_ENDLESS = Span()


class Granter:
    def __init__(self, world: World, waitlist: Waitlist, launcher: Launcher) -> None:
        self._world = world
        self._waitlist = waitlist
        self._launcher = launcher
        self._gatherings = waitlist.gatherings
        self.shares = Shares(world)
        self.last_granted: Resources = {}
        self._seats_granted = 0
        self._shortlists: dict[Demand, Shortlist | None] = {}

    def forget_shortlists(self) -> None:
        """Call whenever room may have come free."""
        self._shortlists.clear()

    def plan(
        self, seats: Sequence[Seat], demand: Demand, rank: Rank | None, span: Span = _ENDLESS
    ) -> tuple[Plan, int]:
        """Plan on room that is free now. For one seat, also count the nodes that would do."""
        for planner in self.planners(demand, rank, span):
            if len(seats) > 1:
                if plan := planner.plan(seats):
                    return keep_nominations(seats, plan, self._world.nodes.slots), 0
                continue
            seat = seats[0]
            mask = planner.fitting(seat.shape)
            if planner.is_social(seats):
                mask &= Layout(planner.ledger, planner.counted).allowed(seat)
            indexes = np.flatnonzero(mask)
            if len(indexes):
                return [planner.best(seat.shape, indexes, planner.room)], len(indexes)
        return [], 0

    def planners(self, demand: Demand, rank: Rank | None, span: Span = _ENDLESS) -> list[Planner]:
        """Room that is really free, then with that of unmanaged pods that would be preempted."""
        ledger, names, priority = self._world.ledger, list(demand.total), demand.priority
        planners = [Planner(ledger, self._gatherings.room(names, rank, None, span), everyone)]
        if demand.may_preempt and ledger.nodes.preemptible(priority):

            def stays(pod: Pod) -> bool:
                return bool(pod.charge and pod.charge.queue) or pod.shape.priority >= priority

            planners.append(
                Planner(ledger, self._gatherings.room(names, rank, priority, span), stays)
            )
        return planners

    def from_shortlist(self, ask: Ask) -> tuple[Plan, int] | None:
        demand = ask.demand
        if ask.owner or demand.social or ask.kind.terms.repelled_by or self._gatherings.keep_nodes:
            return None
        shortlist = self._shortlists.get(demand)
        if shortlist is None:
            if demand not in self._shortlists:
                self._shortlists[demand] = None  # ranking pays only from the second pod of a shape
                return None
            planner = self.planners(demand, None)[0]
            shortlist = Shortlist(planner, ask.seats[0].shape, self._seats_granted)
            self._shortlists[demand] = shortlist
        index = shortlist.best()
        if index is None or self._world.ledger.neighbours.repelling(ask.seats[0]):
            return None
        return [index], shortlist.options(self._seats_granted)

    def grant(self, ask: Ask, nodes: Sequence[Node | None], options: int = 0) -> None:
        self.last_granted = ask.demand.total
        self._seats_granted += len(nodes)
        self._waitlist.withdraw(ask)
        self.shares.served(ask.queue)
        if ask.owner:
            seats, ask.seats = ask.seats, ()
            ask.owner.granted(seats, nodes)
            return
        pod = ask.seats[0]
        assert isinstance(pod, Pod)
        pod.ask = None
        self._launcher.grant(pod, ask.queue, nodes[0])
        contested = self._gatherings.keep_nodes and self._gatherings.touches(
            self._world.nodes.accepting(pod.shape.rules)
        )
        self._launcher.start_alone(pod, nodes[0], options, contested)
