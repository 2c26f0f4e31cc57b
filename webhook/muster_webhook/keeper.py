"""Keeps the Secret, the two caBundles and the served certificate in step.

Replicas need no leader. Every write names the version that it read, so of two that race one
loses, reads again and adopts what the other wrote.
"""

import asyncio
import base64
import contextlib
import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from muster.api.objects import Object
from muster.kube.client import STRATEGIC, ApiError, Body, Client, api_path
from muster.kube.watch import Watch
from muster_webhook.certificates import TRUST_DELAY, Keyring, advance, stage
from muster_webhook.tls import ServingContext

log = logging.getLogger(__name__)

_CONFIGURATIONS = tuple(
    api_path("admissionregistration.k8s.io/v1", f"{kind}webhookconfigurations")
    for kind in ("mutating", "validating")
)
_RECHECK = 60.0
_RETRY = 1.0


@dataclass(frozen=True)
class Installation:
    """The names that the chart gave to the webhook's objects."""

    namespace: str
    service: str
    secret: str
    configuration: str

    @property
    def hostname(self) -> str:
        return f"{self.service}.{self.namespace}.svc"


class Keeper:
    def __init__(self, client: Client, installation: Installation, tls: ServingContext) -> None:
        # Cleared for good: a replica that is trusted can serve while the API server is away.
        self.why_unready = "the certificate is not loaded yet"
        self._client = client
        self._names = installation
        self._tls = tls
        self._secrets = api_path("v1", "secrets", installation.namespace)
        self._keyring = Keyring()
        self._published_at: float | None = None
        self._changed = asyncio.Event()

    async def run(self) -> None:
        watched = dict.fromkeys(_CONFIGURATIONS, self._names.configuration)
        watched[self._secrets] = self._names.secret
        async with asyncio.TaskGroup() as tasks:
            for path, name in watched.items():
                only = {"fieldSelector": f"metadata.name={name}"}
                tasks.create_task(
                    Watch(self._client, path, Object, self._wake, self._wake, only).run()
                )
            while True:
                self._changed.clear()
                pause = await self._attempt()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause)

    def _wake(self, _: object) -> None:
        self._changed.set()

    async def _attempt(self) -> float:
        """Return how long to wait for a change before looking again."""
        try:
            await self._reconcile()
        except ApiError as error:
            level = logging.DEBUG if error.status == 409 else logging.WARNING
            log.log(level, "cannot bring the certificate up to date: %s", error.message)
            if self.why_unready:
                self.why_unready = error.message
            return max(_RETRY, error.retry_after)
        return TRUST_DELAY.total_seconds() if self._keyring.staged else _RECHECK

    async def _reconcile(self) -> None:
        # Read before the Secret, so that an older bundle can never be written over a newer one.
        paths = [f"{path}/{self._names.configuration}" for path in _CONFIGURATIONS]
        configurations = {path: await self._client.get(path) for path in paths}
        if not all(_carries(found, self._keyring) for found in configurations.values()):
            self._published_at = None

        keyring = await self._advance_secret(owner=configurations[paths[0]])
        if keyring != self._keyring:
            self._keyring, self._published_at = keyring, None
        if keyring.serving and keyring.serving != self._tls.pair:
            self._tls.serve(keyring.serving)

        for path, found in configurations.items():
            if not _carries(found, keyring):
                await self._client.patch(path, _bundle_patch(found, keyring), STRATEGIC)
                log.info("published the CA in %s", path)
        self._published_at = self._published_at or time.monotonic()
        self.why_unready = ""

    async def _advance_secret(self, owner: Body) -> Keyring:
        path = f"{self._secrets}/{self._names.secret}"
        secret = await self._find(path)
        stored = Keyring.from_secret_data((secret or {}).get("data") or {})
        now, start, published_for = datetime.now(UTC), stored, timedelta()
        if stored.serving is None and self._keyring.serving:
            # The Secret was deleted or damaged. Rotating from memory fails no request.
            start = stage(self._keyring, self._names.hostname, now)
        elif stored == self._keyring and self._published_at:
            published_for = timedelta(seconds=time.monotonic() - self._published_at)
        keyring = advance(start, self._names.hostname, now, published_for)
        if secret is None:
            secret = _new_secret(self._names.secret, keyring, owner)
            await self._client.create(self._secrets, secret)
        elif keyring != stored:
            await self._client.replace(path, secret | {"data": keyring.to_secret_data()})
        return keyring

    async def _find(self, path: str) -> Body | None:
        try:
            return await self._client.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _ca_bundle(keyring: Keyring) -> str:
    return base64.b64encode(keyring.bundle).decode()


def _carries(configuration: Body, keyring: Keyring) -> bool:
    bundles = {hook["clientConfig"].get("caBundle") for hook in configuration.get("webhooks", ())}
    return bundles <= {_ca_bundle(keyring)}


def _bundle_patch(configuration: Body, keyring: Keyring) -> Body:
    return {
        "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
        "webhooks": [
            {"name": hook["name"], "clientConfig": {"caBundle": _ca_bundle(keyring)}}
            for hook in configuration["webhooks"]
        ],
    }


def _new_secret(name: str, keyring: Keyring, owner: Body) -> Body:
    # Helm does not know this Secret. With an owner, an uninstall still removes it.
    reference = {field: owner[field] for field in ("apiVersion", "kind")}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/tls",
        "metadata": {
            "name": name,
            "labels": {"app.kubernetes.io/name": "muster"},
            "ownerReferences": [reference],
        },
        "data": keyring.to_secret_data(),
    }
