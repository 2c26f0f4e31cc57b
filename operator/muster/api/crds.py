"""Typed views of Flavor, Queue, PodGroup and Reservation."""

from typing import Literal

from msgspec.structs import replace

from muster.api.duration import format_duration, parse_duration
from muster.api.objects import (
    Affinity,
    Condition,
    LabelSelector,
    Object,
    PodTemplate,
    SpreadConstraint,
    Toleration,
    View,
)
from muster.api.quantity import Quantity

Ordering = Literal["Fifo", "Fair", "FairUser", "StateAware", "ShortestFirst"]
PreemptionPolicy = Literal["Never", "Reclaim", "ReclaimAndPriority"]
Period = Literal["Day", "Week", "Month"]
Placement = Literal["PackDevices", "Pack", "Scheduler"]


class FlavorSpec(View, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class FlavorStatus(View, frozen=True):
    nodes: int = 0
    capacity: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}
    message: str = ""
    conditions: tuple[Condition, ...] = ()


class Flavor(Object, frozen=True):
    spec: FlavorSpec = FlavorSpec()
    status: FlavorStatus = FlavorStatus()


class FlavorQuota(View, frozen=True):
    name: str
    guaranteed: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}


class FlavorUse(View, frozen=True):
    name: str
    used: dict[str, Quantity] = {}
    borrowed: dict[str, Quantity] = {}


class Preemption(View, frozen=True):
    policy: PreemptionPolicy | None = None
    delay: str | None = None
    deadline: str | None = None
    fence: bool | None = None


class UserLimits(View, frozen=True):
    name: str = ""  # only among a Queue's `users`
    max: dict[str, Quantity] = {}
    max_running_applications: int | None = None


class FairShare(View, frozen=True):
    half_life: str = "168h"


class Budget(View, frozen=True):
    period: Period = "Week"
    hours: dict[str, Quantity] = {}
    when_spent: Literal["Wait", "Borrow"] = "Wait"


class ShortJobs(View, frozen=True):
    up_to: str
    may_delay: str


class BudgetStatus(View, frozen=True):
    spent_percent: dict[str, int] = {}
    renews_at: str = ""


class Alias(View, frozen=True):
    name: str
    namespace: str = ""  # the only one in which it counts


class QueueSpec(View, frozen=True):
    """None is an unset field, which the chart's queueDefaults fills."""

    parent: str | None = None
    guaranteed: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None
    weight: float | None = None
    namespace_selector: LabelSelector | None = None
    ordering: Ordering | None = None
    starting_timeout: str | None = None
    overtake_for: str | None = None
    max_running_applications: int | None = None
    when_full: Literal["Wait", "ScaleUp"] | None = None
    scale_up_timeout: str | None = None
    preemption: Preemption | None = None
    paused: bool | None = None
    booking_horizon: str | None = None
    flavors: tuple[FlavorQuota, ...] | None = None
    placement: Placement | None = None
    per_user: UserLimits | None = None
    users: tuple[UserLimits, ...] | None = None
    fair_share: FairShare | None = None
    budget: Budget | None = None
    max_duration: str | None = None
    short_jobs: ShortJobs | None = None
    draining: bool | None = None
    aliases: tuple[Alias, ...] = ()
    parent_only: bool = False


class Waiting(View, frozen=True):
    reason: str = ""
    message: str = ""
    pods: int = 0


class ApplicationStatus(View, frozen=True):
    namespace: str
    id: str
    state: str
    pods: int
    tags: dict[str, str] = {}


class QueueStatus(View, frozen=True):
    used: dict[str, Quantity] = {}
    borrowed: dict[str, Quantity] = {}
    flavors: tuple[FlavorUse, ...] = ()
    budget: BudgetStatus | None = None
    draining_since: str | None = None
    waiting_pods: int = 0
    running_pods: int = 0
    waiting: tuple[Waiting, ...] = ()
    applications: tuple[ApplicationStatus, ...] = ()
    message: str = ""
    conditions: tuple[Condition, ...] = ()


class Queue(Object, frozen=True):
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()


class Slices(View, frozen=True):
    size: int
    required: str


class Topology(View, frozen=True):
    """Each text is the key of a node label."""

    required: str = ""
    preferred: str = ""
    slices: Slices | None = None


class Role(View, frozen=True):
    name: str
    min_member: int = 1
    resources: dict[str, Quantity] | None = None
    labels: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    flavors: tuple[str, ...] = ()
    topology: Topology | None = None


class PodGroupSpec(View, frozen=True):
    queue: str = ""
    min_member: int = 0
    roles: tuple[Role, ...] = ()
    min_resources: dict[str, Quantity] = {}
    timeout: str = "15m"
    on_timeout: Literal["Requeue", "Release", "Fail"] = "Requeue"
    ready_timeout: str | None = None
    hold: bool = False
    priority: int = 0
    flavors: tuple[str, ...] = ()
    topology: Topology | None = None

    def allowing(self, seconds: float) -> "PodGroupSpec":
        """For another scheduler's wait at the permit stage, which is far shorter than a start."""
        longer = seconds > parse_duration(self.timeout)
        return replace(self, timeout=format_duration(seconds)) if longer else self

    @property
    def minimums(self) -> dict[str, int]:
        """By role; without roles, under the empty name."""
        return {role.name: role.min_member for role in self.roles} or {"": self.min_member}

    @property
    def minimum(self) -> int:
        return self.min_member + sum(role.min_member for role in self.roles)


class PodGroupStatus(View, frozen=True):
    phase: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    queue: str = ""
    position: int = 0
    estimated_start: str | None = None
    start_unknown: str = ""
    user: str = ""
    min_member: int = 0
    members: int = 0
    bound: int = 0
    succeeded: int = 0
    runs: int = 0
    attempts: int = 0
    rolling_back: bool = False
    released: bool = False
    admitted_at: str | None = None
    started_at: str | None = None
    stalled_since: str | None = None
    retry_at: str | None = None


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class ReservationSpec(View, frozen=True):
    queue: str = ""
    replicas: int = 1
    template: PodTemplate = PodTemplate()
    mode: Literal["AllOrNothing", "Trickle"] = "AllOrNothing"
    start_time: str | None = None
    ttl: str = "24h"
    flavors: tuple[str, ...] = ()
    topology: Topology | None = None


class NodeCount(View, frozen=True):
    name: str
    count: int


class ReservationStatus(View, frozen=True):
    phase: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    queue: str = ""
    position: int = 0
    estimated_start: str | None = None
    start_unknown: str = ""
    reserved: int = 0
    claimed: int = 0
    nodes: tuple[NodeCount, ...] = ()
    requeued_at: str | None = None
    available_at: str | None = None
    expires_at: str | None = None


class Reservation(Object, frozen=True):
    spec: ReservationSpec = ReservationSpec()
    status: ReservationStatus = ReservationStatus()
