"""The few fields of a pod that admission reads, and a draft that turns edits into a patch."""

from dataclasses import dataclass
from typing import Any

import jsonpatch

from muster.api.objects import Metadata, Named, Object, View


class Spec(View, frozen=True):
    scheduling_gates: tuple[Named, ...] = ()
    node_name: str = ""
    scheduler_name: str = ""
    priority_class_name: str = ""
    resource_claims: tuple[Named, ...] = ()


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

    def patch(self) -> list[dict[str, Any]]:
        return list(jsonpatch.make_patch(Draft.of(self.pod)._document(), self._document()))

    def _document(self) -> dict[str, Any]:
        # An empty field may be absent from the pod, so it has to be added whole.
        metadata = {"labels": self.labels, "annotations": self.annotations}
        gates = [{"name": name} for name in self.gates]
        spec = {"schedulingGates": gates, "schedulerName": self.scheduler_name}
        return {
            "metadata": {field: marks for field, marks in metadata.items() if marks},
            "spec": {field: value for field, value in spec.items() if value},
        }
