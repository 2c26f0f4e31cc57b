"""Keeps the account of past use in the cluster.

Each write replaces a day's whole record, which says up to when it counts. So a write that is
repeated, or lost, can never count anything twice.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import date, timedelta

import msgspec

from muster.api import usage
from muster.api.objects import Object, View
from muster.engine.engine import Engine
from muster.kube.client import METADATA_ONLY, ApiError, Client, api_path

log = logging.getLogger(__name__)

_STORE_EVERY = 30.0
_LISTED_NAMES = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class _Names(View, frozen=True):
    items: tuple[Object, ...] | None = None


class UsageRecords:
    def __init__(
        self, engine: Engine, client: Client, namespace: str, leads: Callable[[], bool]
    ) -> None:
        self._engine, self._client, self._namespace, self._leads = engine, client, namespace, leads
        self._stored: set[str] = set()
        self._unwritten: dict[date, usage.Day] = {}

    async def recall(self) -> None:
        """Budgets would start afresh without these, so nothing is admitted until they are read."""
        while True:
            try:
                self._engine.usage.recall(await self._read())
                return
            except ApiError as error:
                log.warning("cannot read the usage records: %s", error.message)
                await asyncio.sleep(max(1.0, error.retry_after))

    async def run(self, step: Callable[[], object]) -> None:
        while True:
            await asyncio.sleep(_STORE_EVERY)
            step()
            changed = self._engine.usage.days(time.time(), only_changed=True)
            self._unwritten |= {day.day: day for day in changed}
            try:
                await self._store()
            except ApiError as error:
                log.warning("cannot store the usage records: %s", error.message)

    async def _read(self) -> list[usage.Day]:
        params = {"labelSelector": usage.SELECTOR}
        body = await self._client.request("GET", self._path(), params=params, accept=_LISTED_NAMES)
        self._stored = {
            one.metadata.name for one in msgspec.json.decode(body, type=_Names).items or ()
        }
        days = []
        for name in sorted(self._stored)[-self._engine.usage.settings.usage_days :]:
            record = msgspec.json.decode(
                await self._client.request("GET", self._path(name)), type=usage.Record
            )
            try:
                days.append(usage.decode(record))
            except ValueError as error:
                log.error("its use does not count: %s", error)
        return days

    async def _store(self) -> None:
        """The oldest first, since the next operator counts on from the newest."""
        for day in sorted(self._unwritten):
            body, name = (
                await asyncio.to_thread(usage.encode, self._unwritten[day]),
                usage.name_of(day),
            )
            if not self._leads():
                return
            try:
                await self._client.request("PUT", self._path(name), body, accept=METADATA_ONLY)
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._client.request("POST", self._path(), body, accept=METADATA_ONLY)
            self._stored.add(name)
            del self._unwritten[day]
        oldest = usage.name_of(usage.day_of(time.time()) - timedelta(days=usage.KEPT_DAYS))
        for name in sorted(name for name in self._stored if name < oldest and self._leads()):
            self._stored.remove(name)
            await self._client.delete(self._path(name))

    def _path(self, name: str = "") -> str:
        return api_path("v1", "configmaps", self._namespace, name)
