"""Generated objects in the page's own store, as the watches would leave them."""

import random
import time

import msgspec

from muster.api import kinds, names
from muster.api.duration import format_time
from muster.api.standing import NOT_IN_LINE, Standing
from muster.cli.ui.sources import Sources
from muster.cli.ui.store import Store
from support import manifests
from support.manifests import MODEL, RACK, Manifest

TEAMS = ("vision", "speech", "ranking", "etl")
FLAVORS = ("h100", "a100")


def put(store: Store, manifest: Manifest, age: float = 0, **status: object) -> None:
    metadata = manifest["metadata"]
    metadata |= {"creationTimestamp": format_time(time.time() - age), "uid": metadata["name"]}
    manifest["status"] = manifest.get("status", {}) | status
    kind, sources = kinds.BY_NAME[manifest["kind"]], store.sources
    found = msgspec.convert(manifest, kind.view)
    (sources.snapshot.tables | (sources.surroundings or {}))[kind][found.metadata.key] = found
    store.note_change()


def put_waiting(
    store: Store,
    name: str,
    namespace: str,
    age: float = 0,
    standing: Standing = NOT_IN_LINE,
    **template: object,
) -> None:
    gates = [{"name": names.GATE}]
    pod = manifests.pod(name, namespace=namespace, schedulingGates=gates, **template)
    refusal = {"reason": "WaitingForNodes", "message": f"no room{standing.sentence}"}
    conditions = [{"type": names.ADMITTED_CONDITION, "status": "False", **refusal}]
    if standing.position:
        encoded = msgspec.json.encode(standing).decode()
        conditions.append({"type": names.IN_LINE_CONDITION, "status": "True", "message": encoded})
    put(store, pod, age, conditions=conditions)


def empty_store(replayed: bool = True) -> Store:
    sources = Sources(surroundings={kinds.NODE: {}} if replayed else None)
    store = Store("https://127.0.0.1:6443", sources)
    for team in TEAMS:
        metadata = {"name": team, "labels": {names.MANAGED_LABEL: "true"}}
        put(store, {"kind": "Namespace", "metadata": metadata})
    return store


def busy_store(waiting: int, nodes: int) -> Store:
    """Four pods run on each node. Every pod is a row of its own, which is the costliest case."""
    store, chance = empty_store(), random.Random(1)

    def marks() -> Manifest:
        user = {names.USER_ANNOTATION: f"user-{chance.randrange(200)}"}
        return manifests.lasting(3600 * chance.randint(1, 9), **user)

    for name in FLAVORS:
        put(store, manifests.flavor(name))
    for index in range(nodes):
        node, rack = f"node-{index}", index // 16
        labels = {MODEL: FLAVORS[rack % 2], RACK: f"r{rack}"}
        size = manifests.resources(64, "512Gi", 8) | {"pods": "110"}
        put(store, manifests.node(node, size, labels))
        for slot in range(4):
            size = {"cpu": 8, "memory": "64Gi", "gpu": chance.choice((1, 2, 2))}
            where = {"namespace": chance.choice(TEAMS), "nodeName": node}
            put(store, manifests.pod(f"run-{index}-{slot}", **where, **size, **marks()))
    for index in range(waiting):
        size = {"cpu": chance.choice((4, 8, 16)), "gpu": chance.choice((6, 8))}
        put_waiting(
            store, f"wait-{index}", chance.choice(TEAMS), waiting - index, **size, **marks()
        )
    return store
