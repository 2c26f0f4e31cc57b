"""Rows for gangs and Reservations, from their statuses. Times are seconds since the epoch."""

import math
from collections import Counter
from typing import Literal

from msgspec import Struct

from muster.api import crds, names
from muster.api.duration import DurationError, parse_duration, read_time
from muster.api.objects import Pod
from muster.cli.membership import is_placeholder

MemberState = Literal["missing", "gated", "lifted", "held", "bound"]

_MOST_MEMBERS = 100
_OVER = ("Finished", "Failed", "Expired")
_ATTENTION = ("gated", "lifted", "held", "bound")


class Group(Struct, gc=False):
    namespace: str
    name: str
    queue: str
    message: str
    created: float
    phase: str


class Member(Struct, gc=False):
    name: str
    role: str
    state: MemberState
    node: str


class Gang(Group):
    minimum: int
    states: dict[MemberState, int]
    members: list[Member]
    unlisted: int


class Booking(Group):
    replicas: int
    reserved: int
    claimed: int
    booked: bool  # its startTime will be honoured
    start: float | None
    end: float | None


def gang_row(group: crds.PodGroup, pods: list[Pod]) -> Gang:
    status, minimum = group.status, group.status.min_member or group.spec.minimum
    members = sorted(map(_member, pods), key=lambda m: (_ATTENTION.index(m.state), m.name))
    states = Counter(member.state for member in members)
    if status.phase not in _OVER:
        states["missing"] = minimum - len(members) - status.succeeded
    unlisted = max(0, len(members) - _MOST_MEMBERS)
    return Gang(*_common(group), minimum, dict(+states), members[:_MOST_MEMBERS], unlisted)


def booking_row(reservation: crds.Reservation) -> Booking:
    spec, status = reservation.spec, reservation.status
    known = read_time(status.available_at or status.estimated_start, 0)
    start = max(known, read_time(spec.start_time, 0)) or None
    end = read_time(status.expires_at, 0) or (start and start + ttl_of(reservation))
    counts = (spec.replicas, status.reserved, status.claimed)
    booked = bool(status.estimated_start and not status.position)
    return Booking(*_common(reservation), *counts, booked, start, end)


def ttl_of(reservation: crds.Reservation) -> float:
    try:
        return parse_duration(reservation.spec.ttl)
    except DurationError:  # its status says so
        return 0


def waiting_first(gang: Gang) -> tuple[bool, bool, float, str]:
    """The newest first, since that is the one that its author is looking for."""
    whole = gang.phase == "Running" and gang.states.keys() <= {"bound"}
    return gang.phase in _OVER, whole, -gang.created, gang.name


def next_first(booking: Booking, now: float) -> tuple[bool, bool, float, str]:
    """Those yet to start, then those that hold their room or wait for it, then the expired."""
    start = booking.start or math.inf
    return booking.phase in _OVER, not now < start < math.inf, start, booking.name


def _common(group: crds.PodGroup | crds.Reservation) -> tuple[str, str, str, str, float, str]:
    metadata, status = group.metadata, group.status
    named = (metadata.namespace, metadata.name, status.queue or group.spec.queue)
    created = read_time(metadata.creation_timestamp, 0)
    return *named, status.message, created, status.phase or "Pending"


def _member(pod: Pod) -> Member:
    metadata = pod.metadata
    role = metadata.labels.get(names.ROLE_LABEL, "")
    state: MemberState = "bound" if pod.spec.node_name else "lifted"
    if is_placeholder(pod):
        state, role = "held", metadata.annotations.get(names.PLACE_ROLE_ANNOTATION, "")
    elif pod.spec.scheduling_gates:
        state = "gated"
    return Member(metadata.name, role, state, pod.spec.node_name)
