"""A lawful set of victims. Adding to one gives a new one, so a search can step back freely."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from muster.engine.model.counts import total_of
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.versions import Version
from muster.engine.preemption.victims import NO_PRIORITY, Cost, Unit
from muster.engine.state.disruption_budgets import DisruptionBudgets

NO_COST = Cost(0, 0, 0, NO_PRIORITY, 0, 0, 0.0)


class Loss(NamedTuple):
    """What one guarded level loses of one resource."""

    total: int = 0
    largest: int = 0
    claimed: bool = False  # a victim was taken on account of this resource


Choice = tuple[Unit, Collection[str]]  # a unit, and the resources that it was taken for


class Selection(Struct, frozen=True, eq=False):
    _departures: Departures
    _budgets: DisruptionBudgets
    hindering: set[str] = set()  # budgets that got in the way; shared by all copies
    # By key: its pods, what it frees, its losses, and counts against budgets and spare members.
    _facts: Version = field(default_factory=Version)
    _last: "tuple[Selection, Choice, list[Pod]] | None" = None
    _dips: int = 0

    @property
    def choices(self) -> list[Choice]:
        return [choice for choice, _ in self.since(None)]

    @property
    def pods(self) -> set[Pod]:
        return set(self.pods_since(None))

    def since(self, base: "Selection | None") -> list[tuple[Choice, list[Pod]]]:
        """Each later choice, with the pods that it added."""
        steps, selection = [], self
        while selection is not base and selection._last:
            selection, choice, pods = selection._last
            steps.append((choice, pods))
        return steps[::-1]

    def pods_since(self, base: "Selection | None") -> list[Pod]:
        return [pod for _, pods in self.since(base) for pod in pods]

    def freed_quota(self, key: QuotaKey) -> int:
        return int(self._facts.get(key, 0))

    def freed_room(self, index: int, name: str) -> int:
        return int(self._facts.get((index, name), 0))

    def with_unit(self, unit: Unit, lacked: Collection[str]) -> "Selection | None":
        """Return None if it would be unlawful to take this unit for the resources in `lacked`."""
        known = self._facts.get
        whole = unit.gang if not unit.spare else None
        if whole and known(whole, False):  # saves reading a large gang for each of its nodes
            return None
        pods = [pod for pod in unit.pods if not known(pod, False)]
        if not pods:
            return None
        requests = total_of(p.held for p in pods) if len(pods) < len(unit.pods) else unit.requests
        changes: dict[Hashable, Any] = dict.fromkeys([*pods, whole] if whole else pods, True)
        dips = self._dips
        for level in unit.guards:
            losses = {}
            for name, amount in requests.items():
                loss = known(("loss", level, name), Loss())
                dips -= self._is_dip(level, name, loss)
                losses[level, name] = Loss(loss.total + amount, max(loss.largest, amount), loss[2])
            if not self._claim(level, losses, requests, lacked):
                return None
            for (_, name), loss in losses.items():
                dips += self._is_dip(level, name, loss)
                changes["loss", level, name] = loss
        if not self._count(unit, pods, changes):
            return None
        for key in unit.queue.quotas_of(requests):
            changes[key] = known(key, 0) + requests[key.resource]
        for pod in pods:
            for name, amount in pod.held.items() if (node := pod.node) else ():
                cell = (node and node.index, name)
                changes[cell] = (changes.get(cell) or known(cell, 0)) + amount
        facts, last = Version(self._facts, changes), (self, (unit, lacked), pods)
        return Selection(self._departures, self._budgets, self.hindering, facts, last, dips)

    def with_all(self, choices: Iterable[Choice]) -> "Selection":
        """Add those of the choices that are lawful."""
        selection = self
        for unit, lacked in choices:
            selection = selection.with_unit(unit, lacked) or selection
        return selection

    def cost_since(self, base: "Selection") -> Cost:
        total = NO_COST
        for (unit, _), _ in self.since(base):
            summed = Cost(*(a + b for a, b in zip(total, unit.cost, strict=True)))  # type: ignore[arg-type]
            total = summed._replace(priority=max(total.priority, unit.cost.priority))
        return total._replace(dips=max(total.dips, self._dips - base._dips))

    def _is_dip(self, level: Queue, name: str, loss: Loss) -> bool:
        guaranteed = level.policy.guaranteed.get(name, 0)
        return loss.claimed and self._departures.staying(level, name) - loss.total < guaranteed

    def _claim(
        self,
        level: Queue,
        losses: dict[tuple[Queue, str], Loss],
        requests: Mapping[str, int],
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
        judged = (level.policy.guarding(r, requests) for r in sorted(lacked) if r in requests)
        name = next(filter(above, judged), None)
        if name is not None:
            losses[level, name] = losses[level, name]._replace(claimed=True)
        return name is not None

    def _count(self, unit: Unit, pods: list[Pod], counts: dict[Hashable, Any]) -> bool:
        def one_more(key: Hashable) -> int:
            counts[key] = (counts.get(key) or self._facts.get(key, 0)) + 1
            return int(counts[key])

        if (
            unit.gang
            and unit.spare
            and one_more((unit.gang, unit.gang.role_of(pods[0]))) > unit.spare
        ):
            return False
        for pod in () if unit.grace else pods:
            for budget in self._budgets.guarding(pod):
                if one_more(budget.key) + self._departures.budgeted[budget.key] > budget.allowed:
                    self.hindering.add(budget.key)
                    return False
        return True
