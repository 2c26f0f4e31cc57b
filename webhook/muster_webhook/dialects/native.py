"""Kubernetes' own gangs. A pod names its group in its spec, and has no mark."""

from muster.api.native import Replica
from muster_webhook.dialects.reading import Dialect, Reading
from muster_webhook.dialects.source import Source


def _read(source: Source) -> Reading:
    spec = source.pod.spec
    if ref := spec.workload_ref:
        replica = Replica(ref.name, ref.pod_group, ref.pod_group_replica_key)
        return Reading(native_group=replica.text)
    return Reading(
        native_group=spec.scheduling_group.pod_group_name if spec.scheduling_group else ""
    )


DIALECT = Dialect(_read, ())
