"""What will come free without any further eviction."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from muster.engine.model.counts import add_counts
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Room, Tally
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.timeline import OVERRUN_GRACE
from muster.engine.waiting.vacancies import Vacancy


class Departures:
    def __init__(
        self,
        ledger: Ledger,
        budgets: DisruptionBudgets,
        groups: Groups,
        vacant: Iterable[Vacancy],
        to_be_vacant: Mapping[Pod, Vacancy],
        now: float,
        by: float = -math.inf,
        lingers: Callable[[Pod], bool] = lambda _: False,
    ) -> None:
        """Pods that say they will end `by` that time are not evicted either.

        One that `lingers` is stopping, but too slowly: it counts as staying, and can be a victim.
        """
        self.lingering = {pod for pod in ledger.leaving if lingers(pod)}
        self.budgets = budgets
        self._groups, self._to_be_vacant, self._now = groups, to_be_vacant, now
        self._replicas_leave = {p.namespace for p in ledger.leaving if p.service and not p.evicted}
        self._added: set[Pod] = set()
        self.pods: set[Pod] = set()
        self.on_node: defaultdict[int, set[Pod]] = defaultdict(set)
        self.below: defaultdict[Queue, list[Pod]] = defaultdict(list)
        self._room = Tally(len(ledger.nodes.slots))
        self.budgeted: Counter[str] = Counter()  # evictions that their budget does not show yet
        self._freeing: defaultdict[Queue, Counter[str]] = defaultdict(Counter)
        self._dying: defaultdict[Queue, Counter[str]] = defaultdict(Counter)
        self._returning: defaultdict[Queue, Counter[str]] = defaultdict(Counter)
        for vacancy in (*vacant, *to_be_vacant.values()):
            for level in vacancy.path:
                if vacancy.firm:  # as good as running
                    self._dying[level].subtract(vacancy.shape.requests)
                else:
                    self._returning[level].update(vacancy.shape.requests)
        # Evicting from these would free nothing, since no kubelet there ends pods.
        self.dead_nodes = {pod.node for pod in ledger.leaving if pod.node and pod.is_stuck(now)}
        unreachable = ledger.nodes.column("unreachable", _is_unreachable).nonzero()[0]
        self.dead_nodes.update(ledger.nodes.slots[index] for index in unreachable)
        timeline = ledger.timeline
        in_time = timeline.ending_by(by) if by > -math.inf else []
        self._add(
            ledger.leaving.union(p for p in in_time if timeline.ends[p] + OVERRUN_GRACE > now)
        )

    def extend(self, victims: Collection[Pod]) -> bool:
        """Count these too. False if that has more effects, so that all must be read again."""
        for pod in victims:
            moves_vacancies = pod.service and pod.namespace in self._replicas_leave
            if moves_vacancies or isinstance(pod, Placeholder) or pod.place_size:
                return False
            if pod in self._added and pod not in self.pods:  # now it may free what it did not
                return False
        self.lingering.difference_update(victims)  # they have been hurried
        self._add(pod for pod in victims if pod not in self._added)
        return True

    def _add(self, pods: Iterable[Pod]) -> None:
        groups, to_be_vacant, now = self._groups, self._to_be_vacant, self._now
        for pod in pods:
            if pod.charge is None or pod.queue is None or pod in self.lingering:
                continue
            self._added.add(pod)
            deleted = pod.deadline and not pod.evicted and not isinstance(pod, Placeholder)
            frees = not (pod.is_stuck(now) or (deleted and groups.gang_of(pod)) or pod.place_size)
            frees &= not (pod in to_be_vacant and to_be_vacant[pod].firm)
            for level in pod.queue.path:
                add_counts(self._dying[level], pod.charge.requests, 1)
            if frees:
                self.pods.add(pod)
                for level in pod.queue.path:
                    add_counts(self._freeing[level], pod.charge.requests, 1)
                    self.below[level].append(pod)
                if node := pod.node:
                    self.on_node[node.index].add(pod)
                    self._room.add(node.index, pod.held)
            if pod.evicted and pod.deadline is None:
                self.budgeted.update(budget.key for budget in self.budgets.guarding(pod))

    @property
    def has_vacancies(self) -> bool:
        return bool(self._to_be_vacant)

    def added_to(self, room: Room) -> Room:
        return {name: amounts + self._room[name] for name, amounts in room.items()}

    def freeing(self, key: QuotaKey) -> int:
        return self._freeing[key.scope][key.resource]

    def staying(self, level: Queue, name: str) -> int:
        """The usage that a queue is judged by."""
        return level.used.get(name, 0) - self._dying[level][name]

    def claimed(self, level: Queue, name: str) -> int:
        """Of its guarantee. The replacements of its replicas come before its other work."""
        return self.staying(level, name) + self._returning[level][name]


def _is_unreachable(node: Node) -> bool:
    return any(taint.key == "node.kubernetes.io/unreachable" for taint in node.taints)
