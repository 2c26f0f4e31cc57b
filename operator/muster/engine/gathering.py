"""Quota and node room that is kept back for blocked asks until they have all they need.

Nothing here is charged. An ask respects only gatherings of a lower rank, and only the lowest
of those that compete holds anything, so no two asks ever wait for each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muster.engine.asks import Ask, Demand, Kind, Owner, Rank
from muster.engine.nodes import Mask, Room, Tally
from muster.engine.planner import Plan, Planner
from muster.engine.pod import Seat
from muster.engine.queues import Queue
from muster.engine.world import World


class Gathering:
    def __init__(self, ask: Ask, rank: Rank) -> None:
        self.ask = ask
        self.rank = rank
        self.watches: set[Queue] = set()  # where a release is a reason to try again
        # Once lacked, always held: otherwise quota and nodes could run short by turns for ever.
        self.quota: dict[Queue, set[str]] = {}
        self.lacks: frozenset[str] = frozenset()  # on nodes
        self.plan: Plan = []
        self.earmarks = Tally(0)


class ScaleUp(NamedTuple):
    demand: Demand
    queue: Queue


class Gatherings:
    def __init__(self, world: World) -> None:
        self._world = world
        self.by_ask: dict[Ask, Gathering] = {}
        self.watching: dict[Queue, dict[Gathering, None]] = {}
        self._on_quota: dict[Queue, dict[Gathering, None]] = {}
        self.on_nodes: dict[Gathering, None] = {}
        self.scale_ups: dict[Owner, ScaleUp] = {}
        self.vacated = False  # nodes are no longer contested by one that did so
        self._overlaps: dict[tuple[Demand, Demand], bool] = {}
        self._overlaps_version = -1

    def begin(self, ask: Ask, rank: Rank) -> Gathering:
        gathering = self.by_ask[ask] = Gathering(ask, rank)
        return gathering

    def end(self, gathering: Gathering) -> None:
        del self.by_ask[gathering.ask]
        self.hold_quota(gathering, {})
        self.hold_nodes(gathering, frozenset(), [])
        self.watch(gathering, set())

    def watch(self, gathering: Gathering, levels: set[Queue]) -> None:
        _move(self.watching, gathering, gathering.watches, levels)
        gathering.watches = levels

    def hold_quota(self, gathering: Gathering, quota: dict[Queue, set[str]]) -> None:
        if quota != gathering.quota:
            self._world.ledger.freed_queues.update(gathering.quota, quota)
            _move(self._on_quota, gathering, set(gathering.quota), set(quota))
            gathering.quota = quota

    def hold_nodes(self, gathering: Gathering, lacks: frozenset[str], plan: Plan) -> None:
        if lacks == gathering.lacks and plan == gathering.plan:
            return
        self._world.ledger.freed_nodes.update(gathering.plan)
        self.vacated |= lacks != gathering.lacks
        gathering.lacks, gathering.plan = lacks, plan
        gathering.earmarks = Tally(len(self._world.nodes.slots))
        for seat, index in zip(gathering.ask.seats, plan, strict=False):
            gathering.earmarks.add(index, seat.shape.requests)
        if lacks:
            self.on_nodes[gathering] = None
        else:
            self.on_nodes.pop(gathering, None)

    def set_scale_up(self, owner: Owner, scale_up: ScaleUp | None) -> None:
        if scale_up:
            self.scale_ups[owner] = scale_up
        elif self.scale_ups.pop(owner, None):
            self.vacated = True

    def headroom(self, level: Queue, name: str, rank: Rank | None) -> int:
        """Quota left at a level that limits this resource. No rank means: ignore gatherings."""
        room = level.policy.max[name] - level.used[name]
        if rank is not None and level in self._on_quota:
            holder = self.quota_holder(level, name, rank)
            if holder and holder.ask.overdue:
                room -= holder.ask.demand.total[name]
        return room

    def quota_holder(self, level: Queue, name: str, rank: Rank) -> Gathering | None:
        earlier = (g for g in self._on_quota.get(level, ()) if g.rank < rank)
        return next((g for g in earlier if name in g.quota[level]), None)

    def lacking_quota(
        self, queue: Queue, needs: dict[str, int], rank: Rank | None
    ) -> dict[Queue, set[str]]:
        lacking: dict[Queue, set[str]] = {}
        for level in queue.path:
            for name in level.policy.max:
                if name in needs and needs[name] > self.headroom(level, name, rank):
                    lacking.setdefault(level, set()).add(name)
        return lacking

    def room(self, names: Sequence[str], rank: Rank | None, priority: int | None = None) -> Room:
        return self.without_earmarks(self._world.nodes.room(names, priority), rank)

    def without_earmarks(self, room: Room, rank: Rank | None) -> Room:
        for gathering in self.on_nodes:
            if rank is not None and gathering.rank < rank and gathering.ask.overdue:
                earmarks = self._earmarks(gathering)
                room = {name: amounts - earmarks[name] for name, amounts in room.items()}
        return room

    def touches(self, mask: Mask) -> bool:
        """Whether room gathers on any of these nodes."""
        return any(g.ask.overdue and mask[g.plan].any() for g in self.on_nodes)

    def node_rival(
        self, kind: Kind, rank: Rank, owner: Owner | None = None
    ) -> Ask | ScaleUp | None:
        """The earlier ask that holds part of the node room for which this kind competes."""
        demand, holds_part = kind.demand, kind.terms.partial or kind.terms.scale_up
        for other in self.on_nodes:
            if (
                other.rank < rank
                and (other.plan or holds_part)
                and not other.lacks.isdisjoint(demand.total)
                and self._overlap(demand, other.ask.demand)
            ):
                return other.ask
        others = (scale_up for who, scale_up in self.scale_ups.items() if who is not owner)
        return next((other for other in others if self._overlap(demand, other.demand)), None)

    def plan_ahead(self, ask: Ask, rank: Rank) -> tuple[frozenset[str], Plan]:
        """Choose the nodes that are nearest to having room, and say what they still lack."""
        nodes, ledger, demand = self._world.nodes, self._world.ledger, ask.demand
        names = list(demand.total)
        now = self.room(names, rank)
        ever = {name: nodes.capacity[name] - nodes.fixed[name] for name in names}
        soon = {name: ever[name] - nodes.services[name] for name in names}
        for room in (soon, ever):
            planner = Planner(
                ledger,
                self.without_earmarks(room, rank),
                lambda pod: bool(pod.charge and any(t is nodes.fixed for t in pod.charge.tallies)),
                now,
            )
            if plan := planner.plan(ask.seats):
                return _lacked(ask.seats, plan, now) or frozenset(names), plan
        return frozenset(names), []

    def _earmarks(self, gathering: Gathering) -> Tally:
        if gathering.earmarks.size != len(self._world.nodes.slots):
            gathering.earmarks.grow(len(self._world.nodes.slots))
        return gathering.earmarks

    def _overlap(self, one: Demand, other: Demand) -> bool:
        if self._overlaps_version != self._world.nodes.version or len(self._overlaps) > 100_000:
            self._overlaps_version = self._world.nodes.version
            self._overlaps.clear()
        if (one, other) not in self._overlaps:
            mine, theirs = self._reach(one), self._reach(other)
            if mine.any() and theirs.any():
                self._overlaps[one, other] = bool((mine & theirs).any())
            else:  # nodes that do not exist yet could suit both
                self._overlaps[one, other] = not _selectors_conflict(one, other)
        return self._overlaps[one, other]

    def _reach(self, demand: Demand) -> Mask:
        planner = Planner(self._world.ledger, self._world.nodes.capacity)
        reach: Mask = np.any([planner.fitting(shape) for shape in demand.shapes], axis=0)
        return reach


def _lacked(seats: Sequence[Seat], plan: Plan, now: Room) -> frozenset[str]:
    needed = Tally(len(now["pods"]))
    for seat, index in zip(seats, plan, strict=True):
        needed.add(index, seat.shape.requests)
    return frozenset(name for name in needed if (needed[name] > np.maximum(now[name], 0)).any())


def _selectors_conflict(one: Demand, other: Demand) -> bool:
    return all(
        any(
            mine.key == theirs.key and mine.values != theirs.values
            for mine in shape.rules.labels
            for theirs in other_shape.rules.labels
        )
        for shape in one.shapes
        for other_shape in other.shapes
    )


def _move(
    index: dict[Queue, dict[Gathering, None]],
    gathering: Gathering,
    old: set[Queue],
    new: set[Queue],
) -> None:
    for level in old - new:
        del index[level][gathering]
        if not index[level]:
            del index[level]
    for level in new - old:
        index.setdefault(level, {})[gathering] = None
