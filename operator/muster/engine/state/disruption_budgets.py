"""PodDisruptionBudgets. A dry run uses up no budget, so a set of victims is counted here."""

import math
from typing import NamedTuple

from msgspec import Struct

from muster.api.objects import DisruptionBudget
from muster.api.selectors import Selector, flatten, matches
from muster.engine.model.pod import Pod

LONGEST_GRACE = 600


class Budget(NamedTuple):
    key: str
    selector: Selector
    allowed: int


class DisruptionBudgets(Struct):
    version: int = 0
    _by_namespace: dict[str, dict[str, Budget]] = {}

    def observe(self, key: str, view: DisruptionBudget | None) -> None:
        namespace = key.split("/")[0]
        budgets = self._by_namespace.setdefault(namespace, {})
        budgets.pop(key, None)
        if view and view.spec.selector:
            current = view.status.observed_generation >= view.metadata.generation
            allowed = view.status.disruptions_allowed if current else 0
            budgets[key] = Budget(key, flatten(view.spec.selector), allowed)
        if not budgets:
            del self._by_namespace[namespace]
        self.version += 1

    def selecting(self, pod: Pod) -> list[Budget]:
        budgets = self._by_namespace.get(pod.namespace)
        return [b for b in budgets.values() if matches(b.selector, pod.labels)] if budgets else []

    def time_to_evict(self, pod: Pod) -> float:
        """How long evicting the pod for a booking would take; for ever if it may not be."""
        firm = not pod.preemptible or pod.shape.traits.quota_only
        return math.inf if firm or self.resists(pod) else pod.grace

    def resists(self, pod: Pod) -> bool:
        """Whether an eviction might be refused, or take long."""
        return pod.grace > LONGEST_GRACE or bool(self.selecting(pod))

    def guarding(self, pod: Pod) -> list[Budget]:
        # The Eviction API lets Pending pods go.
        found = self.selecting(pod) if pod.phase == "Running" else []
        # It also refuses any pod that more than one budget selects.
        return found if len(found) == 1 else [budget._replace(allowed=0) for budget in found]
