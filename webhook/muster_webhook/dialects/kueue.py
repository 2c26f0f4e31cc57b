"""Kueue's queue name, plain pod groups and topology marks."""

from muster.api import names
from muster.api.crds import PodGroupSpec
from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import BrokenMarkError, Source, first
from muster_webhook.fields import bad_label_key

PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{PREFIX}queue-name"
_NAME = f"{PREFIX}pod-group-name"
_COUNT = f"{PREFIX}pod-group-total-count"
_GATES = (f"{PREFIX}admission", f"{PREFIX}topology")
_SLICE_KEY = f"{PREFIX}podset-slice-required-topology"
_SLICE_SIZE = f"{PREFIX}podset-slice-size"
_UNCONSTRAINED = f"{PREFIX}podset-unconstrained-topology"
# The marks whose value is the key of a label, and Muster's own for each.
_LABEL_KEYS = {
    f"{PREFIX}podset-required-topology": names.TOPOLOGY_REQUIRED_ANNOTATION,
    f"{PREFIX}podset-preferred-topology": names.TOPOLOGY_PREFERRED_ANNOTATION,
    _SLICE_KEY: names.SLICE_REQUIRED_ANNOTATION,
    f"{PREFIX}pod-group-pod-index-label": names.RANK_LABEL_ANNOTATION,
}


def _read(source: Source) -> Reading:
    source.warn(
        source.label(f"{PREFIX}priority-class"), "is not honoured; set spec.priorityClassName"
    )
    fast = source.annotation(f"{PREFIX}pod-group-fast-admission")
    if fast and fast.boolean():
        source.warn(fast, "is not honoured; the gang waits until all of its pods exist")
    source.warnings += [
        f"spec.schedulingGates: only Kueue lifts {gate}; remove it if Kueue is gone"
        for gate in _GATES
        if gate in source.pod.gates
    ]
    queue, topology = source.label(QUEUE_LABEL), _topology(source)
    anywhere = source.annotation(_UNCONSTRAINED)
    placed = topology.keys() - {names.RANK_LABEL_ANNOTATION}
    return Reading(
        queues=(queue.text,) if queue else (),
        gang=_gang(source),
        topology=topology,
        whole_job=bool((anywhere and anywhere.boolean()) or placed),
    )


def _topology(source: Source) -> dict[str, str]:
    topology = {}
    for theirs, ours in _LABEL_KEYS.items():
        if mark := source.annotation(theirs):
            if fault := next(bad_label_key(mark.field, mark.text), None):
                raise BrokenMarkError(fault)
            topology[ours] = mark.text
    if rank := topology.get(names.RANK_LABEL_ANNOTATION):
        source.ignore(rank)  # it may be a label of Kueue's
    key, size = source.annotation(_SLICE_KEY), source.annotation(_SLICE_SIZE)
    if key and size:
        number = size.number(1, names.MAX_MEMBERS, "the size of a slice")
        topology[names.SLICE_SIZE_ANNOTATION] = str(number)
    elif key:
        raise key.broken(f"the slices have no size; add the annotation {_SLICE_SIZE}")
    elif size:
        raise size.broken(f"the slices have no node label; add the annotation {_SLICE_KEY}")
    return topology


def _gang(source: Source) -> Gang | None:
    name, count = first(source.annotation(_NAME), source.label(_NAME)), source.annotation(_COUNT)
    if name and count:
        return Gang(name.text, spec=PodGroupSpec(min_member=count.size()))
    if name:
        raise name.broken(f"the gang has no size; add the annotation {_COUNT}")
    if count:
        raise count.broken(f"the gang has no name; add the label {_NAME}")
    return None


DIALECT = Dialect(
    _read,
    (PREFIX,),
    labels=(QUEUE_LABEL, _NAME),
    annotations=(_NAME, _COUNT, *_LABEL_KEYS, _SLICE_SIZE, _UNCONSTRAINED),
    notes=(f"{PREFIX}managed", f"{PREFIX}role-hash"),
)
