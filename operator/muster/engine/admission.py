"""The admission pass: serve those for which room gathers, then everyone else in fair order."""

import itertools
from collections.abc import Sequence

import numpy as np

from muster.api.quantity import Resources
from muster.engine.asks import LAST, OVERDUE, PARTIAL, Ask, Demand, Kind, Rank, respected_rank
from muster.engine.feasibility import fits_empty_cluster
from muster.engine.gathering import Gathering
from muster.engine.launch import Launcher
from muster.engine.layout import Layout, everyone
from muster.engine.nodes import Node
from muster.engine.order import Shares, Walk
from muster.engine.planner import Plan, Planner, keep_nominations
from muster.engine.pod import Pod, Seat, is_stuck
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.shortlist import Shortlist
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

Lacking = dict[Queue, set[str]]


class Admission:
    def __init__(self, world: World, waitlist: Waitlist, launcher: Launcher) -> None:
        self._world = world
        self._waitlist = waitlist
        self._launcher = launcher
        self._backlog = waitlist.backlog
        self._gatherings = waitlist.gatherings
        self._root = world.queues.root
        self._shares = Shares(world)
        self._elections = itertools.count()
        self._prospects = Prospects(world, self._gatherings)
        self._reopened: dict[Queue, list[Kind]] = {}
        self._swept: set[Queue] = set()
        self._last_granted: Resources = {}
        self._seats_granted = 0
        self._shortlists: dict[Demand, Shortlist | None] = {}

    def run(self) -> None:
        self._prospects = Prospects(self._world, self._gatherings)
        self._last_granted = {}
        while True:
            stirred: set[Queue] = set()
            while (levels := self._take_stirred()) or self._waitlist.untried:
                stirred |= levels
                self._retry_gatherings(levels)
            self._reopen(stirred)
            if not self._backlog.root.open:
                return
            self._walk()

    def plan(self, seats: Sequence[Seat], demand: Demand, rank: Rank | None) -> tuple[Plan, int]:
        """Plan on room that is free now. For one seat, also count the nodes that would do."""
        for planner in self.planners(demand, rank):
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

    def planners(self, demand: Demand, rank: Rank | None) -> list[Planner]:
        """Room that is really free, then with that of unmanaged pods that would be preempted."""
        ledger, names, priority = self._world.ledger, list(demand.total), demand.priority
        planners = [Planner(ledger, self._gatherings.room(names, rank), everyone)]
        if demand.may_preempt and ledger.nodes.preemptible(priority):

            def stays(pod: Pod) -> bool:
                return bool(pod.charge and pod.charge.queue) or pod.shape.priority >= priority

            planners.append(Planner(ledger, self._gatherings.room(names, rank, priority), stays))
        return planners

    def _take_stirred(self) -> set[Queue]:
        self._waitlist.follow_applications()
        ledger = self._world.ledger
        levels = ledger.freed_queues | ledger.applications.opened
        if ledger.freed_nodes or ledger.pods_moved or self._gatherings.vacated:
            levels.add(self._root)
        self._prospects.freed_nodes |= ledger.freed_nodes
        self._prospects.pods_moved |= ledger.pods_moved
        self._prospects.refresh()
        self._shortlists.clear()
        ledger.freed_queues.clear()
        ledger.applications.opened.clear()
        ledger.freed_nodes.clear()
        ledger.pods_moved = self._gatherings.vacated = False
        return levels

    def _retry_gatherings(self, levels: set[Queue]) -> None:
        untried, self._waitlist.untried = self._waitlist.untried, {}
        watching = self._gatherings.watching
        due = {g for level in levels - {self._root} for g in watching.get(level, ())}
        if self._root in levels:
            due.update(filter(self._concerned, watching.get(self._root, ())))
        for gathering in sorted(due.union(untried), key=lambda g: g.rank):
            ask = gathering.ask
            if self._gatherings.by_ask.get(ask) is gathering and self._attempt(ask, gathering):
                self._waitlist.file(ask)

    def _concerned(self, gathering: Gathering) -> bool:
        kind, rank = gathering.ask.kind, gathering.rank
        return (
            bool(gathering.lacks)
            or self._prospects.may_fit_nodes(kind, rank)
            or self._gatherings.node_rival(kind, rank, gathering.ask.owner) is None
        )

    def _reopen(self, stirred: set[Queue]) -> None:
        self._reopened.clear()
        self._swept.clear()
        for queue in stirred:
            if (level := self._backlog.levels.get(queue)) and level.shut:
                kinds = [k for k in level.shut if self._prospects.worth_trying(k, queue)]
                self._reopened[queue] = kinds
                for kind in kinds:
                    level.reopen(kind)
        self._prospects.pods_moved = False

    def _walk(self) -> None:
        walk = Walk(self._backlog, self._shares)
        while ask := walk.next():
            kind, blocking = ask.kind, self._attempt(ask, None)
            if blocking is None:
                self._swept.clear()
                self._waitlist.follow_applications()
            elif not self._waitlist.refile_if_changed(ask):
                self._backlog.levels[blocking].close(kind)
                self._sweep(blocking)

    def _sweep(self, queue: Queue) -> None:
        """What was freed is probably used up, so shut the other reopened kinds without a try."""
        if queue in self._swept or not self._reopened.get(queue):
            return
        self._swept.add(queue)
        self._prospects.refresh()
        level, remaining = self._backlog.levels[queue], []
        for kind in self._reopened[queue]:
            social = kind.demand.social or kind.terms.repelled_by
            if social or self._prospects.worth_trying(kind, queue):
                remaining.append(kind)
            else:
                level.close(kind)
        self._reopened[queue] = [kind for kind in remaining if kind in level.open]

    def _attempt(self, ask: Ask, gathering: Gathering | None) -> Queue | None:
        """Grant the ask or let room gather for it. Otherwise return the level that blocks it."""
        kind = ask.kind
        for level in ask.queue.path:
            if self._prospects.closed(kind, level, ask):
                return level
        rank = gathering.rank if gathering else LAST
        respected = respected_rank(kind, rank)
        lacking = self._gatherings.lacking_quota(ask.queue, ask.demand.total, respected)
        if not lacking:
            if ask.demand.quota_only:
                node = self._world.nodes.by_name.get(ask.pods[0].only_node)
                self._grant(ask, [node])
                return None
            plan, options = self._from_shortlist(ask) or self.plan(ask.seats, ask.demand, respected)
            if plan and gathering and gathering.tentative:
                return self._root
            if plan:
                self._grant(ask, [self._world.nodes.slots[i] for i in plan], options)
                return None
            if kind.terms.scale_up and (
                ask.owner is None or self._gatherings.node_rival(kind, rank, ask.owner) is None
            ):
                self._grant(ask, [None] * len(ask.seats))
                return None
        if gathering and self._awaits_victims(gathering):
            return None
        if not kind.insistent:
            return next(iter(lacking), self._root)
        return self._gather(ask, gathering, lacking)

    def _from_shortlist(self, ask: Ask) -> tuple[Plan, int] | None:
        demand = ask.demand
        if ask.owner or demand.social or ask.kind.terms.repelled_by or self._gatherings.on_nodes:
            return None
        if demand not in self._shortlists:
            self._shortlists[demand] = None  # ranking pays only from the second pod of a shape
            return None
        shortlist = self._shortlists[demand]
        if shortlist is None:
            planner = self.planners(demand, None)[0]
            shortlist = Shortlist(planner, ask.seats[0].shape, self._seats_granted)
            self._shortlists[demand] = shortlist
        index = shortlist.best()
        if index is None or self._world.ledger.neighbours.repelling(ask.seats[0]):
            return None
        return [index], shortlist.options(self._seats_granted)

    def _awaits_victims(self, gathering: Gathering) -> bool:
        now = self._world.clock.now
        leaving = {p for p in gathering.victims if p.charge and not is_stuck(p, now)}
        self._gatherings.await_victims(gathering, leaving)
        if leaving:
            self._steer(gathering.ask, gathering.plan)
        return bool(leaving)

    def _gather(self, ask: Ask, gathering: Gathering | None, lacking: Lacking) -> Queue | None:
        gatherings, rank = self._gatherings, gathering.rank if gathering else LAST
        if not (ask.kind.terms.scale_up or fits_empty_cluster(self._world, ask.demand, ask.seats)):
            return self._root
        quota: Lacking = {}
        for held in (lacking, gathering.quota if gathering else {}):
            for level, names in held.items():
                if mine := {n for n in names if not gatherings.quota_holder(level, n, rank)}:
                    quota.setdefault(level, set()).update(mine)
        outdone = [level for level in lacking if not lacking[level] <= quota.get(level, set())]

        lacks: frozenset[str] = frozenset()
        plan: Plan = []
        on_nodes = not lacking or (ask.partial and not self.plan(ask.seats, ask.demand, rank)[0])
        if on_nodes and gatherings.node_rival(ask.kind, rank, ask.owner):
            outdone.append(self._root)
        elif on_nodes:
            lacks, plan = gatherings.plan_ahead(ask, rank)
            if not plan and not ask.partial:
                return self._out_of_reach(ask)
        elif quota and not (ask.kind.terms.scale_up or gatherings.within_reach(ask)):
            return self._out_of_reach(ask)
        if ask.partial and outdone and ask.owner:
            ask.owner.give_way()
            quota, lacks, plan = {}, frozenset(), []
        if gathering is None:
            if outdone and not (quota or lacks):
                return outdone[0]
            self._backlog.remove(ask)
            own = (PARTIAL, ask.since, ask.arrival)
            elected = own if ask.partial else (OVERDUE, 0.0, next(self._elections))
            gathering = gatherings.begin(ask, ask.rank or elected)
            gathering.tentative = gathering.rank[0] == OVERDUE and all(
                amount <= self._last_granted.get(name, 0)
                for name, amount in ask.demand.total.items()
            )
        gatherings.hold_quota(gathering, quota)
        gatherings.hold_nodes(gathering, lacks, plan)
        gatherings.watch(gathering, {*lacking, *quota, *([self._root] if on_nodes else ())})
        if ask.partial:
            gatherings.watch(gathering, {*gathering.watches, self._root})
            if not outdone:
                self._grant_part(gathering)
        else:
            self._steer(ask, plan)
        return None

    def _out_of_reach(self, ask: Ask) -> Queue:
        """Waiting would not free the nodes that it needs, so it must hold nobody up."""
        ask.demand.cannot_gather_at = (self._world.nodes.version, self._world.ledger.fixed_version)
        return self._root

    def _steer(self, ask: Ask, plan: Plan) -> None:
        """Nominate the asker to its room, moving as few nominations as possible."""
        if not plan:
            self._launcher.unsteer_later(ask.pods)
            return
        slots = self._world.nodes.slots
        # Its nomination would keep a pod that was promised this node from being bound there.
        awaited = {i for i in set(plan) if any(not pod.node_name for pod in slots[i].pods)}
        for pod, index in zip(ask.seats, keep_nominations(ask.seats, plan, slots), strict=True):
            if isinstance(pod, Pod):
                self._launcher.steer(pod, "" if index in awaited else slots[index].name)

    def _grant_part(self, gathering: Gathering) -> None:
        ask, seat, rank = gathering.ask, gathering.ask.seats[0], gathering.rank
        most = len(ask.seats)
        for level in ask.queue.path:
            for name in level.policy.max.keys() & seat.shape.requests.keys():
                headroom = self._gatherings.headroom(level, name, rank)
                most = min(most, headroom // seat.shape.requests[name])
        if most <= 0 or ask.owner is None:
            return
        plan = self.planners(ask.demand, rank)[0].plan_some(seat, most)
        nodes: list[Node | None] = [self._world.nodes.slots[index] for index in plan]
        if ask.kind.terms.scale_up and not self._gatherings.node_rival(ask.kind, rank, ask.owner):
            nodes += [None] * (most - len(plan))
        if nodes:
            self._gatherings.hold_nodes(gathering, gathering.lacks, [])
            taken, ask.seats = ask.seats[: len(nodes)], ask.seats[len(nodes) :]
            self._shares.served(ask.queue)
            ask.owner.granted(taken, nodes)
            if not ask.seats:
                self._waitlist.withdraw(ask)
                return
            ask.demand = Demand.of(ask.seats)
            ask.kind = self._waitlist.kind_of(ask)
            self._attempt(ask, gathering)

    def _grant(self, ask: Ask, nodes: Sequence[Node | None], options: int = 0) -> None:
        self._last_granted = ask.demand.total
        self._seats_granted += len(nodes)
        self._waitlist.withdraw(ask)
        self._shares.served(ask.queue)
        if ask.owner:
            seats, ask.seats = ask.seats, ()
            ask.owner.granted(seats, nodes)
            return
        (pod,) = ask.pods
        pod.ask = None
        self._launcher.grant(pod, ask.queue, nodes[0])
        contested = bool(self._gatherings.on_nodes) and self._gatherings.touches(
            self._world.nodes.accepting(pod.shape.rules)
        )
        self._launcher.start_alone(pod, nodes[0], options, contested)
