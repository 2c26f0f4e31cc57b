"""Volcano's group, role, queue and preemption marks."""

from muster.api.crds import PodGroupSpec
from muster.api.labels import owner_id
from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import Mark, Source, first, text_of

_GROUP_NAME = "scheduling.k8s.io/group-name"
_QUEUE_NAME = "scheduling.volcano.sh/queue-name"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
# Volcano reads these on a pod's owner.
OWNER_ANNOTATIONS = (_QUEUE_NAME, _MIN_MEMBER)
_ANYWHERE = ("volcano.sh/queue-name", "volcano.sh/preemptable", "volcano.sh/task-spec")
_BOOKKEEPING = ("job-name", "job-namespace", "job-version", "task-index", "template-uid")


def _read(source: Source) -> Reading:
    queue = first(source.annotation(_QUEUE_NAME), _either(source, "volcano.sh/queue-name"))
    preemptable = _either(source, "volcano.sh/preemptable")
    return Reading(
        queues=(queue.text,) if queue else (),
        queue_alias=queue.text if queue else "",
        preemptible=preemptable.boolean() if preemptable else None,
        gang=_gang(source),
    )


def _gang(source: Source) -> Gang | None:
    name, size = source.annotation(_GROUP_NAME), source.annotation(_MIN_MEMBER)
    role = _either(source, "volcano.sh/task-spec")
    unused = source.annotation("scheduling.volcano.sh/group-name")
    if name:
        return Gang(name.text, text_of(role))
    source.warn(unused, f"joins no gang, as in Volcano; use the annotation {_GROUP_NAME}")
    if size is None or size.size(least=0) <= 1:
        return None
    if (owner := source.pod.metadata.controller) is None:
        raise size.broken(f"a pod with no controller has no gang; add the annotation {_GROUP_NAME}")
    return Gang(owner_id(owner), spec=PodGroupSpec(min_member=size.size()))


def _either(source: Source, key: str) -> Mark | None:
    return first(source.annotation(key), source.label(key))


DIALECT = Dialect(
    _read,
    ("volcano.sh/", "scheduling.volcano.sh/", _GROUP_NAME),
    ("volcano",),
    labels=_ANYWHERE,
    annotations=(_GROUP_NAME, *OWNER_ANNOTATIONS, *_ANYWHERE),
    notes=tuple(f"volcano.sh/{key}" for key in _BOOKKEEPING),
)
