"""A kind that is served for as long as its CRD is installed."""

import asyncio
import logging

from muster.api.objects import Condition, Object, Present, View
from muster.controller.dialects.source import Source
from muster.kube.client import api_path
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


class CustomSource(Source):
    async def _discover(self) -> None:
        definitions = Watch(
            self._client,
            api_path("apiextensions.k8s.io/v1", "customresourcedefinitions"),
            _Definition,
            self._define,
            lambda _: self._serve(""),
            {"fieldSelector": f"metadata.name={self.kind.plural}.{self.kind.group}"},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(definitions.run())
            await definitions.listed.wait()
            self._serve(self._version or "")

    def _define(self, definition: _Definition) -> None:
        conditions = {c.type: c.status for c in definition.status.conditions or ()}
        served = {v.name: v for v in definition.spec.versions if v.served}
        version = served.get(self.kind.version) if conditions.get("Established") == "True" else None
        if served and self.kind.version not in served:
            log.warning("%s does not serve %s", definition.metadata.name, self.kind.version)
        self._has_status = version is not None and version.subresources.status is not None
        self._serve(version.name if version else "")
