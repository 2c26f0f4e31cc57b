"""Waiting work in order: a row for each gang, Reservation, Job or lone pod."""

from collections import defaultdict
from collections.abc import Iterable

from muster.api import crds, names
from muster.api.objects import Pod
from muster.api.standing import standing_of_group, standing_of_pod
from muster.cli.membership import refusal_in
from muster.cli.snapshot import Snapshot
from muster.cli.ui.rows import Work, moment
from muster.cli.usage import UNREPORTED

_ALWAYS_NUMBERED = 10  # behind these, only gangs and Reservations are given a position
_ONE_TEMPLATE = frozenset({"Job", "ReplicaSet", "StatefulSet", "ReplicationController"})


def waiting_work(snapshot: Snapshot, gated: Iterable[tuple[str, Pod]]) -> list[Work]:
    """The first of every queue, then the second of every queue, and so on."""
    alike: dict[tuple[str, str, str, str], list[Pod]] = defaultdict(list)
    for queue, pod in gated:
        alike[queue, pod.metadata.namespace, *_owner(pod)].append(pod)
    lines: dict[str, list[Work]] = defaultdict(list)
    for (queue, _, kind, name), pods in alike.items():
        work = _of_pods(queue, kind, name, pods)
        if kind == "PodGroup" and (group := snapshot.pod_groups.get(f"{work.namespace}/{name}")):
            _take_status(work, group.status)
        lines[queue].append(work)
    for reservation in snapshot.reservations.values():
        status = reservation.status
        if status.phase != "Expired" and refusal_in(status.conditions, "Admitted"):
            lines[status.queue or reservation.spec.queue].append(_of_reservation(reservation))
    turns = [
        (turn, queue, work)
        for queue, line in lines.items()
        for turn, work in enumerate(_in_order(line))
    ]
    return [work for _, _, work in sorted(turns)]


def reason_of(pod: Pod) -> str:
    condition = refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)
    return condition.reason if condition else UNREPORTED


def _owner(pod: Pod) -> tuple[str, str]:
    metadata = pod.metadata
    if group := metadata.labels.get(names.POD_GROUP_LABEL):
        return "PodGroup", group
    owner = metadata.controller if metadata.owner_references else None
    if owner and owner.kind in _ONE_TEMPLATE:
        return owner.kind, owner.name
    return "Pod", metadata.name


def _of_pods(queue: str, kind: str, name: str, pods: list[Pod]) -> Work:
    first = pods[0] if len(pods) == 1 else min(pods, key=_precedence)
    metadata = first.metadata
    reason, message, position, start = _report(first)
    same_size = kind != "PodGroup" or all(p.spec.containers == first.spec.containers for p in pods)
    return Work(
        key=f"{queue}/{kind}/{metadata.namespace}/{name}",
        namespace=metadata.namespace,
        name=name,
        queue=queue,
        message=message,
        created=moment(metadata.creation_timestamp) or 0,
        kind=kind,
        count=len(pods),
        reason=reason,
        priority=first.spec.priority,
        position=position,
        start=moment(start),
        spec=first.spec if same_size else None,
    )


def _precedence(pod: Pod) -> tuple[bool, int, bool, str]:
    reason, _, position, _ = _report(pod)
    return not position, position, reason == UNREPORTED, pod.metadata.creation_timestamp or ""


def _report(pod: Pod) -> tuple[str, str, int, str | None]:
    """The reason, message, position and estimated start in its conditions."""
    condition = refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)
    if condition is None:
        return UNREPORTED, "", 0, None
    standing = standing_of_pod(pod)
    message = condition.message.removesuffix(standing.sentence)
    return condition.reason, message, standing.position, standing.estimated_start


def _of_reservation(reservation: crds.Reservation) -> Work:
    metadata, spec, status = reservation.metadata, reservation.spec, reservation.status
    work = Work(
        key=f"Reservation/{metadata.key}",
        namespace=metadata.namespace,
        name=metadata.name,
        queue=status.queue or spec.queue,
        message="",
        created=moment(metadata.creation_timestamp) or 0,
        kind="Reservation",
        count=spec.replicas - status.reserved,
        reason=UNREPORTED,
        priority=spec.template.spec.priority,
        position=0,
        start=None,
        spec=spec.template.spec,
    )
    _take_status(work, status)
    return work


def _take_status(work: Work, status: crds.PodGroupStatus | crds.ReservationStatus) -> None:
    if condition := refusal_in(status.conditions, "Admitted"):
        work.reason, work.message = (
            condition.reason,
            condition.message.removesuffix(standing_of_group(status).sentence),
        )
        work.position, work.start = status.position, moment(status.estimated_start)


def _in_order(line: list[Work]) -> list[Work]:
    """The operator's order as far as it tells it; the rest by priority and age."""
    line.sort(key=lambda w: (not 0 < w.position <= _ALWAYS_NUMBERED, -w.priority, w.created, w.key))
    numbered = iter(sorted((work for work in line if work.position), key=lambda w: w.position))
    return [next(numbered) if work.position else work for work in line]
