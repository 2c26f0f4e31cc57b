"""Follows one foreign kind for as long as the cluster serves it."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable

from muster.controller.dialects.foreign import ForeignGroup, Kind
from muster.kube.client import Client, api_path
from muster.kube.watch import Watch

log = logging.getLogger(__name__)


class Source(ABC):
    """Calls `on_change(key, view)`, with None for one that is gone, and `on_listed()`."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        on_change: Callable[[str, ForeignGroup | None], None],
        on_listed: Callable[[], None],
    ) -> None:
        self.kind = kind
        self.listed = False  # only then does a group's absence mean that it does not exist
        self._client = client
        self._on_change = on_change
        self._on_listed = on_listed
        self._keys: set[str] = set()
        self._version: str | None = None  # empty while none is served, and None until known
        self._has_status = False
        self._redefined = asyncio.Event()

    @property
    def api_version(self) -> str:
        return f"{self.kind.group}/{self._version or self.kind.version}"

    def status_path(self, group: ForeignGroup) -> str:
        """Older releases keep the status in the object itself."""
        namespace, name = group.metadata.namespace, group.metadata.name
        subresource = "status" if self._has_status else ""
        return api_path(self.api_version, self.kind.plural, namespace, name, subresource)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._discover())
            await self._redefined.wait()
            while True:
                self._redefined.clear()
                following = tasks.create_task(self._follow())
                await self._redefined.wait()
                following.cancel()
                self.listed = False
                for key in list(self._keys):
                    self._deleted(key)

    @abstractmethod
    async def _discover(self) -> None:
        """Keep calling `_serve`."""

    def _serve(self, version: str) -> None:
        if version != self._version:
            self._version = version
            self._redefined.set()

    async def _follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._version:
                log.info("following the %ss of %s", self.kind.name, self.api_version)
                await self._watch(tasks)
            self.listed = True
            self._on_listed()

    async def _watch(self, tasks: asyncio.TaskGroup) -> None:
        """Returns once all are listed."""
        path = api_path(self.api_version, self.kind.plural)
        watch = Watch(self._client, path, ForeignGroup, self._changed, self._deleted)
        tasks.create_task(watch.run())
        await watch.listed.wait()

    def _changed(self, group: ForeignGroup) -> None:
        self._set(group.metadata.key, group)

    def _set(self, key: str, group: ForeignGroup) -> None:
        self._keys.add(key)
        self._on_change(key, None if group.metadata.deletion_timestamp else group)

    def _deleted(self, key: str) -> None:
        self._keys.discard(key)
        self._on_change(key, None)
