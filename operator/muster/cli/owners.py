"""The Jobs, ReplicaSets and StatefulSets whose marks count for their pods while those wait."""

from muster.api import kinds, objects
from muster.cli.listing import get_if_visible, list_if_allowed
from muster.kube.client import Client, api_path

_KINDS = {(kind.api_version, kind.name): kind for kind in kinds.OWNERS}


async def owner_of(client: Client, pod: objects.Pod) -> objects.Object | None:
    named = pod.metadata.controller
    if not named or not (kind := _KINDS.get((named.api_version, named.kind))):
        return None
    path = api_path(kind.api_version, kind.plural, pod.metadata.namespace, named.name)
    found = await get_if_visible(client, path, objects.Object)
    return found if found and found.metadata.uid == named.uid else None


async def list_owners(client: Client, namespace: str) -> list[objects.Object]:
    """Those that the caller may list, in one namespace or else in all."""
    found: list[objects.Object] = []
    for kind in kinds.OWNERS:
        path = api_path(kind.api_version, kind.plural, namespace)
        found += (await list_if_allowed(client, path, objects.Object) or {}).values()
    return found
