"""A lawful set of victims. Adding to one gives a new one, so a search can step back freely."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster.engine.model.counts import add_counts, total_of
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.victims import NO_PRIORITY, Cost, Unit
from muster.engine.state.budgets import Budgets

NO_COST = Cost(0, 0, 0, NO_PRIORITY, 0, 0, 0.0)


class Loss(NamedTuple):
    """What one guarded level loses of one resource."""

    total: int = 0
    largest: int = 0
    claimed: bool = False  # a victim was taken on account of this resource


class Selection(Struct, frozen=True):
    _departures: Departures
    _budgets: Budgets
    choices: tuple[tuple[Unit, Collection[str]], ...] = ()
    pods: frozenset[Pod] = frozenset()
    freed_quota: dict[QuotaKey, int] = {}
    freed_room: dict[tuple[int, str], int] = {}
    hindering: set[str] = set()  # budgets that got in the way; shared by all copies
    _losses: dict[tuple[Queue, str], Loss] = {}
    _counts: dict[object, int] = {}  # against budgets, and against gangs' spare members

    def with_unit(self, unit: Unit, lacked: Collection[str]) -> "Selection | None":
        """Return None if it would be unlawful to take this unit for the resources in `lacked`."""
        pods = [pod for pod in unit.pods if pod not in self.pods]
        if not pods:
            return None
        requests = total_of(p.held for p in pods) if len(pods) < len(unit.pods) else unit.requests
        losses = self._losses.copy()
        for level in unit.guards:
            for name, amount in requests.items():
                loss = losses.get((level, name), Loss())
                losses[level, name] = Loss(loss.total + amount, max(loss.largest, amount), loss[2])
            if not self._claim(level, losses, requests, lacked):
                return None
        counts = self._count(unit, pods)
        if counts is None:
            return None
        quota, room = self.freed_quota.copy(), self.freed_room.copy()
        add_counts(
            quota, {key: requests[key.resource] for key in unit.queue.quotas_of(requests)}, 1
        )
        for pod in pods:
            if node := pod.node:
                add_counts(room, {(node.index, name): n for name, n in pod.held.items()}, 1)
        choices, all_pods = (*self.choices, (unit, lacked)), self.pods.union(pods)
        taken = replace(self, choices=choices, pods=all_pods, freed_quota=quota, freed_room=room)
        return replace(taken, _losses=losses, _counts=counts)

    def with_all(self, choices: Iterable[tuple[Unit, Collection[str]]]) -> "Selection":
        """Add those of the choices that are lawful."""
        selection = self
        for unit, lacked in choices:
            selection = selection.with_unit(unit, lacked) or selection
        return selection

    def cost_since(self, base: "Selection") -> Cost:
        total = NO_COST
        for unit, _ in self.choices[len(base.choices) :]:
            summed = Cost(*(a + b for a, b in zip(total, unit.cost, strict=True)))  # type: ignore[arg-type]
            total = summed._replace(priority=max(total.priority, unit.cost.priority))
        return total._replace(dips=max(total.dips, self._dips() - base._dips()))

    def _dips(self) -> int:
        return sum(
            loss.claimed
            and self._departures.staying(level, name) - loss.total
            < level.policy.guaranteed.get(name, 0)
            for (level, name), loss in self._losses.items()
        )

    def _claim(
        self,
        level: Queue,
        losses: dict[tuple[Queue, str], Loss],
        requests: Collection[str],
        lacked: Collection[str],
    ) -> bool:
        """Whether the level is above its guarantee, in a lacked resource, before each eviction."""
        guaranteed = level.policy.guaranteed

        def above(name: str) -> bool:
            # Evicting the largest victim last is the order that is most likely to be lawful.
            loss = losses[level, name]
            before_last = self._departures.staying(level, name) - loss.total + loss.largest
            return before_last > guaranteed.get(name, 0)

        if not all(above(name) for name in requests if losses[level, name].claimed):
            return False
        # Work that a guarantee covers is safe, even from those who lack what it does not list.
        # Otherwise two such queues could evict each other for ever.
        listed = level.policy.covering(requests)
        if listed and not any(map(above, listed)):
            return False
        name = next((name for name in sorted(lacked) if name in requests and above(name)), None)
        if name is not None:
            losses[level, name] = losses[level, name]._replace(claimed=True)
        return name is not None

    def _count(self, unit: Unit, pods: list[Pod]) -> dict[object, int] | None:
        counts = self._counts.copy()
        if unit.gang and unit.spare:
            role = (unit.gang, unit.gang.role_of(pods[0]))
            counts[role] = counts.get(role, 0) + 1
            if counts[role] > unit.spare:
                return None
        for pod in () if unit.grace else pods:
            for budget in self._budgets.guarding(pod):
                counts[budget.key] = counts.get(budget.key, 0) + 1
                if counts[budget.key] + self._departures.budgeted[budget.key] > budget.allowed:
                    self.hindering.add(budget.key)
                    return None
        return counts
