"""The few fields of a pod that admission reads, and a draft that turns edits into a patch."""

from dataclasses import dataclass
from typing import Any

from muster.api.objects import Metadata, Named, Object, View

DEFAULT_SCHEDULER = "default-scheduler"


class WorkloadRef(View, frozen=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class SchedulingGroup(View, frozen=True):
    pod_group_name: str = ""


class Spec(View, frozen=True):
    scheduling_gates: tuple[Named, ...] = ()
    node_name: str = ""
    scheduler_name: str = ""
    priority_class_name: str = ""
    workload_ref: WorkloadRef | None = None  # Kubernetes 1.35
    scheduling_group: SchedulingGroup | None = None  # from 1.36


class Pod(Object, frozen=True):
    """Narrower than muster.api's view: a mutator sees pods that Kubernetes has yet to validate."""

    metadata: Metadata
    spec: Spec

    @property
    def gates(self) -> list[str]:
        return [gate.name for gate in self.spec.scheduling_gates]


@dataclass(slots=True)
class Draft:
    """The editable part of a new pod. Steps change it in place and never write patch paths."""

    pod: Pod
    labels: dict[str, str]
    annotations: dict[str, str]
    gates: list[str]
    scheduler_name: str

    @classmethod
    def of(cls, pod: Pod) -> "Draft":
        labels, annotations = dict(pod.metadata.labels), dict(pod.metadata.annotations)
        return cls(pod, labels, annotations, pod.gates, pod.spec.scheduler_name)

    def patch(self, sent: Pod) -> list[dict[str, Any]]:
        """Written out, because a general JSON diff took half the time of a review."""
        metadata, spec = sent.metadata, sent.spec
        patch = [
            *map_edits("/metadata/labels", metadata.labels, self.labels),
            *map_edits("/metadata/annotations", metadata.annotations, self.annotations),
        ]
        if self.gates != sent.gates:
            patch.append(put("/spec/schedulingGates", [{"name": name} for name in self.gates]))
        if self.scheduler_name != spec.scheduler_name:
            patch.append(put("/spec/schedulerName", self.scheduler_name))
        return patch


def map_edits(path: str, old: dict[str, str], new: dict[str, str]) -> list[dict[str, Any]]:
    if old == new:
        return []
    if not old:  # the field may be absent from the pod, so it has to be added whole
        return [put(path, new)]
    if not new:
        return [{"op": "remove", "path": path}]
    removed = [{"op": "remove", "path": _below(path, key)} for key in old if key not in new]
    changed = (key for key, value in new.items() if old.get(key) != value)
    return [*removed, *(put(_below(path, key), new[key]) for key in changed)]


def put(path: str, value: object) -> dict[str, Any]:
    return {"op": "add", "path": path, "value": value}  # "add" also replaces


def _below(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
