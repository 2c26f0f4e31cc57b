"""Checks of flavors, topology and DRA in what a simulation is given."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from muster.api import crds, names, objects
from muster.api.locality import topology_in
from muster.api.resource_names import without_classes
from muster.cli.terminal import some_of

_SLICE_MARKS = (names.SLICE_REQUIRED_ANNOTATION, names.SLICE_SIZE_ANNOTATION)


def check_fleet(view: objects.Object, document: Mapping[str, Any]) -> None:
    """Raises ValueError."""
    spec = document.get("spec", {})
    if isinstance(view, crds.Flavor) and not view.spec.node_selector:
        raise ValueError("spec.nodeSelector must have the labels of its nodes")
    if isinstance(view, crds.Queue):
        for index, entry in enumerate(spec.get("flavors", ())):
            check_fields(f"spec.flavors[{index}]", entry, crds.FlavorQuota)
        _check_once([entry.name for entry in view.spec.flavors or ()])
    if isinstance(view, crds.PodGroup | crds.Reservation):
        _check_topology("spec", spec)
    if isinstance(view, crds.Reservation):
        check_pod_marks(view.spec.template)
    if isinstance(view, crds.PodGroup):
        for index, role in enumerate(spec.get("roles", ())):
            check_fields(f"spec.roles[{index}]", role, crds.Role)
            _check_topology(f"spec.roles[{index}]", role)


def without_dra(view: objects.Object) -> objects.Object:
    """It would wait for ever for devices that no simulated node has."""
    if isinstance(view, objects.Pod | objects.PodTemplate):
        return replace(view, spec=replace(view.spec, resource_claims=()))
    if isinstance(view, crds.Reservation):
        return replace(view, spec=replace(view.spec, template=without_dra(view.spec.template)))
    if isinstance(view, crds.PodGroup):
        roles = tuple(
            replace(role, resources=role.resources and without_classes(role.resources))
            for role in view.spec.roles
        )
        least = without_classes(view.spec.min_resources)
        return replace(view, spec=replace(view.spec, roles=roles, min_resources=least))
    return view


def no_dra(named: Collection[str]) -> str:
    return (
        f"DRA is not simulated, so the devices of {some_of(named)} are left out. "
        "To count them, give the nodes and pods a resource such as nvidia.com/gpu"
    )


def check_pod_marks(pod: objects.Pod | objects.PodTemplate) -> None:
    marks = pod.metadata.annotations
    topology = topology_in(marks)
    if any(marks.get(key, "").strip() for key in _SLICE_MARKS) and not (
        topology and topology.slices
    ):
        label, size = _SLICE_MARKS
        raise ValueError(f"slices need a node label in {label}, and a whole number in {size}")


def check_fields(path: str, given: Mapping[str, Any], view: type[msgspec.Struct]) -> None:
    """A misspelt limit would otherwise give a confident answer to another question."""
    fields = view.__struct_encode_fields__
    if unknown := sorted(given.keys() - set(fields)):
        raise ValueError(f"{path}.{unknown[0]} is not one of its fields: {', '.join(fields)}")


def flavor_warnings(
    statuses: Mapping[str, crds.FlavorStatus | None], queues: Mapping[str, crds.Queue]
) -> Iterator[str]:
    for name, status in statuses.items():
        if status and (not status.nodes or any(c.status == "False" for c in status.conditions)):
            yield f"Flavor {name}: {status.message}"
    for name, queue in queues.items():
        if unknown := [one.name for one in queue.spec.flavors or () if one.name not in statuses]:
            yield f"Queue {name}: the manifests have no Flavor named {', '.join(unknown)}"


def _check_topology(path: str, holder: Mapping[str, Any]) -> None:
    topology = holder.get("topology", {})
    check_fields(f"{path}.topology", topology, crds.Topology)
    if slices := topology.get("slices"):
        check_fields(f"{path}.topology.slices", slices, crds.Slices)
        if not 1 <= slices["size"] <= names.MAX_MEMBERS:
            raise ValueError(f"{path}.topology.slices.size must be from 1 to {names.MAX_MEMBERS:,}")


def _check_once(listed: Sequence[str]) -> None:
    if len(listed) > names.MAX_FLAVORS:
        raise ValueError(f"spec.flavors has more than the limit of {names.MAX_FLAVORS} entries")
    if twice := [name for name in listed if listed.count(name) > 1]:
        raise ValueError(f"spec.flavors names {twice[0]} twice")
