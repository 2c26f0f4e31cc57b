"""What other webhooks add to a placeholder. Its place counts that already, so it asks for less."""

import asyncio
from collections import Counter, OrderedDict

import msgspec
from msgspec.structs import replace

from muster.api import objects
from muster.api.quantity import Resources
from muster.api.requests import effective_requests
from muster.engine.model.decisions import Hold
from muster.kube.client import Body, Client, api_path

_REMEMBERED = 1000


class Sidecars:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: OrderedDict[tuple[str, str], asyncio.Task[Resources]] = OrderedDict()

    async def added_to(self, hold: Hold, manifest: Body) -> Resources:
        """One dry run answers for all the placeholders of a role."""
        key = (hold.group.uid, hold.role)
        if (task := self._known.get(key)) is None:
            task = self._known[key] = asyncio.create_task(self._try(hold, manifest))
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        try:
            return await task
        except Exception:
            self._known.pop(key, None)
            raise

    async def _try(self, hold: Hold, manifest: Body) -> Resources:
        path = api_path("v1", "pods", hold.pod.namespace)
        admitted = await self._client.create(path, manifest, {"dryRun": "All"})
        spec = msgspec.convert(admitted["spec"], objects.PodSpec)
        name = manifest["spec"]["containers"][0]["name"]
        own = tuple(container for container in spec.containers if container.name == name)
        alone = replace(spec, containers=own, init_containers=(), overhead={})
        return Counter(effective_requests(spec)) - Counter(effective_requests(alone))
