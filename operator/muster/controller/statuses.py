"""Writes the status of Muster's own kinds when it differs from what is stored."""

import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from muster.api import crds, names
from muster.api.duration import format_time
from muster.api.objects import Condition
from muster.engine.model.decisions import Ref
from muster.kube.client import JSON_PATCH, METADATA_ONLY, Body, Client, api_path

Status = crds.FlavorStatus | crds.QueueStatus | crds.PodGroupStatus | crds.ReservationStatus

# Counts that printer columns and the scale subresource expect even when they are zero.
_ALWAYS: dict[str, Body] = {
    "Flavor": {"nodes": 0},
    "Queue": {"waitingPods": 0, "runningPods": 0, "used": {}, "borrowed": {}},
    "PodGroup": {"members": 0, "bound": 0},
    "Reservation": {"reserved": 0, "claimed": 0},
}


def resource_path(ref: Ref, subresource: str = "") -> str:
    plural = f"{ref.kind.lower()}s"
    return api_path(names.API_VERSION, plural, ref.namespace, ref.name, subresource)


class Statuses:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.stored: dict[Ref, Status] = {}

    def differs(self, ref: Ref, status: Status) -> bool:
        return ref in self.stored and self._dated(ref, status) != self.stored[ref]

    async def write(self, ref: Ref, current: Callable[[], Status | None]) -> None:
        """The status is taken only now, so a write that has queued is never stale."""
        status = current()
        if status is None or not self.differs(ref, status):
            return
        status = self._dated(ref, status)
        body = _ALWAYS[ref.kind] | msgspec.to_builtins(status)
        body["conditions"] = [{"message": ""} | condition for condition in body["conditions"]]
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": ref.uid},
            {"op": "add", "path": "/status", "value": body},
        ]
        await self._client.request(
            "PATCH",
            resource_path(ref, "status"),
            patch,
            content_type=JSON_PATCH,
            accept=METADATA_ONLY,
        )
        if ref in self.stored:
            self.stored[ref] = status

    def _dated(self, ref: Ref, status: Status) -> Status:
        before = {(c.type, c.status): c.last_transition_time for c in self.stored[ref].conditions}

        def dated(condition: Condition) -> Condition:
            since = before.get((condition.type, condition.status)) or format_time(time.time())
            return replace(condition, last_transition_time=since)

        return replace(status, conditions=tuple(map(dated, status.conditions)))
