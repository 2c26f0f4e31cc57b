"""Reads that tell "not allowed" and "not there" apart from a failure."""

from typing import Generic, TypeVar

import msgspec

from muster.api.objects import Object, View
from muster.kube.client import ApiError, Client, Params

T = TypeVar("T", bound=Object)

_PAGE = 2000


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
