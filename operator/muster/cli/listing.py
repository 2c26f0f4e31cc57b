"""Reads that tell "not allowed" and "not there" apart from a failure."""

from typing import Generic, TypeVar

import msgspec

from muster.api import kinds
from muster.api.objects import Object, View
from muster.kube.client import ApiError, Client, Params, api_path

T = TypeVar("T", bound=Object)

_PAGE = 2000
_KINDS = {name.lower(): kind for name, kind in kinds.BY_NAME.items()}


class _Cursor(View, frozen=True):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[T]):
    metadata: _Cursor = _Cursor()
    items: list[T] | None = None


async def list_all(
    client: Client, path: str, view: type[T], params: Params | None = None
) -> dict[str, T]:
    """Every object at this path, by key."""
    found: dict[str, T] = {}
    query = {**(params or {}), "limit": str(_PAGE)}
    decode = msgspec.json.Decoder(_Page[view]).decode  # type: ignore[valid-type]
    while True:
        try:
            page: _Page[T] = decode(await client.request("GET", path, params=query))
        except msgspec.DecodeError as error:
            raise ApiError(0, f"cannot read the answer to {path}: {error}") from error
        found |= {item.metadata.key: item for item in page.items or ()}
        if not page.metadata.next_page:
            return found
        query["continue"] = page.metadata.next_page


async def list_if_allowed(
    client: Client, path: str, view: type[T], params: Params | None = None
) -> dict[str, T] | None:
    try:
        return await list_all(client, path, view, params)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


async def list_if_served(client: Client, path: str, view: type[T]) -> dict[str, T] | None:
    """As `list_if_allowed`, for a kind that a cluster may lack. It then has none."""
    try:
        return await list_if_allowed(client, path, view)
    except ApiError as error:
        if error.status != 404:
            raise
        return {}


async def get(client: Client, path: str, view: type[T]) -> T:
    try:
        return msgspec.json.decode(await client.request("GET", path), type=view)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"cannot read the answer to {path}: {error}") from error


async def get_if_visible(client: Client, path: str, view: type[T]) -> T | None:
    """None if it is missing or forbidden."""
    try:
        return await get(client, path, view)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


def path_of(kind: str, namespace: str, name: str = "") -> str:
    """For a kind in lower case, as on the command line."""
    return api_path(_KINDS[kind].api_version, _KINDS[kind].plural, namespace, name)


async def get_named(client: Client, kind: str, namespace: str, name: str, view: type[T]) -> T:
    try:
        return await get(client, path_of(kind, namespace, name), view)
    except ApiError as error:
        if error.status == 404:
            raise ApiError(404, f"there is no {kind} {name} in namespace {namespace}") from error
        raise


async def names_of(client: Client, kind: str, namespace: str) -> list[str]:
    found = await list_all(client, path_of(kind, namespace), Object)
    return [view.metadata.name for view in found.values()]
