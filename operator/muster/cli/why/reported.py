"""The answer that an object's own namespace gives: what the operator and scheduler wrote there."""

from collections import Counter
from collections.abc import Sequence

from muster.api import crds, names, objects
from muster.api.locality import flavors_in
from muster.api.names import Reason
from muster.api.quantity import format_resources
from muster.api.requests import effective_requests
from muster.api.standing import Standing, standing_of_group, standing_of_pod
from muster.cli.membership import (
    Membership,
    application_of,
    gang_key,
    is_gated,
    is_placeholder,
    refusal_in,
    state_of,
)
from muster.cli.snapshot import Snapshot
from muster.cli.usage import UNREPORTED
from muster.cli.why.answer import Answer, Work

MOST_AHEAD = 50
_NOT_IN_LINE = (Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER, Reason.HELD, Reason.QUEUE_DRAINING)


def about_pod(pod: objects.Pod, snapshot: Snapshot) -> Answer:
    metadata, state, membership = pod.metadata, state_of(pod), Membership(snapshot)
    answer = Answer("pod", metadata.namespace, metadata.name, state)
    answer.created, answer.waiting = metadata.creation_timestamp, state in ("Waiting", "Admitted")
    if membership.is_managed(pod):
        answer.queue, answer.application = membership.queue_of(pod), application_of(pod)
    else:
        answer.note = f"Muster does not manage namespace {metadata.namespace}."
    answer.user = metadata.annotations.get(names.USER_ANNOTATION, "")
    marks = (("podgroup", names.POD_GROUP_LABEL), ("reservation", names.RESERVATION_LABEL))
    answer.part_of = [f"{kind}/{metadata.labels[k]}" for kind, k in marks if k in metadata.labels]
    if state == "Admitted":
        _add_scheduler(answer, pod)
    elif state == "Running":
        answer.state = pod.status.phase if pod.status.phase == "Running" else "Bound"
        answer.message = f"it is on node {pod.spec.node_name}"
    elif state != "Waiting":
        answer.message = pod.status.message or "it has ended"
    elif others := [gate.name for gate in pod.spec.scheduling_gates if gate.name != names.GATE]:
        answer.reason = Reason.OTHER_GATES.value
        answer.message = f"other scheduling gates must go first: {', '.join(others)}"
    else:
        _add_operator(answer, pod, snapshot, membership)
    return answer


def about_group(group: crds.PodGroup | crds.Reservation, snapshot: Snapshot) -> Answer:
    metadata, status = group.metadata, group.status
    kind = "podgroup" if isinstance(group, crds.PodGroup) else "reservation"
    answer = Answer(kind, metadata.namespace, metadata.name, status.phase or "Pending")
    answer.created, answer.queue = metadata.creation_timestamp, status.queue or group.spec.queue
    answer.waiting = answer.state in ("Pending", "Infeasible", "Reserving", "Admitted")
    label = names.POD_GROUP_LABEL if kind == "podgroup" else names.RESERVATION_LABEL
    members = [
        pod
        for pod in snapshot.pods.values()
        if (pod.metadata.namespace, pod.metadata.labels.get(label))
        == (metadata.namespace, metadata.name)
    ]
    answer.pods = count_states(members)
    answer.user = metadata.annotations.get(names.USER_ANNOTATION, "")
    if isinstance(status, crds.PodGroupStatus):
        answer.user = status.user
    if members and not answer.queue:
        answer.queue = Membership(snapshot).queue_of(members[-1])
    refusal = refusal_in(status.conditions, "Admitted")
    reason = refusal.reason if refusal and answer.waiting else ""
    _add_message(answer, reason, status.message, standing_of_group(status))
    # Only a booking has a start without a position.
    answer.booked = answer.state == "Pending" and bool(
        status.estimated_start and not status.position
    )
    if not status.phase:
        _add_silence(answer)
    unbound = (pod for pod in members if state_of(pod) == "Admitted")
    if not refusal and (pod := next(unbound, None)):
        progress, answer.example, answer.waiting = answer.message, pod.metadata.name, True
        _add_scheduler(answer, pod)
        answer.message = f"{progress}; {answer.message}"
    elif _runs_in_part(status) and (pod := min(filter(is_gated, members), key=_turn, default=None)):
        answer.example, answer.waiting = pod.metadata.name, True
        _add_operator(answer, pod, snapshot, Membership(snapshot))
    return answer


def holder_of(answer: Answer, snapshot: Snapshot) -> str:
    """For held work. Resuming a Job also frees the pods that hold themselves."""
    key = f"{answer.namespace}/{answer.example or answer.name}"
    pod = snapshot.pods.get(key) if answer.example or answer.kind == "pod" else None
    gang = gang_key(pod) if pod else f"{answer.namespace}/{answer.name}"
    if (group := snapshot.pod_groups.get(gang)) and group.spec.hold:
        return f"podgroup/{group.metadata.name}"
    pods = [p for p in snapshot.pods.values() if p is pod or (gang and gang_key(p) == gang)]
    owners = {one.metadata.controller for one in pods if is_gated(one)}
    if len(owners) == 1 and (owner := owners.pop()) and owner.kind == "Job":
        return f"job/{owner.name}"
    return f"podgroup/{group.metadata.name}" if group else f"{answer.kind}/{answer.name}"


