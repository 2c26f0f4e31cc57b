"""Plain aiohttp calls to the API server: half the CPU of the official asyncio client."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self
from urllib.parse import quote

import aiohttp
import msgspec

from muster.kube.credentials import Credentials, CredentialsError

log = logging.getLogger(__name__)

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
# Asks for metadata alone, where the answer's body is of little use.
METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"

Body = dict[str, Any]
Params = Mapping[str, str]
_KEEP_ALIVE = 55  # the API server closes an idle connection after 90 s, and load balancers after 60
_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10)


class ApiError(Exception):
    """The API server refused a request, or (status 0) could not be reached."""

    def __init__(
        self, status: int, message: str, retry_after: float = 0.0, reason: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.retry_after = retry_after
        self.already_exists = reason == "AlreadyExists"
        # The API server tells these apart from other refusals by its wording alone.
        self.over_quota = status == 403 and "quota" in message
        self.about_budget = "disruption budget" in message or "PodDisruptionBudget" in message
        self.unknown_priority_class = "no PriorityClass with name" in message

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429) or self.status >= 500


def api_path(
    api_version: str, plural: str, namespace: str = "", name: str = "", subresource: str = ""
) -> str:
    """Build a path in which a name stays one segment, whatever it holds."""
    parts = ["/api/v1" if api_version == "v1" else f"/apis/{api_version}"]
    if namespace:
        parts += ["namespaces", quote(namespace, safe="")]
    parts += [plural, quote(name, safe=""), subresource]
    return "/".join(part for part in parts if part)


class Client:
    """Use as `async with Client(Credentials()) as client`. It never retries."""

    def __init__(self, credentials: Credentials, user_agent: str = "muster") -> None:
        self.credentials = credentials
        self._reloading = asyncio.Lock()
        self._rejected = False
        self.writes: Counter[tuple[str, int]] = Counter()  # by method and status
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=credentials.ssl_context(), limit=0, keepalive_timeout=_KEEP_ALIVE
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": user_agent, "Accept-Encoding": "identity"},
            read_bufsize=2**18,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    def new_session(self) -> aiohttp.ClientSession:
        """For a library that makes its own requests: the same route and the same identity."""

        async def sign(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.headers.extend(await self._identity())
            request.server_hostname = self.credentials.configuration.tls_server_name
            response = await send(request)
            self._rejected |= response.status == 401
            return response

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.credentials.ssl_context(), limit=0),
            proxy=self.credentials.proxy,
            middlewares=[sign],
        )

    async def get(self, path: str, params: Params | None = None) -> Body:
        return _decode(await self.request("GET", path, params=params))

    async def create(self, path: str, body: Body, params: Params | None = None) -> Body:
        return _decode(await self.request("POST", path, body, params=params))

    async def replace(self, path: str, body: Body) -> Body:
        return _decode(await self.request("PUT", path, body))

    async def patch(self, path: str, body: Body | list[Body], content_type: str = MERGE) -> Body:
        return _decode(await self.request("PATCH", path, body, content_type=content_type))

    async def delete(self, path: str, options: Body | None = None) -> Body:
        return _decode(await self.request("DELETE", path, options))

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> bytes:
        # Only large answers are compressed. A plain list comes in thousands of small chunks,
        # which cost more to receive than gzip does to unpack.
        headers = {"Accept": accept, "Accept-Encoding": "gzip", "Content-Type": content_type}
        data = None if body is None else msgspec.json.encode(body)
        async with self._open(method, path, headers, params, data, _TIMEOUT) as response:
            return await response.read()

    async def stream(self, path: str, params: Params, silence: float) -> AsyncIterator[list[bytes]]:
        """Yield the lines of a watch as they come. Fail if none comes for `silence` seconds."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        async with self._open("GET", path, {"Accept": JSON}, params, None, timeout) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                yield lines

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        params: Params | None,
        data: bytes | None,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        identity = await self._identity()
        server = self.credentials.server
        try:
            async with self._session.request(
                method,
                server + path,
                headers=[*headers.items(), *identity],
                params=params,
                data=data,
                timeout=timeout,
                proxy=self.credentials.proxy,
                server_hostname=self.credentials.configuration.tls_server_name,
            ) as response:
                if method != "GET":
                    self.writes[method, response.status] += 1
                if response.status >= 400:
                    self._rejected |= response.status == 401
                    raise await _refusal(response)
                yield response
        except aiohttp.ClientHttpProxyError as error:  # its own words quote the proxy's password
            answer = f"{error.status} {error.message}"
            raise ApiError(0, f"cannot reach {server}: the proxy answered {answer}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"cannot reach {server}: {str(error) or 'timed out'}") from error

    async def _identity(self) -> list[tuple[str, str]]:
        """Never a session's default headers, which aiohttp also sends to a proxy, in the clear."""
        if self._rejected or self.credentials.stale:
            await self._reload()
        headers, authorization = self.credentials.impersonation, self.credentials.authorization
        return [("Authorization", authorization.strip()), *headers] if authorization else headers

    async def _reload(self) -> None:
        async with self._reloading:
            if self._rejected or self.credentials.stale:
                self._rejected = False
                try:
                    await asyncio.to_thread(self.credentials.reload)  # may run an exec plugin
                except (CredentialsError, OSError) as error:
                    # The old token may still be good, and a 401 makes the next call look again.
                    log.warning("keeping the old credentials: %s", error)


def _decode(body: bytes) -> Body:
    return msgspec.json.decode(body, type=Body)


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    body, reason = await response.read(), ""
    try:
        status = _decode(body)
        message, reason = str(status["message"]), str(status.get("reason", ""))
    except (msgspec.DecodeError, KeyError):
        message = body.decode(errors="replace").strip()[:500] or f"HTTP {response.status}"
    retry_after = response.headers.get("Retry-After", "")
    pause = float(retry_after) if retry_after.isdigit() else 0.0
    return ApiError(response.status, message, pause, reason)
