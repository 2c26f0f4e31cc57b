"""The engine's record of a pod: what was observed, and what was decided but is not yet seen."""

import itertools
import math
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from muster.api import names, objects
from muster.api.duration import DurationError, parse_duration, parse_time
from muster.api.names import Reason
from muster.api.quantity import Resources
from muster.api.requests import effective_requests
from muster.api.selectors import named_nodes
from muster.engine.shape import Shape, Traits, pod_shape, read_shape

if TYPE_CHECKING:
    from muster.engine.asks import Ask
    from muster.engine.launch import Launch
    from muster.engine.ledger import Charge
    from muster.engine.queues import Queue

# Creation times have whole seconds only, so the order of arrival breaks ties.
arrivals = itertools.count()
# A pod that is still there this long after its grace period has a dead kubelet.
STUCK_AFTER = 30.0
BLANK = Shape.of(Traits(requests=(("pods", 1),)))


class Why(NamedTuple):
    reason: Reason
    message: str


class Stage(Enum):
    WAITING = "waiting"  # gated and uncharged
    GRANTED = "granted"  # gated and charged; everything can still be undone
    LIFTED = "lifted"  # the gate is gone, or its removal is on its way
    ENDED = "ended"


class Seat:
    """A pod, or the description of one that does not exist yet."""

    __slots__ = ("labels", "namespace", "role", "shape")

    def __init__(
        self, shape: Shape, namespace: str, labels: Mapping[str, str], role: str = ""
    ) -> None:
        self.shape = shape
        self.namespace = namespace
        self.labels = labels
        self.role = role


class Pod(Seat):
    __slots__ = (
        "admitted_at",
        "admitted_queue",
        "application",
        "arrival",
        "ask",
        "backfilled",
        "charge",
        "claims",
        "created",
        "deadline",
        "declared_group",
        "duration",
        "evicted",
        "floor",
        "followed",
        "gated",
        "gone",
        "group",
        "heir_to",
        "key",
        "launch",
        "name",
        "named_queue",
        "node_name",
        "nominated",
        "notice",
        "other_gates",
        "owner",
        "phase",
        "preemptible",
        "preferred_queue",
        "reported",
        "requests",
        "reservation",
        "service",
        "stage",
        "started_at",
        "state_aware",
        "stranded",
        "uid",
        "unconfirmed",
        "unschedulable",
        "why",
    )

    def __init__(self, namespace: str, name: str) -> None:
        super().__init__(BLANK, namespace, {})
        self.name = name
        self.key = f"{namespace}/{name}"
        self.arrival = next(arrivals)

        self.uid = ""
        self.created = 0.0
        self.owner: objects.OwnerReference | None = None
        self.requests: Resources = BLANK.requests
        self.application = ""
        self.group = self.reservation = ""
        self.state_aware = True
        self.claims: tuple[str, ...] = ()
        self.declared_group = ""  # a PodGroup spec, as JSON
        self.preferred_queue = ""
        self.duration = math.inf
        self.preemptible = True
        self.notice = 0.0  # its grace period
        self.started_at = 0.0
        self.backfilled = False
        self.service = False
        self.followed = False  # its application has had a second pod
        self.gated = False
        self.other_gates: tuple[str, ...] = ()
        self.node_name = ""
        self.phase = ""
        self.deadline: float | None = None  # set once it is terminating
        self.gone = False
        self.unschedulable = ""
        self.reported: tuple[str, str] | None = None

        self.stage = Stage.WAITING
        self.named_queue: Queue | None = None
        self.why: Why | None = None  # why it is not even asking
        self.ask: Ask | None = None
        self.launch: Launch | None = None
        self.charge: Charge | None = None
        self.floor: Resources | None = None  # the size of the place that it took over
        self.admitted_queue = ""
        self.admitted_at = 0.0
        self.nominated = ""
        self.heir_to = ""  # the node of the leaving member that it replaces
        self.unconfirmed = 0  # nominations on their way
        self.evicted = False
        self.stranded = False  # lifted, and not bound in time

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key} {self.stage.value}>"

    def observe(self, view: objects.Pod) -> None:
        metadata, spec, status = view.metadata, view.spec, view.status
        if first := not self.uid:
            self._observe_first(view)
        self._observe_shape(view)
        self.owner = metadata.controller
        self.preemptible = metadata.annotations.get(names.PREEMPTIBLE_ANNOTATION) != "false"
        self.duration = _duration(view)
        if status.start_time and not self.started_at and self.duration < math.inf:
            self.started_at = parse_time(status.start_time)
        self.followed |= metadata.annotations.get(names.APPLICATION_STATE_ANNOTATION) == "Running"
        self.gated, self.other_gates = False, ()
        for gate in spec.scheduling_gates:
            if gate.name == names.GATE:
                self.gated = True
            else:
                self.other_gates += (gate.name,)
        self.node_name = spec.node_name
        self.phase = status.phase
        if metadata.deletion_timestamp:
            self.deadline = parse_time(metadata.deletion_timestamp)
        if not self.gated and not self.unconfirmed:
            self.nominated = status.nominated_node_name
        self.unschedulable, self.reported = "", None
        for condition in status.conditions:
            if condition.type == "PodScheduled" and condition.reason == "Unschedulable":
                self.unschedulable = condition.message or condition.reason
            elif condition.type == "DisruptionTarget" and self.deadline is not None:
                self.evicted |= condition.reason == "EvictionByEvictionAPI" and first
            elif condition.type == names.ADMITTED_CONDITION and condition.status == "False":
                self.reported = (condition.reason, condition.message)

    def _observe_first(self, view: objects.Pod) -> None:
        metadata, annotations = view.metadata, view.metadata.annotations
        self.uid = metadata.uid
        self.created = parse_time(metadata.creation_timestamp) if metadata.creation_timestamp else 0
        self.nominated = view.status.nominated_node_name
        self.notice = view.spec.termination_grace_period_seconds
        self.backfilled = names.BACKFILLED_ANNOTATION in annotations
        self.service = view.spec.restart_policy == "Always"
        self.admitted_queue = annotations.get(names.ADMITTED_QUEUE_ANNOTATION, self.admitted_queue)
        self.admitted_at = read_time(annotations.get(names.ADMITTED_AT_ANNOTATION), self.created)
        minimum = annotations.get(names.MIN_MEMBER_ANNOTATION, "").strip()[:20]
        self.declared_group = annotations.get(names.GROUP_SPEC_ANNOTATION) or (
            minimum and f'{{"minMember": {int(minimum) if minimum.isdecimal() else "null"}}}'
        )
        self.preferred_queue = annotations.get(names.PREFERRED_QUEUE_ANNOTATION, "")
        for volume in view.spec.volumes:
            if volume.persistent_volume_claim:
                self.claims += (volume.persistent_volume_claim.claim_name,)
            elif volume.ephemeral:
                self.claims += (f"{self.name}-{volume.name}",)

    def _observe_shape(self, view: objects.Pod) -> None:
        labels = view.metadata.labels
        self._set_labels(labels)
        self.role = labels.get(names.ROLE_LABEL, "")
        daemon = view.metadata.annotations.get(names.DAEMON_ANNOTATION) == "true"
        self.shape = pod_shape(view, daemon).with_volumes(self.shape.rules.volumes)
        self.requests = self.shape.requests
        application = labels.get(names.APPLICATION_LABEL) or labels.get(
            names.SPARK_APPLICATION_LABEL
        )
        if self.group and not self.state_aware:
            # Bare pods each get an id of their own, but a gang is one application.
            application = f"podgroup/{self.group}"
        self.application = f"{self.namespace}/{application or self.uid}"

    def _set_labels(self, labels: Mapping[str, str]) -> None:
        self.labels = labels
        self.group = labels.get(names.POD_GROUP_LABEL, "")
        self.reservation = labels.get(names.RESERVATION_LABEL, "")
        self.state_aware = labels.get(names.STATE_AWARE_LABEL) != "false"

    @property
    def finished(self) -> bool:
        return self.gone or self.phase in ("Succeeded", "Failed")

    @property
    def leaving(self) -> bool:
        return self.evicted or self.deadline is not None

    @property
    def only_node(self) -> str:
        """The node that its affinity names, as that of a DaemonSet pod or a placeholder does."""
        affinity = self.shape.rules.affinity
        named = named_nodes(affinity) if affinity else None
        return named.pop() if named and len(named) == 1 else ""