def count_states(pods: Sequence[objects.Pod]) -> dict[str, int]:
    return dict(Counter(state_of(pod).lower() for pod in pods))


def _runs_in_part(status: crds.PodGroupStatus | crds.ReservationStatus) -> bool:
    """Its pods then wait one by one, as do those of a released gang of which none is bound."""
    return (
        isinstance(status, crds.PodGroupStatus)
        and (status.phase == "Running" or (status.phase == "Pending" and status.released))
        and status.bound + status.succeeded < status.min_member
    )


def _add_scheduler(answer: Answer, pod: objects.Pod) -> None:
    scheduler = pod.spec.scheduler_name or "default-scheduler"
    if answer.kind == "pod" and not answer.queue:
        answer.state = "Pending"
    if refusal := refusal_in(pod.status.conditions, "PodScheduled"):
        answer.reason, answer.message = refusal.reason, f"{scheduler} says: {refusal.message}"
    # The API server's own note on a gated pod stays until a scheduler replaces it.
    if not refusal or refusal.reason == "SchedulingGated":
        answer.reason = "NotBound"
        answer.message = f"it has no gate, and {scheduler} has said nothing about it yet"


def _add_operator(
    answer: Answer, pod: objects.Pod, snapshot: Snapshot, membership: Membership
) -> None:
    older = sorted(
        (
            other
            for other in snapshot.pods.values()
            if _turn(other) < _turn(pod)
            and is_gated(other)
            and not (is_placeholder(other) or _shares_a_gang(other, pod))
            and membership.queue_of(other) == answer.queue
        ),
        key=_turn,
    )
    group = snapshot.pod_groups.get(
        f"{answer.namespace}/{pod.metadata.labels.get(names.POD_GROUP_LABEL, '')}"
    )
    if report := _report(pod):
        _add_message(answer, report.reason, report.message, standing_of_pod(pod))
    elif group and (report := refusal_in(group.status.conditions, "Admitted")):
        _add_message(answer, report.reason, report.message, standing_of_group(group.status))
    elif twin := next((other for other in older if _speaks_for(other, pod)), None):
        # The operator's writes are rationed, but pods of one shape wait for one reason.
        report = _report(twin) or objects.Condition()
        answer.reason, answer.message = (
            report.reason,
            report.message.removesuffix(standing_of_pod(twin).sentence),
        )
        answer.note = f"No reason is written on it yet. This is that of pod/{twin.metadata.name}."
    else:
        _add_silence(answer)
    if not answer.needs_a_change and answer.position != 1:
        most = min(MOST_AHEAD, (answer.position or MOST_AHEAD) - 1) if not group else MOST_AHEAD
        hopeful = [other for other in older if not _is_out_of_line(other)]
        answer.ahead = [
            Work(f"pod/{other.metadata.key}", format_resources(effective_requests(other.spec)))
            for other in hopeful[:most]
        ]


def _add_message(answer: Answer, reason: str, message: str, standing: Standing) -> None:
    answer.reason, answer.message = reason, message.removesuffix(standing.sentence)
    answer.position, answer.estimated_start = standing.position or None, standing.estimated_start
    answer.start_unknown, answer.start_unknown_because = standing.start_unknown, standing.because


def _add_silence(answer: Answer) -> None:
    answer.reason, answer.message = UNREPORTED, "the operator has not written a reason yet"


def _report(pod: objects.Pod) -> objects.Condition | None:
    return refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)


def _is_out_of_line(pod: objects.Pod) -> bool:
    report = _report(pod)
    return report is not None and report.reason in _NOT_IN_LINE


def _turn(pod: objects.Pod) -> tuple[int, str, str]:
    return -pod.spec.priority, pod.metadata.creation_timestamp or "", pod.metadata.key


def _shares_a_gang(one: objects.Pod, other: objects.Pod) -> bool:
    group = one.metadata.labels.get(names.POD_GROUP_LABEL)
    return group is not None and (one.metadata.namespace, group) == (
        other.metadata.namespace,
        other.metadata.labels.get(names.POD_GROUP_LABEL),
    )


def _speaks_for(one: objects.Pod, other: objects.Pod) -> bool:
    """A hold may come from a Job, which pods that are alike need not share."""
    report, same_owner = _report(one), one.metadata.controller == other.metadata.controller
    return (
        report is not None and (same_owner or report.reason != Reason.HELD) and _alike(one, other)
    )


def _alike(one: objects.Pod, other: objects.Pod) -> bool:
    def traits(pod: objects.Pod) -> tuple[object, ...]:
        spec, labels = pod.spec, pod.metadata.labels
        return (
            pod.metadata.namespace,
            (labels.get(names.POD_GROUP_LABEL), labels.get(names.RESERVATION_LABEL)),
            (effective_requests(spec), spec.priority, spec.scheduling_gates),
            (spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints),
            [volume.persistent_volume_claim for volume in spec.volumes],
            (flavors_in(pod.metadata.annotations), spec.resource_claims),
            [
                pod.metadata.annotations.get(k)
                for k in (names.USER_ANNOTATION, names.HOLD_ANNOTATION)
            ],
        )

    return traits(one) == traits(other)
