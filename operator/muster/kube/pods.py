"""The writes that Muster makes to pods. Each names the uid, so a re-created pod is left alone."""

import re
from typing import Protocol

from muster.api import names
from muster.kube.client import METADATA_ONLY, STRATEGIC, ApiError, Body, Client, api_path

_OTHER_UID = re.compile(r"metadata\.uid:|UID in (the )?precondition")
# Otherwise the API server searches the whole patched pod for unknown fields, to warn of them.
_TRUSTED = "?fieldValidation=Ignore"
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


class Identified(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


def is_gone(error: ApiError) -> bool:
    """Whether the object no longer exists, or its name now belongs to another."""
    return error.status == 404 or (
        error.status in (409, 422) and bool(_OTHER_UID.search(error.message))
    )


async def lift_gate(
    client: Client, pod: Identified, annotations: dict[str, str], spec: Body | None = None
) -> None:
    """`spec` is what else changes with it."""
    metadata: Body = {"uid": pod.uid} | ({"annotations": annotations} if annotations else {})
    gates = [{"name": names.GATE, "$patch": "delete"}]
    await _patch(
        client, pod, "", {"metadata": metadata, "spec": {"schedulingGates": gates, **(spec or {})}}
    )


async def annotate(client: Client, pod: Identified, annotations: dict[str, str]) -> None:
    await _patch(client, pod, "", {"metadata": {"uid": pod.uid, "annotations": annotations}})


async def patch_status(client: Client, pod: Identified, status: Body) -> None:
    await _patch(client, pod, "status", {"metadata": {"uid": pod.uid}, "status": status})


async def evict(client: Client, pod: Identified) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    await client.request("POST", _path(pod, "eviction"), eviction)


async def delete_soon(client: Client, pod: Identified, grace: float, message: str) -> None:
    """Past any disruption budget. It is marked as an eviction would, for a Job's failure policy."""
    mark = {"type": "DisruptionTarget", "status": "True", "reason": names.DEADLINE_REASON}
    await patch_status(client, pod, {"conditions": [mark | {"message": message}]})
    # With no grace at all, the pod would vanish before its kubelet has stopped it.
    options = {"gracePeriodSeconds": max(int(grace), 1), "preconditions": {"uid": pod.uid}}
    await client.request("DELETE", _path(pod), options, accept=METADATA_ONLY)


async def delete_now(client: Client, pod: Identified) -> None:
    options: Body = {"gracePeriodSeconds": 0} | (
        {"preconditions": {"uid": pod.uid}} if pod.uid else {}
    )
    await client.request("DELETE", _path(pod), options, accept=METADATA_ONLY)


async def delete_uncounted(client: Client, pod: Identified) -> None:
    """As the Job controller deletes the pods of a suspended Job, which are no failures."""
    metadata = {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [_JOB_TRACKING]}
    await _patch(client, pod, "", {"metadata": metadata})
    await delete_now(client, pod)


async def _patch(client: Client, pod: Identified, subresource: str, body: Body) -> None:
    path = _path(pod, subresource) + _TRUSTED
    await client.request("PATCH", path, body, content_type=STRATEGIC, accept=METADATA_ONLY)


def _path(pod: Identified, subresource: str = "") -> str:
    return api_path("v1", "pods", pod.namespace, pod.name, subresource)
