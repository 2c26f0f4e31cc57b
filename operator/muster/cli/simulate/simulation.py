"""The virtual clock: it jumps to the next arrival, end or alarm, until nothing more can happen."""

import math
from collections import deque
from collections.abc import Callable

from muster.api import crds, kinds
from muster.cli.simulate.cluster import Cluster
from muster.cli.simulate.fleet import flavor_warnings
from muster.cli.simulate.manifests import Manifests
from muster.cli.simulate.workload import Workload
from muster.engine.engine import Engine
from muster.engine.model.settings import Settings

# Retries ring for ever, so a run ends once they have achieved nothing for this long.
_PATIENCE = 86400.0
# After this many alarms without progress, retries share a step, or idle years would take hours.
_EXACT_ALARMS = 500
_MAX_YEARS = 1000
_MONTH = 31 * 86400.0


def run(
    manifests: Manifests, workload: Workload, start: float, progress: Callable[[int], object]
) -> Cluster:
    """`progress` is told how many jobs have started."""
    # Pods are bound where they were planned, so nothing needs to be nominated.
    engine = Engine(Settings(nominate=False, usage_days=_MAX_YEARS * 366))
    _describe_cluster(engine, manifests, workload)
    flavors = manifests.of(crds.Flavor)
    cluster = Cluster(engine, start, flavors)
    _submit_first(cluster, workload)
    works = workload.works
    arrivals = deque(sorted((work for work in works if work.submit), key=lambda work: work.submit))
    longest = max((work.runtime for work in works if work.runtime < math.inf), default=0)
    idle_alarms = 0
    while True:
        cluster.end_what_is_due()
        while arrivals and arrivals[0].submit <= cluster.time:
            cluster.submit(arrivals.popleft())
        cluster.settle()
        progress(len(cluster.started))
        alarm = _since(start, engine.next_alarm)
        idle_alarms = idle_alarms + 1 if cluster.last_progress < cluster.time else 0
        if idle_alarms >= _EXACT_ALARMS:
            alarm = max(alarm, cluster.time + _stride(cluster))
        following = min(arrivals[0].submit if arrivals else math.inf, cluster.next_end, alarm)
        if not arrivals and following > cluster.last_progress + _PATIENCE:
            running_until = cluster.last_progress + longest if cluster.next_end < math.inf else 0
            last_date = max(engine.queries.dates(), default=0)
            if following > max(
                running_until, last_date - start
            ) + cluster.slowest_stop + _PATIENCE + _timed(cluster, manifests):
                break
        if following > _MAX_YEARS * 365 * 86400:
            cluster.warnings[f"stopped early: a run spans at most {_MAX_YEARS:,} years"] = None
            break
        cluster.time = following
    _explain_waiting(cluster)
    census = engine.blank_census()
    statuses = {name: census.flavor_status(name) for name in flavors}
    cluster.warnings |= dict.fromkeys(flavor_warnings(statuses, manifests.of(crds.Queue)))
    return cluster


def _timed(cluster: Cluster, manifests: Manifests) -> float:
    """The longest that a time limit, or the renewal of a budget, may take to change anything."""
    levels = [cluster.engine.queues.named(name) for name in manifests.of(crds.Queue)]
    limits = [level.max_duration for level in levels if level.used]
    month = _MONTH if any(level.spent for level in levels) else 0
    return max([month, *filter(math.isfinite, limits)])


def _stride(cluster: Cluster) -> float:
    """A hundredth of the idle time, and ever less as a Reservation's start or expiry nears."""
    now = cluster.start + cluster.time
    date = min((date for date in cluster.engine.queries.dates() if date >= now), default=math.inf)
    return min((cluster.time - cluster.last_progress) / 100, (date - now) / 20 - 1)


def _submit_first(cluster: Cluster, workload: Workload) -> None:
    """What exists at the start, in the order of the files."""
    for index, work in enumerate([*workload.works, None]):
        for view in workload.groups.get(index, ()):
            kind = kinds.POD_GROUP if isinstance(view, crds.PodGroup) else kinds.RESERVATION
            cluster.engine.tell(kind, view.metadata.key, view)
        if work and not work.submit:
            cluster.submit(work)


def _since(start: float, moment: float) -> float:
    """Rounded so that adding the start again never falls short of the moment."""
    offset = moment - start
    return offset if start + offset >= moment else math.nextafter(moment, math.inf) - start


def _describe_cluster(engine: Engine, manifests: Manifests, workload: Workload) -> None:
    for name, namespace in workload.namespaces.items():
        engine.tell(kinds.NAMESPACE, name, namespace)
    for kind in (*kinds.SURROUNDINGS, kinds.FLAVOR, kinds.QUEUE):
        for key, view in manifests.of(kind.view).items():
            engine.tell(kind, key, view)
    for pod in workload.finished:
        engine.tell(kinds.POD, pod.metadata.key, pod)


def _explain_waiting(cluster: Cluster) -> None:
    engine = cluster.engine
    for key, (view, work, _) in cluster.pods.items():
        if work and (outcome := work.outcome) and not (view.spec.node_name or outcome.reason):
            why = engine.queries.why(key)
            outcome.reason, outcome.message = why or ("NotBound", "admitted, but no node has room")
