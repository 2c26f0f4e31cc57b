"""A cheap test of whether a shut kind is worth another try. It never says no wrongly."""

import math
from collections.abc import Iterable

import numpy as np

from muster.engine.asks import LAST, PASSING, Ask, Kind, Rank, respected_rank
from muster.engine.gathering import Gatherings
from muster.engine.queues import Queue
from muster.engine.world import World


class Prospects:
    """Knows what came free in one admission pass."""

    def __init__(self, world: World, gatherings: Gatherings) -> None:
        self._world = world
        self._gatherings = gatherings
        self.freed_nodes: set[int] = set()
        self.pods_moved = False
        self._bounds: dict[tuple[str, Rank | None, int | None], tuple[int, float]] = {}

    def refresh(self) -> None:
        self._bounds.clear()

    def worth_trying(self, kinds: Iterable[Kind], level: Queue) -> list[Kind]:
        if level is self._world.queues.root:
            return [k for k in kinds if self.may_fit_nodes(k, LAST) or self._may_claim_nodes(k)]
        if level.policy.paused:
            return []
        gatherings, worth = self._gatherings, []
        limits = [
            (
                name,
                limit,
                [gatherings.headroom(level, name, rank) for rank in (LAST, PASSING)],
                gatherings.quota_holder(level, name, LAST) is None,
            )
            for name, limit in level.policy.max.items()
        ]
        full = bool(gatherings.application_refusal(level, None))
        for kind in kinds:
            fits, may_gather = True, False
            for name, limit, headroom, unclaimed in limits:
                if name in kind.smallest and kind.smallest[name] > headroom[kind.terms.passes]:
                    fits, may_gather = False, may_gather or unclaimed
                if kind.demand.total.get(name, 0) > limit:
                    break
            else:
                shut_out = full and kind.terms.new_application
                if (fits or (may_gather and kind.insistent)) and not shut_out:
                    worth.append(kind)
        return worth

    def most(self, name: str, level: Queue) -> float:
        """A bound on what one pod can now get of a resource at this level."""
        if level is not self._world.queues.root:
            limited = name in level.policy.max
            return self._gatherings.headroom(level, name, None) if limited else math.inf
        return self._measure(name, None, 2**31)[0] if self.freed_nodes else 0

    def closed(self, kind: Kind, level: Queue, ask: Ask | None = None) -> bool:
        """Whether this level refuses the kind for a reason that waiting for room cannot mend."""
        total = kind.demand.total
        for name, limit in level.policy.max.items():
            if total.get(name, 0) > limit:
                return True
        return level.policy.paused or (
            kind.terms.new_application and bool(self._gatherings.application_refusal(level, ask))
        )

    def may_fit_nodes(self, kind: Kind, rank: Rank) -> bool:
        demand = kind.demand
        if self.pods_moved and (demand.social or kind.terms.repelled_by):
            return True
        if not self.freed_nodes:
            return False
        respected = respected_rank(kind, rank)
        priority = demand.priority if demand.may_preempt and self._world.nodes.outside else None
        for name, amount in kind.smallest.items():
            most, total = self._bounds.get((name, respected, priority)) or self._measure(
                name, respected, priority
            )
            if amount > total or demand.least.get(name, 0) > most:
                return False
        return True

    def _may_claim_nodes(self, kind: Kind) -> bool:
        versions = (self._world.nodes.version, self._world.ledger.fixed_version)
        may_gather = kind.terms.overdue and kind.demand.cannot_gather_at != versions
        return (may_gather or kind.terms.partial or kind.terms.scale_up) and (
            self._gatherings.node_rival(kind, LAST) is None
        )

    def _measure(self, name: str, rank: Rank | None, priority: int | None) -> tuple[int, float]:
        room = np.maximum(self._gatherings.room([name], rank, priority)[name], 0)
        most = int(room[list(self.freed_nodes)].max())
        # Floats cannot overflow; the margin covers their rounding.
        bounds = self._bounds[name, rank, priority] = (most, room.sum(dtype=float) * 1.000001)
        return bounds
