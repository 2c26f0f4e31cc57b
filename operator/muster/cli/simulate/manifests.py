"""Manifests as typed views, checked and completed as the API server would on their creation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time, parse_duration, parse_time
from muster.api.quantity import parse_resources
from muster.api.requests import effective_requests
from muster.cli.documents import Document, read_documents
from muster.cli.inputs import InputError
from muster.cli.simulate.fleet import check_fields, check_fleet, check_pod_marks, without_dra
from muster.engine.model.settings import QueuePolicy

V = TypeVar("V", bound=objects.Object)

RUN_FOR_ANNOTATION = "sandbox.muster.dev/run-for"
STOP_AFTER_ANNOTATION = "sandbox.muster.dev/stop-after"
_SLEEP = re.compile(r"(?:\S*sh -c )?(?:\S*/)?sleep ([0-9]{1,9}(?:\.[0-9]{1,9})?)([smh]?)")


class JobSpec(objects.View, frozen=True):
    template: objects.PodTemplate
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class JobStatus(objects.View, frozen=True):
    succeeded: int = 0
    conditions: tuple[objects.Condition, ...] = ()


class Job(objects.Object, frozen=True):
    spec: JobSpec = JobSpec(objects.PodTemplate())
    status: JobStatus = JobStatus()


_KINDS = {name: kind.view for name, kind in kinds.BY_NAME.items() if kind not in kinds.OWNERS}
_KINDS["Job"] = Job
_CLUSTER_KINDS = {name for name, kind in kinds.BY_NAME.items() if not kind.namespaced}
# Other batch systems have kinds of the same names.
_GROUPS = {kind.name: names.GROUP for kind in kinds.OURS} | {"Job": "batch"}
_QUEUE_PARTS: dict[str, type[msgspec.Struct]] = {
    "perUser": crds.UserLimits,
    "fairShare": crds.FairShare,
    "budget": crds.Budget,
    "shortJobs": crds.ShortJobs,
}


class Manifests:
    """An object in a later file takes the place of its namesake in an earlier one."""

    def __init__(self, paths: Iterable[Path], start: float) -> None:
        self._created = format_time(start)
        self._views: dict[type[objects.Object], dict[str, Any]] = defaultdict(dict)
        self.places: dict[str, str] = {}  # the file, line and name of each object, by uid
        self.in_order: dict[tuple[str, str], objects.Object] = {}
        self.ignored: Counter[str] = Counter()
        self.with_dra: set[str] = set()  # the kinds of DRA, and the work that uses it
        for path in paths:
            for document in read_documents(path):
                self._add(document, f"{path}, line {document.line}")

    def of(self, view: type[V]) -> dict[str, V]:
        return self._views[view]

    def _add(self, document: Document, place: str) -> None:
        kind = document["kind"]
        group = str(document.get("apiVersion", "")).partition("/")[0]
        for known in _KINDS.keys() - {kind}:
            if kind.lower().strip(" .") in (known.lower(), f"{known.lower()}s"):
                raise InputError(f"{place}: the kind {kind!r} is written {known}")
        if kind not in _KINDS or group not in ("", _GROUPS.get(kind, group)):
            self.ignored[f"{kind}.{group}" if kind in _KINDS else kind] += 1
            return
        if kinds.BY_NAME[kind] in kinds.DEVICES:
            self.with_dra.add(f"each {kind}")
            return
        try:
            view = msgspec.convert(document, _KINDS[kind])
            view = replace(view, metadata=self._identified(kind, view.metadata))
            place = f"{place}: {kind} {view.metadata.name}"
            view = _completed(view, document)
            _check(view, document)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        if (plain := _without_dra(view)) != view:
            self.with_dra.add(f"{kind} {view.metadata.name}")
        view, key = plain, view.metadata.key
        self._views[type(view)][key] = self.in_order[kind, key] = view
        self.places[view.metadata.uid] = place

    def _identified(self, kind: str, metadata: objects.Metadata) -> objects.Metadata:
        if not (metadata.name or metadata.generate_name):
            raise ValueError(f"this {kind} has no metadata.name")
        name = metadata.name or f"{metadata.generate_name}{len(self.places)}"
        namespace = "" if kind in _CLUSTER_KINDS else metadata.namespace or "default"
        if "/" in name + namespace:
            raise ValueError("a name or namespace may not contain /")
        named = replace(metadata, name=name, namespace=namespace)
        # As after `kubectl apply`, an edited object is still the one that owns its pods.
        old = self.in_order.get((kind, named.key))
        before = old.metadata if old else objects.Metadata(uid=f"uid-{len(self.places)}")
        created = metadata.creation_timestamp or before.creation_timestamp or self._created
        parse_time(created)
        return replace(named, uid=metadata.uid or before.uid, creation_timestamp=created)


def _without_dra(view: objects.Object) -> objects.Object:
    if isinstance(view, Job):
        return replace(view, spec=replace(view.spec, template=without_dra(view.spec.template)))
    return without_dra(view)


def _completed(view: objects.Object, document: Document) -> objects.Object:
    if isinstance(view, objects.Node):
        capacity = {"allocatable": document.get("status", {}).get("capacity", {})}
        status = view.status
        amounts = status.allocatable or msgspec.convert(capacity, objects.NodeStatus).allocatable
        if not amounts:
            raise ValueError('it has no status.allocatable, such as {cpu: "8", memory: 32Gi}')
        labels = {"kubernetes.io/hostname": view.metadata.name} | view.metadata.labels
        return replace(
            view,
            metadata=replace(view.metadata, labels=labels),
            status=objects.NodeStatus({"pods": 110, **amounts}),
        )
    if document["kind"] == kinds.NAMESPACE.name:
        labels = view.metadata.labels | {names.NAMESPACE_NAME_LABEL: view.metadata.name}
        return replace(view, metadata=replace(view.metadata, labels=labels))
    if isinstance(view, objects.Pod):
        return _with_run_time(view, document)
    if isinstance(view, Job):
        template = _with_run_time(view.spec.template, document.get("spec", {}).get("template", {}))
        return replace(view, spec=replace(view.spec, template=template))
    return view


def _with_run_time(pod: V, document: dict[str, Any]) -> V:
    """A `sleep N` command says how long the pod really runs, as it does in the sandbox."""
    containers = document.get("spec", {}).get("containers")
    if not containers:
        raise ValueError("its pod has no containers")
    words = [
        word
        for field in ("command", "args")
        for word in msgspec.convert(containers[0].get(field, []), list[str | float])
    ]
    if not (sleep := _SLEEP.fullmatch(" ".join(map(str, words)).strip())):
        return pod
    annotations = {RUN_FOR_ANNOTATION: sleep[1] + (sleep[2] or "s")} | pod.metadata.annotations
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))


def _check(view: objects.Object, document: Document) -> None:
    if isinstance(view, crds.Flavor | crds.Queue | crds.PodGroup | crds.Reservation):
        check_fields("spec", document.get("spec", {}), type(view.spec))
    check_fleet(view, document)
    match view:
        case objects.Node():
            parse_resources(view.status.allocatable)
        case crds.Queue():
            _check_people(view.spec, document.get("spec", {}))
            QueuePolicy.of(view.spec, crds.QueueSpec())
            if view.spec.weight is not None and view.spec.weight <= 0:
                raise ValueError("spec.weight must be above 0")
            _check_int32("maxRunningApplications", view.spec.max_running_applications)
        case objects.PriorityClass():
            _check_int32("value", view.value, -(2**31))
        case crds.PodGroup():
            parse_duration(view.spec.timeout)
            _check_count("minMember", view.spec.minimum, 1)
            _check_times(view.status.admitted_at, view.status.started_at, view.status.retry_at)
        case crds.Reservation():
            parse_duration(view.spec.ttl)
            _check_count("replicas", view.spec.replicas, 0)
            _check_times(view.spec.start_time, view.status.available_at)
            effective_requests(view.spec.template.spec)
        case objects.Pod():
            _check_pod(view)
            _check_times(view.status.start_time)
        case Job():
            _check_pod(view.spec.template)
            if min(view.spec.parallelism, view.spec.completions or 0) < 0:
                raise ValueError("parallelism and completions may not be negative")


def _check_people(spec: crds.QueueSpec, given: dict[str, Any]) -> None:
    for field, view in _QUEUE_PARTS.items():
        check_fields(f"spec.{field}", given.get(field, {}), view)
    for index, entry in enumerate(given.get("users", ())):
        check_fields(f"spec.users[{index}]", entry, crds.UserLimits)
        if not entry.get("name"):
            raise ValueError(f"spec.users[{index}] has no name")
    for limits in filter(None, (spec.per_user, *(spec.users or ()))):
        _check_int32("maxRunningApplications", limits.max_running_applications)
    lengths = {
        "fairShare.halfLife": spec.fair_share.half_life if spec.fair_share else None,
        "maxDuration": spec.max_duration,
    }
    for field, length in lengths.items():
        if length and not parse_duration(length):
            raise ValueError(f"spec.{field} must be above 0")


def _check_pod(pod: objects.Pod | objects.PodTemplate) -> None:
    effective_requests(pod.spec)
    if not (isinstance(pod, objects.Pod) and pod.status.phase in ("Succeeded", "Failed")):
        check_pod_marks(pod)
    for key in (names.DURATION_ANNOTATION, RUN_FOR_ANNOTATION, STOP_AFTER_ANNOTATION):
        parse_duration(pod.metadata.annotations.get(key, "0"))
    _check_int32("activeDeadlineSeconds", pod.spec.active_deadline_seconds)
    _check_int32("terminationGracePeriodSeconds", pod.spec.termination_grace_period_seconds)
    _check_int32("priority", pod.spec.priority, -(2**31))


def _check_int32(field: str, number: int | None, least: int = 0) -> None:
    if not least <= (number or 0) < 2**31:
        raise ValueError(f"{field} must be from {least:,} to {2**31 - 1:,}")


def _check_count(field: str, count: int, least: int) -> None:
    if not least <= count <= names.MAX_MEMBERS:
        raise ValueError(f"{field} is {count}; it must be from {least} to {names.MAX_MEMBERS:,}")


def _check_times(*texts: str | None) -> None:
    for text in filter(None, texts):
        try:
            parse_time(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a time such as 2027-01-04T09:00:00Z") from None
