"""The coscheduling plugin of scheduler-plugins. A pod only names its PodGroup."""

from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import Source, first

_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
OLD_GROUP_LABEL = "pod-group.scheduling.sigs.k8s.io"


def _read(source: Source) -> Reading:
    name = first(source.label(_GROUP_LABEL), source.label(OLD_GROUP_LABEL))
    return Reading(gang=Gang(name.text) if name else None)


DIALECT = Dialect(
    _read,
    ("scheduling.x-k8s.io/",),
    ("scheduler-plugins-scheduler",),
    (OLD_GROUP_LABEL,),
    labels=(_GROUP_LABEL, OLD_GROUP_LABEL),
)
