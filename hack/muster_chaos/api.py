"""API calls that outlast an outage of the API server or the webhook."""

import asyncio
import time
from collections.abc import Callable

import msgspec

from muster.kube.client import ApiError, Body, Client, api_path

PATIENCE = 120.0
_VERSIONS = {
    "Queue": "muster.dev/v1alpha1",
    "PodGroup": "muster.dev/v1alpha1",
    "Reservation": "muster.dev/v1alpha1",
    "ReplicaSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "Lease": "coordination.k8s.io/v1",
}


class ChaosError(Exception):
    """The run cannot go on."""


def path(kind: str, namespace: str = "", name: str = "") -> str:
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return api_path(_VERSIONS.get(kind, "v1"), plural, namespace, name)


def header(kind: str, name: str, body: Body) -> Body:
    metadata = body.get("metadata", {}) | {"name": name}
    return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata}


async def until(done: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
    deadline = time.monotonic() + timeout
    while not done():
        if time.monotonic() > deadline:
            raise ChaosError(f"waited {timeout:g} s for {what}")
        await asyncio.sleep(0.1)


class Api:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def create(self, kind: str, namespace: str, name: str, body: Body) -> None:
        # A conflict means that an earlier attempt got through.
        await self._call(
            "POST", path(kind, namespace), body | header(kind, name, body), harmless=409
        )

    async def delete(self, kind: str, namespace: str, name: str, *, force: bool = False) -> None:
        options = {"propagationPolicy": "Background"} | ({"gracePeriodSeconds": 0} if force else {})
        await self._call("DELETE", path(kind, namespace, name), options, harmless=404)

    async def get(self, kind: str, namespace: str, name: str) -> Body:
        """The object, or an empty dict if there is none."""
        return await self._call("GET", path(kind, namespace, name), None, harmless=404)

    async def _call(self, method: str, url: str, body: object, harmless: int) -> Body:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return msgspec.json.decode(await self.client.request(method, url, body), type=Body)
            except ApiError as error:
                if error.status == harmless:
                    return {}
                # An API server that is starting, and a new namespace, both answer 403.
                if not (error.transient or error.status == 403) or time.monotonic() > deadline:
                    raise ChaosError(f"{method} {url}: {error.message}") from error
            await asyncio.sleep(0.5)
