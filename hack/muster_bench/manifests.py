"""The objects that the scenarios create."""

import re

from muster.api import names
from muster.kube.client import Body
from muster_bench.workload import Size
from muster_sandbox.kubelet.machine import default_labels, ready_condition

GPU = "nvidia.com/gpu"
SMALL = Size(100, 128)
WORKER = Size(64_000, 262_144)
_MODEL_LABEL = "nvidia.com/gpu.product"


def node(name: str, size: Size = WORKER) -> Body:
    # Complete from the start, which spares the sandbox's kubelet a write.
    labels = default_labels(name) | ({_MODEL_LABEL: size.models[0]} if size.models else {})
    status = {"capacity": _amounts(size) | {"pods": "110"}, "conditions": [ready_condition()]}
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def pod(name: str, queue: str, size: Size = SMALL, group: str = "") -> Body:
    labels = {names.QUEUE_LABEL: queue} | ({names.POD_GROUP_LABEL: group} if group else {})
    resources = {"requests": _amounts(size)} | ({"limits": {GPU: size.gpus}} if size.gpus else {})
    spec: Body = {
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "busybox", "resources": resources}],
    }
    if size.models:
        accepted = {"key": _MODEL_LABEL, "operator": "In", "values": size.models}
        required = {"nodeSelectorTerms": [{"matchExpressions": [accepted]}]}
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
    return {"metadata": {"name": name, "labels": labels}, "spec": spec}


def flavored_pod(name: str, queue: str, size: Size) -> Body:
    """It names the models that it accepts as Flavors, and has no affinity."""
    body = pod(name, queue, size._replace(models=()))
    if flavors := dict.fromkeys(map(flavor_name, size.models)):
        body["metadata"]["annotations"] = {names.FLAVORS_ANNOTATION: ",".join(flavors)}
    return body


def flavor_name(model: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", model.lower())


def flavor_spec(model: str) -> Body:
    return {"nodeSelector": {_MODEL_LABEL: model}}


def resource(kind: str, name: str, spec: Body) -> Body:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _amounts(size: Size) -> dict[str, str]:
    amounts = {"cpu": f"{size.cpu_milli}m", "memory": f"{size.memory_mib}Mi"}
    return amounts | ({GPU: str(size.gpus)} if size.gpus else {})
