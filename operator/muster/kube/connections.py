"""Keeps connections to the API server open, so that a gang's writes wait for no handshake.

Each write in flight needs its own connection, and a TLS handshake can cost more than the write.
"""

import asyncio
import contextlib

from muster.kube.client import KEEP_ALIVE, ApiError, Client

_RENEW_EVERY = KEEP_ALIVE - 10
# Handshakes hold up the loop, so a few are made at a time.
_NEW_AT_ONCE = 16
_BETWEEN_NEW = 0.5


async def keep_open(client: Client, count: int) -> None:
    """Run until cancelled."""

    async def use_one() -> None:
        with contextlib.suppress(ApiError):  # the watches report an API server that is away
            await client.request("GET", "/version")

    opened = 0
    while True:
        await asyncio.sleep(_BETWEEN_NEW if opened < count else _RENEW_EVERY)
        opened = min(opened + _NEW_AT_ONCE, count)
        await asyncio.gather(*(use_one() for _ in range(opened)))
