"""Generated objects in the page's own store, as the watches would leave them."""

import random
import time

import msgspec

from muster.api import kinds, names
from muster.api.duration import format_time
from muster.api.standing import NOT_IN_LINE, Standing
from muster.cli.snapshot import Snapshot
from muster.cli.ui.store import Store
from support import manifests
from support.manifests import Manifest

TEAMS = ("vision", "speech", "ranking", "etl")


def put(store: Store, manifest: Manifest, age: float = 0, **status: object) -> None:
    manifest["metadata"]["creationTimestamp"] = format_time(time.time() - age)
    manifest["status"] = manifest.get("status", {}) | status
    kind = kinds.BY_NAME[manifest["kind"]]
    table = store.nodes if kind is kinds.NODE else store.snapshot.tables[kind]
    found = msgspec.convert(manifest, kind.view)
    table[found.metadata.key] = found
    store.changed = True


def refused(kind: str, reason: str, message: str) -> list[Manifest]:
    return [{"type": kind, "status": "False", "reason": reason, "message": message}]


def put_waiting(
    store: Store,
    name: str,
    namespace: str,
    age: float = 0,
    message: str = "",
    standing: Standing = NOT_IN_LINE,
    **template: object,
) -> None:
    pod = manifests.pod(
        name, namespace=namespace, schedulingGates=[{"name": names.GATE}], **template
    )
    conditions = refused(names.ADMITTED_CONDITION, "WaitingForQuota", message + standing.sentence)
    if standing.position:
        encoded = msgspec.json.encode(standing).decode()
        conditions.append({"type": names.IN_LINE_CONDITION, "status": "True", "message": encoded})
    put(store, pod, age, conditions=conditions)


def empty_store() -> Store:
    store = Store("https://127.0.0.1:6443", Snapshot())
    for team in TEAMS:
        metadata = {"name": team, "labels": {names.MANAGED_LABEL: "true"}}
        put(store, {"kind": "Namespace", "metadata": metadata})
    return store


def busy_store(waiting: int, nodes: int) -> Store:
    """Each waiting pod is a row of its own, which is the costliest case."""
    store, chance = empty_store(), random.Random(1)
    for index in range(nodes):
        node = f"node-{index}"
        put(store, manifests.node(node, manifests.resources(64, "512Gi", 8)))
        for slot in range(chance.randrange(5)):
            size = {"cpu": 8, "memory": "64Gi", "gpu": chance.choice((1, 2, 2))}
            team = chance.choice(TEAMS)
            put(store, manifests.pod(f"run-{index}-{slot}", namespace=team, nodeName=node, **size))
    for index in range(waiting):
        message = "it needs 8 cpu, but its queue has 4 left under its max of 400"
        put_waiting(store, f"wait-{index}", chance.choice(TEAMS), waiting - index, message, cpu=8)
    return store
