"""A cheap test of whether a parked profile is worth another try. It never says no wrongly."""

import math
from collections.abc import Container, Iterable

from msgspec import Struct

from muster.engine.admission.judge import Judge
from muster.engine.model.ask import ALL_THAT_IS_FREE, LAST, PASSING, Access, Demand, Profile, Rank
from muster.engine.model.queues import Queue
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gatherings


class Prospects(Struct):
    """Lives for one admission pass, and knows what came free in it."""

    judge: Judge
    gatherings: Gatherings
    available: Available
    freed_nodes: set[int] = set()
    pods_moved: bool = False
    _bounds: dict[tuple[str, Rank | None, int | None], tuple[int, float]] = {}

    def refresh(self) -> None:
        self._bounds.clear()

    def worth_trying(
        self, profiles: Iterable[Profile], level: Queue, out_of_reach: Container[Demand]
    ) -> list[Profile]:
        if level.parent is None:
            return [
                profile
                for profile in profiles
                if (
                    self.worth_trying(profile.variants, level, out_of_reach)
                    if profile.variants
                    else self.may_fit(profile, LAST) or self._may_keep(profile, out_of_reach)
                )
            ]
        quotas = [
            (
                key.resource,
                [self.available.quota(key, Access(rank)) for rank in (LAST, PASSING)],
                self.gatherings.quota_rival(key, LAST) is None,
            )
            for key in level.own_quotas
        ]
        worth = []
        for profile in profiles:
            fits, unclaimed, smallest = True, False, profile.smallest
            for name, left, nobody_keeps_it in quotas:
                if name in smallest and smallest[name] > left[profile.passes]:
                    fits, unclaimed = False, unclaimed or nobody_keeps_it
            hopeful = fits or (unclaimed and profile.may_gather)
            if hopeful and not self.judge.refusal_at(level, profile):
                worth.append(profile)
        return worth

    def most(self, name: str, level: Queue) -> float:
        """A bound on what one pod can now get of a resource at this level."""
        if level.parent is not None:
            return next((key.free for key in level.own_quotas if key.resource == name), math.inf)
        among = list(self.freed_nodes)
        return self.available.bounds(name, ALL_THAT_IS_FREE, 2**31, among)[0]

    def may_fit(self, profile: Profile, rank: Rank) -> bool:
        if self.pods_moved and profile.inter_pod:
            return True
        if not self.freed_nodes:
            return False
        demand, respected = profile.demand, profile.access(rank).rank
        below = demand.preempts_below if self.available.ledger.nodes.outside else None
        for name, amount in profile.smallest.items():
            if (key := (name, respected, below)) not in self._bounds:
                among = list(self.freed_nodes)
                self._bounds[key] = self.available.bounds(name, Access(respected), below, among)
            most, total = self._bounds[key]
            if amount > total or demand.least.get(name, 0) > most:
                return False
        return True

    def _may_keep(self, profile: Profile, out_of_reach: Container[Demand]) -> bool:
        may_gather = profile.overdue and profile.demand not in out_of_reach
        return (may_gather or profile.partial or profile.scale_up) and (
            self.gatherings.node_rival(profile, LAST) is None
        )
