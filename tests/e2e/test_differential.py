"""The engine's node fit against the real kube-scheduler's, on generated nodes and pods."""

import time
from collections import Counter

import msgspec
import pytest
import yaml

from muster.api import kinds
from muster.engine.engine import Engine
from muster.engine.model.decisions import Lift
from muster.engine.model.settings import Settings
from support.cluster import condition
from support.generator import PRIORITY_CLASS, RUNTIME_CLASS, ZONES, Generator, NeighbourGenerator

NODES = 4
PODS = 50
# Few enough that the cluster never fills up and refuses everything.
MOST_RUNNING = 8

FACTS = ("Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "Pod")


def engine_lifts(stored):
    """Whether a new engine that is told these objects lifts the one gated pod among them."""
    engine = Engine(Settings(manage_all_namespaces=True))
    for kind in map(kinds.BY_NAME.get, FACTS):
        for manifest in stored[kind.name]:
            metadata = manifest["metadata"]
            key = f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")
            engine.tell(kind, key, msgspec.convert(manifest, kind.view))
    while decisions := engine.step(time.time()):
        if any(isinstance(decision, Lift) for decision in decisions):
            return True
        for decision in decisions:
            engine.confirm(decision)
    return False


def scheduler_binds(cluster, twin, namespace, expected):
    name = cluster.create(twin, namespace)["metadata"]["name"]
    # A refusal can come from a cache that lags, so an unexpected one is given time to change.
    patience = time.monotonic() + (5 if expected else 0)

    def verdict():
        pod = cluster.get("Pod", name, namespace)
        if pod["spec"].get("nodeName"):
            return "bound"
        refused = condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        preempting = pod["status"].get("nominatedNodeName")
        return refused and not preempting and time.monotonic() > patience and "refused"

    return cluster.eventually(verdict, what=f"the scheduler's verdict on {name}") == "bound"


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        (Generator, 1),
        (Generator, 2),
        (Generator, 3),
        (NeighbourGenerator, 4),
        (NeighbourGenerator, 5),
    ],
)
def test_the_engine_lifts_exactly_the_pods_that_the_scheduler_binds(cluster, kind, seed):
    generator = kind(seed)
    outside = cluster.new_namespace(managed=False)
    for manifest in (RUNTIME_CLASS, PRIORITY_CLASS, *(generator.node() for _ in range(NODES))):
        cluster.create(manifest)
    for zone in ZONES:
        cluster.add_bound_claim(zone, outside, zone=zone)
    for name in generator.node_names:
        cluster.wait_node_ready(name)
    stored = {fact: cluster.list(fact, "*") for fact in FACTS}

    verdicts = Counter()
    for index in range(PODS):
        name = f"pod-{index:03}"
        pod = generator.pod(name)
        running = cluster.list("Pod", outside)
        if kind is NeighbourGenerator:
            # Its neighbours count as managed, and the engine counts on no such pod's preemption.
            pod["spec"].pop("priorityClassName", None)
            others = running
        else:
            others = [p | {"metadata": p["metadata"] | {"namespace": "unmanaged"}} for p in running]
        # The dry run gives the pod its gate and defaults, and keeps it from the live operator.
        gated = cluster.create(pod, dry_run=True)
        gated["metadata"]["namespace"] = outside  # where its twin's terms look for neighbours
        lifted = engine_lifts(stored | {"Pod": [*others, gated]})
        bound = scheduler_binds(cluster, pod, outside, lifted)
        said = condition(cluster.get("Pod", name, outside), "PodScheduled").get("message")
        assert lifted == bound, f"the scheduler said {said!r} of\n{yaml.safe_dump(pod)}"

        verdicts[bound] += 1
        if not bound:
            cluster.delete("Pod", name, outside, grace=0)
        elif len(running) >= MOST_RUNNING:
            cluster.delete("Pod", running[0]["metadata"]["name"], outside, grace=0)

    assert min(verdicts[True], verdicts[False]) >= PODS // 6, verdicts
