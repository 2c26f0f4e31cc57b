"""A kind of Kubernetes' own, whose version depends on the release and on the API server's flags."""

import asyncio
import logging

from muster.controller.dialects.source import Source
from muster.kube.client import ApiError

log = logging.getLogger(__name__)

_RETRY = 2.0


class BuiltInSource(Source):
    interval = 60.0  # discovery cannot be watched

    async def _discover(self) -> None:
        while True:
            try:
                self._serve(await self._newest_version())
            except ApiError as error:
                log.warning("cannot discover %s: %s", self.kind.group, error.message)
                await asyncio.sleep(max(_RETRY, error.retry_after))
            else:
                await asyncio.sleep(self.interval)

    async def _newest_version(self) -> str:
        """Each version shows the same objects, so one is enough."""
        path = f"/apis/{self.kind.group}"
        served = {entry["version"] for entry in (await self._client.get(path))["versions"]}
        for version in filter(served.__contains__, self.kind.built_in):
            resources = (await self._client.get(f"{path}/{version}"))["resources"]
            if any(resource["name"] == self.kind.plural for resource in resources):
                return version
        return ""
