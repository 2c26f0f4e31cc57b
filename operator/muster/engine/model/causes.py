"""Why an ask cannot start, as data. `explain/words.py` has the words for each cause."""

from collections.abc import Sequence
from enum import Enum
from typing import ClassVar, NamedTuple

from msgspec import Struct

from muster.api.names import Reason
from muster.api.objects import Taint
from muster.api.quantity import Resources
from muster.engine.model.node import Constraint
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.shape import Shape


class RuledOut(NamedTuple):
    constraint: Constraint
    nodes: int
    port: int = 0

    @property
    def name(self) -> str:
        return f"{self.constraint} {self.port}" if self.port else self.constraint.value


class ResourceFit(NamedTuple):
    """One resource, on the nodes that no constraint rules out."""

    resource: str
    nodes_short: int  # not counting those that are short of an earlier resource
    best_short: int  # the most that is on a node with too little
    total: int
    slots: int


class ShapeFit(NamedTuple):
    """For the pods of one shape. A node counts under the first thing that rules it out."""

    shape: Shape
    pods: int
    nodes: int
    ruled_out: tuple[RuledOut, ...]
    resources: tuple[ResourceFit, ...]
    left: int


class DomainFit(NamedTuple):
    """No domain of a required topology takes all that must be in one."""

    key: str
    needed: int  # pods
    most: int  # that one has room for
    whole_nodes: bool = False  # a node takes only one of them
    slice_size: int = 0  # if set, the other numbers count slices, in all domains together
    labelled: bool = True  # whether any node has the label
    next_free: tuple[str, float] | None = None  # by declared durations: which will, and when


class Misfit(NamedTuple):
    """Why some seats find no nodes."""

    seats: int
    nodes: int  # all that there are; or, with no `shape`, those that suit any seat
    shape: ShapeFit | None = None  # the first that does not fit even by itself
    fitting: int = 0  # so many of that shape do
    totals: tuple[tuple[str, int, int], ...] = ()  # else each resource, its need and its room
    own_rules: tuple[Constraint, ...] = ()  # instead of a shape or totals: it fits but for these
    domain: DomainFit | None = None  # instead of any of those


class Remedies(NamedTuple):
    """The changes of which any one, by itself, gives some seats nodes."""

    loosen: Sequence[Constraint]
    tolerate: Sequence[Taint]  # all of these
    reopen_nodes: bool  # those that are cordoned or unhealthy
    request_less: bool
    wait: bool  # for running work to end


class Cause(Struct, frozen=True):
    reason: ClassVar[Reason] = Reason.WAITING_FOR_TURN
    level: Queue | None  # a change there may end the wait; None stands for the nodes


class ExceedsQuota(Cause, frozen=True):
    reason = Reason.EXCEEDS_QUOTA
    key: QuotaKey
    needed: int


class ExceedsCluster(Cause, frozen=True):
    reason = Reason.EXCEEDS_CLUSTER
    misfit: Misfit
    flavors: tuple[str, ...] = ()  # that it was tried in


class NoFlavor(Cause, frozen=True):
    """Of those that it names or selects, each is unknown, barred, or at odds with its selector."""

    named: tuple[str, ...]
    unknown: tuple[str, ...]
    barred: tuple[str, ...]  # by its queue

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        return Reason.EXCEEDS_QUOTA if self.barred else Reason.EXCEEDS_CLUSTER


class Paused(Cause, frozen=True):
    reason = Reason.QUEUE_PAUSED
    everywhere: bool = False


class BudgetSpent(Cause, frozen=True):
    reason = Reason.BUDGET_SPENT
    resource: str
    renews_at: float


class OfUser(Cause, frozen=True):
    """It holds up the work of one user, and of nobody else."""

    user: str
    resource: str  # empty for the number of applications
    limit: int
    needed: int


class ExceedsUserLimit(OfUser, frozen=True):
    reason = Reason.EXCEEDS_QUOTA


class UserAtLimit(OfUser, frozen=True):
    reason = Reason.WAITING_FOR_QUOTA
    used: int
    kept: int = 0  # for earlier work of the same user


class TooManyApplications(Cause, frozen=True):
    running: int
    limit: int


class AnotherIsStarting(Cause, frozen=True):
    pass


class ShortOfQuota(Cause, frozen=True):
    reason = Reason.WAITING_FOR_QUOTA
    keys: list[QuotaKey]
    needs: Resources


class ShortOfNodes(Cause, frozen=True):
    reason = Reason.WAITING_FOR_NODES
    misfit: Misfit | None = None  # worked out only for a person
    gathering: bool = False
    flavors: tuple[str, ...] = ()


class Booked(Cause, frozen=True):
    due: float


class Overbooked(Cause, frozen=True):
    """A booking will be `short` of the quota of `key`, or else of so many of its `places`."""

    due: float
    earlier: int  # bookings
    short: int
    key: QuotaKey | None = None
    places: int = 0

    @property
    def reason(self) -> Reason:  # type: ignore[override]
        return Reason.WAITING_FOR_QUOTA if self.key else Reason.WAITING_FOR_NODES


class TooManyBookings(Cause, frozen=True):
    limit: int


class QuotaKept(Cause, frozen=True):
    key: QuotaKey
    noun: str  # of the earlier ask
    amount: int


class NodesKept(Cause, frozen=True):
    queue: Queue  # of the earlier ask
    pods: int


class KeptForReplacement(Cause, frozen=True):
    """Quota of its `level`, or else node room."""


class Next(Cause, frozen=True):
    pass


class Hindrance(NamedTuple):
    """Why no victims were found for it."""

    budget: str = ""
    fragmented: bool = False


class Shield(Enum):
    """What keeps a borrower from being evicted before the deadline."""

    PRIORITY = "a higher priority"
    RESERVATION = "a Reservation"
    BUDGET = "a PodDisruptionBudget"
    GRACE = "a long grace period"
    DAEMON = "being a DaemonSet's"


class Holder(NamedTuple):
    queue: Queue
    shields: tuple[Shield, ...]


class Owed(NamedTuple):
    """It waits although a guarantee covers it."""

    level: Queue
    holders: tuple[Holder, ...]  # the largest few
    may_evict: bool
    deadline: float
