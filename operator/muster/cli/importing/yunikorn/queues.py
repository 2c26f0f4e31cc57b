"""Each queue of the default partition as a Queue."""

from collections.abc import Sequence

from msgspec.structs import replace

from muster.api import crds
from muster.api.crds import Alias, Preemption, QueueSpec
from muster.api.names import NAMESPACE_NAME_LABEL
from muster.api.objects import LabelSelector
from muster.cli.importing.fields import Fields
from muster.cli.importing.found import Found
from muster.cli.importing.plan import Plan, note_default, quantities
from muster.cli.importing.yunikorn.config_maps import configuration
from muster.cli.importing.yunikorn.limits import resources, user_limits
from muster.cli.importing.yunikorn.placement import ROOT, Placement, read_placement
from muster.cli.importing.yunikorn.properties import Properties, read_properties
from muster.cli.importing.yunikorn.tree import Node, queue_names, read_tree

_PLACEMENTS: dict[str, crds.Placement] = {"fair": "Scheduler", "binpacking": "Pack"}
_EVERYONE = "*"


def convert(objects: Sequence[Found], plan: Plan) -> None:
    if (config := configuration(objects)) is None:
        return
    partition = _default_partition(config)
    placement, nodes = read_placement(partition), read_tree(partition)
    names = queue_names(nodes, placement.of_namespaces)
    evicts, packing = _evicts(partition), _packing(partition)
    properties = {"": Properties()}
    for path, node in nodes.items():
        own = properties[path] = read_properties(node.fields, properties[node.parent])
        spec = _limits(node, partition)
        if path == ROOT and spec == QueueSpec():
            del names[ROOT]  # it stands for the cluster, as no Queue need
            continue
        spec = replace(spec, parent=names.get(node.parent), parent_only=node.is_parent)
        preemption = Preemption(fence=own.fence or None)
        if not node.is_parent:
            preemption = replace(preemption, policy=None if evicts else "Never", delay=own.delay)
            spec = replace(spec, ordering=own.ordering, placement=packing)
        spec = replace(spec, preemption=None if preemption == Preemption() else preemption)
        if path == f"{ROOT}.default" and not (node.is_parent or placement.of_namespaces):
            note_default(node.fields, "name", names[path], spec)
        plan.add_queue(
            names[path], node.fields.place(), _reached(spec, node, names[path], placement)
        )
    _note_access(nodes)
    if placement.creating and placement.of_namespaces == ROOT:
        _note_inherited(placement.creating, properties[ROOT], evicts, packing)


def _note_inherited(
    rule: Fields, root: Properties, evicts: bool, packing: crds.Placement | None
) -> None:
    settings = {
        "ordering": root.ordering != "Fifo" and root.ordering,
        "placement": packing,
        "preemption.policy": not evicts and "Never",
        "preemption.delay": root.delay,
    }
    if lost := ", ".join(f"{key}: {value}" for key, value in settings.items() if value):
        advice = f"give the chart's queueDefaults {lost}"
        rule.note("create", f"namespaces' implicit queues inherit nothing from root; {advice}")


def _default_partition(config: Fields) -> Fields:
    config.skip("checksum")
    partitions = config.parts("partitions")
    if not partitions:
        raise config.error("partitions", "is missing or empty")
    chosen = next((p for p in partitions if p.text("name").lower() == "default"), partitions[0])
    for partition in partitions:
        if partition is not chosen:
            partition.skip(*partition)
            partition.note("", "only one partition is read; for a pool of nodes, make a Flavor")
    chosen.omit("usergroupresolver", "Muster knows no groups; list their members in users")
    return chosen


def _evicts(partition: Fields) -> bool:
    preemption = partition.part("preemption")
    preemption.omit(
        "quotapreemptionenabled", "a lowered max evicts nothing; use `muster cancel`", False
    )
    return preemption.get("enabled", bool, True)


def _packing(partition: Fields) -> crds.Placement | None:
    key = "nodesortpolicy"
    if isinstance(partition.raw(key), str):
        return _PLACEMENTS[partition.choice(key, *_PLACEMENTS)]
    policy = partition.part(key)
    policy.omit("resourceweights", "packing has no weights; choose placement: Pack or PackDevices")
    return _PLACEMENTS[policy.choice("type", *_PLACEMENTS)] if "type" in policy else None


def _limits(node: Node, partition: Fields) -> QueueSpec:
    queue, amounts = node.fields, node.fields.part("resources")
    entries = queue.parts("limits")
    if node.path == ROOT:
        # The partition's limits are the root's, and a dump of the configuration has both.
        same = partition.raw("limits") == queue.raw("limits")
        entries += [] if same else partition.parts("limits")
    per_user, users = user_limits(entries)
    spec = QueueSpec(
        guaranteed=quantities(resources(amounts, "guaranteed")) or None,
        max=quantities(resources(amounts, "max")) or None,
        max_running_applications=queue.count("maxapplications") or None,
        per_user=per_user,
        users=users or None,
    )
    if node.path == ROOT and spec != QueueSpec():
        _note_implicit_queues(partition)
    queue.omit(
        "childtemplate",
        "no queue is made from it; put it in the chart's queueDefaults, or write the Queues",
    )
    return spec


def _note_implicit_queues(partition: Fields) -> None:
    rules = partition.raw("placementrules")
    if isinstance(rules, list) and any(rule.get("create") for rule in rules):
        partition.note(
            "placementrules",
            "namespaces' implicit queues are not below the Queue root, so its limits miss them; "
            "write a Queue for each, with parent: root",
        )


def _reached(spec: QueueSpec, node: Node, name: str, placement: Placement) -> QueueSpec:
    """With the names by which work finds it, or the one namespace whose work it takes."""
    if not placement.by_namespace_alone:
        aliases = [node.path]
        if node.parent == placement.of_short_names and node.last != name:
            aliases.append(node.last)
        return replace(spec, aliases=tuple(map(Alias, aliases)))
    if node.is_parent:
        return spec
    if node.parent == placement.of_namespaces and node.last == name:
        return replace(spec, namespace_selector=LabelSelector({NAMESPACE_NAME_LABEL: name}))
    node.fields.note(
        "name", "no pod could choose this queue, and now any may name it; set namespaceSelector"
    )
    return spec


def _note_access(nodes: dict[str, Node]) -> None:
    """Either list lets a user submit, in that queue and in all below it."""
    advice = "every managed namespace may use the Queue; set its namespaceSelector"
    is_open, is_listed = {"": False}, {"": False}
    for path, node in nodes.items():
        lists = {key: node.fields.text(key).strip() for key in ("submitacl", "adminacl")}
        is_open[path] = is_open[node.parent] or _EVERYONE in lists.values()
        is_listed[path] = is_listed[node.parent] or any(lists.values())
        if lists["adminacl"]:
            node.fields.note(
                "adminacl", "the right to manage work is Kubernetes'; grant it by RBAC"
            )
        if not is_open[path] and any(lists.values()):
            node.fields.note("submitacl", f"Muster has no lists of users, so {advice}")
        if not (node.is_parent or is_listed[path]):
            node.fields.note("submitacl", f"no list lets anyone submit here, but {advice}")
