"""Keeps one PodGroup of ours for each foreign one, and tells the foreign one its phase."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec

from muster.api import crds, names
from muster.api.labels import group_name
from muster.controller.dialects import coscheduling, native, volcano
from muster.controller.dialects.built_in import BuiltInSource
from muster.controller.dialects.custom import CustomSource
from muster.controller.dialects.foreign import ForeignGroup, Kind, Translation
from muster.controller.dialects.replicas import WorkloadSource
from muster.controller.dialects.source import Source
from muster.controller.events import post_event
from muster.engine.model.decisions import Ref
from muster.kube import pods
from muster.kube.client import JSON_PATCH, ApiError, Body, Client, api_path
from muster.kube.watch import Watch
from muster.kube.writes import Urgency, Write, WriteQueue

log = logging.getLogger(__name__)

Step = Callable[[], Awaitable[object]]

_KINDS = (*volcano.KINDS, *coscheduling.KINDS, *native.KINDS)
_MIRROR_LABEL = "muster.dev/mirror-of"
_RETRY_REFUSED = 30.0


@dataclass
class _Original:
    source: Source
    view: ForeignGroup
    told: set[str] = field(default_factory=set)  # the messages of its Events


class Mirrors:
    """Every key here is that of our PodGroup: `namespace/name`."""

    def __init__(
        self,
        client: Client,
        writes: WriteQueue,
        dialects: Collection[str],
        is_managed: Callable[[str], bool],
        kinds: Collection[Kind] = _KINDS,
    ) -> None:
        self._client = client
        self._writes = writes
        self._is_managed = is_managed
        self._sources = {
            (kind.group, kind.name): _source_of(kind)(
                client, kind, partial(self._set, kind), self.review
            )
            for kind in kinds
            if any(dialect in dialects for dialect in kind.dialects)
        }
        path = api_path(names.API_VERSION, "podgroups")
        self._watch = Watch(client, path, crds.PodGroup, self._changed, self._deleted)
        self._ours: dict[str, crds.PodGroup] = {}
        self._originals: dict[str, dict[Kind, _Original]] = {}
        self._writing: dict[str, bool] = {}  # and whether anything has changed meanwhile

    async def run(self) -> None:
        if not self._sources:
            return
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            await self._watch.listed.wait()
            for source in self._sources.values():
                tasks.create_task(source.run())

    def review(self, namespace: str = "") -> None:
        """Look again at one namespace, or at all."""
        for key in self._ours.keys() | self._originals.keys():
            if not namespace or key.startswith(f"{namespace}/"):
                self._touch(key)

    def _changed(self, group: crds.PodGroup) -> None:
        self._ours[group.metadata.key] = group
        self._touch(group.metadata.key)

    def _deleted(self, key: str) -> None:
        del self._ours[key]
        self._touch(key)

    def _set(self, kind: Kind, foreign_key: str, view: ForeignGroup | None) -> None:
        namespace, name = foreign_key.split("/")
        key = f"{namespace}/{group_name(name)}"
        originals = self._originals.setdefault(key, {})
        if view is None:
            originals.pop(kind, None)
        else:
            source = self._sources[kind.group, kind.name]
            originals.setdefault(kind, _Original(source, view)).view = view
        if not originals:
            del self._originals[key]
        self._touch(key)

    def _touch(self, key: str) -> None:
        if key in self._writing:
            self._writing[key] = True
        elif any(self._steps(key)):
            self._writing[key] = False
            send, done = partial(self._send, key), partial(self._sent, key)
            self._writes.submit(Write(f"mirror/{key}", _namespace(key), Urgency.ADMIT, send, done))

    async def _send(self, key: str) -> None:
        """The steps are worked out only now, so a write that has queued is never stale."""
        self._writing[key] = False
        for step in list(self._steps(key)):
            await step()

    def _sent(self, key: str, error: ApiError | None) -> None:
        if error:
            if not pods.is_gone(error):
                log.warning("cannot mirror into PodGroup %s: %s", key, error.message)
            asyncio.get_running_loop().call_later(_RETRY_REFUSED, self._touch, key)
        if self._writing.pop(key):
            self._touch(key)

    def _steps(self, key: str) -> Iterator[Step]:
        if not self._is_managed(_namespace(key)):
            return
        ours, originals = self._ours.get(key), list(self._originals.get(key, {}).values())
        if ours is None:
            for original in originals[:1]:
                yield from self._copy(key, original, None)
            return
        owner = ours.metadata.controller if _MIRROR_LABEL in ours.metadata.labels else None
        if owner and all(original.view.metadata.uid != owner.uid for original in originals):
            # The garbage collector is slow to learn of a new CRD, and blind once it is removed.
            source = self._sources.get((owner.api_version.partition("/")[0], owner.kind))
            if source and source.listed and not ours.metadata.deletion_timestamp:
                options = {"preconditions": {"uid": ours.metadata.uid}}
                yield partial(self._client.delete, _path(key), options)
            return
        for original in originals:
            yield from self._set_phase(original, ours)
            if owner and owner.uid == original.view.metadata.uid:
                yield from self._copy(key, original, ours)
            else:
                message = f"Muster's PodGroup {key} exists already, and is used in place of this"
                yield from self._tell(original, "NotMirrored", message)

    def _copy(self, key: str, original: _Original, ours: crds.PodGroup | None) -> Iterator[Step]:
        try:
            wanted = original.source.kind.translate(original.view.spec)
        except (msgspec.ValidationError, ValueError) as error:
            yield from self._tell(original, "Invalid", f"Muster cannot read its spec: {error}")
            return
        if ours is None:
            create = partial(self._client.create, _path(f"{_namespace(key)}/"))
            yield partial(self._write, original, partial(create, _manifest(key, original, wanted)))
        elif (ours.spec, ours.metadata.annotations) != (wanted.spec, _annotations(wanted, ours)):
            patch: list[Body] = [
                {"op": "replace", "path": "/metadata/uid", "value": ours.metadata.uid},
                {"op": "add", "path": "/metadata/annotations", "value": _annotations(wanted, ours)},
                {"op": "add", "path": "/spec", "value": msgspec.to_builtins(wanted.spec)},
            ]
            update = partial(self._client.patch, _path(key), patch, JSON_PATCH)
            yield partial(self._write, original, update)
        if wanted.ignored:
            message = f"Muster does not honour {', '.join(wanted.ignored)}"
            yield from self._tell(original, "NotHonoured", message)

    async def _write(self, original: _Original, write: Step) -> None:
        try:
            await write()
        except ApiError as error:
            if error.already_exists:
                return  # the watch will show whose it is
            if not (error.transient or pods.is_gone(error)):
                message = f"its copy as a PodGroup of Muster was refused: {error.message}"
                for step in self._tell(original, "Invalid", message):
                    await step()
            raise

    def _set_phase(self, original: _Original, ours: crds.PodGroup) -> Iterator[Step]:
        source, view = original.source, original.view
        if source.kind.phase and view.status.phase != source.kind.phase(ours.status.phase):
            status = {"phase": source.kind.phase(ours.status.phase)}
            patch = {"metadata": {"uid": view.metadata.uid}, "status": status}
            yield partial(self._client.patch, source.status_path(view), patch)

    def _tell(self, original: _Original, reason: str, message: str) -> Iterator[Step]:
        metadata = original.view.metadata
        ref = Ref(original.source.kind.name, metadata.namespace, metadata.name, metadata.uid)

        async def post() -> None:
            await post_event(
                self._client,
                original.source.api_version,
                ref.kind,
                ref,
                reason=reason,
                message=message,
                warning=True,
            )
            original.told.add(message)

        if message not in original.told:
            yield post


def _source_of(kind: Kind) -> type[Source]:
    if not kind.built_in:
        return CustomSource
    return WorkloadSource if kind.name == "Workload" else BuiltInSource


def _namespace(key: str) -> str:
    return key.partition("/")[0]


def _path(key: str) -> str:
    return api_path(names.API_VERSION, "podgroups", *key.split("/"))


def _annotations(wanted: Translation, ours: crds.PodGroup | None = None) -> dict[str, str]:
    annotations = dict(ours.metadata.annotations) if ours else {}
    annotations.pop(names.PREFERRED_QUEUE_ANNOTATION, None)
    return annotations | ({names.PREFERRED_QUEUE_ANNOTATION: wanted.queue} if wanted.queue else {})


def _manifest(key: str, original: _Original, wanted: Translation) -> Body:
    kind, metadata = original.source.kind, original.view.metadata
    owner = {"apiVersion": original.source.api_version, "kind": kind.name, "controller": True}
    return {
        "apiVersion": names.API_VERSION,
        "kind": "PodGroup",
        "metadata": {
            "name": key.partition("/")[2],
            "labels": {_MIRROR_LABEL: kind.group},
            "annotations": _annotations(wanted),
            "ownerReferences": [owner | {"name": metadata.name, "uid": metadata.uid}],
        },
        "spec": msgspec.to_builtins(wanted.spec),
    }
