"""What the page is sent about work. Times are seconds since the epoch."""

from typing import Literal

from msgspec import Struct

from muster.api.duration import parse_time
from muster.api.objects import PodSpec

MemberState = Literal["missing", "gated", "lifted", "held", "bound"]


class Row(Struct, gc=False):
    key: str
    namespace: str
    name: str
    queue: str
    message: str
    created: float


class Work(Row):
    kind: str
    count: int
    reason: str
    priority: int
    position: int  # 0 if the operator gives none
    start: float | None
    spec: PodSpec | None  # None if its pods differ. Only rows that are shown have it summed


class Member(Struct, gc=False):
    name: str
    role: str
    state: MemberState
    node: str


class Gang(Row):
    phase: str
    minimum: int
    states: dict[MemberState, int]
    members: list[Member]
    unlisted: int


class Booking(Row):
    phase: str
    replicas: int
    reserved: int
    claimed: int
    granted: bool
    start: float | None
    end: float | None
    ttl: float


def moment(text: str | None) -> float | None:
    try:
        return parse_time(text) if text else None
    except ValueError:
        return None
