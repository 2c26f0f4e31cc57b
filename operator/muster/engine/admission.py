"""The admission pass: serve those for which room gathers, then everyone else in fair order."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from muster.api.quantity import Resources
from muster.engine.asks import LAST, OVERDUE, PARTIAL, Ask, Demand, Kind, Rank, Span, respected_rank
from muster.engine.feasibility import fits_empty_cluster
from muster.engine.gathering import Gathering
from muster.engine.launch import Launcher
from muster.engine.layout import Layout, everyone
from muster.engine.nodes import Node
from muster.engine.order import Shares, Walk
from muster.engine.planner import Plan, Planner, keep_nominations
from muster.engine.pod import Pod, Seat, is_stuck
from muster.engine.projection import Headroom
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.reopening import Reopening
from muster.engine.shortlist import Shortlist
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

Lacking = dict[Queue, set[str]]
_ENDLESS = Span()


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
        self._reopening = Reopening(self._backlog, self._prospects)
        self._backfilled_at: object = None
        self._last_granted: Resources = {}
        self._seats_granted = 0
        self._room_changed = False
        self._shortlists: dict[Demand, Shortlist | None] = {}

    def run(self) -> None:
        self._prospects = Prospects(self._world, self._gatherings)
        self._reopening = Reopening(self._backlog, self._prospects)
        self._last_granted = {}
        while True:
            stirred: set[Queue] = set()
            while (levels := self._take_stirred()) or self._waitlist.untried:
                stirred |= (
                    levels
                    if self._room_changed or self._has_social_kinds()
                    else levels - {self._root}
                )
                self._retry_gatherings(levels)
            self._reopening.reopen(stirred)
            if self._backlog.root.open:
                self._walk()
            elif not (self._reopening.unfinished or self._backfill()):
                return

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

    def _take_stirred(self) -> set[Queue]:
        self._waitlist.follow_applications()
        ledger = self._world.ledger
        levels = ledger.freed_queues | ledger.applications.opened
        self._room_changed = bool(ledger.freed_nodes) or self._gatherings.vacated
        if self._room_changed or ledger.pods_moved:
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

    def _has_social_kinds(self) -> bool:
        return bool(self._world.ledger.neighbours.repellers) or self._waitlist.saw_social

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
        if not (self._room_changed or kind.demand.social or kind.terms.repelled_by):
            if gathering.until == -math.inf and not gathering.ask.partial:
                self._steer(gathering.ask, gathering.plan)
                return False
            return bool(gathering.lacks)
        return (
            bool(gathering.lacks)
            or self._prospects.may_fit_nodes(kind, rank)
            or self._gatherings.node_rival(kind, rank, gathering.ask.owner) is None
        )

    def _walk(self) -> None:
        walk = Walk(self._backlog, self._shares)
        while ask := walk.next():
            kind, blocking = ask.kind, self._attempt(ask, None)
            if blocking is None:
                self._reopening.note_grant()
                self._waitlist.follow_applications()
            elif not self._waitlist.refile_if_changed(ask):
                self._backlog.levels[blocking].close(kind)
                self._reopening.sweep(blocking)

    def _backfill(self) -> bool:
        """Start work that will have ended before the room that is kept back is needed."""
        world, gatherings, timed = self._world, self._gatherings, self._backlog.timed
        facts = (
            world.ledger.changes,
            world.nodes.version,
            self._waitlist.changes,
            world.ledger.fixed_version,
        )
        if not timed.by_kind or facts == self._backfilled_at:
            return False
        self._backfilled_at, now = facts, world.clock.now
        needed_at = [gathering.until for gathering in gatherings.by_ask.values()]
        needed_at += [booking.due for booking in gatherings.bookings.kept.values()]
        window = max(needed_at, default=now) - now
        if window <= 0:
            return False
        free = {
            name: float(np.maximum(a, 0).sum(dtype=float)) for name, a in world.nodes.free.items()
        }

        def may_fit(kind: Kind) -> bool:
            return all(n <= free.get(name, 0) * 1.000001 for name, n in kind.demand.total.items())

        self._shares.forget()
        asks = [
            ask for kind in filter(may_fit, timed.by_kind) for ask in timed.within(kind, window)
        ]
        failed: dict[tuple[Kind, Queue], float] = {}  # the shortest duration that did not fit
        granted = False
        for ask in sorted(asks, key=self._shares.of_ask):
            kind = ask.kind
            if ask.duration >= failed.get((kind, ask.queue), math.inf) or not may_fit(kind):
                continue
            if self._start_if_it_ends_in_time(ask):
                granted = True
                for name, amount in kind.demand.total.items():
                    free[name] -= amount
                self._waitlist.follow_applications()
            else:
                failed[kind, ask.queue] = ask.duration
        return granted

    def _start_if_it_ends_in_time(self, ask: Ask) -> bool:
        span = ask.kind.span._replace(end=self._world.clock.now + ask.duration)
        if any(self._prospects.closed(ask.kind, level, ask) for level in ask.queue.path):
            return False
        if self._gatherings.lacking_quota(ask.queue, ask.demand.total, LAST, span):
            return False
        plan, options = self.plan(ask.seats, ask.demand, LAST, span)
        if plan:
            for pod in ask.pods:
                pod.backfilled = True
            self._grant(ask, [self._world.nodes.slots[index] for index in plan], options)
        return bool(plan)

    def _attempt(self, ask: Ask, gathering: Gathering | None) -> Queue | None:
        """Grant the ask or let room gather for it. Otherwise return the level that blocks it."""
        kind = ask.kind
        for level in ask.queue.path:
            if self._prospects.closed(kind, level, ask):
                return level
        rank = gathering.rank if gathering else LAST
        respected = respected_rank(kind, rank)
        lacking = self._gatherings.lacking_quota(ask.queue, ask.demand.total, respected, kind.span)
        if not lacking:
            if ask.demand.quota_only:
                node = self._world.nodes.by_name.get(ask.pods[0].only_node)
                self._grant(ask, [node])
                return None
            plan, options = self._from_shortlist(ask) or self.plan(
                ask.seats, ask.demand, respected, kind.span
            )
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
        if ask.owner or demand.social or ask.kind.terms.repelled_by or self._gatherings.keep_nodes:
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
        if lacking and not gatherings.lacking_quota(ask.queue, ask.demand.total, rank):
            return next(iter(lacking))  # only a booking is in the way, and gathering cannot help
        quota: Lacking = {}
        for held in (lacking, gathering.quota if gathering else {}):
            for level, names in held.items():
                if mine := {n for n in names if not gatherings.quota_holder(level, n, rank)}:
                    quota.setdefault(level, set()).update(mine)
        outdone = [level for level in lacking if not lacking[level] <= quota.get(level, set())]

        lacks: frozenset[str] = frozenset()
        plan: Plan = []
        on_nodes = not lacking or (ask.partial and not self.plan(ask.seats, ask.demand, rank)[0])
        rivalled = on_nodes and gatherings.node_rival(ask.kind, rank, ask.owner)
        foreseen = None if rivalled or (outdone and not quota) else gatherings.foresee(ask, rank)
        if rivalled:
            outdone.append(self._root)
        elif foreseen:
            plan = foreseen[1] if on_nodes else []
            lacks = gatherings.lacked(ask, plan, rank) if on_nodes else lacks
            # Work that passes it meanwhile must not use up a limit that it will need then.
            for level, name in foreseen[2]:
                if not gatherings.quota_holder(level, name, rank) and on_nodes:
                    quota.setdefault(level, set()).add(name)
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
        gatherings.hold_nodes(gathering, lacks, plan, foreseen[0].freed if foreseen else None)
        self._expect(
            gathering, foreseen[0].time if foreseen else -math.inf, foreseen[2] if foreseen else {}
        )
        gatherings.watch(gathering, {*lacking, *quota, *([self._root] if on_nodes else ())})
        if ask.partial:
            gatherings.watch(gathering, {*gathering.watches, self._root})
            if not outdone:
                self._grant_part(gathering)
        else:  # a nomination would keep backfilled pods off the nodes
            self._steer(ask, [] if foreseen else plan)
        return None

    def _expect(self, gathering: Gathering, until: float, freed_quota: Headroom) -> None:
        if (until, freed_quota) != (gathering.until, gathering.freed_quota):
            self._world.ledger.freed_queues.update(
                gathering.quota if freed_quota != gathering.freed_quota else ()
            )
            gathering.until, gathering.freed_quota, self._backfilled_at = until, freed_quota, None
        if until > -math.inf:  # if it is still waiting then, some pod has overrun
            due = max(until, self._world.clock.now) + OVERRUN_GRACE
            self._world.clock.alarm(
                gathering, due, lambda: self._waitlist.untried.setdefault(gathering)
            )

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
                headroom = self._gatherings.headroom(level, name, rank, ask.kind.span)
                most = min(most, headroom // seat.shape.requests[name])
        if most <= 0 or ask.owner is None:
            return
        plan = self.planners(ask.demand, rank, ask.kind.span)[0].plan_some(seat, most)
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
        contested = self._gatherings.keep_nodes and self._gatherings.touches(
            self._world.nodes.accepting(pod.shape.rules)
        )
        self._launcher.start_alone(pod, nodes[0], options, contested)
