"""The kubelet's writes, which wait out an API server that is down or busy."""

import asyncio
import logging

from muster.kube.client import JSON, STRATEGIC, ApiError, Body, Client

log = logging.getLogger(__name__)

_CONCURRENCY = 32
_RETRY_AFTER = 0.5


class Writer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._slots = asyncio.Semaphore(_CONCURRENCY)

    async def send(self, method: str, path: str, body: Body) -> bytes | None:
        """Return the answer, or None if the write was refused for good."""
        content_type = STRATEGIC if method == "PATCH" else JSON
        async with self._slots:
            while True:
                try:
                    return await self._client.request(method, path, body, content_type=content_type)
                except ApiError as error:
                    if not error.transient:
                        # An object that is gone or has changed is routine: the watch will tell.
                        if error.status not in (404, 409):
                            log.warning("%s %s: %s", method, path, error.message)
                        return None
                    await asyncio.sleep(error.retry_after or _RETRY_AFTER)
