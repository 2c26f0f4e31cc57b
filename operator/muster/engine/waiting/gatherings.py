"""Quota and node room that is kept back for blocked asks until they have all they need.

Nothing here is charged. An ask respects only gatherings of a lower rank, and only the lowest
of those that compete keeps anything, so no two asks ever wait for each other.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, field

from muster.engine.model.ask import PASSING, REPAIR, Access, Ask, Demand, Profile, Rank
from muster.engine.model.group import Subject
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Mask, Plan, Room, Tally
from muster.engine.placement.placer import Placer
from muster.engine.placement.projection import Headroom
from muster.engine.state.freed import Freed
from muster.engine.waiting.rank_sums import RankSums, Share

K = TypeVar("K")


class Gathering(Struct, eq=False):
    ask: Ask
    rank: Rank
    watches: set[Queue] = set()  # where a release is a reason to try again
    # Once lacked, always kept: otherwise quota and nodes could run short by turns for ever.
    quota: set[QuotaKey] = set()
    lacks: frozenset[str] = frozenset()  # on nodes
    plan: Plan = []
    kept: Tally = field(default_factory=Tally)
    # If declared durations say when it will fit: that time, and the quota freed by then.
    until: float = -math.inf
    freed_quota: Headroom = {}
    # One exit would make room for it, so fair order at that moment should decide instead.
    tentative: bool = False
    tried_on: object = None  # the version of the facts at its last try
    # While these are leaving, it has all it needs in prospect, and is nobody's rival.
    victims: set[Pod] = set()
    # For `Patience`: the pods that were in its way when it last looked, and when it looks next.
    in_way: set[Pod] | None = None
    watched_until: float = math.inf
    # How `Gatherings` has filed it.
    listed_on: set[QuotaKey] = set()
    promised: dict[tuple[Queue, str], int] = {}

    def binds(self, access: Access) -> bool:
        """Whether work with this access must leave its quota and room alone."""
        if access.rank is None or not self.ask.overdue or access.end <= self.until:
            return False
        if (short := access.short) and self.bears(
            self.delay_by(access.end, short.now), short.may_delay
        ):
            return False
        return self.rank < access.rank or (access.rank is PASSING and bool(self.victims))

    def delay_by(self, end: float, now: float) -> float:
        """Beyond what short jobs have caused already. With no forecast, it may be about to fit."""
        return max(end - max(self.until, self.ask.subject.delay.until, now), 0)

    def bears(self, delay: float, may_delay: float) -> bool:
        """Whether a short job may delay it by that much more."""
        in_all = self.ask.subject.delay.seconds + delay
        return self.rank[0] > REPAIR and not self.victims and in_all <= may_delay


class ScaleUp(NamedTuple):
    """Placeholders that wait for the autoscaler."""

    demand: Demand
    queue: Queue


class Gatherings(Struct):
    placer: Placer
    freed: Freed
    version: int = 0  # of who gathers, and of the times at which kept room is needed
    by_ask: dict[Ask, Gathering] = {}
    untried: dict[Gathering, None] = {}
    watching: dict[Queue, dict[Gathering, None]] = {}
    # What preemptors keep is summed, since there may be thousands. The next two list the others.
    sums: RankSums = field(default_factory=RankSums)
    on_quota: dict[QuotaKey, dict[Gathering, None]] = {}
    unsummed_on_nodes: dict[Gathering, None] = {}
    promised: Counter[tuple[Queue, str]] = field(default_factory=Counter)  # to preemptors
    on_nodes: dict[Gathering, None] = {}
    preemptors: dict[Gathering, None] = {}
    scale_ups: dict[Subject, ScaleUp] = {}
    _beside: Memo[tuple[Demand, ...], Mask | None] = field(default_factory=Memo)
    _overlaps: Memo[tuple[Demand, Demand], bool] = field(default_factory=Memo)

    def begin(self, ask: Ask, rank: Rank) -> Gathering:
        self.version += 1
        gathering = self.by_ask[ask] = Gathering(ask, rank)
        return gathering

    def end(self, gathering: Gathering) -> None:
        del self.by_ask[gathering.ask]
        self.untried.pop(gathering, None)
        self.let_go(gathering)

    def let_go(self, gathering: Gathering) -> None:
        """Of all that it keeps and waits for, but not of its rank."""
        self.version += 1
        self.keep_quota(gathering, set())
        self.keep_nodes(gathering, frozenset(), [])
        self.watch(gathering, set())
        self.await_victims(gathering, set())
        gathering.until, gathering.freed_quota, gathering.in_way = -math.inf, {}, None

    def retry(self, gathering: Gathering) -> None:
        self.untried[gathering] = None

    def await_victims(self, gathering: Gathering, victims: set[Pod]) -> None:
        if gathering.victims and not victims:
            self.freed.levels.update(gathering.ask.queue.path)
            self.freed.nodes.update(gathering.plan)
            self.freed.users.add(gathering.ask.user)
            self.freed.pods_moved = True  # for those that would have repelled it
        before, gathering.victims = gathering.victims, victims
        if bool(before) != bool(victims):
            _list_if(victims, self.preemptors, gathering)
            path, needs = gathering.ask.queue.path if victims else (), gathering.ask.demand.total
            self.promised.subtract(gathering.promised)
            gathering.promised = {(level, r): n for level in path for r, n in needs.items()}
            self.promised.update(gathering.promised)
            self._file(gathering)

    def _file(self, one: Gathering) -> None:
        summed = one.victims and one.ask.overdue and one.until == -math.inf and not one.freed_quota
        quota = {key: one.ask.demand.total[key.resource] for key in one.quota} if summed else {}
        room = one.kept if one.lacks else {}
        self.sums.set(one, Share.of(one.rank, room, quota) if summed else None)
        listed = set() if summed else one.quota
        _move(self.on_quota, one, one.listed_on, listed)
        one.listed_on = listed
        _list_if(() if summed else one.lacks, self.unsummed_on_nodes, one)

    def watch(self, gathering: Gathering, levels: set[Queue]) -> None:
        if levels and (ask := gathering.ask).is_variant:  # another of its variants may come to fit
            levels = {*ask.queue.path, ask.queue.path[-1].parent or ask.queue}
        _move(self.watching, gathering, gathering.watches, levels)
        gathering.watches = levels

    def keep_quota(self, gathering: Gathering, keys: set[QuotaKey]) -> None:
        if keys != gathering.quota:
            self.freed.levels.update(key.scope for key in gathering.quota | keys)
            gathering.quota = keys
            self._file(gathering)

    def keep_nodes(
        self, gathering: Gathering, lacks: frozenset[str], plan: Plan, coming: Room | None = None
    ) -> None:
        """`coming` is room that will be freed in time, and so need not be kept back now."""
        if (lacks, plan) == (gathering.lacks, gathering.plan) and not plan:
            return
        size = len(self.placer.nodes.slots)
        kept = Tally(size).add_plan((seat.shape for seat in gathering.ask.seats), plan)
        for name, amounts in kept.items() if coming else ():
            kept[name] = np.maximum(amounts - (coming or {})[name], 0)
        for name, before in gathering.kept.grow(size).items():
            self.freed.nodes.update(np.flatnonzero(kept[name] < before).tolist())
        self.freed.contest_ended |= lacks != gathering.lacks
        gathering.lacks, gathering.plan, gathering.kept = lacks, plan, kept
        _list_if(lacks, self.on_nodes, gathering)
        self._file(gathering)

    def expect(self, gathering: Gathering, until: float, freed_quota: Headroom) -> bool:
        """Note when it will fit, and return whether that is news."""
        if (until, freed_quota) == (gathering.until, gathering.freed_quota):
            return False
        if freed_quota != gathering.freed_quota:
            self.freed.levels.update(key.scope for key in gathering.quota)
        gathering.until, gathering.freed_quota = until, freed_quota
        self._file(gathering)
        self.version += 1
        return True

    def set_scale_up(self, subject: Subject, scale_up: ScaleUp | None) -> None:
        if scale_up:
            self.scale_ups[subject] = scale_up
        elif self.scale_ups.pop(subject, None):
            self.freed.contest_ended = True

    def quota_rival(self, key: QuotaKey, rank: Rank) -> Gathering | None:
        """The earlier gathering that keeps this quota."""
        rivals = self.on_quota.get(key, ())
        return next((g for g in rivals if g.rank < rank and not g.victims), None)

    def node_rival(
        self, profile: Profile, rank: Rank, subject: Subject | None = None
    ) -> Ask | ScaleUp | None:
        """The earlier ask that keeps part of the node room for which this profile competes."""
        rivals = self._node_rivals(profile, rank)
        if rivals and self._nodes_beside(profile, rivals) is None:
            return rivals[0]
        others = (scale_up for who, scale_up in self.scale_ups.items() if who is not subject)
        return next((one for one in others if self.overlap(profile.demand, one.demand)), None)

    def nodes_left(self, profile: Profile, rank: Rank) -> Mask | None:
        """If it must keep to the nodes that no earlier ask could use: those."""
        rivals = self._node_rivals(profile, rank)
        return self._nodes_beside(profile, rivals) if rivals else None

    def _node_rivals(self, profile: Profile, rank: Rank) -> list[Ask]:
        demand, holds_part = profile.demand, profile.partial or profile.scale_up
        return [
            other.ask
            for other in self.unsummed_on_nodes
            if other.rank < rank
            and not other.victims
            and (other.plan or holds_part)
            and not other.lacks.isdisjoint(demand.total)
            and self.overlap(demand, other.ask.demand)
        ]

    def _nodes_beside(self, profile: Profile, rivals: list[Ask]) -> Mask | None:
        """None unless they are large enough for it."""
        if profile.partial or profile.scale_up:  # it could not keep to them
            return None
        demand, nodes = profile.demand, self.placer.nodes
        known, key = self._beside.at(nodes.version), (demand, *(ask.demand for ask in rivals))
        if key not in known:
            taken = np.any([self.placer.reach(ask.demand.shapes) for ask in rivals], axis=0)
            left = self.placer.reach(demand.shapes) & ~taken
            enough = all(
                nodes.capacity[name][left].sum(dtype=float) >= n for name, n in demand.total.items()
            )
            known[key] = left if enough else None
        return known[key]

    def overlap(self, one: Demand, other: Demand) -> bool:
        """Whether some node suits both."""
        known = self._overlaps.at(self.placer.nodes.version)
        if (one, other) not in known:
            mine, theirs = self.placer.reach(one.shapes), self.placer.reach(other.shapes)
            if mine.any() and theirs.any():
                known[one, other] = bool((mine & theirs).any())
            else:  # nodes that do not exist yet could suit both
                known[one, other] = not _selectors_conflict(one, other)
        return known[one, other]


def _selectors_conflict(one: Demand, other: Demand) -> bool:
    if one.flavors and other.flavors and set(one.flavors).isdisjoint(other.flavors):
        return True
    return all(
        any(
            mine.key == theirs.key and mine.values != theirs.values
            for mine in shape.rules.labels
            for theirs in other_shape.rules.labels
        )
        for shape in one.shapes
        for other_shape in other.shapes
    )


def _list_if(held: Collection[object], table: dict[Gathering, None], gathering: Gathering) -> None:
    if held:
        table[gathering] = None
    else:
        table.pop(gathering, None)


def _move(index: dict[K, dict[Gathering, None]], one: Gathering, old: set[K], new: set[K]) -> None:
    for key in old - new:
        del index[key][one]
        if not index[key]:
            del index[key]
    for key in new - old:
        index.setdefault(key, {})[one] = None
