"""Leader election on a Lease. It has a thread of its own, so a busy main loop cannot lose it."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import AsyncIterator

from muster.api.duration import format_time
from muster.kube.client import ApiError, Body, Client, api_path
from muster.kube.credentials import Credentials

log = logging.getLogger(__name__)

DURATION = 15  # others wait this long after the last renewal that they saw
_TRUSTED_FOR = 10.0  # the holder stops writing this long after it sent its last good renewal
_RENEW_EVERY = 2.0
_LOOK_EVERY = 1.0
_REQUEST_TIMEOUT = 3.0


class Lease:
    def __init__(self, namespace: str, name: str, identity: str) -> None:
        self._collection = api_path("coordination.k8s.io/v1", "leases", namespace)
        self._name = name
        self._path = f"{self._collection}/{name}"
        self._identity = identity
        self._trusted_until = 0.0
        self._stopping = threading.Event()
        self._seen: tuple[str, float] = ("", 0.0)  # a version, and when we first saw it
        self.holder = ""

    @property
    def held(self) -> bool:
        return time.monotonic() < self._trusted_until

    async def wait_until(self, held: bool) -> None:
        while self.held != held:
            await asyncio.sleep(0.05 if held else 0.25)

    @contextlib.asynccontextmanager
    async def campaign(self) -> AsyncIterator[None]:
        """Try for the Lease and renew it. On the way out, hand it over at once."""
        thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            await asyncio.to_thread(thread.join, 2 * _REQUEST_TIMEOUT)

    async def _run(self) -> None:
        async with Client(Credentials(), "muster-operator") as client:
            while not self._stopping.is_set():
                await self._try(client, self._identity)
                if self._trusted_until and not self.held:
                    return  # what this process knows may be stale, so it must not lead again
                self._stopping.wait(_RENEW_EVERY if self.held else _LOOK_EVERY)
            if self.held:
                await self._try(client, "")

    async def _try(self, client: Client, identity: str) -> None:
        sent = time.monotonic()
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                taken = await self._write(client, identity)
        except (ApiError, TimeoutError) as error:
            log.warning("Lease %s: %s", self._name, str(error) or "timed out")
            return
        if taken and identity and (self.held or not self._trusted_until):
            self._trusted_until = sent + _TRUSTED_FOR
        elif self._trusted_until:
            self._trusted_until = sent

    async def _write(self, client: Client, identity: str) -> bool:
        try:
            lease = await client.get(self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            lease = {"metadata": {"name": self._name}, "spec": self._spec({}, identity)}
            await client.create(self._collection, lease)
            return True
        spec, version = lease.get("spec", {}), lease["metadata"]["resourceVersion"]
        self.holder = spec.get("holderIdentity") or ""
        # Clocks differ between machines, so expiry is judged by our own.
        if version != self._seen[0]:
            self._seen = (version, time.monotonic())
        expired = time.monotonic() > self._seen[1] + spec.get("leaseDurationSeconds", DURATION)
        if self.holder not in ("", self._identity) and not (expired and identity):
            return False
        await client.replace(self._path, lease | {"spec": self._spec(spec, identity)})
        return True

    def _spec(self, old: Body, identity: str) -> Body:
        now = format_time(time.time(), "microseconds")
        spec = old | {
            "holderIdentity": identity,
            "leaseDurationSeconds": DURATION,
            "renewTime": now,
        }
        if identity and identity != old.get("holderIdentity"):
            spec |= {"acquireTime": now, "leaseTransitions": old.get("leaseTransitions", -1) + 1}
        return spec
