"""Removes what a test made, however it made it, so that the next test starts clean."""

import contextlib

from support.rest import NotFoundError, Rest
from support.sandbox import HAS_DRA
from support.waiting import eventually

_CLUSTER_KINDS = (
    "Namespace",
    "Node",
    "Queue",
    "Flavor",
    "PriorityClass",
    "RuntimeClass",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "ClusterRoleBinding",
    "ClusterRole",
    *(("DeviceClass", "ResourceSlice") if HAS_DRA else ()),
)
# Whatever makes pods goes before the pods do.
_NAMESPACED_KINDS = (
    "CronJob",
    "Job",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "Reservation",
    "PodGroup",
    "PersistentVolumeClaim",
    *(("ResourceClaimTemplate",) if HAS_DRA else ()),
)

Inventory = dict[str, set[str]]


def inventory(rest: Rest) -> Inventory:
    """The names of the cluster-scoped objects that are not on their way out."""
    return {
        kind: {
            item["metadata"]["name"]
            for item in rest.list(kind)
            if "deletionTimestamp" not in item["metadata"]
        }
        for kind in _CLUSTER_KINDS
    }


def restore(rest: Rest, before: Inventory) -> None:
    """Delete everything that is newer than `before`, and empty the default namespace."""
    added = {kind: names - before[kind] for kind, names in inventory(rest).items()}
    namespaces = added.pop("Namespace")
    # A terminating namespace takes no new pods. Its own clean-up takes seconds, so do not wait.
    for namespace in namespaces:
        rest.delete("Namespace", namespace)
    namespaces.add("default")
    for kind in _NAMESPACED_KINDS:
        for namespace in namespaces & _namespaces_with(rest, kind):
            path = rest.path(kind, namespace=namespace)
            rest.request("DELETE", path, propagationPolicy="Background")
    eventually(lambda: _remove_pods(rest, namespaces), what="the test's pods to go")
    if HAS_DRA:
        # A claim that lingers would hold the next test's device of the same name.
        eventually(lambda: _remove_claims(rest, namespaces), what="the test's claims to go")
    for kind, names in added.items():
        for name in names:
            rest.delete(kind, name)


def _namespaces_with(rest: Rest, kind: str) -> set[str]:
    return {item["metadata"]["namespace"] for item in rest.list(kind, "*")}


def _remove_pods(rest: Rest, namespaces: set[str]) -> bool:
    occupied = namespaces & _namespaces_with(rest, "Pod")
    for namespace in occupied:
        rest.request("DELETE", rest.path("Pod", namespace=namespace), gracePeriodSeconds=0)
        for pod in rest.list("Pod", namespace):
            with contextlib.suppress(NotFoundError):
                patch = {"metadata": {"finalizers": None}}
                rest.patch("Pod", pod["metadata"]["name"], patch, namespace)
    return not occupied


def _remove_claims(rest: Rest, namespaces: set[str]) -> bool:
    occupied = namespaces & _namespaces_with(rest, "ResourceClaim")
    for namespace in occupied:
        rest.request("DELETE", rest.path("ResourceClaim", namespace=namespace))
        for claim in rest.list("ResourceClaim", namespace):
            with contextlib.suppress(NotFoundError):
                patch = {"metadata": {"finalizers": None}}
                rest.patch("ResourceClaim", claim["metadata"]["name"], patch, namespace)
    return not occupied
