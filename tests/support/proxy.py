"""A loopback proxy in front of the real API server, which can refuse requests or go silent."""

import asyncio
import base64
import contextlib
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

SILENCE = -1  # as a rule's answer: keep the connection open and say nothing
RETRY_AFTER = 1
_PASSED_ON = ("Accept", "Authorization", "Content-Type", "User-Agent")


@dataclass
class Call:
    method: str
    path: str
    is_watch: bool
    body: str
    at: float
    status: int | None = None
    muted: bool = False  # set it on an open watch to drop all that follows, its end too

    @property
    def is_lift(self) -> bool:
        return self.method == "PATCH" and "schedulingGates" in self.body


class Proxy:
    """`rule` sees each call, and returns a status to refuse it with, SILENCE, or None."""

    def __init__(self, kubeconfig: Path) -> None:
        cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._tls = ssl.create_default_context(cadata=authority)
        self._upstream = cluster["server"]
        self.rule: Callable[[Call], int | None] = lambda _: None
        self.calls: list[Call] = []
        self.url = ""

    @contextlib.contextmanager
    def running(self) -> Iterator["Proxy"]:
        listening, stop = threading.Event(), threading.Event()
        thread = threading.Thread(target=lambda: asyncio.run(self._serve(listening, stop)))
        thread.start()
        try:
            assert listening.wait(10), "the proxy did not start"
            yield self
        finally:
            stop.set()
            thread.join()

    async def _serve(self, listening: threading.Event, stop: threading.Event) -> None:
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        timeout = aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as self._session:
            server = web.Server(self._handle, handler_cancellation=True, access_log=None)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            listening.set()
            await asyncio.to_thread(stop.wait)
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        is_watch = request.query.get("watch") == "true"
        body = await request.text()
        call = Call(request.method, request.path, is_watch, body, time.monotonic())
        self.calls.append(call)
        call.status = self.rule(call)
        if call.status == SILENCE:
            await asyncio.Event().wait()
        if call.status:
            status = {"kind": "Status", "code": call.status, "message": "refused by the proxy"}
            headers = {"Retry-After": str(RETRY_AFTER)} if call.status == 429 else {}
            return web.json_response(status, status=call.status, headers=headers)
        return await self._forward(request, call)

    async def _forward(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        url, data = self._upstream + request.raw_path, call.body.encode() or None
        async with self._session.request(call.method, url, headers=headers, data=data) as answer:
            call.status = answer.status
            kind = {"Content-Type": answer.headers.get("Content-Type", "text/plain")}
            response = web.StreamResponse(status=answer.status, headers=kind)
            with contextlib.suppress(ConnectionError):  # the client has gone
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if not call.muted:
                        await response.write(chunk)
        if call.muted:
            await asyncio.Event().wait()
        return response
