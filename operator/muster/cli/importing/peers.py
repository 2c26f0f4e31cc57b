"""Hands each object to the system that it belongs to."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from muster.api import names
from muster.cli.importing import volcano
from muster.cli.importing.fields import Report
from muster.cli.importing.found import QUEUES_FILE, Found
from muster.cli.importing.kueue import queues as kueue
from muster.cli.importing.plan import Plan
from muster.cli.importing.yunikorn import queues as yunikorn
from muster.cli.importing.yunikorn.config_maps import is_yunikorns
from muster.cli.inputs import InputError

_MAX_OBJECTS = 20_000


class Peer(NamedTuple):
    title: str
    convert: Callable[[Sequence[Found], Plan], None]
    group: str = ""
    versions: Mapping[str, tuple[str, ...]] = {}  # by kind, the newest first


KUEUE = Peer("Kueue", kueue.convert, "kueue.x-k8s.io", kueue.VERSIONS)
YUNIKORN = Peer("YuniKorn", yunikorn.convert)
BY_NAME = {
    "kueue": KUEUE,
    "yunikorn": YUNIKORN,
    "volcano": Peer("Volcano", volcano.convert, "scheduling.volcano.sh", volcano.VERSIONS),
}
_INSTEAD = {
    "WorkloadPriorityClass": "give the pods a PriorityClass, or the annotation muster.dev/priority",
    "AdmissionCheck": "for a ProvisioningRequest, set whenFull: ScaleUp on the Queue",
    "ProvisioningRequestConfig": "set whenFull: ScaleUp on the Queue",
    "Topology": "work names the node labels itself, so none is needed",
}


def convert(objects: Sequence[Found], chosen: Sequence[Peer], report: Report) -> Plan:
    if len(objects) > _MAX_OBJECTS:
        raise InputError(f"the input has more than the limit of {_MAX_OBJECTS:,} objects")
    owners = [_owner(found) for found in objects]
    plan = Plan()
    systems: dict[str, Peer] = {}
    for peer in chosen:
        peer.convert([one for one, to in zip(objects, owners, strict=True) if to is peer], plan)
        systems = dict.fromkeys(plan.queues, peer) | systems
    _note_shared_names(plan, systems, report)
    plan.put_parents_first()
    return plan


def _note_shared_names(plan: Plan, systems: Mapping[str, Peer], report: Report) -> None:
    """An alias takes every system's work. Kueue's work never gives a Queue's own name."""
    for name, (origin, spec) in plan.queues.items():
        for alias in spec.aliases:
            if (other := systems.get(alias.name)) and other not in (systems[name], KUEUE):
                report.add(
                    origin,
                    f"its alias {alias.name} also takes the work for {other.title}'s queue of that "
                    f"name; label that work {names.QUEUE_LABEL}={alias.name}",
                )


def _owner(found: Found) -> Peer | None:
    if found.kind == QUEUES_FILE or is_yunikorns(found):
        return YUNIKORN
    for peer in BY_NAME.values():
        if found.kind in peer.versions and found.group == peer.group:
            return peer
        if found.kind in peer.versions and not found.group:
            wanted = f"{peer.group}/{peer.versions[found.kind][0]}"
            raise InputError(f"{found.place}: it needs an apiVersion such as {wanted}")
    instead = _INSTEAD.get(found.kind, "if it defines queues, check its kind and apiVersion")
    found.report.add(found.place, f"this object is not read; {instead}")
    return None
