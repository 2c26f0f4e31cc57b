"""Muster's own kinds, which reach the engine through kopf."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import kopf
import msgspec

from muster.api import kinds, names
from muster.api.objects import Object
from muster.controller.reports import Reports
from muster.controller.trials import Trials
from muster.engine.engine import Engine
from muster.engine.model.decisions import Notice, Ref
from muster.kube.client import ApiError, Client, api_path
from muster.kube.watch import Watch

log = logging.getLogger(__name__)

# kopf reports no deletions that happen while it re-lists, nor the end of its first list.
_SWEEP_EVERY = 30.0
_PAGE = 200  # admission goes on between pages
# Left to itself kopf looks up the user's name, which a container's uid does not have.
_IDENTITY: Any = "muster-operator"
_REMEMBERED_DELETIONS = 10_000
# The engine hears of a group after its dry run, or after this long if a webhook is slow.
_WAIT_FOR_TRIAL = 2.0


class _Known(NamedTuple):
    ref: Ref
    generation: int
    preferred_queue: str  # an annotation, so it changes without a new generation
    since: float
    valid: bool = False


class Resources:
    def __init__(
        self,
        engine: Engine,
        client: Client,
        reports: Reports,
        trials: Trials,
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._client = client
        self._reports = reports
        self._trials = trials
        self._wake = wake
        self._held_back: dict[Ref, tuple[Object, asyncio.Task[None]]] = {}
        self._known: dict[tuple[str, str], _Known] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self.listed = asyncio.Event()

    async def run_kopf(self, stop: asyncio.Event, on_exit: Callable[[], None]) -> None:
        """`on_exit` must end the caller's tasks, or kopf waits five seconds for them."""

        async def clean_up(**_: Any) -> None:
            stop.set()  # on a signal, kopf would otherwise wait for its own watcher of this flag
            on_exit()

        registry = kopf.OperatorRegistry()
        kopf.on.cleanup(registry=registry)(clean_up)
        kopf.on.login(registry=registry)(self._login)
        for kind, _, plural, _, _ in kinds.OURS:
            handler: Any = partial(self._on_event, kind)
            kopf.on.event(names.GROUP, names.VERSION, plural, id=plural, registry=registry)(handler)
        settings = kopf.OperatorSettings()
        settings.persistence.finalizer = "muster.dev/unused"  # else kopf strips other operators'
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.watching.server_timeout = Watch.lifetime
        settings.watching.client_timeout = Watch.lifetime + 10
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            identity=_IDENTITY,
            clusterwide=True,
            stop_flag=stop,
        )

    async def run_sweeps(self) -> None:
        while True:
            try:
                for kind in kinds.OURS:
                    await self._sweep(kind.name, kind.plural)
                await asyncio.gather(*(task for _, task in self._held_back.values()))
                self.listed.set()
                await asyncio.sleep(_SWEEP_EVERY)
                self._engine.prune()
            except ApiError as error:
                log.warning("cannot list Muster's resources: %s", error.message)
                await asyncio.sleep(max(1.0, error.retry_after))

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        """kopf closes the session when it expires. Its own would show the token to a proxy."""
        return kopf.AiohttpSession(
            server=self._client.credentials.server,
            aiohttp_session=self._client.new_session(),
            expiration=datetime.now(UTC) + timedelta(minutes=5),
        )

    async def _on_event(self, kind: str, *, event: Mapping[str, Any], **_: Any) -> None:
        if event["type"] == "DELETED":
            metadata = msgspec.convert(event["object"], Object).metadata
            self._remove(kind, metadata.key, metadata.uid)
        else:
            self._update(kind, event["object"])

    async def _sweep(self, kind: str, plural: str) -> None:
        started = time.monotonic()
        path, present, cursor = api_path(names.API_VERSION, plural), set[str](), ""
        while True:
            page = await self._client.get(path, {"limit": str(_PAGE), "continue": cursor})
            present.update(self._update(kind, body) for body in page["items"])
            if not (cursor := page["metadata"].get("continue")):
                break
        for (known_kind, key), known in list(self._known.items()):
            if known_kind == kind and known.ref.uid not in present and known.since < started:
                self._remove(kind, key, known.ref.uid)

    def _update(self, kind: str, body: Mapping[str, Any]) -> str:
        metadata = msgspec.convert(body, Object).metadata
        key, ref = metadata.key, Ref(kind, metadata.namespace, metadata.name, metadata.uid)
        known = self._known.get((kind, key))
        preferred = metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION, "")
        if ref.uid in self._deleted:
            return ref.uid
        if known and known.ref == ref:
            same = (known.generation, known.preferred_queue) == (metadata.generation, preferred)
            if same and ref.namespace and known.valid:
                self._trials.review(ref, body)
            if same or known.generation > metadata.generation:
                return ref.uid
        if known and known.ref != ref:
            self._remove(kind, key, known.ref.uid)
        self._known[kind, key] = _Known(ref, metadata.generation, preferred, time.monotonic())
        try:
            view: Any = msgspec.convert(body, kinds.BY_NAME[kind].view)
            self._reports.statuses.stored.setdefault(ref, view.status)
            self._known[kind, key] = self._known[kind, key]._replace(valid=True)
            self._tell_once_tried(ref, view, body)
        except (msgspec.ValidationError, ValueError) as error:  # it must not stop the rest
            self._skip(ref, error)
        if not ref.namespace:
            self._reports.queues[ref] = metadata.generation
        return ref.uid

    def _remove(self, kind: str, key: str, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        known = self._known.get((kind, key))
        if known and known.ref.uid == uid:
            del self._known[kind, key]
            self._reports.statuses.stored.pop(known.ref, None)
            self._reports.queues.pop(known.ref, None)
            self._held_back.pop(known.ref, None)
            self._trials.forget(known.ref)
            self._tell(kind, key, None)

    def _tell_once_tried(self, ref: Ref, view: Object, body: Mapping[str, Any]) -> None:
        trial = self._trials.review(ref, body) if ref.namespace else None
        if ref in self._held_back:
            self._held_back[ref] = (view, self._held_back[ref][1])
        elif trial:
            self._held_back[ref] = (view, asyncio.create_task(self._tell_after(ref, trial)))
        else:
            self._tell(ref.kind, view.metadata.key, view)

    async def _tell_after(self, ref: Ref, trial: asyncio.Task[None]) -> None:
        await asyncio.wait([trial], timeout=_WAIT_FOR_TRIAL)
        if held := self._held_back.pop(ref, None):
            try:
                self._tell(ref.kind, ref.key, held[0])
            except ValueError as error:
                self._skip(ref, error)

    def _skip(self, ref: Ref, error: Exception) -> None:
        self._reports.events.append(Notice(ref, "Invalid", str(error), warning=True))
        log.error("skipping %s %s: %s", ref.kind, ref.key.lstrip("/"), error)

    def _tell(self, kind: str, key: str, view: Object | None) -> None:
        self._engine.tell(kinds.BY_NAME[kind], key, view)
        self._wake()
