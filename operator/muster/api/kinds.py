"""Every kind of object that the engine is told of."""

from typing import NamedTuple

from muster.api import crds, dra, names, objects


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str
    view: type[objects.Object]
    namespaced: bool = True


NAMESPACE = Kind("Namespace", "v1", "namespaces", objects.Object, False)
NODE = Kind("Node", "v1", "nodes", objects.Node, False)
POD = Kind("Pod", "v1", "pods", objects.Pod)
FLAVOR = Kind("Flavor", names.API_VERSION, "flavors", crds.Flavor, False)
QUEUE = Kind("Queue", names.API_VERSION, "queues", crds.Queue, False)
POD_GROUP = Kind("PodGroup", names.API_VERSION, "podgroups", crds.PodGroup)
RESERVATION = Kind("Reservation", names.API_VERSION, "reservations", crds.Reservation)
VOLUME_CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", objects.VolumeClaim)
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", objects.PersistentVolume, False)
RESOURCE_QUOTA = Kind("ResourceQuota", "v1", "resourcequotas", objects.ResourceQuota)
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges", objects.LimitRange)
DISRUPTION_BUDGET = Kind(
    "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", objects.DisruptionBudget
)
STORAGE_CLASS = Kind(
    "StorageClass", "storage.k8s.io/v1", "storageclasses", objects.StorageClass, False
)
PRIORITY_CLASS = Kind(
    "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", objects.PriorityClass, False
)
RUNTIME_CLASS = Kind(
    "RuntimeClass", "node.k8s.io/v1", "runtimeclasses", objects.RuntimeClass, False
)

_DRA = "resource.k8s.io/v1"
DEVICE_CLASS = Kind("DeviceClass", _DRA, "deviceclasses", dra.DeviceClass, False)
RESOURCE_SLICE = Kind("ResourceSlice", _DRA, "resourceslices", dra.ResourceSlice, False)
RESOURCE_CLAIM = Kind("ResourceClaim", _DRA, "resourceclaims", dra.ResourceClaim)
CLAIM_TEMPLATE = Kind(
    "ResourceClaimTemplate", _DRA, "resourceclaimtemplates", dra.ResourceClaimTemplate
)
JOB = Kind("Job", "batch/v1", "jobs", objects.Job)
REPLICA_SET = Kind("ReplicaSet", "apps/v1", "replicasets", objects.Replicated)
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets", objects.Replicated)

OWNERS = (JOB, REPLICA_SET, STATEFUL_SET)  # controllers whose number of pods is known
OURS = (FLAVOR, QUEUE, POD_GROUP, RESERVATION)
# What decides where pods fit and what they cost, apart from other pods and Muster's own kinds.
SURROUNDINGS = (
    *(NODE, VOLUME_CLAIM, VOLUME, RESOURCE_QUOTA, LIMIT_RANGE, DISRUPTION_BUDGET),
    *(STORAGE_CLASS, PRIORITY_CLASS, RUNTIME_CLASS),
)
DEVICES = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, CLAIM_TEMPLATE)  # not on every cluster
BY_NAME = {kind.name: kind for kind in (POD, NAMESPACE, *OURS, *SURROUNDINGS, *OWNERS, *DEVICES)}
