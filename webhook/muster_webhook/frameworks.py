"""The labels by which a framework marks the pods of one run."""

from collections.abc import Mapping
from typing import NamedTuple


class Run(NamedTuple):
    name: str
    identity: str


class _Framework(NamedTuple):
    name_label: str
    required: Mapping[str, str | None] = {}  # None: any value
    distinguishing: tuple[str, ...] = ()


# Workflow engines come last, since they may pass their labels on to a job that they launch.
_FRAMEWORKS = (
    _Framework("ray.io/originated-from-cr-name", {"ray.io/originated-from-crd": "RayJob"}),
    _Framework("ray.io/cluster"),
    _Framework("jobset.sigs.k8s.io/jobset-name", {}, ("jobset.sigs.k8s.io/jobset-uid",)),
    _Framework("training.kubeflow.org/job-name", {}, ("training.kubeflow.org/operator-name",)),
    _Framework("app", {"type": "flink-native-kubernetes"}),
    _Framework("workflows.argoproj.io/workflow"),
    _Framework("dag_id", {"run_id": None}, ("run_id",)),
)


def find_run(labels: Mapping[str, str]) -> Run | None:
    for key, required, distinguishing in _FRAMEWORKS:
        if labels.get(key) and all(
            labels.get(other) and value in (None, labels[other])
            for other, value in required.items()
        ):
            parts = (key, labels[key], *(labels.get(other, "") for other in distinguishing))
            return Run(labels[key], "\n".join(parts))
    return None
