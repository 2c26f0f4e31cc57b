"""Volcano's Queues."""

from collections.abc import Sequence

from muster.api import names
from muster.api.crds import Alias, QueueSpec
from muster.api.labels import group_name
from muster.api.quantity import Resources
from muster.cli.importing.fields import Fields
from muster.cli.importing.found import Entry, Found, by_key
from muster.cli.importing.plan import ALWAYS, Plan, note_default, quantities

VERSIONS: dict[str, tuple[str, ...]] = {"Queue": ("v1beta1",)}
_ROOT = "root"


def convert(objects: Sequence[Found], plan: Plan) -> None:
    queues = by_key([found.open(VERSIONS["Queue"]) for found in objects])
    limits = {name: _capability(queue.spec) for name, queue in queues.items()}
    # Volcano makes the root itself. Without a limit it stands for the cluster, as no Queue need.
    top = _ROOT if limits.get(_ROOT) else None
    parents = {name: _parent(queue, queues, top) for name, queue in queues.items()}
    inner = set(parents.values())
    for name, queue in queues.items():
        own, parent = group_name(name), parents[name]
        closed = queue.fields.part("status")
        closed.skip(*closed)
        strict = queue.spec.choice("dequeueStrategy", "traverse", "fifo") == "fifo"
        # With an alias, work that names a parent is refused, and gets no other queue.
        has_alias = own != name or name in inner
        spec = QueueSpec(
            parent=parent and group_name(parent),
            guaranteed=quantities(_guaranteed(queue.spec, limits[name])) or None,
            max=quantities(limits[name]) or None,
            weight=queue.spec.count("weight") or None,
            overtake_for="0s" if strict else ALWAYS,
            draining=closed.text("state") in ("Closed", "Closing") or None,
            aliases=(Alias(name[: names.MAX_ALIAS_LENGTH]),) if has_alias else (),
            parent_only=name in inner,
        )
        if name == "default" and name not in inner:
            note_default(queue.fields.part("metadata"), "name", own, spec)
        if name != _ROOT or top:
            _note_the_rest(queue.spec)
            plan.add_queue(own, queue.fields.place(), spec)
        else:
            queue.spec.skip("reclaimable", "priority")  # it has no siblings


def _parent(queue: Entry, queues: dict[str, Entry], top: str | None) -> str | None:
    parent = queue.spec.name("parent", required=False)
    if parent in ("", _ROOT):
        return None if queue.name == _ROOT else top
    if parent not in queues:
        raise queue.spec.error("parent", f"the input has no Queue {parent}; add it")
    return parent


def _capability(spec: Fields) -> Resources:
    """To Volcano, no CPU or no memory means no limit on it."""
    limits = spec.resources("capability")
    return {name: most for name, most in limits.items() if most or name not in ("cpu", "memory")}


def _guaranteed(spec: Fields, limits: Resources) -> Resources:
    deserved = spec.resources("deserved")
    amounts = {name: min(amount, limits.get(name, amount)) for name, amount in deserved.items()}
    kept = spec.part("guarantee").resources("resource")
    if any(kept.values()):
        spec.note(
            "guarantee",
            "it counts in guaranteed, which is lent while idle and then taken back; bound that "
            "wait with preemption.deadline, or hold the room with a Reservation",
        )
    amounts |= {name: max(amount, amounts.get(name, 0)) for name, amount in kept.items()}
    return {name: amount for name, amount in amounts.items() if amount}


def _note_the_rest(spec: Fields) -> None:
    if not spec.get("reclaimable", bool, True):
        spec.note(
            "reclaimable",
            "what a queue borrows can always be reclaimed; raise its guaranteed, or give its pods "
            "a higher PriorityClass",
        )
    spec.omit("priority", "queues have no priority; give this one more weight or guaranteed", 0)
    spec.omit(
        "affinity",
        "the Queue may use any node; make a Flavor of each node group, and list them in flavors",
    )
    spec.omit("extendClusters", "Muster serves one cluster; install it in each")
    spec.omit("type", "Muster has one type of queue, so none is needed", "kube")
