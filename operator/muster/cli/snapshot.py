"""What the caller may see of a cluster: all of it, or else one namespace."""

import asyncio
from dataclasses import dataclass, field
from typing import TypeVar

from muster.api import crds, names, objects
from muster.cli.installation import Installation, read_installation, require_muster
from muster.cli.listing import get_if_visible, list_all, list_if_allowed
from muster.kube.client import Client, api_path

T = TypeVar("T", bound=objects.Object)


@dataclass
class Snapshot:
    """Each table is keyed as a Watch keys it, so watches can keep one up to date."""

    installation: Installation = field(default_factory=Installation)
    only_namespace: str = ""  # empty if it has the pods of all namespaces
    denied: set[str] = field(default_factory=set)  # plurals that could not be listed in full
    pods: dict[str, objects.Pod] = field(default_factory=dict)
    namespaces: dict[str, objects.Object] = field(default_factory=dict)
    queues: dict[str, crds.Queue] = field(default_factory=dict)
    pod_groups: dict[str, crds.PodGroup] = field(default_factory=dict)
    reservations: dict[str, crds.Reservation] = field(default_factory=dict)


async def take_snapshot(client: Client, namespace: str, *, everywhere: bool = True) -> Snapshot:
    """Read all namespaces if that is wanted and allowed, and else this one."""
    await require_muster(client)
    snapshot = Snapshot(await read_installation(client))
    pods = None
    if everywhere:
        pods = await list_if_allowed(client, api_path("v1", "pods"), objects.Pod)
    if pods is None:
        snapshot.only_namespace = namespace
        pods = await list_all(client, api_path("v1", "pods", namespace), objects.Pod)
    snapshot.pods = pods

    async def listed(version: str, plural: str, view: type[T], within: str = "") -> dict[str, T]:
        found = await list_if_allowed(client, api_path(version, plural, within), view)
        if found is None:
            snapshot.denied.add(plural)
        return found or {}

    ours, scope = names.API_VERSION, snapshot.only_namespace
    tables = await asyncio.gather(
        listed("v1", "namespaces", objects.Object),
        listed(ours, "queues", crds.Queue),
        listed(ours, "podgroups", crds.PodGroup, scope),
        listed(ours, "reservations", crds.Reservation, scope),
    )
    snapshot.namespaces, snapshot.queues, snapshot.pod_groups, snapshot.reservations = tables
    if "namespaces" in snapshot.denied:
        # A RoleBinding lets its subject get the namespace that it is in.
        path = api_path("v1", "namespaces", name=namespace)
        if own := await get_if_visible(client, path, objects.Object):
            snapshot.namespaces[namespace] = own
    return snapshot
