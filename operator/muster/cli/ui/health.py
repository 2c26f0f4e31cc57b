"""Whether the cluster answers and the operator runs. Watches fail in silence, so this asks."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from muster.api.duration import read_time
from muster.cli.doctor.health import Lease
from muster.cli.installation import OPERATOR, Installation
from muster.cli.listing import get
from muster.kube.client import ApiError, Client, api_path
from muster.kube.watch import Watch

WATCH_LIFETIME = 4  # the API server ends each so soon, which shows that it was alive
_PATIENCE = 4.0
_LEASE_SILENCE = 7.0  # its holder renews it every 2 s


class Health:
    """Its times are monotonic."""

    def __init__(self) -> None:
        self.heard_at = time.monotonic()  # when the objects were last known to be current
        self._outage = ""
        self._operator = ("Live", "")
        self._renewal: tuple[str | None, float] | None = None  # the last seen, and when it was made

    def verdict(self, now: float) -> tuple[str, str]:
        """A state, and what is wrong."""
        if self._outage:
            return "Stale", self._outage
        # After a suspended laptop wakes, say.
        if now - self.heard_at > 2 * (WATCH_LIFETIME + _PATIENCE):
            return "Stale", "nothing has been heard from the cluster"
        return self._operator

    async def check(
        self, client: Client, home: Installation, namespace: str, watches: Sequence[Watch[Any]]
    ) -> None:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_PATIENCE):
                # Discovery and watches are served from memory. A list needs etcd.
                none = {"fieldSelector": "metadata.name=muster-ui-probe"}
                await client.request("GET", api_path("v1", "pods", namespace), params=none)
                self._operator = await self._ask_for_operator(client, home)
        except TimeoutError:
            self._outage = "the API server, or its etcd, does not answer"
        except ApiError as error:
            self._outage = error.message
        else:
            quietest = max(watches, key=lambda watch: watch.silence)
            if quietest.silence > WATCH_LIFETIME + _PATIENCE:
                self._outage = f"the watch of {quietest.path} is silent"
                self.heard_at = min(self.heard_at, time.monotonic() - quietest.silence)
            else:
                self._outage, self.heard_at = "", began

    async def _ask_for_operator(self, client: Client, home: Installation) -> tuple[str, str]:
        path = api_path("coordination.k8s.io/v1", "leases", home.namespace, OPERATOR)
        try:
            spec = (await get(client, path, Lease)).spec
        except ApiError as error:
            if error.status == 403 or (error.status == 404 and not home.known):
                return "Live, operator unknown", "you may not read the operator's Lease"
            if error.status != 404:
                raise
            spec = Lease().spec
        now = time.monotonic()
        if self._renewal is None:  # clocks differ, so its own is trusted only this once
            silence = time.time() - read_time(spec.renew_time, time.time())
            self._renewal = spec.renew_time, now - max(silence, 0)
        elif spec.renew_time != self._renewal[0]:
            self._renewal = spec.renew_time, now
        if not spec.holder_identity:
            return "Operator down", "no operator holds the Lease"
        if now - self._renewal[1] > _LEASE_SILENCE:
            return "Operator down", "the operator has stopped renewing its Lease"
        return "Live", ""

    def operator_silence(self, now: float) -> float:
        return now - self._renewal[1] if self._renewal else 0.0
