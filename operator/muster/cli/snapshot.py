"""What the caller may see of a cluster: all of it, or else one namespace."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from muster.api import crds, kinds, names, objects, usage
from muster.api.aside import Aside, read_aside
from muster.api.quantity import Resources, parse_resources
from muster.cli.installation import Installation, read_installation, require_muster
from muster.cli.listing import get_if_visible, list_all, list_if_allowed, list_if_served
from muster.engine.model.counts import total_of
from muster.kube.client import Client, api_path

FLEET = (kinds.NODE, *kinds.DEVICES)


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
    flavors: dict[str, crds.Flavor] = field(default_factory=dict)
    jobs: dict[str, objects.Job] = field(default_factory=dict)  # a move is noted on the Job
    past: list[usage.Day] = field(default_factory=list)  # only if a replay needs it
    # Once `read_fleet` has run: nodes and the objects of DRA, of the kinds that may be listed.
    fleet: dict[kinds.Kind, dict[str, Any]] = field(default_factory=dict)
    capacity: Resources = field(default_factory=dict)  # of all nodes, likewise

    @property
    def tables(self) -> dict[kinds.Kind, dict[str, Any]]:
        return {
            kinds.NAMESPACE: self.namespaces,
            kinds.FLAVOR: self.flavors,
            kinds.QUEUE: self.queues,
            kinds.RESERVATION: self.reservations,
            kinds.POD_GROUP: self.pod_groups,
            kinds.JOB: self.jobs,
            kinds.POD: self.pods,
        }

    @property
    def paused(self) -> bool | None:
        """Whether `muster pause` is on. None if the caller cannot see it."""
        home = self.namespaces.get(self.installation.namespace)
        return home.metadata.annotations.get(names.PAUSED_ANNOTATION) == "true" if home else None

    @property
    def asides(self) -> dict[str, Aside]:
        """The notes of the gangs that stand aside under a ResourceQuota."""
        groups = (group.metadata for group in self.pod_groups.values())
        return {g.key: read_aside(g) for g in groups if names.ASIDE_MARK in g.labels}

    def path_of(self, kind: kinds.Kind) -> str:
        """Where the objects of this kind that it covers are listed."""
        return api_path(
            kind.api_version, kind.plural, self.only_namespace if kind.namespaced else ""
        )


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

    async def fill(kind: kinds.Kind) -> None:
        # A cluster that has not been upgraded has no Flavors.
        read = list_if_served if kind is kinds.FLAVOR else list_if_allowed
        found = await read(client, snapshot.path_of(kind), kind.view)
        if found is None:
            snapshot.denied.add(kind.plural)
        snapshot.tables[kind].update(found or {})

    await asyncio.gather(*map(fill, (kinds.NAMESPACE, kinds.JOB, *kinds.OURS)))
    if "namespaces" in snapshot.denied:
        # A RoleBinding lets its subject get the namespace that it is in.
        path = api_path("v1", "namespaces", name=namespace)
        if own := await get_if_visible(client, path, objects.Object):
            snapshot.namespaces[namespace] = own
        home = snapshot.installation.namespace
        if own := await get_if_visible(
            client, api_path("v1", "namespaces", name=home), objects.Object
        ):
            snapshot.namespaces[home] = own
    return snapshot


async def read_fleet(client: Client, snapshot: Snapshot) -> None:
    tables = await asyncio.gather(
        *(list_if_served(client, snapshot.path_of(kind), kind.view) for kind in FLEET)
    )
    snapshot.fleet = {k: table for k, table in zip(FLEET, tables, strict=True) if table is not None}
    nodes = snapshot.fleet.get(kinds.NODE, {})
    snapshot.capacity = total_of(parse_resources(n.status.allocatable) for n in nodes.values())
