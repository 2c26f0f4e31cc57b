"""Decides what to keep back for a blocked ask that may no longer be overtaken, or trickles."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from muster.engine.admission.granter import Granter
from muster.engine.admission.judge import Fits
from muster.engine.launch.nominations import Nominations
from muster.engine.model.ask import LAST, OVERDUE, Access, Ask, Demand, Rank
from muster.engine.model.causes import Cause, ShortOfNodes, ShortOfQuota
from muster.engine.model.clock import Clock
from muster.engine.model.counts import total_of
from muster.engine.model.group import Group
from muster.engine.model.memo import Memo
from muster.engine.model.node import Node
from muster.engine.model.pod import Pod, room_without
from muster.engine.model.queues import QuotaKey
from muster.engine.model.room import Plan, Room, Tally, less
from muster.engine.placement.feasibility import EmptyCluster
from muster.engine.placement.placer import Placer, keep_nominations
from muster.engine.placement.projection import Headroom, Projection
from muster.engine.placement.request import Request
from muster.engine.state.ledger import Ledger
from muster.engine.state.timeline import OVERRUN_GRACE
from muster.engine.waiting.available import Available
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.patience import Patience

_NO_NODES = ShortOfNodes(None)
_NEVER_ENOUGH = -(2**60)


class _Forecast(NamedTuple):
    """When and where an ask will fit by declared durations, and what is freed until then."""

    time: float = -math.inf
    plan: Plan = []
    room: Room | None = None
    quota: Headroom = {}


class GatheringPolicy(Struct):
    clock: Clock
    ledger: Ledger
    placer: Placer
    empty_cluster: EmptyCluster
    nominations: Nominations
    backlog: Backlog
    gatherings: Gatherings
    available: Available
    granter: Granter
    patience: Patience
    _elections: Iterator[int] = field(default_factory=itertools.count)
    _out_of_reach: Memo[Demand, None] = field(default_factory=Memo)

    def out_of_reach(self) -> dict[Demand, None]:
        """Waiting would not free the nodes that these need, so they must hold nobody up."""
        return self._out_of_reach.at(self.ledger.reach_version + self.available.bookings.version)

    def awaits_victims(self, gathering: Gathering) -> bool:
        leaving = {p for p in gathering.victims if p.charge and not p.is_stuck(self.clock.now)}
        self.gatherings.await_victims(gathering, leaving)
        if leaving:
            self.nominate(gathering.ask, gathering.plan)
        return bool(leaving)

    def gather(
        self, ask: Ask, gathering: Gathering | None, cause: Cause, in_turn: int
    ) -> Cause | None:
        """Return what blocks the ask if nothing is to gather for it.

        One that trickles is granted what is free of its first `in_turn` seats.
        """
        gatherings, needs, rank = (
            self.gatherings,
            ask.demand.total,
            gathering.rank if gathering else LAST,
        )
        if not (ask.profile.scale_up or self.empty_cluster.fits(ask.seats, ask.demand)):
            return _NO_NODES
        lacking = cause.keys if isinstance(cause, ShortOfQuota) else []
        booked = lacking and self.available.lacking(ask.queue, needs, ask.beside_bookings(None))
        if booked and not self.available.lacking(ask.queue, needs):
            # Only a booking is in the way, and gathering cannot help.
            return ShortOfQuota(booked[0].scope, booked, needs)
        if gathering:
            self.patience.watch(gathering)
        own = ask.subject.places if isinstance(ask.subject, Group) else []
        if ask.queue in self.patience.spent and not self.is_in_sight(ask, own):
            gave_way = ask.partial and ask.owner and ask.owner.give_way(ask.subject)
            return None if gave_way else cause
        wanted = (*lacking, *(gathering.quota if gathering else ()))
        quota = {key for key in wanted if not gatherings.quota_rival(key, rank)}
        outranked: list[Cause] = [
            ShortOfQuota(k.scope, [k], needs) for k in lacking if k not in quota
        ]

        # A trickle that has once lacked nodes keeps its claim on them. Otherwise a later one would
        # take the last room, give way for that very reason, and take it again.
        on_nodes = not lacking or (
            ask.partial
            and (
                bool(gathering and gathering.lacks)
                or not self.available.place(ask.seats, ask.demand, Access(rank)).plan
            )
        )
        forecast, plan, lacks = None, Plan(), frozenset[str]()
        if on_nodes and gatherings.node_rival(ask.profile, rank, ask.subject):
            outranked.append(_NO_NODES)
        elif forecast := None if outranked and not quota else self._foresee(ask, rank):
            if on_nodes:
                plan, lacks = forecast.plan, self._lacked(ask, forecast.plan, rank)
                # Work that passes it meanwhile must not use up a limit that it will need then.
                quota.update(k for k in forecast.quota if not gatherings.quota_rival(k, rank))
        elif on_nodes:
            plan = self._plan_ahead(ask, rank)
            if not plan and not ask.partial:
                confined = gatherings.nodes_left(ask.profile, rank) is not None
                return _NO_NODES if confined else self._give_up(ask)
            lacks = self._lacked(ask, plan, rank)
        elif quota and not (ask.profile.scale_up or self._is_within_reach(ask)):
            return self._give_up(ask)

        if ask.partial and outranked and ask.owner:
            if ask.owner.give_way(ask.subject):
                return None
            quota, lacks, plan = set(), frozenset(), []
        if gathering is None and outranked and not (quota or lacks):
            return outranked[0]
        gathering = gathering or self._elect(ask)
        self._keep(gathering, quota, lacks, plan, forecast or _Forecast())
        root = [self.backlog.root.queue] if on_nodes or ask.partial else []
        gatherings.watch(gathering, {*(key.scope for key in (*lacking, *quota)), *root})
        if (
            not ask.partial
        ):  # with a forecast, a nomination would keep backfilled pods off the nodes
            self.nominate(ask, [] if forecast else plan)
        elif not outranked:
            self.grant_part(gathering, in_turn)
        return None

    def nominate(self, ask: Ask, plan: Plan) -> None:
        """Nominate its pods to their room, moving as few nominations as possible."""
        if not plan:
            self.nominations.clear_later(ask.pods)
            return
        nodes = self.ledger.nodes
        # Its nomination would keep a pod that was promised this node from being bound there.
        awaited = {i for i in set(plan) if any(not pod.node_name for pod in nodes.pods_on(i))}
        awaited.update(self.available.vacancies.on_nodes.keys() & plan)
        plan = keep_nominations(ask.seats, plan, nodes.slots, ask.seated)
        for pod, index in zip(ask.seated, plan, strict=True):
            if isinstance(pod, Pod):
                self.nominations.set(pod, "" if index in awaited else nodes.slots[index].name)

    def _elect(self, ask: Ask) -> Gathering:
        self.backlog.remove(ask)
        elected = ask.trickling_rank if ask.partial else (OVERDUE, 0.0, next(self._elections))
        gathering, last = self.gatherings.begin(ask, ask.rank or elected), self.granter.last_served
        small = all(amount <= last.get(name, 0) for name, amount in ask.demand.total.items())
        gathering.tentative = gathering.rank[0] == OVERDUE and small
        return gathering

    def _keep(
        self,
        one: Gathering,
        quota: set[QuotaKey],
        lacks: frozenset[str],
        plan: Plan,
        ahead: _Forecast,
    ) -> None:
        self.gatherings.keep_quota(one, quota)
        self.gatherings.keep_nodes(one, lacks, plan, ahead.room)
        if self.gatherings.expect(one, ahead.time, ahead.quota):
            self.backlog.timed.reconsider(key.scope for key in quota)
        if one.watched_until == math.inf:
            self.patience.watch(one)
        due = one.watched_until
        if ahead.time > -math.inf:  # if it is still waiting then, some pod has overrun
            due = min(due, max(ahead.time, self.clock.now) + OVERRUN_GRACE)
        self.clock.alarm(one, due, self.gatherings.retry)

    def _give_up(self, ask: Ask) -> Cause:
        # Neither room that is kept for others for a time, nor what holds for its queue alone.
        passing = self.available.bookings.honoured or self.patience.outlasting(ask.queue)
        if not (passing or (self.gatherings.on_nodes and self._is_within_reach(ask))):
            self.out_of_reach()[ask.demand] = None
        return _NO_NODES

    def foreseen_start(self, ask: Ask, rank: Rank) -> float:
        """By declared durations, were room to gather for it."""
        if not self.ledger.timeline or self.gatherings.node_rival(ask.profile, rank, ask.subject):
            return math.inf
        return forecast.time if (forecast := self._foresee(ask, rank)) else math.inf

    def _foresee(self, ask: Ask, rank: Rank) -> _Forecast | None:
        if not self.ledger.timeline or ask.partial or self.patience.outlasting(ask.queue):
            return None
        needs, access = ask.demand.total, ask.beside_bookings(rank)
        headroom = {key: self.available.quota(key, access) for key in ask.queue.quotas_of(needs)}
        room = self._confined(ask, rank, self.available.room(needs, access))
        projection = Projection(self.placer, self.ledger, self.clock.now, room, headroom)
        if (plan := projection.first_fit(ask)) is None:
            return None
        freed = {key: projection.headroom[key] - before for key, before in headroom.items()}
        return _Forecast(projection.time, plan, projection.freed, freed)

    def _lacked(self, ask: Ask, plan: Plan, rank: Rank) -> frozenset[str]:
        now = self.available.room(ask.demand.total, Access(rank))
        needed = Tally(len(self.ledger.nodes.slots)).add_plan((s.shape for s in ask.seats), plan)
        short = (name for name in needed if (needed[name] > np.maximum(now[name], 0)).any())
        return frozenset(short) or frozenset(ask.demand.total)

    def _plan_ahead(self, ask: Ask, rank: Rank) -> Plan:
        """Choose the nodes that are nearest to having room."""
        ledger, names, ever = self.ledger, ask.demand.total, self._attainable(ask)
        leaving = (pod for pod in ledger.leaving if not pod.is_stuck(self.clock.now))
        coming = room_without(self.available.room(names, Access(rank)), leaving)
        for whole in (less(ever, ledger.nodes.services), ever):
            room = self.available.room(names, ask.beside_bookings(rank), of=whole)
            request = Request(ask.seats, self._confined(ask, rank, room), ledger.is_fixed, coming)
            if plan := self.placer.place(request).plan:
                return plan
        return []

    def is_behind_services(self, ask: Ask) -> bool:
        """Whether it needs the room of pods that restart for ever."""
        services = self.ledger.nodes.services
        return bool(services) and not self._is_within_reach(ask, services)

    def _is_within_reach(self, ask: Ask, staying: Tally | None = None) -> bool:
        """Whether it would fit once all the work that Muster admitted has ended."""
        demand, ledger, ever = ask.demand, self.ledger, self._attainable(ask)
        ever = less(ever, staying) if staying else ever
        room = ledger.nodes.room(demand.total, demand.preempts_below, ever)
        request = Request(ask.seats, room, ledger.is_fixed)
        return demand.quota_only or bool(self.placer.place(request).plan)

    def _attainable(self, ask: Ask) -> Room:
        nodes = self.ledger.nodes
        room = less(nodes.room(ask.demand.total, of=nodes.capacity), nodes.fixed)
        outlasting = self.patience.outlasting(ask.queue)
        nothing = nodes.room(room, of=Tally(len(nodes.slots)))
        return less(room, room_without(nothing, outlasting)) if outlasting else room

    def is_in_sight(self, ask: Ask, held: Sequence[Pod]) -> bool:
        """Whether it could start beside these, and those that its queue has stopped waiting for."""
        staying, needs = [*self.patience.outlasting(ask.queue), *held], ask.demand.total
        for key in ask.queue.quotas_of(needs):
            there = total_of(pod.held for pod in staying if pod.queue and key.counts(pod.queue))
            if needs[key.resource] + there[key.resource] > key.limit:
                return False
        return ask.profile.scale_up or self._is_within_reach(ask)

    def _confined(self, ask: Ask, rank: Rank, room: Room) -> Room:
        """To the nodes that no earlier gathering could use."""
        if (left := self.gatherings.nodes_left(ask.profile, rank)) is None:
            return room
        return {name: np.where(left, amounts, _NEVER_ENOUGH) for name, amounts in room.items()}

    def grant_part(self, gathering: Gathering, in_turn: int, rank: Rank | None = None) -> None:
        ask, rank = gathering.ask, rank or gathering.rank
        size, access = ask.seats[0].shape.requests, ask.beside_bookings(rank)
        affordable = (
            self.available.quota(k, access) // size[k.resource] for k in ask.queue.quotas_of(size)
        )
        if (most := min([in_turn, *affordable])) <= 0:
            return
        if self.available.repels_a_preemptor(ask.seats[0].namespace, ask.demand, access):
            return
        request = Request(ask.seats[:most], self.available.room(size, access))
        if (shape := ask.seats[0].shape).traits.wish.required:  # all the rest must follow these
            whole = gathering.plan or self.placer.place(replace(request, seats=ask.seats)).plan
            if not (whole or shape.rules.site.domains):
                return
            if whole:
                nodes_there = self.ledger.nodes.on_site(
                    self.ledger.nodes.slots[whole[0]].site_for(shape)
                )
                request = request.within(nodes_there)
        plan = self.placer.place_some(request)
        nodes: list[Node | None] = [self.ledger.nodes.slots[index] for index in plan]
        if ask.profile.scale_up and not self.gatherings.node_rival(ask.profile, rank, ask.subject):
            nodes += [None] * (most - len(plan))
        if nodes:
            self.trickle(ask, nodes)

    def trickle(self, ask: Ask, nodes: Sequence[Node | None]) -> None:
        """Grant it these, and try for the rest at once."""
        gathering = self.gatherings.by_ask.get(ask) or self._elect(ask)
        self.gatherings.keep_nodes(gathering, gathering.lacks, [])
        self.gatherings.retry(gathering)
        self.granter.serve_part(ask, Fits(nodes))
