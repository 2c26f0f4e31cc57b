"""How the engine's CPU for preemption grows with the askers, the victims and the running pods."""

import gc
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time
from muster.engine.model.decisions import Evict, Lift
from muster_bench.engine import HOST, NAMESPACE, Rig
from muster_bench.report import Figure, ratios

_PODS_PER_NODE = 10
_ASKERS, _RUNNING = 1000, 50_000
_WAVES = 10  # in which the victims end
_OWNER = "owner"


class Trial:
    """Borrowers fill the nodes. Every step from the askers' arrival on is timed."""

    def __init__(self, askers: int, running: int, gang_of_victims: bool = False) -> None:
        rig = self.rig = Rig(node_cpu=_PODS_PER_NODE)
        self.askers, self.steps = askers, list[float]()
        self._evicted: list[str] = []
        self._started = 0
        rig.add_nodes(running // _PODS_PER_NODE)
        for _ in range(running - askers * gang_of_victims):
            rig.add_pod(0, cpu="1")
        rig.settle()
        if gang_of_victims:
            rig.add_gang("victims", askers, rig.leaves[0], "1", priority=-1)
            rig.settle()
        rig.now += 200  # past the alarms that the set-up left behind
        rig.queue(_OWNER, crds.QueueSpec(guaranteed={"cpu": 10 * askers}))

    def bound(self, key: str) -> objects.Pod:
        view, node = self.rig.views[key], self.rig.engine.pods[key].node_name
        spec = replace(view.spec, node_name=node, scheduling_gates=())
        return objects.Pod(view.metadata, spec, objects.PodStatus("Running"))

    def reclaim(self) -> None:
        """Until every asker has started."""
        self.run(lambda: len(self._evicted) >= self.askers)
        for wave in range(_WAVES):
            for key in self._evicted[wave::_WAVES]:
                self.rig.engine.tell(kinds.POD, key, None)
            self.run(lambda: True)
        assert (len(self._evicted), self._started) == (self.askers, self.askers)

    def try_in_vain(self) -> None:
        """Until preemption has come to rest."""
        began = self.rig.now
        self.run(lambda: self.rig.engine.next_alarm > max(began, self.rig.now) + 3600)
        assert not self._evicted

    def run(self, is_done: Callable[[], bool]) -> None:
        rig = self.rig
        gc.collect()
        gc.freeze()  # as the operator does with what it has listed
        gc.set_threshold(20_000, 20, 20)
        while (decided := self._step()) or not is_done():
            rig.now = rig.now if decided else rig.engine.next_alarm
        gc.unfreeze()

    def _step(self) -> bool:
        rig, started = self.rig, time.process_time()
        decisions = rig.engine.step(rig.now)
        self.steps.append(time.process_time() - started)
        for decision in decisions:
            rig.engine.confirm(decision)
            if isinstance(decision, Evict):
                self._evicted.append(decision.pod.key)
        lifts = [decision for decision in decisions if isinstance(decision, Lift)]
        self._started += len(lifts)
        rig.bind(lifts)
        return bool(decisions)


def _gang(askers: int, running: int, apart: bool = False, victims: bool = False) -> Trial:
    trial = Trial(askers, running, victims)
    members = objects.LabelSelector({names.POD_GROUP_LABEL: "gang"})
    terms = objects.PodAffinity((objects.PodAffinityTerm(HOST, members),))
    affinity = objects.Affinity(pod_anti_affinity=terms) if apart else None
    trial.rig.add_gang("gang", askers, _OWNER, "1", affinity=affinity)
    trial.reclaim()
    return trial


def _lone_pods(askers: int, running: int) -> Trial:
    trial = Trial(askers, running)
    for _ in range(askers):
        trial.rig.add_pod(0, _OWNER, cpu="1")
    trial.reclaim()
    return trial


def _by_force(askers: int, running: int) -> Trial:
    """Past their deadline, while as many borrowers are stopping slowly."""
    trial = Trial(askers, running)
    rig, policy = trial.rig, crds.Preemption(deadline="10s")
    rig.queue(_OWNER, crds.QueueSpec(guaranteed={"cpu": askers}, preemption=policy))
    for key in rig.running[:: running // askers]:
        view = trial.bound(key)
        metadata = replace(view.metadata, deletion_timestamp=format_time(rig.now + 86400))
        rig.engine.tell(kinds.POD, key, replace(view, metadata=metadata))
    for _ in range(askers):
        rig.add_pod(0, _OWNER, cpu="1")
    trial.reclaim()
    return trial


def _in_vain(askers: int, running: int) -> Trial:
    """No two are alike. Each needs two victims on a node, and a disruption budget allows one."""
    trial = Trial(askers, running)
    rig = trial.rig
    spec = objects.DisruptionBudgetSpec(objects.LabelSelector())
    metadata = objects.Metadata("all", namespace=NAMESPACE)
    budget = objects.DisruptionBudget(metadata, spec, objects.DisruptionBudgetStatus(1))
    rig.engine.tell(kinds.DISRUPTION_BUDGET, metadata.key, budget)
    for key in rig.running:
        rig.engine.tell(kinds.POD, key, trial.bound(key))
    rig.decide()
    rig.queue(_OWNER, crds.QueueSpec(guaranteed={"cpu": 10}, overtake_for="24h"))
    for index in range(askers):
        rig.add_pod(index, _OWNER, cpu="2", node_selector={})
    trial.try_in_vain()
    return trial


INPUTS: dict[str, Callable[[int, int], Trial]] = {
    "a gang of 1,000": _gang,
    "a gang of 1,000, one on a node": partial(_gang, apart=True),
    "a gang of 1,000 that evicts a gang of 1,000": partial(_gang, victims=True),
    "1,000 lone pods": _lone_pods,
    "1,000 pods that no eviction helps": _in_vain,
    "1,000 lone pods, by force": _by_force,
}


def run(runs: int) -> list[Figure]:
    """The two sizes take turns, so that both meet the same noise."""
    figures = []
    for name, play in INPUTS.items():
        steps = [play(_ASKERS // by, _RUNNING // by).steps for _ in range(runs) for by in (10, 1)]
        few, many = list(map(sum, steps[::2])), list(map(sum, steps[1::2]))
        figures += [
            Figure(f"{name}, among 50,000", many, "s"),
            Figure("  against a tenth of both", ratios(many, few), "x", at_most=15),
            Figure("  the longest step", list(map(max, steps[1::2])), "s"),
        ]
    return figures
