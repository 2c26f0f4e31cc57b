"""The records of gangs and Reservations. The package `groups` moves them through their lives."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import ClassVar

from msgspec import Struct, field

from muster.api import crds
from muster.api.names import Reason, Why
from muster.api.objects import Metadata
from muster.api.quantity import Resources
from muster.api.resource_names import stated
from muster.engine.model.decisions import Ref
from muster.engine.model.pod import NO_DELAY, Delay, Placeholder, Pod, Seat, arrivals
from muster.engine.model.queues import Queue

LARGE = 32  # pods, from which a group's step costs more than finding out whether one is needed


class Rejections(Struct):
    """Of a group's pods by kubelets. Those that come close together are one round."""

    nodes: tuple[str, ...] = ()  # that it avoids
    until: float = 0.0
    rounds: int = 0
    round_ends: float = 0.0


class Deletions(Struct):
    """Of a group's placeholders by others, lately."""

    until: float = 0.0
    count: int = 0
    among: int = 0


class Group(Struct, eq=False):
    """It exists while its object does, or while any pod names it."""

    kind: ClassVar[str]
    noun: ClassVar[str]

    ref: Ref
    metadata: Metadata = Metadata()
    arrival: int = field(default_factory=arrivals.__next__)
    members: dict[Pod, None] = {}
    placeholders: dict[Placeholder, None] = {}
    user: str = ""  # who is charged for all of it
    named_queue: Queue | None = None
    why: Why | None = None  # why it is not asking
    # While it could never start: its seats, and those of which only the number is known.
    unfit: tuple[Sequence[Seat], Sequence[Seat]] = ((), ())
    invalid: str = ""
    never_preempts: bool = False
    attempts: int = 0
    delay: Delay = NO_DELAY
    retry_at: float = 0.0
    setback: Why = Why(Reason.WAITING_FOR_TURN, "its last attempt was rolled back")
    unrecorded: int = 0  # writes of its status on their way
    lost_plans: list[float] = []
    rejections: Rejections | None = None
    deletions: Deletions | None = None
    wake_at: float = math.inf
    announced: Reason | None = None
    warned: set[str] = set()  # of wishes that cannot be met

    def __repr__(self) -> str:
        return f"<{self.kind} {self.ref.key}>"

    @property
    def places(self) -> list[Placeholder]:
        """The placeholders that still hold a place."""
        return [p for p in self.placeholders if not (p.released or p.leaving or p.heir)]

    @property
    def heirs(self) -> list[Placeholder]:
        return [p for p in self.placeholders if p.heir and not (p.released or p.leaving)]

    @property
    def avoided(self) -> tuple[str, ...]:
        return self.rejections.nodes if self.rejections else ()

    @property
    def is_large(self) -> bool:
        return len(self.members) + len(self.placeholders) >= LARGE

    @property
    def infeasible(self) -> bool:
        return bool(self.why and self.why.reason.is_final)


class State(Enum):
    """Of a gang. `groups/runs.py` has the transitions."""

    WAITING = auto()  # for members, quota or room, or backing off
    ADMITTED = auto()  # it holds its room, and its minimum is not yet bound
    BOUND = auto()  # and not started; only with a readyTimeout
    RUNNING = auto()
    REPAIRING = auto()  # it has lost members of its minimum
    RELEASED = auto()  # it timed out, and its members are admitted one by one
    ENDED = auto()  # its run is over, and the next has no pod yet
    FAILED = auto()

    @property
    def has_started(self) -> bool:
        return self in (State.BOUND, State.RUNNING, State.REPAIRING, State.RELEASED)


