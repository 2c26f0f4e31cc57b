"""All that Muster has decided and stored in a cluster, in a form that two versions must share.

Messages are left out, since a new version may word them better.
"""

from support.cluster import SYSTEM_NAMESPACE, Cluster
from support.manifests import Manifest, pod

_OF_WAITING = ("phase", "queue", "position", "estimatedStart")
STATUS_FIELDS = {
    "Pod": ("phase", "startTime", "nominatedNodeName"),
    "Queue": ("used", "borrowed", "waitingPods", "runningPods", "applications"),
    "PodGroup": (
        *_OF_WAITING,
        *("minMember", "members", "bound", "succeeded", "attempts", "rollingBack", "released"),
        *("admittedAt", "startedAt", "stalledSince", "retryAt"),
    ),
    "Reservation": (*_OF_WAITING, "reserved", "claimed", "nodes", "availableAt", "expiresAt"),
}
_METADATA = ("uid", "labels", "annotations", "ownerReferences", "finalizers", "deletionTimestamp")


def snapshot(cluster: Cluster) -> dict[str, Manifest]:
    """The objects of the cluster's namespace, and all Queues, by "Kind/name"."""
    return {
        f"{kind}/{found['metadata']['name']}": _essence(found, fields)
        for kind, fields in STATUS_FIELDS.items()
        for found in cluster.list(kind)
    }


def certificate(cluster: Cluster) -> Manifest:
    secret = cluster.get("Secret", "muster-webhook-tls", SYSTEM_NAMESPACE)
    kinds = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    hooks = [hook for kind in kinds for hook in cluster.get(kind, "muster")["webhooks"]]
    bundles = {hook["clientConfig"].get("caBundle") for hook in hooks}
    return {"uid": secret["metadata"]["uid"], "data": secret["data"], "bundles": bundles}


def refresh_statuses(cluster: Cluster) -> None:
    """Make the running operator report, so that no status is merely left from the one before."""
    # Reasons are written after a delay, which this pod is the last to wait out.
    cluster.create(pod("latest", queue="no-such-queue"))
    cluster.wait_reason("latest", "QueueNotFound")
    cluster.delete("Pod", "latest", grace=0)
    cluster.settle()
    # An edit and its undoing raise the generation, so the status has to be written again.
    queues = {found["metadata"]["name"]: found["spec"] for found in cluster.list("Queue")}
    for name, spec in queues.items():
        for timeout in ("1234h", spec.get("scaleUpTimeout")):
            cluster.patch("Queue", name, {"spec": {"scaleUpTimeout": timeout}})
    for name in queues:
        cluster.wait_observed(name)


def _essence(manifest: Manifest, fields: tuple[str, ...]) -> Manifest:
    status = manifest.get("status", {})
    return {
        **{field: manifest["metadata"].get(field) for field in _METADATA},
        **{f"status.{field}": status.get(field) for field in fields},
        "spec": manifest["spec"],
        "conditions": {
            entry["type"]: (entry["status"], entry.get("reason"), entry.get("lastTransitionTime"))
            for entry in status.get("conditions", ())
            if entry["type"] != "muster.dev/InLine"  # the release does not write it
        },
    }
