"""What `muster why` finds out. This is also the shape of its JSON."""

from typing import Literal

import msgspec

from muster.api.names import Reason

_NEEDS_A_CHANGE = {
    Reason.QUEUE_NOT_FOUND,
    Reason.QUEUE_NOT_ALLOWED,
    Reason.QUEUE_PAUSED,
    Reason.QUEUE_DRAINING,
    Reason.HELD,
    Reason.EXCEEDS_QUOTA,
    Reason.EXCEEDS_CLUSTER,
}


class Record(msgspec.Struct, rename="camel"):
    pass


class Work(Record):
    """A pod, a group or an application, and what it needs or uses."""

    name: str
    resources: dict[str, str]


class Limit(Record):
    """A `max` that binds, and those who use most of it."""

    queue: str
    resource: str
    max: str
    free: str
    needed: str
    used_by: list[Work]
    enough: str = ""  # the least max that would not bind
    flavor: str = ""  # if the max is that of one flavor


class Domain(Record):
    """No domain of a required topology has room for all that must be in one."""

    label: str
    needed: int  # pods; with `slice_size`, slices in all domains together
    most: int
    slice_size: int
    labelled: bool  # whether any node has the label
    next_free: str  # the domain that will have room, by declared durations
    next_free_at: str | None


class Cause(Record):
    """One of the things that would each hold it back."""

    kind: str  # finer than the reason, where the engine could be replayed
    reason: str
    message: str
    queue: str = ""  # the level that it is about
    flavors: list[str] = []  # that it is about; an empty name stands for the nodes in none
    unknown_flavors: list[str] = []
    barred_flavors: list[str] = []  # by its queue
    domain: Domain | None = None
    user: str = ""  # whose limit it is
    resource: str = ""  # of a user's limit or a budget; empty for a number of applications
    renews_at: str | None = None
    everywhere: bool = False  # of a pause


class Remedy(Record):
    """A change that by itself gives it nodes."""

    change: Literal["Loosen", "Tolerate", "ReopenNodes", "RequestLess", "Wait", "AllowFlavor"]
    constraint: str = ""
    taints: list[str] = []
    flavors: list[str] = []


class RuledOut(Record):
    constraint: str
    nodes: int


class NodeFit(Record):
    """For one shape of pod. A node counts under the first constraint that rules it out."""

    pods: int
    requests: dict[str, str]
    nodes: int
    ruled_out: list[RuledOut]
    left: int
    flavor: str | None = None  # empty for the nodes in none; None if the cluster has no Flavors


class Answer(Record):
    kind: str
    namespace: str
    name: str
    state: str
    waiting: bool = False
    reason: str = ""
    message: str = ""
    queue: str = ""
    application: str = ""
    user: str = ""
    held_by: str = ""  # what to resume
    part_of: list[str] = []
    pods: dict[str, int] = {}  # of a Job or a group, by state
    example: str = ""  # the pod that stands for them
    created: str | None = None
    flavors: list[str] = []  # that its queue may use
    causes: list[Cause] = []
    limits: list[Limit] = []
    nodes: list[NodeFit] = []
    remedies: list[Remedy] = []
    position: int | None = None
    ahead: list[Work] = []  # the first of them
    estimated_start: str | None = None
    start_unknown: str = ""  # the cause, as in a PodGroup's status
    start_unknown_because: str = ""
    booked: bool = False  # a Reservation whose startTime will be honoured
    advice: list[str] = []
    source: Literal["status", "replay"] = "status"
    note: str = ""

    @property
    def needs_a_change(self) -> bool:
        """Whether waiting alone will never help."""
        reasons = {self.reason, *(cause.reason for cause in self.causes)}
        return self.waiting and (bool(reasons & _NEEDS_A_CHANGE) or self.state == "Suspended")
