"""Which pods leave a vacancy when they end, and whether a preemptor may take it."""

import math

from msgspec import Struct

from muster.engine.model.ask import REPAIR
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod
from muster.engine.model.queues import QueueTree
from muster.engine.model.settings import Settings
from muster.engine.state.ledger import Ledger
from muster.engine.state.workloads import Lineage, Workloads
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.vacancies import Vacancies, Vacancy


class Forerunners(Struct):
    settings: Settings
    clock: Clock
    tree: QueueTree
    ledger: Ledger
    workloads: Workloads
    gatherings: Gatherings
    vacancies: Vacancies

    def vacancy_of(self, pod: Pod, lineage: Lineage) -> Vacancy | None:
        """None if it holds nothing, or other work was promised its end."""
        if pod.charge is None or pod.duration < math.inf or self.settings.observe:
            return None
        awaited_by = [one.rank for one in self.gatherings.preemptors if pod in one.victims]
        # One with a preemptor's rank can take the vacancy, if it turns out to need it.
        if awaited_by and (pod.evicted or max(awaited_by)[0] > REPAIR):
            return None
        node = pod.node if pod.node_name and pod.node and pod.node.present else None
        firm = not awaited_by and (self._is_shielded(pod, lineage) or self._is_guaranteed(pod))
        return Vacancy(lineage, pod.shape, pod.queue.path if pod.queue else (), node, firm)

    def leaving(self) -> dict[Pod, Vacancy]:
        """The vacancies that pods on their way out are about to leave."""
        found, missing = dict[Pod, Vacancy](), dict[Lineage, int]()
        replicas = (p for p in self.ledger.leaving if p.service and not p.is_stuck(self.clock.now))
        for pod in sorted(replicas, key=lambda pod: pod.arrival):
            lineage = self.workloads.lineage_of(pod)
            if lineage and lineage not in missing:
                vacant = len(self.vacancies.by_lineage.get(lineage, ()))
                missing[lineage] = self.workloads.missing(lineage) - vacant
            if lineage and missing[lineage] > 0 and (vacancy := self.vacancy_of(pod, lineage)):
                missing[lineage] -= 1
                found[pod] = vacancy
        return found

    def _is_shielded(self, pod: Pod, lineage: Lineage) -> bool:
        """Nothing shields a borrower from a deadline."""
        if lineage.kind != "DaemonSet":
            return False
        others = self.tree.guaranteed_beside(pod.queue) if pod.queue else ()
        below = (queue for level in others for queue in level.subtree())
        return all(queue.deadline == math.inf for queue in below)

    def _is_guaranteed(self, pod: Pod) -> bool:
        if (queue := pod.queue) is None:
            return False
        listed, vacant = queue.policy.covering(pod.requests), self.vacancies.by_level.get(queue, {})
        held = ((queue.used.get(name, 0) + vacant.get(name, 0), n) for name, n in listed.items())
        return bool(listed) and all(amount <= guaranteed for amount, guaranteed in held)
