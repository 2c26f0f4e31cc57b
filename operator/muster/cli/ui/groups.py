"""Rows for gangs and Reservations."""

from collections import Counter

from muster.api import crds, names
from muster.api.duration import DurationError, parse_duration
from muster.api.objects import Pod
from muster.cli.membership import is_placeholder
from muster.cli.ui.rows import Booking, Gang, Member, MemberState, moment

_MOST_MEMBERS = 100
_OVER = ("Finished", "Failed", "Expired")
_ATTENTION = ("gated", "lifted", "held", "bound")


def gang_row(group: crds.PodGroup, pods: list[Pod]) -> Gang:
    metadata, status = group.metadata, group.status
    members = sorted(map(_member, pods), key=lambda m: (_ATTENTION.index(m.state), m.name))
    states = Counter(member.state for member in members)
    if status.phase not in _OVER:
        states["missing"] = group.spec.minimum - len(members) - status.succeeded
    return Gang(
        key=metadata.key,
        namespace=metadata.namespace,
        name=metadata.name,
        queue=status.queue or group.spec.queue,
        message=status.message,
        created=moment(metadata.creation_timestamp) or 0,
        phase=status.phase or "Pending",
        minimum=group.spec.minimum,
        states=dict(+states),
        members=members[:_MOST_MEMBERS],
        unlisted=max(0, len(members) - _MOST_MEMBERS),
    )


def booking_row(reservation: crds.Reservation) -> Booking:
    metadata, spec, status = reservation.metadata, reservation.spec, reservation.status
    try:
        ttl = parse_duration(spec.ttl)
    except DurationError:  # its status says so
        ttl = 0
    known = moment(status.available_at) or moment(status.estimated_start)
    start = max(known or 0, moment(spec.start_time) or 0) or None
    return Booking(
        key=metadata.key,
        namespace=metadata.namespace,
        name=metadata.name,
        queue=status.queue or spec.queue,
        message=status.message,
        created=moment(metadata.creation_timestamp) or 0,
        phase=status.phase or "Pending",
        replicas=spec.replicas,
        reserved=status.reserved,
        claimed=status.claimed,
        granted=status.available_at is not None,
        start=start,
        end=moment(status.expires_at) or (start and start + ttl),
        ttl=ttl,
    )


def live_first(row: Gang | Booking) -> tuple[bool, float, str]:
    return row.phase in _OVER, row.created, row.key


def _member(pod: Pod) -> Member:
    metadata = pod.metadata
    role = metadata.labels.get(names.ROLE_LABEL, "")
    state: MemberState = "bound" if pod.spec.node_name else "lifted"
    if is_placeholder(pod):
        state, role = "held", metadata.annotations.get(names.PLACE_ROLE_ANNOTATION, "")
    elif pod.spec.scheduling_gates:
        state = "gated"
    return Member(metadata.name, role, state, pod.spec.node_name)
