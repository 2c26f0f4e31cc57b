"""The stored objects that a resource is judged against."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

import msgspec

from muster.api import names
from muster.api.crds import Queue, QueueSpec
from muster.api.objects import Object
from muster.kube.client import ApiError, Client, api_path

T = TypeVar("T", bound=Object)

FindQueue = Callable[[str], Awaitable[Queue | None]]
FindObject = Callable[[str], Awaitable[Object | None]]

# A warning is not worth failing the request for, as the API server's own timeout would.
PATIENCE = 2.0


@dataclass(frozen=True)
class Stored:
    queue: FindQueue
    namespace: FindObject
    flavor: FindObject
    queue_defaults: QueueSpec
    namespace_queues: bool = False  # whether YuniKorn's annotations describe implicit queues

    @classmethod
    def live(cls, client: Client, queue_defaults: QueueSpec, namespace_queues: bool) -> Self:
        """A cache would miss the Queue that the same `kubectl apply` has just written."""
        return cls(
            partial(_fetch, client, names.API_VERSION, "queues", Queue),
            partial(_fetch, client, "v1", "namespaces", Object),
            partial(_fetch, client, names.API_VERSION, "flavors", Object),
            queue_defaults,
            namespace_queues,
        )


async def _fetch(client: Client, version: str, plural: str, view: type[T], name: str) -> T | None:
    try:
        body = await client.request("GET", api_path(version, plural, name=name))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return msgspec.json.decode(body, type=view)
