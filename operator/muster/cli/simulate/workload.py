"""Turns Pods, Jobs and trace rows into work, marked as the webhook would mark it."""

import math
from functools import cache

from msgspec.structs import replace

from muster.api import crds, names, objects
from muster.api.duration import parse_duration, parse_time
from muster.api.labels import group_name
from muster.api.quantity import Resources
from muster.api.requests import effective_requests
from muster.cli.inputs import InputError
from muster.cli.membership import is_fence, own_mark
from muster.cli.simulate.manifests import RUN_FOR_ANNOTATION, Job, Manifests
from muster.cli.simulate.trace import MAX_PODS, Row, Trace
from muster.cli.simulate.work import Outcome, Work
from muster.cli.terminal import some_of
from muster.engine.model.namespaces import read_namespace
from muster.engine.model.settings import Settings

_GATE = objects.Named(names.GATE)
_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Workload:
    def __init__(self, manifests: Manifests, start: float, durations: bool) -> None:
        self._manifests = manifests
        self._start = start
        self._durations = durations
        self._settings = Settings()
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        self.works: list[Work] = []
        # Each follows this many works, since the order of arrival breaks ties between them all.
        self.groups: dict[int, list[crds.PodGroup | crds.Reservation]] = {}
        self.finished: list[objects.Pod] = []  # a gang counts the members that have succeeded
        self.namespaces = dict(manifests.of(objects.Object))
        jobs = {job.metadata.uid: self._from_job(job) for job in manifests.of(Job).values()}
        marks = {job.metadata.uid: job.metadata for job in manifests.of(Job).values()}
        for view in manifests.in_order.values():
            self._is_managed(view.metadata.namespace or "default")
            if isinstance(view, Job) and (work := jobs[view.metadata.uid]):
                self.works.append(work)
            elif isinstance(view, crds.PodGroup | crds.Reservation):
                self.groups.setdefault(len(self.works), []).append(view)
            elif isinstance(view, objects.Pod):
                pod, owner = view, view.metadata.controller
                if owner and owner.uid in marks:
                    pod = replace(view, metadata=_controlled(view.metadata, marks[owner.uid]))
                self._add_pod(pod, jobs.get(owner.uid) if owner else None)
        if sum(work.remaining for work in self.works) > MAX_PODS:
            raise InputError(f"the Jobs make more than the limit of {MAX_PODS:,} pods")

    def add_trace(self, trace: Trace, queue: str | None) -> None:
        queues = self._manifests.of(crds.Queue)
        if queue and queue not in queues and queue != "default":
            raise InputError(f"--queue: the manifests have no Queue named {queue}")
        leaves = queues.keys() - {view.spec.parent for view in queues.values()}
        if not queue and (len(leaves) <= 1 or "default" in leaves):
            queue = min(leaves) if len(leaves) == 1 else "default"
        first = min(row.submit for row in trace.rows)
        # Logs of real clusters count from 1970.
        origin = first if first > 1e9 else 0
        labels = {
            key for n in self._manifests.of(objects.Node).values() for key in n.metadata.labels
        }
        for row in trace.rows:
            place, namespace = f"{trace.path}, line {row.line}", row.namespace or "default"
            if not (chosen := row.queue or queue):
                raise InputError(f"{place}: this job names no queue; choose one with --queue")
            if chosen not in queues and chosen != namespace:
                raise InputError(f"{place}: the manifests have no Queue named {chosen}")
            if "/" in namespace or not self._is_managed(namespace):
                raise InputError(f"{place}: {namespace} is not a managed namespace")
            self._check_locality(row, labels, place)
            self.works.append(self._from_row(row, namespace, chosen, row.submit - origin))

    def _check_locality(self, row: Row, labels: set[str], place: str) -> None:
        flavors = self._manifests.of(crds.Flavor)
        if unknown := [name for name in row.flavors if name not in flavors]:
            known = f"they have {some_of(flavors)}" if flavors else "they have none"
            problem = f"the manifests have no Flavor named {unknown[0][:64]!r}; {known}"
            raise InputError(f"{place}: flavor: {problem}")
        for column, key in (("topology", row.required), ("preferred_topology", row.preferred)):
            if key and key not in labels:
                alike = [one for one in labels if one.lower().endswith(key.lower())] or labels
                problem = f"no Node has the label {key[:64]!r}; they have {some_of(alike)}"
                raise InputError(f"{place}: {column}: {problem}")

    def _from_row(self, row: Row, namespace: str, queue: str, submit: float) -> Work:
        name = f"trace.{row.line}"
        labels = {
            names.APPLICATION_LABEL: name,
            names.STATE_AWARE_LABEL: "false",
            names.POD_GROUP_LABEL: name,
        }
        declared = {names.DURATION_ANNOTATION: f"{row.duration:f}s"} if self._durations else {}
        if row.user:
            declared[names.USER_ANNOTATION] = row.user
        identity = objects.Metadata(name, namespace=namespace, uid=name)
        owner = objects.OwnerReference("batch/v1", "Job", name, name, controller=True)
        topology = (
            crds.Topology(row.required, row.preferred) if row.required or row.preferred else None
        )
        spec = crds.PodGroupSpec(queue, row.pods, flavors=row.flavors, topology=topology)
        return Work(
            Outcome(row.name, submit, user=row.user, runtime=row.runtime),
            replace(identity, labels=labels, annotations=declared, owner_references=(owner,)),
            *_trace_spec(row.requests, row.priority),
            runtime=row.runtime,
            parallelism=row.pods,
            remaining=row.pods,
            group=crds.PodGroup(identity, spec),
        )

    def _from_job(self, job: Job) -> Work | None:
        own, spec, template = job.metadata, job.spec, job.spec.template
        ended = {c.type for c in job.status.conditions if c.status == "True"}
        completions = spec.parallelism if spec.completions is None else spec.completions
        remaining, size = completions - job.status.succeeded, min(spec.parallelism, completions)
        if spec.suspend or ended & {"Complete", "Failed"} or min(remaining, size) <= 0:
            return None
        labels = _ours(own.labels) | template.metadata.labels
        annotations = _ours(own.annotations) | template.metadata.annotations
        if annotations.get(names.GANG_ANNOTATION) == "true":
            labels.setdefault(names.POD_GROUP_LABEL, group_name(own.name))
            annotations.setdefault(names.MIN_MEMBER_ANNOTATION, str(size))
        owner = objects.OwnerReference("batch/v1", "Job", own.name, own.uid, controller=True)
        metadata = replace(own, labels=labels, annotations=annotations, owner_references=(owner,))
        work = self._work(objects.Pod(_controlled(metadata, own), template.spec), own.name)
        work.parallelism, work.remaining = size, remaining
        if work.outcome:
            waves = math.ceil(remaining / size)
            work.outcome.runtime = max(work.outcome.runtime, work.runtime * waves)
        return work

    def _add_pod(self, pod: objects.Pod, job: Work | None) -> None:
        metadata = pod.metadata
        if pod.status.phase in ("Succeeded", "Failed"):
            self.finished.append(pod)
            return
        if metadata.deletion_timestamp or is_fence(pod):
            return
        work = job or self._work(pod, metadata.name)
        if job is None:
            self.works.append(work)
        elif not job.existing:  # later pods join the gang and the application of the present ones
            job.metadata = replace(job.metadata, labels=job.metadata.labels | metadata.labels)
        left = _runtime(pod)
        if pod.spec.node_name and pod.status.start_time:
            left -= max(self._start - parse_time(pod.status.start_time), 0)
            # A pod that has outlasted its word may go on for any time.
            left = left if left > 0 else math.inf
        admitted = names.ADMITTED_QUEUE_ANNOTATION in metadata.annotations
        if not (pod.spec.node_name or admitted) and work.outcome:
            pod = self._as_created(pod)
        work.existing.append((self._declaring(pod), left))

    def _work(self, pod: objects.Pod, name: str) -> Work:
        metadata, runtime = pod.metadata, _runtime(pod)
        outcome = None
        fresh = objects.Pod(metadata, replace(pod.spec, node_name=""))
        if self._is_managed(metadata.namespace) and names.PLACEHOLDER_LABEL not in metadata.labels:
            group = metadata.labels.get(names.POD_GROUP_LABEL)
            key = f"{metadata.namespace}/{group or name}"
            outcome = self._outcomes.setdefault((key, "" if group else metadata.uid), Outcome(key))
            outcome.runtime = max(outcome.runtime, runtime)
            outcome.user = outcome.user or metadata.annotations.get(names.USER_ANNOTATION, "")
            fresh = self._as_created(fresh)
        fresh = self._declaring(fresh)
        return Work(outcome, fresh.metadata, fresh.spec, effective_requests(pod.spec), runtime)

    def _as_created(self, pod: objects.Pod) -> objects.Pod:
        metadata, spec = pod.metadata, pod.spec
        labels = metadata.labels
        if not (labels.get(names.APPLICATION_LABEL) or labels.get(names.SPARK_APPLICATION_LABEL)):
            application = (metadata.controller or metadata).uid
            labels = {names.STATE_AWARE_LABEL: "false", **labels}
            labels[names.APPLICATION_LABEL] = application
        annotations = {
            key: value
            for key, value in metadata.annotations.items()
            if key not in names.OPERATOR_ANNOTATIONS
        }
        if _GATE not in spec.scheduling_gates:
            spec = replace(spec, scheduling_gates=(*spec.scheduling_gates, _GATE))
        metadata = replace(metadata, labels=labels, annotations=annotations)
        return objects.Pod(metadata, self._with_priority(spec, metadata.uid))

    def _with_priority(self, spec: objects.PodSpec, uid: str) -> objects.PodSpec:
        classes, name = self._manifests.of(objects.PriorityClass), spec.priority_class_name
        usual = (view for view in classes.values() if view.global_default)
        if spec.priority or (not name and not classes):
            return spec
        if found := classes.get(name) if name else next(usual, None):
            return replace(spec, priority=found.value, preemption_policy=found.preemption_policy)
        if name and name not in _SYSTEM_CLASSES and not spec.preemption_policy:
            place = self._manifests.places[uid]
            raise InputError(f"{place}: the manifests have no PriorityClass named {name}")
        return replace(spec, priority=_SYSTEM_CLASSES.get(name, 0))

    def _declaring(self, pod: objects.Pod) -> objects.Pod:
        if self._durations:
            return pod
        annotations = dict(pod.metadata.annotations)
        annotations.pop(names.DURATION_ANNOTATION, None)
        return replace(
            pod,
            metadata=replace(pod.metadata, annotations=annotations),
            spec=replace(pod.spec, active_deadline_seconds=None),
        )

    def _is_managed(self, namespace: str) -> bool:
        """A namespace that the manifests do not describe is taken to have opted in."""
        if namespace not in self.namespaces:
            labels = {names.MANAGED_LABEL: "true", names.NAMESPACE_NAME_LABEL: namespace}
            self.namespaces[namespace] = objects.Object(objects.Metadata(namespace, labels=labels))
        return read_namespace(self.namespaces[namespace].metadata, self._settings).managed


