"""List-and-watch for one kind. It keeps only names, and reports deletions missed in a gap."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

import msgspec

from muster.api.objects import Object, View
from muster.kube.client import JSON, ApiError, Client, Params

log = logging.getLogger(__name__)
T = TypeVar("T", bound=Object)

PAGE = 2500  # for each page, the API server walks all that remain in its cache
_SLICE = 25  # objects taken in between turns of the loop, which is receiving the next page
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_MAX_PAUSE = 5.0


class _Event(View, frozen=True):
    type: str
    object: msgspec.Raw


class _ListMetadata(View, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(View, frozen=True):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Status(View, frozen=True):
    code: int = 0
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_object = msgspec.json.Decoder(Object).decode


class Watch(Generic[T]):
    """Calls `on_change(view)` and `on_delete(key)`, where a key is `namespace/name` or `name`.

    A re-created object always arrives as a deletion and then a change.
    """

    # The server ends each watch after this long, so a longer silence is a dead connection.
    lifetime = 40

    def __init__(
        self,
        client: Client,
        path: str,
        view: type[T],
        on_change: Callable[[T], object],
        on_delete: Callable[[str], object],
        params: Params | None = None,
        optional: bool = False,
    ) -> None:
        """An `optional` kind reads as empty for as long as the cluster does not serve it."""
        self._optional = optional
        self.path = path
        self.listed = asyncio.Event()
        self._client = client
        self._decode = msgspec.json.Decoder(view).decode
        self._on_change = on_change
        self._on_delete = on_delete
        self._params = dict(params or {})
        self._known: dict[str, tuple[str, str]] = {}  # each object's uid and version
        self._touched: set[str] | None = None
        self._relist = False
        self._version = ""
        self._heard_at = time.monotonic()

    @property
    def silence(self) -> float:
        """Seconds since the API server last answered."""
        return time.monotonic() - self._heard_at

    @property
    def is_listing(self) -> bool:
        """A list tells of the objects that have gone only at its end."""
        return not self._version

    async def run(self) -> None:
        """Follow the kind until cancelled."""
        pause = 0.1
        while True:
            try:
                if self._relist or not self._version:
                    self._relist, self._version = False, ""
                    await self._list()
                await (self._follow() if self._version else asyncio.sleep(self.lifetime))
                pause = 0.1
            except ApiError as error:
                if error.status in (404, 410) or "Too large resource version" in error.message:
                    self._version = ""
                log.warning("watch of %s: %s", self.path, error.message)
                await asyncio.sleep(max(pause * random.uniform(0.5, 1), error.retry_after))
                pause = min(pause * 2, _MAX_PAUSE)

    async def verify(self, lag: float = 10.0) -> int:
        """Count the objects that differ from a fresh list, and have them listed again if any do.

        Events that arrive within `lag` seconds of the list were merely on their way.
        """
        touched: set[str] = set()
        self._touched = touched
        try:
            listed = {}
            async for page in self._pages(_METADATA_LIST):
                for metadata in (_decode_object(raw).metadata for raw in page.items or ()):
                    listed[metadata.key] = (metadata.uid, metadata.resource_version)
            await asyncio.sleep(lag)
        finally:
            self._touched = None
        drift = len({key for key, _ in listed.items() ^ self._known.items()} - touched)
        self._relist |= drift > 0
        return drift

    async def _list(self) -> None:
        missing, version = set(self._known), ""
        async for page in self._pages(JSON):
            self._heard_at, version = time.monotonic(), page.metadata.resource_version
            for index, raw in enumerate(page.items or ()):
                if index % _SLICE == 0:
                    await asyncio.sleep(0)
                missing.discard(self._changed(raw).metadata.key)
        for key in missing:
            self._deleted(key)
        self._version = version
        self.listed.set()

    async def _pages(self, accept: str) -> AsyncIterator[_Page]:
        """The API server prepares each page while the one before it is taken in."""

        async def fetch(cursor: Params) -> _Page | ApiError:
            params = {**self._params, **cursor, "limit": str(PAGE)}
            try:
                body = await self._client.request("GET", self.path, params=params, accept=accept)
            except ApiError as error:  # not raised, since a cancelled list never collects it
                return _Page(_ListMetadata()) if self._optional and error.status == 404 else error
            return msgspec.json.decode(body, type=_Page)

        page = await fetch({})
        while isinstance(page, _Page) and page.metadata.next_page:
            following = asyncio.create_task(fetch({"continue": page.metadata.next_page}))
            try:
                yield page
                page = await following
            finally:
                following.cancel()
        if isinstance(page, ApiError):
            raise page
        yield page

    async def _follow(self) -> None:
        params = self._params | {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(self.lifetime),
        }
        async for lines in self._client.stream(self.path, params, self.lifetime + 10):
            self._heard_at = time.monotonic()
            for line in lines:
                self._dispatch(_decode_event(line))
        self._heard_at = time.monotonic()

    def _dispatch(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=_Status)
            raise ApiError(status.code, status.message)
        if event.type in ("ADDED", "MODIFIED"):
            metadata = self._changed(event.object).metadata
        else:
            metadata = _decode_object(event.object).metadata
            if event.type == "DELETED":
                self._deleted(metadata.key)
        self._version = metadata.resource_version

    def _changed(self, raw: msgspec.Raw) -> Object:
        try:
            view = self._decode(raw)
        except msgspec.ValidationError as error:
            bare = _decode_object(raw)
            log.error("skipping %s in %s: %s", bare.metadata.key, self.path, error)
            return bare
        key, uid = view.metadata.key, view.metadata.uid
        known, current = self._known.get(key), (uid, view.metadata.resource_version)
        if known == current:  # most of a list after a gap
            return view
        if known and known[0] != uid:
            self._deleted(key)
        self._known[key] = current
        if self._touched is not None:
            self._touched.add(key)
        try:
            self._on_change(view)
        except Exception:  # one bad object must not stop the rest
            log.exception("cannot take in %s from %s", key, self.path)
        return view

    def _deleted(self, key: str) -> None:
        if self._touched is not None:
            self._touched.add(key)
        if self._known.pop(key, None) is not None:
            try:
                self._on_delete(key)
            except Exception:
                log.exception("cannot forget %s from %s", key, self.path)
