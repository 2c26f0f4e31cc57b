"""All charged pods as columns, so that they are not read again for each ask.

The columns age as the work goes on. They only say where to look: each victim is judged afresh.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.engine.model.group import Reservation
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.model.queues import Queue
from muster.engine.model.room import Indexes, Mask
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.ledger import Ledger

Floats = NDArray[np.float64]  # sums of these cannot overflow


class _Groups(NamedTuple):
    """Pods that share a disruption budget, or have none."""

    of_pod: Indexes
    allowed: Floats


class Occupants:
    def __init__(self, ledger: Ledger, budgets: DisruptionBudgets, queues: Iterable[Queue]) -> None:
        self._budgets = budgets
        self._numbers = {queue: number for number, queue in enumerate(queues)}
        listed = [ledger.charged_to(queue) for queue in self._numbers]
        self._pods = [pod for pods in listed for pod in pods]
        self._queue = np.repeat(np.arange(len(listed)), [len(pods) for pods in listed])
        self.admitted_at = self._column(lambda pod: pod.admitted_at, np.float64)
        self._priority = self._column(_priority, np.float64)
        protected = self._column(lambda pod: not pod.preemptible, np.bool_)
        self._cheapest_first = np.lexsort((-self.admitted_at, self._priority, protected))
        self._node = self._column(lambda pod: node.index if (node := pod.node) else -1, np.intp)
        self._held: dict[str, Floats] = {}
        self._bounds: Memo[tuple[str, bool], tuple[float, Floats]] = Memo()

    def __len__(self) -> int:
        return len(self._pods)

    @property
    def has_amounts(self) -> bool:
        """Whether a bound has been asked for, so that the next costs little."""
        return bool(self._held)

    def up_to(self, priorities: Mapping[Queue, float]) -> Mask:
        """Those of these queues, each up to its priority."""
        highest = np.full(len(self._numbers), np.nan)
        for queue in priorities.keys() & self._numbers.keys():
            highest[self._numbers[queue]] = priorities[queue]
        within: Mask = self._priority <= highest[self._queue]
        return within

    def on(self, nodes: Mask) -> Mask:
        found: Mask = np.append(nodes, False)[self._node]
        return found

    def cheapest(self, among: Mask) -> Iterator[Pod]:
        order = self._cheapest_first
        return (self._pods[position] for position in order[among[order]])

    def held(self, among: Mask, name: str, budgeted: bool) -> float:
        """A bound on what evicting these would free."""
        return float(self._freed(among, name, self._by_budget if budgeted else None).sum())

    def bounds(self, among: Mask, name: str, budgeted: bool, size: int) -> tuple[float, Floats]:
        """As `held`, and the same for each node. Asks that follow one another share them."""
        known, terms = self._bounds.at((among.tobytes(), size)), (among, name, budgeted)
        if (name, budgeted) not in known:
            known[name, budgeted] = self.held(*terms), self._held_by_node(*terms, size)
        return known[name, budgeted]

    def _held_by_node(self, among: Mask, name: str, budgeted: bool, size: int) -> Floats:
        groups, nodes = self._by_node_and_budget
        freed = self._freed(among, name, groups if budgeted else None)
        by_node = np.bincount((nodes if budgeted else self._node) + 1, freed, minlength=size + 1)
        return by_node[1:].astype(np.float64)

    def _freed(self, among: Mask, name: str, groups: _Groups | None) -> Floats:
        if name not in self._held:
            self._held[name] = self._column(lambda pod: pod.held.get(name, 0), np.float64)
        held = self._held[name] * among
        if groups is None:
            return held
        largest = np.zeros(len(groups.allowed))
        np.maximum.at(largest, groups.of_pod, held)
        return np.minimum(np.bincount(groups.of_pod, held), largest * groups.allowed)

    @cached_property
    def _by_budget(self) -> _Groups:
        numbers: dict[tuple[str, int], int] = {}

        def number(pod: Pod) -> int:
            found = self._budgets.guarding(pod)
            key = (found[0].key, max(found[0].allowed, 0)) if found else ("", len(self))
            return numbers.setdefault(key, len(numbers))

        of_pod = self._column(number, np.intp)
        return _Groups(of_pod, np.array([allowed for _, allowed in numbers], np.float64))

    @cached_property
    def _by_node_and_budget(self) -> tuple[_Groups, Indexes]:
        budget, allowed = self._by_budget
        pairs, of_pod = np.unique((self._node + 1) * len(allowed) + budget, return_inverse=True)
        return _Groups(of_pod, allowed[pairs % len(allowed)]), pairs // len(allowed) - 1

    def _column(self, read: Callable[[Pod], object], dtype: type) -> NDArray[Any]:
        return np.fromiter(map(read, self._pods), dtype, len(self._pods))


def is_unclaimed(pod: Pod) -> bool:
    return isinstance(pod, Placeholder) and pod.group.kind == Reservation.kind


def _priority(pod: Pod) -> float:
    return -math.inf if is_unclaimed(pod) else pod.shape.priority
