"""For a caller who may not read enough for a replay: what the operator has written on objects."""

from collections.abc import Iterator

from muster.api import crds, names, objects
from muster.api.declared import declared_duration
from muster.api.duration import read_time
from muster.api.names import Why
from muster.api.quantity import QuantityError, Resources
from muster.api.requests import effective_requests
from muster.api.standing import Standing, standing_of_group, standing_of_pod
from muster.cli.charges import Charges
from muster.cli.membership import (
    Membership,
    gang_key,
    is_fence,
    is_gated,
    is_placeholder,
    refusal_in,
    state_of,
)
from muster.cli.snapshot import Snapshot
from muster.cli.ui.groups import ttl_of
from muster.engine.model.decisions import Ref
from muster.engine.model.overview import Holding, Overview, Wait

_REASONS = {reason.value: reason for reason in names.Reason}


def reported_overview(snapshot: Snapshot, membership: Membership) -> Overview:
    found, charges = Overview([], list(_of_reservations(snapshot))), Charges(snapshot, ())
    for pod in membership.managed_pods():
        if is_fence(pod) or state_of(pod) in ("Succeeded", "Failed"):
            continue
        work, queue, marks = _work(pod), membership.queue_of(pod), pod.metadata.annotations
        user, duration = marks.get(names.USER_ANNOTATION, ""), declared_duration(pod)
        created = read_time(pod.metadata.creation_timestamp, 0)
        if is_gated(pod):
            why, standing = _report(pod, snapshot.pod_groups.get(gang_key(pod)))
            about = (queue, user, effective_requests(pod.spec), why, created, duration)
            place = (standing.position, standing.estimated_start)
            found.waits.append(Wait(work, pod.metadata.name, 1, *about, *place))
        elif not pod.spec.scheduling_gates:
            since = read_time(marks.get(names.ADMITTED_AT_ANNOTATION), created)
            held = (pod.spec.node_name, charges.of(pod), is_placeholder(pod))
            found.holdings.append(Holding(work, queue, user, *held, since, since + duration))
    return found


def _work(pod: objects.Pod) -> Ref:
    metadata, owner = pod.metadata, pod.metadata.controller
    if gang := gang_key(pod):
        return Ref("PodGroup", metadata.namespace, gang.partition("/")[2], "")
    kind, name = (owner.kind, owner.name) if owner else ("Pod", metadata.name)
    return Ref(kind, metadata.namespace, name, "")


def _report(pod: objects.Pod, gang: crds.PodGroup | None) -> tuple[Why | None, Standing]:
    if gang and (refusal := refusal_in(gang.status.conditions, "Admitted")):
        standing = standing_of_group(gang.status)
    else:
        refusal = refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)
        standing = standing_of_pod(pod)
    return _why(refusal, standing), standing


def _why(refusal: objects.Condition | None, standing: Standing) -> Why | None:
    if refusal is None or refusal.reason not in _REASONS:
        return None
    return Why(_REASONS[refusal.reason], refusal.message.removesuffix(standing.sentence))


def _size_of(reservation: crds.Reservation) -> Resources:
    try:
        return effective_requests(reservation.spec.template.spec)
    except QuantityError:  # its status says so
        return {}


def _of_reservations(snapshot: Snapshot) -> Iterator[Wait]:
    for reservation in snapshot.reservations.values():
        metadata, spec, status = reservation.metadata, reservation.spec, reservation.status
        standing, refusal = standing_of_group(status), refusal_in(status.conditions, "Admitted")
        booked = status.estimated_start and not status.position
        if refusal and status.phase != "Expired" and not booked:
            yield Wait(
                Ref("Reservation", metadata.namespace, metadata.name, ""),
                "",
                spec.replicas - status.reserved,
                status.queue or spec.queue,
                metadata.annotations.get(names.USER_ANNOTATION, ""),
                _size_of(reservation),
                _why(refusal, standing),
                read_time(metadata.creation_timestamp, 0),
                ttl_of(reservation),
                standing.position,
                standing.estimated_start,
            )