class HolderRef(NamedTuple):
    kind: str
    namespace: str
    name: str
    uid: str


class Placeholder(Pod):
    """A pause pod that holds one place. It stands in the ledger before it exists."""

    __slots__ = (
        "class_name",
        "deleted",
        "holder",
        "kept_until",
        "peers",
        "pinned_to",
        "released",
        "requested_at",
        "spent",
    )

    def __init__(self, namespace: str, name: str, holder: HolderRef) -> None:
        super().__init__(namespace, name)
        self.holder = holder
        self.stage = Stage.LIFTED
        self.pinned_to = ""
        self.class_name = ""  # the PriorityClass that its owner named
        self.kept_until = math.inf
        self.requested_at: float | None = None
        self.released = False
        self.deleted = False  # before the watch ever showed it
        self.spent = False  # a member has taken over its charge
        self.peers: Sequence[Seat] = ()  # the seats that its inter-pod terms may be about

    def stand_for(self, seat: Seat) -> None:
        self.shape = seat.shape.as_placeholder()
        self._set_labels(seat.labels)
        self.role = seat.role

    def _observe_shape(self, view: objects.Pod) -> None:
        # A LimitRange may have added to what we asked for.
        self.requests = effective_requests(view.spec, view.status)
        if self.shape is BLANK:  # made before a restart
            annotations = view.metadata.annotations
            self.shape = read_shape(view.spec, self.requests, self.namespace, {})
            self.role = annotations.get(names.PLACE_ROLE_ANNOTATION, "")
            self.kept_until = read_time(annotations.get(names.KEPT_UNTIL_ANNOTATION), math.inf)
            self.pinned_to = self.only_node
            self.requested_at = self.created


def new_record(metadata: objects.Metadata) -> Pod:
    if names.PLACEHOLDER_LABEL in metadata.labels:
        holder = metadata.annotations.get(names.HOLDER_ANNOTATION, "").split("/")
        if len(holder) == 3:
            kind, name, uid = holder
            reference = HolderRef(kind, metadata.namespace, name, uid)
            return Placeholder(metadata.namespace, metadata.name, reference)
    return Pod(metadata.namespace, metadata.name)


def is_stuck(pod: Pod, now: float) -> bool:
    return pod.deadline is not None and now >= pod.deadline + STUCK_AFTER


def read_time(text: str | None, default: float) -> float:
    try:
        return parse_time(text) if text else default
    except ValueError:
        return default


def _duration(view: objects.Pod) -> float:
    if declared := view.metadata.annotations.get(names.DURATION_ANNOTATION):
        try:
            return parse_duration(declared)
        except DurationError:  # the webhook refuses these, but never saw an unmanaged pod
            return math.inf
    return view.spec.active_deadline_seconds or math.inf
