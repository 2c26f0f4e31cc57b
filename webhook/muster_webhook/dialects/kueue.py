"""Kueue's queue name and plain pod groups."""

from muster.api.crds import PodGroupSpec
from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import Source, first

PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{PREFIX}queue-name"
_NAME = f"{PREFIX}pod-group-name"
_COUNT = f"{PREFIX}pod-group-total-count"
_GATE = f"{PREFIX}admission"


def _read(source: Source) -> Reading:
    source.warn(
        source.label(f"{PREFIX}priority-class"), "is not honoured; set spec.priorityClassName"
    )
    fast = source.annotation(f"{PREFIX}pod-group-fast-admission")
    if fast and fast.boolean():
        source.warn(fast, "is not honoured; the gang waits until all of its pods exist")
    if _GATE in source.pod.gates:
        source.warnings.append(
            f"spec.schedulingGates: only Kueue lifts {_GATE}; remove it if Kueue is gone"
        )
    queue = source.label(QUEUE_LABEL)
    return Reading(queues=(queue.text,) if queue else (), gang=_gang(source))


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
    annotations=(_NAME, _COUNT),
    notes=(f"{PREFIX}managed", f"{PREFIX}role-hash"),
)
