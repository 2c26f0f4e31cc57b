"""The peers' objects in a cluster. A kind that is forbidden is a failure, not an empty list."""

from collections.abc import Iterable
from typing import Any

import msgspec

from muster.api.objects import Object
from muster.cli.importing.fields import Report
from muster.cli.importing.found import Found
from muster.cli.importing.peers import YUNIKORN, Peer
from muster.cli.importing.yunikorn.config_maps import NAMES
from muster.cli.listing import get, list_all
from muster.kube.client import ApiError, Client, api_path


class _Stored(Object, frozen=True):
    spec: Any = None
    status: Any = None
    data: Any = None
    binary_data: Any = None


async def read(
    client: Client, peers: Iterable[Peer], yunikorn_namespace: str, report: Report
) -> list[Found]:
    objects = []
    for peer in peers:
        try:
            if peer is YUNIKORN:
                objects += await _config_maps(client, yunikorn_namespace)
                continue
            for kind, versions in peer.versions.items():
                objects += await _newest(client, peer.group, kind, versions)
        except ApiError as error:
            if error.status != 403:
                raise
            advice = f"get that right, or leave {peer.title} out with --from"
            raise ApiError(403, f"{error}; {advice}") from error
    return [Found(given, "", report) for given in objects]


async def _newest(
    client: Client, group: str, kind: str, versions: Iterable[str]
) -> list[dict[str, Any]]:
    for api_version in (f"{group}/{version}" for version in versions):
        try:
            listed = await list_all(client, api_path(api_version, f"{kind.lower()}s"), _Stored)
            return [_plain(api_version, kind, stored) for stored in listed.values()]
        except ApiError as error:
            if error.status != 404:
                raise
    return []


async def _config_maps(client: Client, namespace: str) -> list[dict[str, Any]]:
    """From one namespace only: any tenant can make a ConfigMap of such a name."""
    found = []
    for name in NAMES:
        try:
            stored = await get(client, api_path("v1", "configmaps", namespace, name), _Stored)
            found.append(_plain("v1", "ConfigMap", stored))
        except ApiError as error:
            if error.status != 404:
                raise
    return found


def _plain(api_version: str, kind: str, stored: _Stored) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, **msgspec.to_builtins(stored)}
