"""All pods, and what their objects say."""

import math

from msgspec import Struct

from muster.api import names, objects
from muster.api.declared import declared_duration
from muster.api.duration import parse_time, read_time
from muster.api.footprint import Footprint
from muster.api.locality import flavors_in, rank_in, topology_in
from muster.api.requests import effective_requests
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Ref
from muster.engine.model.locality import Wish
from muster.engine.model.pod import BLANK, DeviceClaim, Mark, Placeholder, Pod
from muster.engine.model.shape import pod_shape, read_shape
from muster.engine.state.agenda import Agenda
from muster.engine.state.disruption_budgets import LONGEST_GRACE
from muster.engine.state.freed import Freed
from muster.engine.state.nominees import Nominees

_EVICTED = ("EvictionByEvictionAPI", names.DEADLINE_REASON)
_REJECTED = ("OutOf", "UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError")


class Pods(Struct):
    clock: Clock
    agenda: Agenda
    freed: Freed
    nominees: Nominees
    by_key: dict[str, Pod] = {}

    def find(self, ref: Ref) -> Pod | None:
        pod = self.by_key.get(ref.key)
        return pod if pod and ref.uid in ("", pod.uid) else None

    def observe(self, key: str, view: objects.Pod | None) -> None:
        pod = self.by_key.get(key)
        if pod and (view is None or pod.uid not in ("", view.metadata.uid)):
            pod.gone = True
            self.nominees.note(pod)
            self.agenda.touch(self.by_key.pop(key))
            pod = None
        if view is not None:
            pod = pod or _new_record(key, view.metadata)
            self.freed.pods_moved |= pod.node_name != view.spec.node_name
            known, deadline, now = bool(pod.uid), pod.deadline, self.clock.now
            _read(pod, view)
            # It cannot be stuck as soon as it begins to stop: the API server's clock is behind.
            if known and pod.is_stuck(now):
                pod.deadline = deadline or now + min(pod.grace, LONGEST_GRACE)
            self.nominees.note(pod)
            self.by_key[key] = pod
            self.agenda.touch(pod)


def _new_record(key: str, metadata: objects.Metadata) -> Pod:
    namespace, name = metadata.namespace, metadata.name
    if names.PLACEHOLDER_LABEL in metadata.labels:
        match metadata.annotations.get(names.HOLDER_ANNOTATION, "").split("/"):
            case kind, group_name, uid:
                group = Ref(kind, namespace, group_name, uid)
                return Placeholder(BLANK, namespace, {}, name=name, key=key, group=group)
    return Pod(BLANK, namespace, {}, name=name, key=key)


def _read(pod: Pod, view: objects.Pod) -> None:
    metadata, spec, status = view.metadata, view.spec, view.status
    if first := not pod.uid:
        _read_once(pod, view)
    if isinstance(pod, Placeholder):
        _read_place(pod, view)
    else:
        _read_marks(pod, view)
    if spec.resource_claims or status.extended_resource_claim_status:
        pod.device_claims = _device_claims(view)
    pod.owner = metadata.controller
    pod.preemptible = metadata.annotations.get(names.PREEMPTIBLE_ANNOTATION) != "false"
    pod.declared = declared_duration(view)
    if status.start_time and not pod.started_at and pod.declared < math.inf:
        pod.started_at = parse_time(status.start_time)
    pod.left_starting |= metadata.annotations.get(names.APPLICATION_STATE_ANNOTATION) == "Running"
    pod.other_gates = tuple([g.name for g in spec.scheduling_gates if g.name != names.GATE])
    pod.gated = len(spec.scheduling_gates) > len(pod.other_gates)
    pod.node_name, pod.phase, pod.unschedulable = spec.node_name, status.phase, ""
    pod.has_done_its_work = view.has_done_its_work
    if metadata.deletion_timestamp:
        pod.deadline = parse_time(metadata.deletion_timestamp)
    if status.phase == "Failed" and pod.deadline is None and _is_rejected(pod, status):
        pod.rejection = f"{status.reason}: {status.message}".removesuffix(": ")
    pod.seen_nomination = status.nominated_node_name
    if not pod.gated and not pod.unconfirmed:
        pod.nominated = status.nominated_node_name
    for condition in status.conditions:
        if condition.type == "PodScheduled" and condition.reason == "Unschedulable":
            pod.unschedulable = condition.message or condition.reason
        elif condition.type == "Ready":
            pod.ready = condition.status == "True"
        elif condition.type == "DisruptionTarget" and pod.deadline is not None:
            pod.evicted |= first and condition.reason in _EVICTED
            pod.victim |= condition.reason == "PreemptionByScheduler"


def _is_rejected(pod: Pod, status: objects.PodStatus) -> bool:
    """A pause container does not fail by itself, so for a placeholder any reason is the node's."""
    if isinstance(pod, Placeholder):
        return bool(status.reason)
    return status.reason.startswith(_REJECTED) or status.message.startswith("Pod was rejected")


