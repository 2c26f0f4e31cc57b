"""The whole cluster as plain data: who holds what, who waits, and the room on each node."""

from collections.abc import Mapping

from msgspec import Struct

from muster.api.names import Why
from muster.api.quantity import Resources
from muster.engine.model.decisions import Ref


class Holding(Struct, gc=False):
    """One pod or placeholder that is charged."""

    work: Ref  # its gang or Reservation, else its controller, else itself
    queue: str  # empty if it is not managed
    user: str
    node: str
    amounts: Resources
    is_place: bool
    since: float
    until: float  # infinite if it declares no duration


class Wait(Struct, gc=False):
    """One gated pod, or the places that a Reservation lacks."""

    work: Ref
    pod: str  # empty for a Reservation
    count: int
    queue: str  # empty while the PodGroup or Reservation that would name it is missing
    user: str
    amounts: Resources  # of one
    why: Why | None  # None if nothing stands in its way
    since: float
    duration: float
    position: int = 0  # 0 if it is not in line
    start: str | None = None


class Unusable(Struct, frozen=True, gc=False):
    """What keeps the waiting pod that comes nearest to fitting off a node."""

    constraint: str = ""  # a Constraint; else it is short of a resource
    resource: str = ""
    needed: int = 0


class NodeRoom(Struct, gc=False):
    name: str
    flavor: str
    labels: Mapping[str, str]
    taints: list[str]
    closed: bool
    size: Resources
    free: Resources
    unusable: dict[str, Unusable]  # by resource: some is free and wanted, and no waiting pod fits


class Overview(Struct):
    holdings: list[Holding]
    waits: list[Wait]
    nodes: list[NodeRoom] | None = None
    room_judged: bool = True  # False if too many unlike pods wait to try each on the nodes
