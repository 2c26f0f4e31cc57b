"""Serves the page on loopback, and streams a summary to it whenever that changes."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from muster.cli.ui.store import Store
from muster.cli.ui.summary import Choices, summarise

_LOOK_EVERY = 0.2
_BEAT_EVERY = 1.0
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses to parse any string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextlib.asynccontextmanager
async def serving(store: Store, listener: socket.socket) -> AsyncIterator[None]:
    host, _ = listener.getsockname()
    site = _Site(store, {host, "localhost"})
    app = web.Application(middlewares=[site.own_host_only])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/events", site.events, allow_head=False)
    app.router.add_get("/why", site.why, allow_head=False)
    app.router.add_get("/{name:[^/]*}", site.file)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_LOOK_EVERY)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


class _Site:
    def __init__(self, store: Store, hosts: set[str]) -> None:
        self._store = store
        self._hosts = hosts
        static = files("muster.cli.ui") / "static"
        self._files = {file.name: file.read_bytes() for file in static.iterdir()}

    @web.middleware
    async def own_host_only(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Else any site could read the cluster, by pointing a name of its own at 127.0.0.1."""
        if request.headers.get("Host", "").lower().partition(":")[0] not in self._hosts:
            raise web.HTTPMisdirectedRequest(text="This page answers only to its own address.\n")
        return await handler(request)

    async def file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        kind = _TYPES.get(name.rpartition(".")[2])
        if name not in self._files or kind is None:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8")

    async def why(self, request: web.Request) -> web.Response:
        answer = await self._store.why(request.query.get("target", ""))
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

    async def events(self, request: web.Request) -> web.StreamResponse:
        """The link's state goes out every second, so that the page can tell when it stops."""
        choices, store = Choices.of(request.query), self._store
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        seen, sent, beat_at = None, b"", 0.0
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while request.transport is not None:
                store.refresh()
                if (digest := store.digest) and digest is not seen:
                    seen, beat_at = digest, 0.0
                    if (body := msgspec.json.encode(summarise(digest, choices))) != sent:
                        sent = body
                        await response.write(b"event: summary\ndata: %b\n\n" % body)
                if time.monotonic() >= beat_at:
                    beat_at = time.monotonic() + _BEAT_EVERY
                    link = msgspec.json.encode(store.link() | {"version": seen and seen.now})
                    await response.write(b"retry: 1000\nevent: link\ndata: %b\n\n" % link)
                await asyncio.sleep(_LOOK_EVERY)
        return response


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
