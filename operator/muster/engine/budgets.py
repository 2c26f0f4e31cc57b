"""PodDisruptionBudgets. A dry run uses up no budget, so a set of victims is counted here."""

from typing import NamedTuple

from muster.api.objects import DisruptionBudget
from muster.api.selectors import Selector, flatten, matches
from muster.engine.pod import Pod


class Budget(NamedTuple):
    key: str
    selector: Selector
    allowed: int


class Budgets:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}
        self.version = 0

    def set(self, key: str, view: DisruptionBudget | None) -> None:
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

    def guarding(self, pod: Pod) -> list[Budget]:
        # The Eviction API lets Pending pods go.
        found = self.selecting(pod) if pod.phase == "Running" else []
        # It also refuses any pod that more than one budget selects.
        return found if len(found) == 1 else [budget._replace(allowed=0) for budget in found]