class Gang(Group):
    """A PodGroup: admitted whole, started whole, and then kept supplied."""

    kind = "PodGroup"
    noun = "gang"

    spec: crds.PodGroupSpec = crds.PodGroupSpec()
    state: State = State.WAITING
    minimum: Counter[str] = field(default_factory=Counter)  # by role, as `Sizing` has it now
    runs: int = 0
    controllers: set[str] = set()  # the uids of all whose size concerns it
    ran_for: set[str] = set()  # those whose pods were lifted in this run; empty for a bare pod
    expects_pods: bool = False  # once its run has ended
    last_queue: str = ""
    timeout: float = math.inf
    ready_timeout: float = math.inf
    min_resources: Resources = {}
    admitted_at: float | None = None
    started_at: float | None = None
    opened: bool = False  # a member has been lifted, so the admission cannot be undone
    had_its_turn: bool = False
    was_held: bool = False
    # What it was admitted for. Only so much may come ahead of the order.
    granted_count: float = math.inf
    granted_sizes: dict[str, Counter[str]] = {}  # the largest requests of each role
    done: Counter[str] = field(default_factory=Counter)  # members that have succeeded, by role
    vacated: list[tuple[Pod, str]] = []  # members lost since its last step, and their nodes

    # Where it runs; `Homes` writes these.
    is_local: bool = False  # flavors or a topology concern it
    topology: crds.Topology | None = None
    followers: dict[Pod, Pod] = {}  # each waits for one that chooses its flavor, domain or devices
    # After a restart.
    restored: bool = False
    found_done: Counter[str] = field(default_factory=Counter)
    rollback_restored: bool = False

    # In a Reservation.
    reservation: "Reservation | None" = None
    owed: int = 0  # places that it has been promised
    wanted: int = 0  # places that later work may no longer take

    # Its timeout.
    stalled_since: float | None = None
    failed: str = ""
    rolling_back: bool = False
    evict_after: float = 0.0
    excusable: bool = False  # its back-off ends as soon as it is complete and feasible

    # If its pods declare it.
    declared_at: float = -math.inf
    declare_error: str = ""
    empty_since: float | None = None
    owners: set[str] = set()
    retired: bool = False

    @property
    def one_by_one(self) -> bool:
        return self.state.has_started or self.state is State.ENDED

    @property
    def released(self) -> bool:
        return self.state is State.RELEASED

    @property
    def is_ranked(self) -> bool:
        return bool(self.topology or any(role.topology for role in self.spec.roles))

    @property
    def application(self) -> str:
        return next((pod.application for pod in self.members), "")

    def role_of(self, pod: Seat) -> str:
        return pod.role if self.spec.roles else ""

    def note_granted(self, seats: Iterable[Seat]) -> None:
        for role, shape in {(self.role_of(seat), seat.shape) for seat in seats}:
            largest = self.granted_sizes.get(role, Counter()) | Counter(stated(shape.requests))
            self.granted_sizes[role] = largest

    def was_granted(self, seat: Seat) -> bool:
        """Whether it is no larger than the members of its role have been, as far as is known."""
        largest = self.granted_sizes.get(self.role_of(seat))
        return largest is None or Counter(stated(seat.shape.requests)) <= largest


class Reservation(Group):
    """A number of equal places, each held by a placeholder or used by a member."""

    kind = "Reservation"
    noun = "reservation"

    spec: crds.ReservationSpec = crds.ReservationSpec()
    start: float = 0.0
    ttl: float = math.inf
    created: float = 0.0
    since: float = 0.0  # later, if it has gone to the back of the line
    wants_more: bool = False  # since its last step
    inherited: set[Pod] = set()  # members that were admitted before it existed
    gangs: dict[Gang, None] = {}
    seat: Seat | None = None
    queue: Queue | None = None  # None while it cannot use one
    available_at: float | None = None
    expired: bool = False
    promised: int = 0  # the size at which it was last whole
    restored: bool = True  # until its first step
    vacated: list[str] = []  # the nodes of the claimants that have ended since its last step

    # Before its startTime.
    booked: bool = False
    overbooked: bool = False  # that time cannot be honoured
    was_booked: bool = False
    called: bool = False  # the time to take its room has come

    @property
    def expires_at(self) -> float:
        available = math.inf if self.available_at is None else self.available_at
        return max(available, self.start) + self.ttl

    @property
    def claimants(self) -> list[Pod]:
        return [pod for pod in self.members if pod.charge and not pod.preempted]

    def held_nodes(self) -> Counter[str]:
        """Its places, claimed or not, that are really on a node."""
        pods = [*(place for place in self.places if place.node_name), *self.claimants]
        return Counter(pod.node.name for pod in pods if pod.node and pod.node.present)


Subject = Pod | Group  # what can wait in a queue