def _ours(marks: dict[str, str]) -> dict[str, str]:
    """Muster's marks on a Job itself count for its pods."""
    return {key: value for key, value in marks.items() if key.startswith(f"{names.GROUP}/")}


def _controlled(pod: objects.Metadata, job: objects.Metadata) -> objects.Metadata:
    """The operator reads a Job's hold, priority and move live; this engine is told of no Jobs."""
    labels, own, its = pod.labels, dict(pod.annotations), job.annotations
    for key in (names.HOLD_ANNOTATION, names.PRIORITY_ANNOTATION):
        if own_mark(pod, key) is None:
            own.pop(key, None)
    if hold := its.get(names.HOLD_ANNOTATION):
        own[names.HOLD_ANNOTATION] = hold
    if priority := its.get(names.PRIORITY_ANNOTATION):
        own.setdefault(names.PRIORITY_ANNOTATION, priority)
    if queue := its.get(names.MOVED_TO_ANNOTATION):
        labels = labels | {names.QUEUE_LABEL: queue}
    return replace(pod, labels=labels, annotations=own)


def _runtime(pod: objects.Pod) -> float:
    annotations = pod.metadata.annotations
    text = annotations.get(RUN_FOR_ANNOTATION) or annotations.get(names.DURATION_ANNOTATION)
    deadline = pod.spec.active_deadline_seconds or math.inf
    return min(parse_duration(text), deadline) if text else deadline


@cache
def _trace_spec(
    requests: tuple[tuple[str, str], ...], priority: int
) -> tuple[objects.PodSpec, Resources]:
    spec = objects.PodSpec(
        containers=(objects.Container(resources=objects.ResourceRequirements(dict(requests))),),
        scheduling_gates=(_GATE,),
        priority=priority,
        restart_policy="Never",
    )
    return spec, effective_requests(spec)
