"""The virtual clock: it jumps to the next arrival, end or alarm, until nothing more can happen."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from muster.api import crds, objects
from muster.cli.simulate.cluster import Cluster
from muster.cli.simulate.manifests import Manifests
from muster.cli.simulate.workload import Workload
from muster.engine.engine import Engine
from muster.engine.settings import Settings

# Retries ring for ever, so a run ends once they have achieved nothing for this long.
_PATIENCE = 86400.0


def run(
    manifests: Manifests, workload: Workload, start: float, progress: Callable[[int], object]
) -> Cluster:
    """`progress` is told how many jobs have started."""
    # Pods are bound where they were planned, so nothing needs to be nominated.
    engine = Engine(Settings(nominate=False))
    _describe_cluster(engine, manifests, workload)
    cluster = Cluster(engine, start)
    _submit_first(cluster, workload)
    works = workload.works
    arrivals = deque(sorted((work for work in works if work.submit), key=lambda work: work.submit))
    longest = max((work.runtime for work in works if work.runtime < math.inf), default=0)
    while True:
        cluster.end_what_is_due()
        while arrivals and arrivals[0].submit <= cluster.time:
            cluster.submit(arrivals.popleft())
        cluster.settle()
        progress(len(cluster.started))
        alarm = _since(start, engine.next_alarm)
        following = min(arrivals[0].submit if arrivals else math.inf, cluster.next_end, alarm)
        if not arrivals and following > cluster.last_progress + _PATIENCE:
            running_until = cluster.last_progress + longest if cluster.next_end < math.inf else 0
            if following > max(running_until, _last_date(engine) - start) + _PATIENCE:
                break
        cluster.time = following
    _explain_waiting(cluster)
    return cluster


def _submit_first(cluster: Cluster, workload: Workload) -> None:
    """What exists at the start, in the order of the files."""
    for index, work in enumerate([*workload.works, None]):
        for view in workload.holders.get(index, ()):
            if isinstance(view, crds.PodGroup):
                cluster.engine.set_pod_group(view.metadata.key, view)
            else:
                cluster.engine.set_reservation(view.metadata.key, view)
        if work and not work.submit:
            cluster.submit(work)


def _since(start: float, moment: float) -> float:
    """Rounded so that adding the start again never falls short of the moment."""
    offset = moment - start
    return offset if start + offset >= moment else math.nextafter(moment, math.inf) - start


def _last_date(engine: Engine) -> float:
    reservations = engine.holders.reservations.values()
    dates = (date for booked in reservations for date in (booked.start, booked.expires_at))
    return max((date for date in dates if date < math.inf), default=0)


def _describe_cluster(engine: Engine, manifests: Manifests, workload: Workload) -> None:
    for name, namespace in workload.namespaces.items():
        engine.set_namespace(name, namespace)
    setters: dict[type[objects.Object], Callable[[str, Any], None]] = {
        objects.Node: engine.set_node,
        objects.PriorityClass: engine.set_priority_class,
        objects.RuntimeClass: engine.set_runtime_class,
        objects.StorageClass: engine.set_storage_class,
        objects.PersistentVolume: engine.set_volume,
        objects.VolumeClaim: engine.set_volume_claim,
        objects.ResourceQuota: engine.set_resource_quota,
        objects.LimitRange: engine.set_limit_range,
        objects.DisruptionBudget: engine.set_disruption_budget,
        crds.Queue: engine.set_queue,
    }
    for kind, tell in setters.items():
        for key, view in manifests.of(kind).items():
            tell(key, view)
    for pod in workload.finished:
        engine.set_pod(pod.metadata.key, pod)


def _explain_waiting(cluster: Cluster) -> None:
    engine = cluster.engine
    for key, (view, work, _) in cluster.pods.items():
        if work and (outcome := work.outcome) and not (view.spec.node_name or outcome.reason):
            why = engine.explain(engine.world.pods[key])
            outcome.reason, outcome.message = why or ("NotBound", "admitted, but no node has room")