def _read_once(pod: Pod, view: objects.Pod) -> None:
    metadata, annotations = view.metadata, view.metadata.annotations
    pod.uid, pod.created = metadata.uid, read_time(metadata.creation_timestamp, 0)
    pod.nominated = view.status.nominated_node_name
    pod.grace = view.spec.termination_grace_period_seconds
    pod.backfilled = names.BACKFILLED_ANNOTATION in annotations
    pod.service = view.spec.restart_policy == "Always"
    pod.admitted_queue = annotations.get(names.ADMITTED_QUEUE_ANNOTATION, pod.admitted_queue)
    if under := annotations.get(names.ADMITTED_UNDER_ANNOTATION):
        pod.admitted_under = tuple(under.split(","))
    pod.admitted_at = read_time(annotations.get(names.ADMITTED_AT_ANNOTATION), pod.created)
    minimum = annotations.get(names.MIN_MEMBER_ANNOTATION, "").strip()[:20]
    pod.declared_gang = annotations.get(names.GROUP_SPEC_ANNOTATION) or (
        minimum and f'{{"minMember": {int(minimum) if minimum.isdecimal() else "null"}}}'
    )
    pod.sized_by_owner = annotations.get(names.GANG_ANNOTATION) == "true" and not pod.declared_gang
    pod.preferred_queue = annotations.get(names.PREFERRED_QUEUE_ANNOTATION, "")
    pod.user = annotations.get(names.USER_ANNOTATION, "")
    pod.user_from = annotations.get(names.USER_FROM_ANNOTATION, "")
    pod.admitted_flavor = annotations.get(names.ADMITTED_FLAVOR_ANNOTATION, "")
    if names.FLAVORS_ANNOTATION in annotations:
        pod.flavors = flavors_in(annotations)
        pod.shape = pod.shape.wishing(Wish(pod.flavors))
    if names.POD_GROUP_LABEL in metadata.labels:
        pod.footprint, pod.topology = Footprint.of(view.spec), topology_in(annotations)
        pod.rank = rank_in(metadata.labels, annotations)
        pod.native_group = annotations.get(names.NATIVE_GROUP_ANNOTATION, "")
    for volume in view.spec.volumes:
        if volume.persistent_volume_claim:
            pod.claims += (volume.persistent_volume_claim.claim_name,)
        elif volume.ephemeral:
            pod.claims += (f"{pod.name}-{volume.name}",)


def _read_marks(pod: Pod, view: objects.Pod) -> None:
    labels = pod.labels = view.metadata.labels
    pod.gang = labels.get(names.POD_GROUP_LABEL) or pod.own_gang
    pod.role = labels.get(names.ROLE_LABEL, "")
    pod.reservation = labels.get(names.RESERVATION_LABEL, "")
    pod.state_aware = labels.get(names.STATE_AWARE_LABEL) != "false"
    pod.application = f"{pod.namespace}/{names.application_in(labels) or pod.uid}"
    annotations = view.metadata.annotations
    if names.HOLD_ANNOTATION in annotations or pod.stated_hold.text:
        pod.stated_hold = _mark(names.HOLD_ANNOTATION, annotations)
    if names.PRIORITY_ANNOTATION in annotations or pod.stated_priority.text:
        pod.stated_priority = _mark(names.PRIORITY_ANNOTATION, annotations)
    daemon = view.metadata.annotations.get(names.DAEMON_ANNOTATION) == "true"
    pod.reshape(pod_shape(view, daemon).with_additions_of(pod.shape))


def _mark(key: str, annotations: dict[str, str]) -> Mark:
    """The webhook writes what a template inherits as compact JSON."""
    text = annotations.get(key, "")
    return Mark(
        text.strip(), f'"{key}":"{text}"' in annotations.get(names.INHERITED_ANNOTATION, "")
    )


def _read_place(place: Placeholder, view: objects.Pod) -> None:
    place.stated = effective_requests(view.spec, view.status)
    if place.shape is BLANK:  # made before a restart
        annotations = view.metadata.annotations
        place.shape = read_shape(view.spec, place.stated, place.namespace, {})
        place.role = annotations.get(names.PLACE_ROLE_ANNOTATION, "")
        place.kept_until = read_time(annotations.get(names.KEPT_UNTIL_ANNOTATION), math.inf)
        place.pinned_to, place.requested_at = place.only_node, place.created
        place.settled_in = bool(view.spec.node_name)
        place.follows = annotations.get(names.FOLLOWS_ANNOTATION, "")
        place.heir = bool(place.follows and view.spec.scheduling_gates)
    place.reshape(place.shape)


def _device_claims(view: objects.Pod) -> tuple[DeviceClaim, ...]:
    made = {entry.name: entry.resource_claim_name for entry in view.status.resource_claim_statuses}
    claims = [
        DeviceClaim(
            own.resource_claim_name or made.get(own.name, ""), own.resource_claim_template_name
        )
        for own in view.spec.resource_claims
        if made.get(own.name) != ""  # Kubernetes has found that it needs none
    ]
    if implied := view.status.extended_resource_claim_status:
        claims.append(DeviceClaim(implied.resource_claim_name, implied=True))
    return tuple(dict.fromkeys(claims))
