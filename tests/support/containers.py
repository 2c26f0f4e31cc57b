"""Pods that really run, for the cluster of `hack/real-nodes`."""

from pathlib import Path
from typing import Any

from muster_real_nodes.images import PYTHON
from support import manifests
from support.cluster import Cluster
from support.manifests import Manifest

# A container's first process ignores SIGTERM unless it asks for it.
SERVE = "trap 'exit 143' TERM; sleep infinity & wait"
PROGRAMS = Path(__file__).parents[1] / "real_nodes" / "programs"


def running(script: str = SERVE, image: str = PYTHON, **container: Any) -> Any:
    """Makes a pod, or whatever has a template, run this shell script."""

    def rewrite(manifest: Manifest) -> Manifest:
        spec = manifest["spec"].get("template", manifest)["spec"]
        fields = {
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script],
        }
        spec["containers"][0] |= fields | container
        return manifest

    return rewrite


def real_pod(name: str, script: str = SERVE, **template: Any) -> Manifest:
    return running(script)(manifests.pod(name, **template))


def real_job(name: str, pods: int, script: str = SERVE, **template: Any) -> Manifest:
    return running(script)(manifests.job(name, pods, **template))


def on(node: str) -> Manifest:
    """Keywords for `pod_template`."""
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def logs(cluster: Cluster, pod: str, namespace: str | None = None) -> str:
    return cluster.request("GET", f"{cluster.path('Pod', pod, namespace)}/log")


def wait_complete(cluster: Cluster, job: str, timeout: float) -> None:
    def is_complete() -> bool:
        status = cluster.get("Job", job)["status"]
        kinds = {entry["type"] for entry in status.get("conditions", ())}
        if "Failed" in kinds:
            raise RuntimeError(f"Job {job} failed: {status}")
        return "Complete" in kinds

    cluster.eventually(is_complete, timeout, what=f"Job {job} to complete")


def setbacks(cluster: Cluster) -> list[str]:
    """The Events that tell of a pod which did not get its room at the first try."""
    return [
        f"{event['involvedObject']['name']}: {event['message']}"
        for event in cluster.list("Event")
        if event["reason"] in ("FailedScheduling", "PlaceLost", "OutOfcpu", "RejectedByNode")
    ]
