"""An ask is anything that waits: a lone pod, a gang, or a Reservation's missing places."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from muster.api.quantity import Resources
from muster.engine.model.group import Group, Subject
from muster.engine.model.node import Node
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.model.shape import PodTerm, Shape

# Among asks for which room gathers, a lower rank comes first and never waits for a higher one.
Rank = tuple[int, float, int]
PREEMPTOR, REPAIR, PARTIAL, OVERDUE = range(4)
BY_GUARANTEE, BY_PRIORITY = (PREEMPTOR, 0.0), (PREEMPTOR, 1.0)  # how a preemptor's rank begins
PASSING: Rank = (-1, 0.0, 0)  # respects only the room that victims are leaving
REPLACEMENT: Rank = (REPAIR, math.inf, 0)  # of a replica, for what its forerunner left
STANDING_BACK: Rank = (OVERDUE, math.inf, 0)  # of one that trickles, in other queues' turns
LAST: Rank = (OVERDUE + 1, 0.0, 0)


class Access(Struct, frozen=True):
    """Decides which of the quota and room that is kept for others some work may use."""

    rank: Rank | None = None  # None disregards gatherings
    work: "Profile | None" = None  # None disregards bookings
    end: float = math.inf
    since: float = math.inf  # set once it may no longer be overtaken
    short: "Short | None" = None


class Short(NamedTuple):
    """The right of a short job to delay the asks for which room gathers."""

    now: float
    may_delay: float  # any one of them, with all short jobs before it


ALL_THAT_IS_FREE = Access()


class Term(NamedTuple):
    """Of a booking."""

    made: float  # room that is taken from then on is only lent
    due: float  # when its room must be clear
    end: float


class Demand:
    """How many of which shapes. Equal demands are one object."""

    _known: "WeakValueDictionary[object, Demand]" = WeakValueDictionary()

    def __init__(self, shapes: dict[Shape, int]) -> None:
        self.shapes = shapes
        self.total: Resources = {}
        for shape, count in shapes.items():
            for name, amount in shape.requests.items():
                self.total[name] = self.total.get(name, 0) + count * amount
        # What a node must have free to take any one of its pods.
        least = {name: min(s.requests.get(name, 0) for s in shapes) for name in self.total}
        self.least = {name: amount for name, amount in least.items() if amount}
        self.priority = min((shape.priority for shape in shapes), default=0)
        # A gang with such terms may be held by placeholders first, and those never preempt.
        may_preempt = all(
            traits.may_preempt
            and not (self.total["pods"] > 1 and (traits.spread or traits.affinity))
            for traits in (shape.traits for shape in shapes)
        )
        # kube-scheduler would preempt unmanaged pods below this priority for it.
        self.preempts_below = self.priority if may_preempt else None
        self.inter_pod = any(shape.inter_pod for shape in shapes)
        self.quota_only = all(shape.traits.quota_only for shape in shapes)
        self.topological = any(shape.topological for shape in shapes)
        # Unpinned placeholders keep together by pod affinity, which can do so at one level only.
        self.can_scale_up = all(
            not shape.traits.wish.shared_claim
            and len(set(shape.traits.wish.required) - dict(shape.rules.site.domains).keys()) < 2
            for shape in shapes
            if shape.topological
        )
        unsettled = [shape for shape in shapes if shape.rules.site.flavor is None]
        self.has_flavors = not unsettled
        self.names_flavors = any(shape.traits.wish.flavors for shape in unsettled)

    @property
    def flavors(self) -> tuple[str, ...]:
        """Those that it has been given; the empty name stands for the nodes in none."""
        given = (shape.rules.site.flavor for shape in self.shapes)
        return tuple(dict.fromkeys(flavor.name for flavor in given if flavor))

    def may_use(self, flavor: str) -> bool:
        """As far as its own wishes go."""
        return any(
            flavor == own.name
            if (own := shape.rules.site.flavor)
            else flavor in (shape.traits.wish.flavors or (flavor,))
            for shape in self.shapes
        )

    @classmethod
    def of(cls, seats: Sequence[Seat]) -> "Demand":
        shapes = {seats[0].shape: 1} if len(seats) == 1 else Counter(s.shape for s in seats)
        return cls.counted(shapes)

    @classmethod
    def counted(cls, shapes: dict[Shape, int]) -> "Demand":
        key = frozenset(shapes.items())
        return cls._known.get(key) or cls._known.setdefault(key, cls(shapes))


class Profile(Struct, eq=False, weakref=True):
    """All that decides whether an ask can go now, so that one try answers for all who share it."""

    demand: Demand
    overdue: bool
    partial: bool
    scale_up: bool
    new_application: bool
    passes: bool  # it may use room that gathers for others
    repelled_by: frozenset[PodTerm]
    grace: float  # how long evicting it would take
    resists: bool  # a disruption budget or a long grace period would keep it past its duration
    queue: Queue | None  # None while that makes no difference
    may_delay: float = 0.0  # if it is a short job
    flavors: tuple[str, ...] | None = None  # that its queue may use, while it has a choice to make
    # Its profiles in each of those, as they were when it was last parked.
    variants: tuple["Profile", ...] = ()
    number: int = field(default_factory=itertools.count().__next__)

    @classmethod
    def of(cls, *fields: Any) -> "Profile":
        return _profiles.get(fields) or _profiles.setdefault(fields, cls(*fields))

    def of_variant(self, demand: Demand) -> "Profile":
        urgency = (self.overdue, self.partial, self.scale_up, self.new_application, self.passes)
        rest = (self.repelled_by, self.grace, self.resists, self.queue, self.may_delay, None)
        return Profile.of(demand, *urgency, *rest)

    @property
    def may_gather(self) -> bool:
        return self.overdue or self.partial

    @property
    def smallest(self) -> Resources:
        """The least that is of any use to it."""
        return self.demand.least if self.partial else self.demand.total

    @property
    def inter_pod(self) -> bool:
        return self.demand.inter_pod or bool(self.repelled_by)

    def access(self, rank: Rank) -> Access:
        return Access(PASSING if self.passes and rank[0] > REPAIR else rank, self)


_profiles: WeakValueDictionary[object, Profile] = WeakValueDictionary()
_UNFILED = Profile(Demand({}), False, False, False, False, False, frozenset(), 0.0, False, None)


Seated = Sequence[tuple[Seat, Node | None]]


class AskOwner(Protocol):
    """What admission calls on for the ask of a group."""

    def granted(self, group: Any, queue: Queue, seated: Seated, /) -> None:
        """Take these seats now. One without a node is left to the autoscaler."""

    def give_way(self, group: Any, /) -> bool:
        """Let go of a partial set, and if there was one, withdraw the ask for the rest."""


class Ask(Struct, eq=False):
    subject: Subject
    seats: Sequence[Seat]
    demand: Demand
    queue: Queue
    since: float
    rank: Rank | None = None  # set if it has its turn already
    owner: AskOwner | None = None
    partial: bool = False  # each seat is of use alone
    overdue: bool = False  # it may no longer be overtaken
    booking: Term | None = None  # of a Reservation whose start is near
    application: str = ""
    duration: float = math.inf
    precedence: int = 0
    # Set when it is submitted.
    profile: Profile = field(default_factory=lambda: _UNFILED)
    steady_since: float = 0.0  # on the clock's steady scale, and never in the future
    user: str = ""
    # A variant, and an ask for which room gathers in one, has stand-ins for its seats.
    members: Sequence[Seat] = ()
    stated: Demand = field(default_factory=lambda: _UNFILED.demand)  # of the members
    pods: Sequence[Pod] = ()  # those of them that exist

    def __post_init__(self) -> None:
        if self.members:  # a copy
            return
        self.members, self.stated = self.seats, self.demand
        if isinstance(self.subject, Pod):
            self.pods = (self.subject,)
            self.application, self.precedence = self.subject.application, self.subject.precedence
            daemon = self.demand.quota_only
            self.duration = min(
                self.subject.declared, math.inf if daemon else self.queue.max_duration
            )
        elif pods := [seat for seat in self.seats if isinstance(seat, Pod)]:
            self.pods = pods
            self.application = pods[0].application
            if len(pods) == len(self.seats):
                self.duration = min(max(pod.declared for pod in pods), self.queue.max_duration)

    def access(self, rank: Rank) -> Access:
        """That of its profile, or a stronger one."""
        respects = PASSING if self.profile.passes and rank[0] > REPAIR else rank
        end = self.booking.end if self.booking else math.inf
        return Access(respects, self.profile, end, self.since if self.overdue else math.inf)

    def beside_bookings(self, rank: Rank | None) -> Access:
        """Its access, with no right to pass the gatherings ahead of this rank."""
        return replace(self.access(LAST), rank=rank)

    @property
    def trickling_rank(self) -> Rank:
        return (PARTIAL, self.since, self.subject.arrival)

    @property
    def is_variant(self) -> bool:
        return self.demand is not self.stated

    @property
    def has_choice(self) -> bool:
        return self.profile.flavors is not None or self.demand is not self.stated

    @property
    def seated(self) -> Sequence[Seat]:
        """Who or what is given each seat's node."""
        return self.pods if isinstance(self.subject, Pod) else self.members

    @property
    def may_evict(self) -> bool:
        forbidden = isinstance(self.subject, Group) and self.subject.never_preempts
        return not forbidden and all(pod.shape.traits.may_preempt for pod in self.pods)

    @property
    def noun(self) -> str:
        return self.subject.noun if isinstance(self.subject, Group) else "pod"
