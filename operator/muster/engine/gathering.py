"""Quota and node room that is kept back for blocked asks until they have all they need.

Nothing here is charged. An ask respects only gatherings of a lower rank, and only the lowest
of those that compete holds anything, so no two asks ever wait for each other.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muster.engine.asks import PASSING, Ask, Demand, Kind, Owner, Rank, Span
from muster.engine.bookings import Bookings
from muster.engine.nodes import Mask, Room, Tally
from muster.engine.planner import Plan, Planner, add_room
from muster.engine.pod import Pod, is_stuck
from muster.engine.projection import Headroom, Projection
from muster.engine.queues import Queue
from muster.engine.world import World

_ENDLESS = Span()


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
        # If declared durations say when it will fit: that time, and the quota freed by then.
        self.until = -math.inf
        self.freed_quota: Headroom = {}
        # One exit would make room for it, so fair order at that moment should decide instead.
        self.tentative = False
        self.tried_on: object = None  # the facts at its last try
        # While these are leaving, it has all it needs in prospect, and is nobody's rival.
        self.victims: set[Pod] = set()

    def binds(self, rank: Rank | None, span: Span) -> bool:
        """Whether an ask of this rank must leave its quota and room alone."""
        if rank is None or not self.ask.overdue or span.end <= self.until:
            return False
        return self.rank < rank or (rank is PASSING and bool(self.victims))


class ScaleUp(NamedTuple):
    demand: Demand
    queue: Queue


class Gatherings:
    def __init__(self, world: World) -> None:
        self._world = world
        self.bookings = Bookings(world)
        self.by_ask: dict[Ask, Gathering] = {}
        self.watching: dict[Queue, dict[Gathering, None]] = {}
        self._on_quota: dict[Queue, dict[Gathering, None]] = {}
        self.on_nodes: dict[Gathering, None] = {}
        self.preemptors: dict[Gathering, None] = {}
        self.scale_ups: dict[Owner, ScaleUp] = {}
        self.changes = 0  # to who gathers, and to the times at which kept room is needed
        self.vacated = False  # nodes are no longer contested by one that did so
        self._overlaps: dict[tuple[Demand, Demand], bool] = {}
        self._overlaps_version = -1

    def begin(self, ask: Ask, rank: Rank) -> Gathering:
        self.changes += 1
        gathering = self.by_ask[ask] = Gathering(ask, rank)
        return gathering

    def end(self, gathering: Gathering) -> None:
        self.changes += 1
        del self.by_ask[gathering.ask]
        self.hold_quota(gathering, {})
        self.hold_nodes(gathering, frozenset(), [])
        self.watch(gathering, set())
        self.await_victims(gathering, set())

    def await_victims(self, gathering: Gathering, victims: set[Pod]) -> None:
        if gathering.victims and not victims:
            self._world.ledger.freed_queues.update(gathering.ask.queue.path)
            self._world.ledger.freed_nodes.update(gathering.plan)
        gathering.victims = victims
        if victims:
            self.preemptors[gathering] = None
        else:
            self.preemptors.pop(gathering, None)

    def watch(self, gathering: Gathering, levels: set[Queue]) -> None:
        _move(self.watching, gathering, gathering.watches, levels)
        gathering.watches = levels

    def hold_quota(self, gathering: Gathering, quota: dict[Queue, set[str]]) -> None:
        if quota != gathering.quota:
            self._world.ledger.freed_queues.update(gathering.quota, quota)
            _move(self._on_quota, gathering, set(gathering.quota), set(quota))
            gathering.quota = quota

    def hold_nodes(
        self, gathering: Gathering, lacks: frozenset[str], plan: Plan, coming: Room | None = None
    ) -> None:
        """`coming` is room that will be freed in time, and so need not be kept back now."""
        if (lacks, plan) == (gathering.lacks, gathering.plan) and not plan:
            return
        earmarks, old = Tally(len(self._world.nodes.slots)), self._earmarks(gathering)
        earmarks.add_plan(gathering.ask.seats, plan)
        for name in earmarks if coming else ():
            earmarks[name] = np.maximum(earmarks[name] - (coming or {})[name], 0)
        for name in old:
            self._world.ledger.freed_nodes.update(
                np.flatnonzero(earmarks[name] < old[name]).tolist()
            )
        self.vacated |= lacks != gathering.lacks
        gathering.lacks, gathering.plan, gathering.earmarks = lacks, plan, earmarks
        if lacks:
            self.on_nodes[gathering] = None
        else:
            self.on_nodes.pop(gathering, None)

    def set_scale_up(self, owner: Owner, scale_up: ScaleUp | None) -> None:
        if scale_up:
            self.scale_ups[owner] = scale_up
        elif self.scale_ups.pop(owner, None):
            self.vacated = True

    def headroom(self, level: Queue, name: str, rank: Rank | None, span: Span = _ENDLESS) -> int:
        """Quota left at a level that limits this resource. No rank means: ignore gatherings."""
        room = level.policy.max[name] - level.used.get(name, 0)
        if span.notice and self.bookings.kept:
            room -= max(self.bookings.quota(level, name, span), 0)
        if rank is not None and level in self._on_quota:
            for holder in self._on_quota[level]:
                if holder.binds(rank, span) and name in holder.quota[level]:
                    room -= max(
                        holder.ask.demand.total[name] - holder.freed_quota.get((level, name), 0), 0
                    )
        return room

    def application_refusal(self, level: Queue, ask: Ask | None) -> str:
        """Say why no new application can start here. Those that victims leave for count already."""
        coming = [
            gathering.ask
            for gathering in self.preemptors
            if gathering.ask.kind.terms.new_application and level in gathering.ask.queue.path
        ]
        if ask in coming:
            coming = coming[: coming.index(ask)]
        starting = any(other.queue is level and other.pods[0].state_aware for other in coming)
        return self._world.ledger.applications.refusal(level, len(coming), starting)

    def quota_holder(self, level: Queue, name: str, rank: Rank) -> Gathering | None:
        earlier = (g for g in self._on_quota.get(level, ()) if g.rank < rank and not g.victims)
        return next((g for g in earlier if name in g.quota[level]), None)

    def lacking_quota(
        self, queue: Queue, needs: dict[str, int], rank: Rank | None, span: Span = _ENDLESS
    ) -> dict[Queue, set[str]]:
        lacking: dict[Queue, set[str]] = {}
        for level in queue.path:
            for name in level.policy.max:
                if name in needs and needs[name] > self.headroom(level, name, rank, span):
                    lacking.setdefault(level, set()).add(name)
        return lacking

    def room(
        self,
        names: Sequence[str],
        rank: Rank | None,
        priority: int | None = None,
        span: Span = _ENDLESS,
    ) -> Room:
        return self.without_earmarks(self._world.nodes.room(names, priority), rank, span)

    def without_earmarks(self, room: Room, rank: Rank | None, span: Span) -> Room:
        if span.notice:
            room = self.bookings.room(room, span)
        for gathering in self.on_nodes:
            if gathering.binds(rank, span):
                earmarks = self._earmarks(gathering)
                room = {name: amounts - earmarks[name] for name, amounts in room.items()}
        return room

    @property
    def keep_nodes(self) -> bool:
        return bool(self.on_nodes or self.bookings.kept)

    def touches(self, mask: Mask) -> bool:
        """Whether room gathers or is booked on any of these nodes."""
        plans = [g.plan for g in self.on_nodes if g.ask.overdue]
        plans += [booking.plan for booking in self.bookings.kept.values()]
        return any(mask[plan].any() for plan in plans)

    def node_rival(
        self, kind: Kind, rank: Rank, owner: Owner | None = None
    ) -> Ask | ScaleUp | None:
        """The earlier ask that holds part of the node room for which this kind competes."""
        demand, holds_part = kind.demand, kind.terms.partial or kind.terms.scale_up
        for other in self.on_nodes:
            if (
                other.rank < rank
                and not other.victims
                and (other.plan or holds_part)
                and not other.lacks.isdisjoint(demand.total)
                and self._overlap(demand, other.ask.demand)
            ):
                return other.ask
        others = (scale_up for who, scale_up in self.scale_ups.items() if who is not owner)
        return next((other for other in others if self._overlap(demand, other.demand)), None)

    def foresee(self, ask: Ask, rank: Rank) -> tuple[Projection, Plan, Headroom] | None:
        """When and where it will fit by declared durations, and the quota freed until then."""
        if not self._world.ledger.timeline or ask.partial:
            return None
        needs, span = ask.demand.total, ask.kind.span
        headroom = {
            (level, name): self.headroom(level, name, rank, span)
            for level in ask.queue.path
            for name in level.policy.max.keys() & needs.keys()
        }
        projection = Projection(self._world, self.room(list(needs), rank, None, span), headroom)
        plan = projection.first_fit(ask)
        if plan is None:
            return None
        return projection, plan, {key: projection.headroom[key] - n for key, n in headroom.items()}

    def lacked(self, ask: Ask, plan: Plan, rank: Rank) -> frozenset[str]:
        now, needed = self.room(list(ask.demand.total), rank), Tally(len(self._world.nodes.slots))
        needed.add_plan(ask.seats, plan)
        short = (name for name in needed if (needed[name] > np.maximum(now[name], 0)).any())
        return frozenset(short) or frozenset(ask.demand.total)

    def plan_ahead(self, ask: Ask, rank: Rank) -> tuple[frozenset[str], Plan]:
        """Choose the nodes that are nearest to having room, and say what they still lack."""
        nodes, ledger, demand = self._world.nodes, self._world.ledger, ask.demand
        names = list(demand.total)
        now = self.room(names, rank)
        coming = {name: amounts.copy() for name, amounts in now.items()}
        add_room(
            coming, (pod for pod in ledger.leaving if not is_stuck(pod, self._world.clock.now))
        )
        ever = self._attainable(names)
        soon = {name: ever[name] - nodes.services[name] for name in names}
        for room in (soon, ever):
            planner = Planner(
                ledger, self.without_earmarks(room, rank, ask.kind.span), self._is_fixed, coming
            )
            if plan := planner.plan(ask.seats):
                return self.lacked(ask, plan, rank), plan
        return frozenset(names), []

    def within_reach(self, ask: Ask) -> bool:
        """Whether it would fit once all the work that Muster admitted has ended."""
        demand = ask.demand
        priority = demand.priority if demand.may_preempt else None
        room = self._attainable(list(demand.total))
        for tally in self._world.nodes.preemptible(priority):
            room = {name: amounts + tally[name] for name, amounts in room.items()}
        planner = Planner(self._world.ledger, room, self._is_fixed)
        return demand.quota_only or planner.plan(ask.seats) is not None

    def _attainable(self, names: Sequence[str]) -> Room:
        nodes = self._world.nodes
        return {name: nodes.capacity[name] - nodes.fixed[name] for name in names}

    def _is_fixed(self, pod: Pod) -> bool:
        return bool(pod.charge and any(t is self._world.nodes.fixed for t in pod.charge.tallies))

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
