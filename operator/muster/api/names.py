"""The names that users and their programs depend on."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

GROUP = "muster.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

GATE = "muster.dev/admission"
MANAGED_LABEL = "muster.dev/managed"
ADMITTED_CONDITION = "muster.dev/Admitted"
IN_LINE_CONDITION = "muster.dev/InLine"
# Conditions of a Queue, each with the same reason.
UNKNOWN_RESOURCE = "UnknownResource"
UNKNOWN_FLAVOR = "UnknownFlavor"
BUDGET_LOW = "BudgetLow"
BUDGET_SPENT = "BudgetSpent"
DRAINED = "Drained"

APPLICATION_LABEL = "applicationId"
SPARK_APPLICATION_LABEL = "spark-app-selector"
STATE_AWARE_LABEL = "stateAware"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
QUEUE_LABEL = "muster.dev/queue"
POD_GROUP_LABEL = "muster.dev/pod-group"
ROLE_LABEL = "muster.dev/role"
RESERVATION_LABEL = "muster.dev/reservation"
PLACEHOLDER_LABEL = "muster.dev/placeholder"
FENCE_LABEL = "muster.dev/fence"  # on a pod that keeps outside pods off a node's free devices

QUEUE_ANNOTATION = "muster.dev/queue"  # on a namespace
MIN_MEMBER_ANNOTATION = "muster.dev/min-member"
GANG_ANNOTATION = "muster.dev/gang"  # "true": the pods of its controller are one gang
GROUP_SPEC_ANNOTATION = "muster.dev/group-spec"  # a whole PodGroup spec, as JSON
# Queue names from another system's marks. If none can be used, the namespace's queue is.
PREFERRED_QUEUE_ANNOTATION = "muster.dev/preferred-queue"
DURATION_ANNOTATION = "muster.dev/duration"
PREEMPTIBLE_ANNOTATION = "muster.dev/preemptible"
# These two may be changed, on a pod and on its Job, ReplicaSet or StatefulSet.
HOLD_ANNOTATION = "muster.dev/hold"
PRIORITY_ANNOTATION = "muster.dev/priority"
PAUSED_ANNOTATION = "muster.dev/paused"  # on Muster's own namespace: pauses every queue
# Written by the webhook: who submitted a pod or a Reservation; the name and uid of the owning pod
# that created it, whose user it takes; and on a Job, the queue that it was moved to.
USER_ANNOTATION = "muster.dev/user"
USER_FROM_ANNOTATION = "muster.dev/user-from"
MOVED_TO_ANNOTATION = "muster.dev/moved-to"
FLAVORS_ANNOTATION = "muster.dev/flavors"  # names separated by commas
TOPOLOGY_REQUIRED_ANNOTATION = "muster.dev/topology-required"
TOPOLOGY_PREFERRED_ANNOTATION = "muster.dev/topology-preferred"
SLICE_REQUIRED_ANNOTATION = "muster.dev/topology-slice-required"
SLICE_SIZE_ANNOTATION = "muster.dev/topology-slice-size"
RANK_LABEL_ANNOTATION = "muster.dev/rank-label"  # the key of the label that holds a pod's rank
TOPOLOGY_ANNOTATIONS = (
    TOPOLOGY_REQUIRED_ANNOTATION,
    TOPOLOGY_PREFERRED_ANNOTATION,
    SLICE_REQUIRED_ANNOTATION,
    SLICE_SIZE_ANNOTATION,
    RANK_LABEL_ANNOTATION,
)

# Written by the webhook: on a template, its workload's own marks, as JSON; on a Job, that it came
# suspended for Kueue.
INHERITED_ANNOTATION = "muster.dev/inherited"
UNSUSPENDED_ANNOTATION = "muster.dev/unsuspended"
# Written by the webhook on pods that the DaemonSet controller itself sent.
DAEMON_ANNOTATION = "muster.dev/daemon"
# Written by the operator with the lift, so that a restart charges the same queue.
ADMITTED_QUEUE_ANNOTATION = "muster.dev/admitted-queue"
ADMITTED_AT_ANNOTATION = "muster.dev/admitted-at"
BACKFILLED_ANNOTATION = "muster.dev/backfilled"  # it was let in on its declared duration
DEADLINE_REASON = "PreemptionByMuster"  # of the DisruptionTarget condition of a pod that is deleted
ADMITTED_UNDER_ANNOTATION = "muster.dev/admitted-under"  # its queue's ancestors, with commas
ADMITTED_FLAVOR_ANNOTATION = "muster.dev/admitted-flavor"  # counts only while it has no node
OPERATOR_ANNOTATIONS = (
    ADMITTED_FLAVOR_ANNOTATION,
    ADMITTED_QUEUE_ANNOTATION,
    ADMITTED_AT_ANNOTATION,
    BACKFILLED_ANNOTATION,
    ADMITTED_UNDER_ANNOTATION,
)

# Written in StateAware queues once an application has had its second pod.
APPLICATION_STATE_ANNOTATION = "muster.dev/application-state"
STATE_AWARE_DISABLED_TAG = "application.stateaware.disable"

# On placeholders: who holds the place (Kind/name/uid), for which role, and until when.
HOLDER_ANNOTATION = "muster.dev/holder"
PLACE_ROLE_ANNOTATION = "muster.dev/place-role"
KEPT_UNTIL_ANNOTATION = "muster.dev/kept-until"
FOLLOWS_ANNOTATION = "muster.dev/follows"
PLACE_ANNOTATIONS = (
    HOLDER_ANNOTATION,
    PLACE_ROLE_ANNOTATION,
    KEPT_UNTIL_ANNOTATION,
    FOLLOWS_ANNOTATION,
)

# Marks that decide who is charged, and so cannot change once the pod exists. The one exception
# is the queue of a pod that waits.
PROTECTED_LABELS = (
    APPLICATION_LABEL,
    SPARK_APPLICATION_LABEL,
    STATE_AWARE_LABEL,
    QUEUE_LABEL,
    POD_GROUP_LABEL,
    ROLE_LABEL,
    RESERVATION_LABEL,
    PLACEHOLDER_LABEL,
)
PROTECTED_USER_ANNOTATIONS = (USER_ANNOTATION, USER_FROM_ANNOTATION)
PROTECTED_ANNOTATIONS = (
    *OPERATOR_ANNOTATIONS,
    DAEMON_ANNOTATION,
    MIN_MEMBER_ANNOTATION,
    GROUP_SPEC_ANNOTATION,
    PREFERRED_QUEUE_ANNOTATION,
    DURATION_ANNOTATION,
    FLAVORS_ANNOTATION,
    *TOPOLOGY_ANNOTATIONS,
    *PLACE_ANNOTATIONS,
    *PROTECTED_USER_ANNOTATIONS,
)

# On a PodGroup that the operator made from its pods' annotations.
DECLARED_LABEL = "muster.dev/declared-by-pods"
# A label and an annotation, on a PodGroup that waits without pods for a ResourceQuota.
ASIDE_MARK = "muster.dev/stands-aside"
# On such a gang's Job, ReplicaSet or StatefulSet. Only the change matters.
WOKEN_ANNOTATION = "muster.dev/woken-at"
# On a pod whose spec names a group of scheduling.k8s.io, as `muster.api.native` writes that.
NATIVE_GROUP_ANNOTATION = "muster.dev/native-group"

# Placeholders use a twin of their owner's PriorityClass that never preempts.
PLACEHOLDER_CLASS_PREFIX = "muster-placeholder-"

MAX_MEMBERS = 10_000
MAX_ROLES = 32
MAX_QUEUE_NAME = 63
MAX_ALIAS_LENGTH = 512
MAX_QUEUE_DEPTH = 100
MAX_FLAVORS = 32  # in one list
# After the name of a DeviceClass, as in a ResourceQuota.
DEVICE_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"
IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"


def application_in(labels: Mapping[str, str]) -> str:
    """A pod's application within its namespace; empty if the pod is one by itself."""
    group = labels.get(POD_GROUP_LABEL)
    if group and labels.get(STATE_AWARE_LABEL) == "false":
        return f"podgroup/{group}"  # bare pods each get an id, but a gang is one application
    return labels.get(APPLICATION_LABEL) or labels.get(SPARK_APPLICATION_LABEL, "")


class Reason(StrEnum):
    """Why a pod, PodGroup or Reservation is not admitted."""

    QUEUE_NOT_FOUND = "QueueNotFound"
    QUEUE_NOT_ALLOWED = "QueueNotAllowed"
    QUEUE_PAUSED = "QueuePaused"
    QUEUE_DRAINING = "QueueDraining"
    BUDGET_SPENT = "BudgetSpent"
    HELD = "Held"
    OTHER_GATES = "OtherGates"
    WAITING_FOR_TURN = "WaitingForTurn"
    WAITING_FOR_QUOTA = "WaitingForQuota"
    WAITING_FOR_NODES = "WaitingForNodes"
    WAITING_FOR_VOLUME = "WaitingForVolume"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    WAITING_FOR_RESERVATION = "WaitingForReservation"
    EXCEEDS_QUOTA = "ExceedsQuota"
    EXCEEDS_CLUSTER = "ExceedsCluster"

    @property
    def is_final(self) -> bool:
        """Whether the work could not start even if nothing else ran."""
        return self in (Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER)


class Why(NamedTuple):
    """A wait as it is told to a person. Programs read the reason, never the message."""

    reason: Reason
    message: str
