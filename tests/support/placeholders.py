"""Muster's placeholders, and the pods that an autoscaler would add nodes for."""

from support.cluster import Cluster, condition
from support.manifests import Manifest

PLACEHOLDER = "muster.dev/placeholder"


def placeholders(cluster: Cluster, owner: str | None = None) -> list[Manifest]:
    return [
        pod
        for pod in cluster.list("Pod", labels=PLACEHOLDER)
        if owner in (None, pod["metadata"]["ownerReferences"][0]["name"])
    ]


def wait_held(cluster: Cluster, count: int, owner: str | None = None) -> list[Manifest]:
    """Wait until there are exactly `count` placeholders, all on nodes."""
    found: list[Manifest] = []

    def are_bound() -> bool:
        found[:] = placeholders(cluster, owner)
        return ["nodeName" in pod["spec"] for pod in found] == [True] * count

    cluster.eventually(are_bound, what=f"exactly {count} placeholders, all bound")
    return found


def unschedulable(cluster: Cluster) -> list[Manifest]:
    return [
        pod
        for pod in cluster.list("Pod")
        if condition(pod, "PodScheduled").get("reason") == "Unschedulable"
    ]


def wait_demand(cluster: Cluster, count: int) -> list[Manifest]:
    """Wait until an autoscaler would see exactly `count` pods."""

    def seen() -> list[Manifest] | None:
        pods = unschedulable(cluster)
        return pods if len(pods) == count else None

    return cluster.eventually(seen, what=f"exactly {count} Unschedulable pods")
