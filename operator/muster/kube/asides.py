"""Following and writing the marks of gangs that stand aside, and waking their controllers."""

import time

import msgspec

from muster.api import kinds, names
from muster.api.aside import Aside, Creator, read_aside
from muster.api.duration import format_time
from muster.api.objects import Object
from muster.kube.client import MERGE, METADATA_ONLY, Body, Client, api_path
from muster.kube.pods import Identified
from muster.kube.watch import Watch

POD_GROUPS = api_path(kinds.POD_GROUP.api_version, kinds.POD_GROUP.plural)
MARKED = {"labelSelector": names.ASIDE_MARK}
CREATORS = {kind.name: kind for kind in kinds.OWNERS}


def follow(client: Client, asides: dict[str, Aside]) -> Watch[Object]:
    """A watch that keeps `asides` filled, by the PodGroup's key."""

    def changed(group: Object) -> None:
        asides[group.metadata.key] = read_aside(group.metadata)

    return Watch(client, POD_GROUPS, Object, changed, lambda key: asides.pop(key, None), MARKED)


async def mark(client: Client, group: Identified, aside: Aside | None) -> None:
    metadata = {
        "uid": group.uid,
        "labels": {names.ASIDE_MARK: aside and "true"},
        "annotations": {names.ASIDE_MARK: aside and msgspec.json.encode(aside).decode()},
    }
    await _patch(client, kinds.POD_GROUP, group.namespace, group.name, metadata)


async def wake(client: Client, namespace: str, creator: Creator) -> None:
    """After refusals a controller rests for up to 1,000 s, unless its object changes."""
    stamp = {names.WOKEN_ANNOTATION: format_time(time.time(), "milliseconds")}
    metadata = {"uid": creator.uid, "annotations": stamp}
    await _patch(client, CREATORS[creator.kind], namespace, creator.name, metadata)


async def _patch(
    client: Client, kind: kinds.Kind, namespace: str, name: str, metadata: Body
) -> None:
    path, body = api_path(kind.api_version, kind.plural, namespace, name), {"metadata": metadata}
    await client.request("PATCH", path, body, content_type=MERGE, accept=METADATA_ONLY)
