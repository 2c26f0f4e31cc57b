"""Fills a store from watches on whatever the caller may list."""

import asyncio
from typing import Any, TypeVar

from muster.api import objects
from muster.cli.installation import read_installation, require_muster
from muster.cli.listing import get_if_visible
from muster.cli.snapshot import Snapshot
from muster.cli.ui.store import Store
from muster.kube.client import ApiError, Client, api_path
from muster.kube.watch import Watch

T = TypeVar("T", bound=objects.Object)

_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_CHECK_EVERY = 5.0


class Follower:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._watches: list[Watch[Any]] = []
        self.store = Store(client.credentials.server, Snapshot())

    async def prepare(self, namespace: str) -> None:
        """Choose all namespaces if that is allowed, and else this one."""
        client, snapshot = self._client, self.store.snapshot
        await require_muster(client)
        snapshot.installation = await read_installation(client)
        if not await self._may_list(api_path("v1", "pods")):
            snapshot.only_namespace = namespace
            if not await self._may_list(api_path("v1", "pods", namespace)):
                message = f"you may not list pods in namespace {namespace}; name yours with -n"
                raise ApiError(403, message)
        for kind, table in snapshot.tables.items():
            await self._add(snapshot.path_of(kind), kind.view, table)
        if snapshot.only_namespace:  # without the others' pods, every node would look empty
            snapshot.denied.add("nodes")
        else:
            await self._add(api_path("v1", "nodes"), objects.Node, self.store.nodes)
        if "namespaces" in snapshot.denied:
            path = api_path("v1", "namespaces", name=namespace)
            if own := await get_if_visible(client, path, objects.Object):
                snapshot.namespaces[namespace] = own

    async def run(self) -> None:
        await asyncio.gather(self._check(), *(watch.run() for watch in self._watches))

    async def listed(self) -> None:
        for watch in self._watches:
            await watch.listed.wait()

    async def _add(self, path: str, view: type[T], table: dict[str, T]) -> None:
        def keep(found: T) -> None:
            # Nodes report in all the time, mostly with nothing that the page shows.
            old, table[found.metadata.key] = table.get(found.metadata.key), found
            self.store.changed |= _shown(old) != _shown(found)

        def forget(key: str) -> None:
            del table[key]
            self.store.changed = True

        if await self._may_list(path):
            params = _UNFINISHED if view is objects.Pod else None
            self._watches.append(Watch(self._client, path, view, keep, forget, params))
        else:
            self.store.snapshot.denied.add(path.rpartition("/")[2])

    async def _may_list(self, path: str) -> bool:
        try:
            await self._client.request("GET", path, params={"limit": "1"})
        except ApiError as error:
            # A cluster that has not been upgraded has no Flavors.
            if error.status != 403 and not (error.status == 404 and path.endswith("/flavors")):
                raise
            return False
        return True

    async def _check(self) -> None:
        """A watch retries in silence, and a page must not pass old objects off as live."""
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            try:
                await require_muster(self._client)
            except ApiError as error:
                self.store.problem = error.message
            else:
                silent = (w.path for w in self._watches if w.silence > 1.5 * w.lifetime)
                self.store.problem = next((f"cannot watch {path}" for path in silent), "")


def _shown(view: objects.Object | None) -> object:
    return (view.spec, view.status) if isinstance(view, objects.Node) else view
