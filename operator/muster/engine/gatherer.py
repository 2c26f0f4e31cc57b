"""Decides what to keep back for a blocked ask that may no longer be overtaken, or trickles."""

import itertools
import math

from muster.engine.asks import LAST, OVERDUE, PARTIAL, Ask, Demand
from muster.engine.feasibility import fits_empty_cluster
from muster.engine.gathering import Gathering
from muster.engine.granter import Granter
from muster.engine.launch import Launcher
from muster.engine.nodes import Node
from muster.engine.planner import Plan, keep_nominations
from muster.engine.pod import Pod, is_stuck
from muster.engine.projection import Headroom
from muster.engine.queues import Queue
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

Lacking = dict[Queue, set[str]]


class Gatherer:
    def __init__(
        self, world: World, waitlist: Waitlist, launcher: Launcher, granter: Granter
    ) -> None:
        self._world = world
        self._waitlist = waitlist
        self._launcher = launcher
        self._granter = granter
        self._backlog = waitlist.backlog
        self._gatherings = waitlist.gatherings
        self._root = world.queues.root
        self._elections = itertools.count()

    def awaits_victims(self, gathering: Gathering) -> bool:
        now = self._world.clock.now
        leaving = {p for p in gathering.victims if p.charge and not is_stuck(p, now)}
        self._gatherings.await_victims(gathering, leaving)
        if leaving:
            self.steer(gathering.ask, gathering.plan)
        return bool(leaving)

    def gather(self, ask: Ask, gathering: Gathering | None, lacking: Lacking) -> Queue | None:
        """Return the level that blocks the ask if nothing is to gather for it."""
        gatherings, rank = self._gatherings, gathering.rank if gathering else LAST
        if not (ask.kind.terms.scale_up or fits_empty_cluster(self._world, ask.demand, ask.seats)):
            return self._root
        needs = ask.demand.total
        booked = lacking and gatherings.lacking_quota(ask.queue, needs, None, ask.kind.span)
        if booked and not gatherings.lacking_quota(ask.queue, needs, None):
            return next(iter(booked))  # only a booking is in the way, and gathering cannot help
        quota: Lacking = {}
        for held in (lacking, gathering.quota if gathering else {}):
            for level, names in held.items():
                if mine := {n for n in names if not gatherings.quota_holder(level, n, rank)}:
                    quota.setdefault(level, set()).update(mine)
        outdone = [level for level in lacking if not lacking[level] <= quota.get(level, set())]

        lacks: frozenset[str] = frozenset()
        plan: Plan = []
        # A trickle that has once lacked nodes keeps its claim on them. Otherwise a later one would
        # take the last room, give way for that very reason, and take it again.
        claims_nodes = gathering is not None and bool(gathering.lacks)
        on_nodes = not lacking or (
            ask.partial and (claims_nodes or not self._granter.plan(ask.seats, ask.demand, rank)[0])
        )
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
            if ask.owner.give_way():
                return None
            quota, lacks, plan = {}, frozenset(), []
        if gathering is None:
            if outdone and not (quota or lacks):
                return outdone[0]
            self._backlog.remove(ask)
            own = (PARTIAL, ask.since, ask.arrival)
            elected = own if ask.partial else (OVERDUE, 0.0, next(self._elections))
            gathering = gatherings.begin(ask, ask.rank or elected)
            gathering.tentative = gathering.rank[0] == OVERDUE and all(
                amount <= self._granter.last_granted.get(name, 0)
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
            self.steer(ask, [] if foreseen else plan)
        return None

    def steer(self, ask: Ask, plan: Plan) -> None:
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

    def _expect(self, gathering: Gathering, until: float, freed_quota: Headroom) -> None:
        if (until, freed_quota) != (gathering.until, gathering.freed_quota):
            self._world.ledger.freed_queues.update(
                gathering.quota if freed_quota != gathering.freed_quota else ()
            )
            gathering.until, gathering.freed_quota = until, freed_quota
            self._gatherings.changes += 1
            self._backlog.timed.reconsider(gathering.quota)
        if until > -math.inf:  # if it is still waiting then, some pod has overrun
            due = max(until, self._world.clock.now) + OVERRUN_GRACE
            self._world.clock.alarm(
                gathering, due, lambda late: self._waitlist.untried.setdefault(late)
            )

    def _out_of_reach(self, ask: Ask) -> Queue:
        """Waiting would not free the nodes that it needs, so it must hold nobody up."""
        ask.demand.cannot_gather_at = (self._world.nodes.version, self._world.ledger.fixed_version)
        return self._root

    def _grant_part(self, gathering: Gathering) -> None:
        ask, seat, rank = gathering.ask, gathering.ask.seats[0], gathering.rank
        most = len(ask.seats)
        for level in ask.queue.path:
            for name in level.policy.max.keys() & seat.shape.requests.keys():
                headroom = self._gatherings.headroom(level, name, rank, ask.kind.span)
                most = min(most, headroom // seat.shape.requests[name])
        if most <= 0 or ask.owner is None:
            return
        plan = self._granter.planners(ask.demand, rank, ask.kind.span)[0].plan_some(seat, most)
        nodes: list[Node | None] = [self._world.nodes.slots[index] for index in plan]
        if ask.kind.terms.scale_up and not self._gatherings.node_rival(ask.kind, rank, ask.owner):
            nodes += [None] * (most - len(plan))
        if nodes:
            self._gatherings.hold_nodes(gathering, gathering.lacks, [])
            taken, ask.seats = ask.seats[: len(nodes)], ask.seats[len(nodes) :]
            self._granter.shares.served(ask.queue)
            ask.owner.granted(taken, nodes)
            if not ask.seats:
                self._waitlist.withdraw(ask)
                return
            ask.demand = Demand.of(ask.seats)
            ask.kind = self._waitlist.kind_of(ask)
            self._waitlist.untried[gathering] = None
