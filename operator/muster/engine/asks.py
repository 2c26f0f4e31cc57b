"""An ask is anything that waits: a lone pod, a gang, or a Reservation's missing places."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol
from weakref import WeakValueDictionary

from muster.api.quantity import Resources
from muster.engine.nodes import Node
from muster.engine.pod import Pod, Seat
from muster.engine.queues import Queue
from muster.engine.shape import PodTerm, Shape

if TYPE_CHECKING:
    from muster.engine.backlog import Line

Counts = frozenset[tuple[Shape, int]]

# Among asks for which room gathers, a lower rank comes first and never waits for a higher one.
Rank = tuple[int, float, int]
REPAIR, PREEMPTOR, PARTIAL, OVERDUE = range(4)
PASSING: Rank = (-1, 0.0, 0)  # respects only the room that victims are leaving
LAST: Rank = (OVERDUE + 1, 0.0, 0)


class Span(NamedTuple):
    """How soon work would be out of the way again: by ending, or by being evicted."""

    end: float = math.inf
    notice: float = 0.0


class Demand:
    """How many of which shapes. Equal demands are one object."""

    _known: "WeakValueDictionary[Counts, Demand]" = WeakValueDictionary()

    def __init__(self, counts: Counts) -> None:
        self.shapes = dict(counts)
        self.total: Resources = {}
        for shape, count in counts:
            for name, amount in shape.requests.items():
                self.total[name] = self.total.get(name, 0) + count * amount
        # What a node must have free to take any one of its pods.
        self.least: Resources = {
            name: least
            for name in self.total
            if (least := min(shape.requests.get(name, 0) for shape in self.shapes))
        }
        self.priority = min((shape.priority for shape in self.shapes), default=0)
        # A gang with such terms may be held by placeholders first, and those never preempt.
        self.may_preempt = all(
            traits.may_preempt
            and not (self.total["pods"] > 1 and (traits.spread or traits.affinity))
            for traits in (shape.traits for shape in self.shapes)
        )
        self.social = any(shape.social for shape in self.shapes)
        self.quota_only = all(shape.traits.quota_only for shape in self.shapes)
        # Verdicts, each with the version of the facts that it was reached on.
        self.fits_empty_cluster: tuple[int, bool] = (-1, True)
        self.misfit: tuple[int, str] = (-1, "")
        self.cannot_gather_at: tuple[int, int] = (-1, -1)

    @classmethod
    def of(cls, seats: Sequence[Seat]) -> "Demand":
        if len(seats) == 1:
            counts = frozenset(((seats[0].shape, 1),))
        else:
            counts = frozenset(Counter(seat.shape for seat in seats).items())
        demand = cls._known.get(counts)
        if demand is None:
            demand = cls._known[counts] = cls(counts)
        return demand


class Terms(NamedTuple):
    """What, besides its demand, decides whether an ask can go now."""

    overdue: bool
    partial: bool
    scale_up: bool
    new_application: bool
    passes: bool  # it may use room that gathers for others
    repelled_by: frozenset[PodTerm]
    notice: float  # how long evicting it would take


class Kind:
    """Asks that succeed or fail alike, so that one try answers for them all."""

    __slots__ = ("__weakref__", "demand", "insistent", "number", "smallest", "span", "terms")
    _known: "WeakValueDictionary[tuple[Demand, Terms], Kind]" = WeakValueDictionary()
    _numbers = itertools.count()

    def __init__(self, demand: Demand, terms: Terms) -> None:
        self.demand = demand
        self.terms = terms
        self.number = next(self._numbers)
        self.span = Span(notice=terms.notice)
        self.insistent = terms.overdue or terms.partial  # room may gather for it
        self.smallest = demand.least if terms.partial else demand.total  # of any use to it

    @classmethod
    def of(cls, demand: Demand, terms: Terms) -> "Kind":
        kind = cls._known.get((demand, terms))
        if kind is None:
            kind = cls._known[demand, terms] = cls(demand, terms)
        return kind


def respected_rank(kind: Kind, rank: Rank) -> Rank:
    return PASSING if kind.terms.passes and rank[0] > PREEMPTOR else rank


class Owner(Protocol):
    noun: str
    never_preempts: bool

    def granted(self, seats: Sequence[Seat], nodes: Sequence[Node | None]) -> None:
        """Charge these seats now. A seat without a node is left to the autoscaler."""

    def give_way(self) -> bool:
        """Let go of a partial set, and if there was one, withdraw the ask for the rest."""


class Ask:
    __slots__ = (
        "application",
        "arrival",
        "booking",
        "demand",
        "duration",
        "kind",
        "line",
        "overdue",
        "owner",
        "partial",
        "queue",
        "rank",
        "seats",
        "since",
        "ticket",
    )
    kind: Kind  # set when it joins the backlog

    def __init__(
        self,
        seats: Sequence[Seat],
        queue: Queue,
        since: float,
        arrival: int,
        owner: Owner | None = None,
    ) -> None:
        self.seats = seats
        self.demand = Demand.of(seats)
        self.queue = queue
        self.since = since
        self.arrival = arrival
        self.owner = owner
        if len(seats) == 1 and isinstance(seats[0], Pod):
            self.application, self.duration = seats[0].application, seats[0].duration
        else:
            self.application = next((s.application for s in seats if isinstance(s, Pod)), "")
            self.duration = max(s.duration if isinstance(s, Pod) else math.inf for s in seats)
        # For a Reservation whose start is near: when it was booked, and when it needs its room.
        self.booking: tuple[float, float] | None = None
        self.partial = False  # each seat is of use alone
        self.overdue = False  # it may no longer be overtaken
        self.rank: Rank | None = None  # set if it has its turn already
        self.line: Line | None = None
        self.ticket: int | None = None  # of its entry in that line

    @property
    def pods(self) -> list[Pod]:
        return [seat for seat in self.seats if isinstance(seat, Pod)]

    @property
    def may_evict(self) -> bool:
        polite = self.owner is not None and self.owner.never_preempts
        return not polite and all(pod.shape.traits.may_preempt for pod in self.pods)

    @property
    def noun(self) -> str:
        return self.owner.noun if self.owner else "pod"
