"""Follows one foreign kind for as long as its CRD is installed."""

import asyncio
import logging
from collections.abc import Callable

from muster.api.objects import Condition, Object, Present, View
from muster.controller.dialects.foreign import ForeignGroup, Kind
from muster.kube.client import Client, api_path
from muster.kube.watch import Watch

log = logging.getLogger(__name__)


class _Subresources(View, frozen=True):
    status: Present | None = None


class _Version(View, frozen=True):
    name: str
    served: bool = False
    subresources: _Subresources = _Subresources()


class _DefinitionSpec(View, frozen=True):
    versions: tuple[_Version, ...] = ()


class _DefinitionStatus(View, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class _Definition(Object, frozen=True):
    spec: _DefinitionSpec = _DefinitionSpec()
    status: _DefinitionStatus = _DefinitionStatus()


class Source:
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
        self._version: _Version | None = None
        self._redefined = asyncio.Event()

    def status_path(self, group: ForeignGroup) -> str:
        """Older releases keep the status in the object itself."""
        separate = self._version is not None and self._version.subresources.status is not None
        namespace, name = group.metadata.namespace, group.metadata.name
        subresource = "status" if separate else ""
        return api_path(self.kind.api_version, "podgroups", namespace, name, subresource)

    async def run(self) -> None:
        definitions = Watch(
            self._client,
            api_path("apiextensions.k8s.io/v1", "customresourcedefinitions"),
            _Definition,
            self._define,
            lambda _: self._define(_Definition()),
            {"fieldSelector": f"metadata.name=podgroups.{self.kind.group}"},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(definitions.run())
            await definitions.listed.wait()
            while True:
                self._redefined.clear()
                following = tasks.create_task(self._follow())
                await self._redefined.wait()
                following.cancel()
                self.listed = False
                for key in list(self._keys):
                    self._deleted(key)

    async def _follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._version:
                log.info("following the PodGroups of %s", self.kind.api_version)
                path = api_path(self.kind.api_version, "podgroups")
                watch = Watch(self._client, path, ForeignGroup, self._changed, self._deleted)
                tasks.create_task(watch.run())
                await watch.listed.wait()
            self.listed = True
            self._on_listed()

    def _define(self, definition: _Definition) -> None:
        conditions = {c.type: c.status for c in definition.status.conditions or ()}
        served = {v.name: v for v in definition.spec.versions if v.served}
        version = served.get(self.kind.version) if conditions.get("Established") == "True" else None
        if served and self.kind.version not in served:
            log.warning("%s does not serve %s", definition.metadata.name, self.kind.version)
        if (version is None) != (self._version is None):
            self._redefined.set()
        self._version = version

    def _changed(self, group: ForeignGroup) -> None:
        self._keys.add(group.metadata.key)
        self._on_change(group.metadata.key, None if group.metadata.deletion_timestamp else group)

    def _deleted(self, key: str) -> None:
        self._keys.discard(key)
        self._on_change(key, None)
