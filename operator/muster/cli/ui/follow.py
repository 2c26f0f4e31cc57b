"""Fills a store from watches on whatever the caller may list."""

import asyncio
import contextlib
import time
from typing import Any

from muster.api import kinds, objects, usage
from muster.cli.installation import read_installation, require_muster
from muster.cli.listing import get_if_visible
from muster.cli.records import days_in, read_records
from muster.cli.ui.health import WATCH_LIFETIME
from muster.cli.ui.sources import Sources
from muster.cli.ui.store import Store
from muster.kube.client import ApiError, Client, api_path
from muster.kube.watch import Watch

_CHECK_EVERY = 1.0
_POLL_EVERY = 30.0  # as often as the operator stores its records
_OPTIONAL = (kinds.FLAVOR, *kinds.DEVICES)


class Follower:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._watches: list[Watch[Any]] = []
        self._records: list[usage.Record] | None = None
        self.store = Store(client.credentials.server, Sources())

    async def prepare(self) -> None:
        """Choose all namespaces if that is allowed, and else the one."""
        client, sources, namespace = self._client, self.store.sources, self._namespace
        snapshot = sources.snapshot
        await require_muster(client)
        if not await self._may_list(kinds.POD):
            snapshot.only_namespace = namespace
            if not await self._may_list(kinds.POD):
                message = f"you may not list pods in namespace {namespace}; name yours with -n"
                raise ApiError(403, message)
        for kind, table in snapshot.tables.items():
            if await self._may_list(kind):
                self._watch(kind, table)
            else:
                snapshot.denied.add(kind.plural)
        await self._poll()
        around = (*kinds.SURROUNDINGS, *kinds.OWNERS, *kinds.DEVICES)
        rest = [kind for kind in around if kind not in snapshot.tables]
        whole = snapshot.installation.known and not (snapshot.only_namespace or snapshot.denied)
        if whole and all(await asyncio.gather(*map(self._may_list, rest))):
            sources.surroundings = {kind: {} for kind in rest}
            for kind, table in sources.surroundings.items():
                self._watch(kind, table)

    async def run(self) -> None:
        watching = (watch.run() for watch in self._watches)
        await asyncio.gather(self._keep_checking(), self._keep_polling(), *watching)

    async def listed(self) -> None:
        for watch in self._watches:
            await watch.listed.wait()
        await self._check()

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            await self._check()

    async def _check(self) -> None:
        home = self.store.sources.snapshot.installation
        await self.store.health.check(self._client, home, self._namespace, self._watches)

    def _watch(self, kind: kinds.Kind, table: dict[str, Any]) -> None:
        def keep(found: objects.Object) -> None:
            old, table[found.metadata.key] = table.get(found.metadata.key), found
            if _shown(old) != _shown(found):
                self.store.note_change()

        def forget(key: str) -> None:
            del table[key]
            self.store.note_change()

        path = self.store.sources.snapshot.path_of(kind)
        watch = Watch(self._client, path, kind.view, keep, forget, optional=kind in _OPTIONAL)
        watch.lifetime = WATCH_LIFETIME
        self._watches.append(watch)

    async def _may_list(self, kind: kinds.Kind) -> bool:
        path = self.store.sources.snapshot.path_of(kind)
        try:
            await self._client.request("GET", path, params={"limit": "1"})
        except ApiError as error:
            if error.status != 403 and not (error.status == 404 and kind in _OPTIONAL):
                raise
            return error.status == 404
        return True

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(_POLL_EVERY)
            with contextlib.suppress(ApiError):  # the page's health tells of an outage
                await self._poll()

    async def _poll(self) -> None:
        """What no role of Muster's lets anyone watch."""
        client, sources = self._client, self.store.sources
        snapshot = sources.snapshot
        installation = snapshot.installation = await read_installation(client)
        # A RoleBinding lets its subject get the namespace that it is in.
        for name in (self._namespace, installation.namespace) * ("namespaces" in snapshot.denied):
            path = api_path("v1", "namespaces", name=name)
            if own := await get_if_visible(client, path, objects.Object):
                snapshot.namespaces[name] = own
        records = await read_records(client, installation.namespace)
        if records != self._records:
            first = usage.day_of(time.time() - installation.settings.usage_days * usage.DAY)
            damaged: list[str] = []
            days = await asyncio.to_thread(list, days_in(records or (), damaged, first))
            sources.days, sources.damaged = None if records is None else days, damaged
            self._records = records


def _shown(view: objects.Object | None) -> object:
    """Nodes report in all the time, mostly with nothing that the page shows."""
    if isinstance(view, objects.Node):
        return view.metadata.labels, view.spec, view.status.allocatable
    return view
