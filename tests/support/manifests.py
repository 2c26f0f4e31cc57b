"""Builders for the objects that tests submit. Each returns a plain manifest."""

from collections.abc import Mapping, Sequence
from typing import Any

Manifest = dict[str, Any]
Amount = str | int | float | None
Strings = Mapping[str, str]

API_VERSION = "muster.dev/v1alpha1"
GPU = "nvidia.com/gpu"
IMAGE = "busybox"
MODEL, RACK, BLOCK = "example.com/model", "example.com/rack", "example.com/block"


def resources(cpu: Amount = None, memory: Amount = None, gpu: Amount = None) -> dict[str, str]:
    amounts = {"cpu": cpu, "memory": memory, GPU: gpu}
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def pod_template(
    *,
    cpu: Amount = None,
    memory: Amount = None,
    gpu: Amount = None,
    queue: str | None = None,
    group: str | None = None,
    role: str | None = None,
    reservation: str | None = None,
    run_for: float | None = None,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    **spec: Any,
) -> Manifest:
    """A one-container template. Other keywords are PodSpec fields, such as `nodeSelector`."""
    ours = {"queue": queue, "pod-group": group, "role": role, "reservation": reservation}
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["sleep", "infinity" if run_for is None else str(run_for)],
        # Kubernetes wants a limit for every extended resource.
        "resources": {"requests": resources(cpu, memory, gpu), "limits": resources(gpu=gpu)},
    }
    return {
        "metadata": {
            "labels": {f"muster.dev/{key}": value for key, value in ours.items() if value}
            | dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {"restartPolicy": "Never", "containers": [container], **spec},
    }


def lasting(seconds: int, **annotations: str) -> Manifest:
    """Keywords for `pod_template` that declare a duration."""
    return {"annotations": {"muster.dev/duration": f"{seconds}s", **annotations}}


def by(user: str) -> Manifest:
    """Keywords for `pod_template`, for a pod as the webhook leaves it."""
    return {"annotations": {"muster.dev/user": user} if user else {}}


def pod(name: str, *, namespace: str | None = None, **template: Any) -> Manifest:
    """A bare pod. Keywords are those of `pod_template`."""
    built = pod_template(**template)
    built["metadata"] |= _metadata(name, namespace)
    return {"apiVersion": "v1", "kind": "Pod", **built}


def job(name: str, pods: int = 1, *, namespace: str | None = None, **template: Any) -> Manifest:
    """A Job that runs `pods` pods at once. Keywords are those of `pod_template`."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": _metadata(name, namespace),
        "spec": {"parallelism": pods, "completions": pods, "template": pod_template(**template)},
    }


def queue(name: str, **spec: Any) -> Manifest:
    """Keywords are spec fields: `queue("vision", max={"cpu": "4"})`."""
    return _custom("Queue", name, None, spec)


def flavor(name: str, **spec: Any) -> Manifest:
    """Of the nodes whose MODEL label is its name, unless `nodeSelector` says otherwise."""
    return _custom("Flavor", name, None, {"nodeSelector": {MODEL: name}, **spec})


def pod_group(
    name: str, min_member: int | None = None, *, namespace: str | None = None, **spec: Any
) -> Manifest:
    """Keywords are spec fields: `pod_group("train", 4, queue="vision")`."""
    if min_member is not None:
        spec["minMember"] = min_member
    return _custom("PodGroup", name, namespace, spec)


def reservation(
    name: str,
    replicas: int = 1,
    *,
    cpu: Amount = None,
    memory: Amount = None,
    gpu: Amount = None,
    namespace: str | None = None,
    **spec: Any,
) -> Manifest:
    """Other keywords are spec fields; `template=pod_template(...)` replaces the default one."""
    template = {"spec": pod_template(cpu=cpu, memory=memory, gpu=gpu)["spec"]}
    spec = {"replicas": replicas, "template": template, **spec}
    return _custom("Reservation", name, namespace, spec)


def node(
    name: str,
    allocatable: Strings,
    labels: Strings | None = None,
    taints: Sequence[Strings] = (),
) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": dict(labels or {})},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": dict(allocatable)},
    }


def container(name: str, cpu: Amount = None, **fields: Any) -> Manifest:
    return {"name": name, "image": IMAGE, "resources": {"requests": resources(cpu)}, **fields}


def daemon_set(name: str, **template: Any) -> Manifest:
    """Its pods have the label `app=NAME`. Keywords are those of `pod_template`."""
    built = pod_template(labels={"app": name}, restartPolicy="Always", **template)
    spec = {"selector": {"matchLabels": {"app": name}}, "template": built}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec}


def priority_class(name: str, value: int, **fields: Any) -> Manifest:
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**header, "metadata": {"name": name}, "value": value, **fields}


def runtime_class(name: str, overhead: Strings) -> Manifest:
    header = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}}
    return {**header, "handler": name, "overhead": {"podFixed": dict(overhead)}}


def requirement(key: str, operator: str, *values: str) -> Manifest:
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms: Manifest) -> Manifest:
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def _custom(kind: str, name: str, namespace: str | None, spec: Manifest) -> Manifest:
    metadata = _metadata(name, namespace)
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def _metadata(name: str, namespace: str | None) -> dict[str, str]:
    return {"name": name, "namespace": namespace} if namespace else {"name": name}
