"""Feeds a snapshot to an engine of our own, which then knows what the operator knows.

Its decisions are dropped: nothing is written to the cluster.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

from muster.api import objects
from muster.cli.listing import list_if_allowed
from muster.cli.membership import Membership
from muster.cli.snapshot import Snapshot
from muster.engine.engine import Engine
from muster.kube.client import Client, api_path

# By plural: all that the operator reads besides what a snapshot has.
Surroundings = Mapping[str, Mapping[str, objects.Object]]

_KINDS: dict[str, tuple[str, type[objects.Object], Any]] = {
    "nodes": ("v1", objects.Node, Engine.set_node),
    "persistentvolumeclaims": ("v1", objects.VolumeClaim, Engine.set_volume_claim),
    "persistentvolumes": ("v1", objects.PersistentVolume, Engine.set_volume),
    "resourcequotas": ("v1", objects.ResourceQuota, Engine.set_resource_quota),
    "limitranges": ("v1", objects.LimitRange, Engine.set_limit_range),
    "poddisruptionbudgets": ("policy/v1", objects.DisruptionBudget, Engine.set_disruption_budget),
    "storageclasses": ("storage.k8s.io/v1", objects.StorageClass, Engine.set_storage_class),
    "priorityclasses": ("scheduling.k8s.io/v1", objects.PriorityClass, Engine.set_priority_class),
    "runtimeclasses": ("node.k8s.io/v1", objects.RuntimeClass, Engine.set_runtime_class),
}


async def read_surroundings(client: Client, snapshot: Snapshot) -> Surroundings | None:
    """None if anything is hidden from the caller, since half the facts give wrong reasons."""
    if snapshot.only_namespace or snapshot.denied or not snapshot.installation.known:
        return None
    tables = await asyncio.gather(
        *(
            list_if_allowed(client, api_path(version, plural), view)
            for plural, (version, view, _) in _KINDS.items()
        )
    )
    found = {plural: t for plural, t in zip(_KINDS, tables, strict=True) if t is not None}
    return found if len(found) == len(_KINDS) else None


def replay(snapshot: Snapshot, surroundings: Surroundings, now: float) -> Engine:
    engine = Engine(snapshot.installation.settings)
    feeds: list[tuple[Any, Mapping[str, objects.Object]]] = [
        *((_KINDS[plural][2], table) for plural, table in surroundings.items()),
        (Engine.set_namespace, snapshot.namespaces),
        (Engine.set_queue, snapshot.queues),
        (Engine.set_reservation, snapshot.reservations),
        (Engine.set_pod_group, snapshot.pod_groups),
        (Engine.set_pod, snapshot.pods),
    ]
    for tell, table in feeds:
        for view in _oldest_first(table.values()):
            tell(engine, view.metadata.key, view)
    for namespace, spec in Membership(snapshot).tree.namespace_specs.items():
        engine.set_namespace_queue(namespace, spec)
    engine.step(now)
    return engine


def _oldest_first(views: Iterable[objects.Object]) -> list[objects.Object]:
    return sorted(views, key=lambda view: view.metadata.creation_timestamp or "")
