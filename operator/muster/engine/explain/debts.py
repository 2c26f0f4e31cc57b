"""Work that waits within a guarantee: who holds its room, and what shields them."""

import heapq
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from muster.engine.admission.judge import Judge
from muster.engine.model.ask import Ask, Demand
from muster.engine.model.causes import Holder, Owed, Shield
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue
from muster.engine.model.rights import borrowed, fence_of, guarantor, guards
from muster.engine.state.disruption_budgets import LONGEST_GRACE, DisruptionBudgets
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.variants import Variants

_MOST_HOLDERS = 3
_PODS_SAMPLED = 200  # of each holder


class Debts(Struct):
    clock: Clock
    ledger: Ledger
    budgets: DisruptionBudgets
    asks: Asks
    judge: Judge
    variants: Variants
    _holders: dict[tuple[Queue, Demand], tuple[Holder, ...]] = {}

    def forget(self) -> None:
        self._holders = {}

    def owed_to(self, ask: Ask) -> Owed | None:
        """None unless a guarantee covers it, and others borrow what it needs."""
        return next(filter(None, map(self._owed_to, self.variants.possible(ask))), None)

    def _owed_to(self, ask: Ask) -> Owed | None:
        if (level := guarantor(ask.queue, ask.demand.total)) is None:
            return None
        if (key := (ask.queue, ask.demand)) not in self._holders:
            self._holders[key] = tuple(self._find_holders(ask, level))
        policy, holders = ask.queue.policy, self._holders[key]
        may_evict = ask.may_evict and policy.evicts
        deadline = self.asks.waits_since(ask) + ask.queue.deadline
        return Owed(level, holders, may_evict, deadline) if holders else None

    def is_owed(self, ask: Ask) -> bool:
        """As `owed_to`, at this moment rather than at the last report."""
        covered = ((one, guarantor(ask.queue, one.demand.total)) for one in self.variants.of(ask))
        return any(level and any(self._find_holders(one, level)) for one, level in covered)

    def waiting_since(self) -> dict[Queue, float]:
        """For each queue, the oldest work that a guarantee covers and that could ever start."""
        backlog, oldest = self.asks.backlog, dict[Queue, float]()
        guaranteed = (q for q in backlog.levels if q.has_guarantee)
        heads = [line.head() for queue in guaranteed for line in backlog.lines(queue)]
        for ask in (*heads, *self.asks.gatherings.by_ask):
            if self.asks.waits_since(ask) < oldest.get(ask.queue, self.clock.now) and any(
                guarantor(ask.queue, one.demand.total) and self.judge.could_start(one)
                for one in self.variants.of(ask)
            ):
                oldest[ask.queue] = self.asks.waits_since(ask)
        return oldest

    def _find_holders(self, ask: Ask, level: Queue) -> Iterator[Holder]:
        needs = {name: n for name, n in level.policy.covering(ask.demand.total).items() if n}

        def excess(queue: Queue) -> float:
            levels = dict.fromkeys((queue, *guards(queue, ask.queue)))
            above = [borrowed(v.used, v.policy.guaranteed) for v in levels]
            return min(max((a.get(r, 0) / n for r, n in needs.items()), default=0) for a in above)

        others = (q for q in fence_of(ask.queue).subtree() if level not in q.path)
        holders = (q for q in others if self.ledger.charged_to(q) and excess(q) > 0)
        for queue in heapq.nlargest(_MOST_HOLDERS, holders, key=lambda q: (excess(q), q.name)):
            pods = islice(self.ledger.charged_to(queue), _PODS_SAMPLED)
            found = {shield for pod in pods for shield in self._shields(pod, ask)}
            yield Holder(queue, tuple(shield for shield in Shield if shield in found))

    def _shields(self, pod: Pod, ask: Ask) -> Iterator[Shield]:
        if pod.shape.priority > ask.demand.priority:
            yield Shield.PRIORITY
        if pod.place_size and pod.reservation:
            yield Shield.RESERVATION
        if any(budget.allowed < 1 for budget in self.budgets.guarding(pod)):
            yield Shield.BUDGET
        if max(pod.grace, (pod.deadline or 0) - self.clock.now) > LONGEST_GRACE:
            yield Shield.GRACE
        if pod.shape.traits.quota_only:
            yield Shield.DAEMON
