"""Starts work that will have ended before the room that is kept back is needed."""

import bisect
import math
from collections.abc import Container

from msgspec import Struct, field
from msgspec.structs import replace

from muster.engine.admission.granter import Granter
from muster.engine.admission.judge import Fits, Judge
from muster.engine.admission.turns import Turns
from muster.engine.model.ask import LAST, Access, Ask, Profile, Short
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Delay
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.model.time_slice import TimeSlice
from muster.engine.placement.request import Placement
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.order import Order
from muster.engine.waiting.timed_asks import Durations
from muster.engine.waiting.variants import Variants

# A queue's turn is one grant. Finding whose turn is next costs more than a grant, so in a long run
# the turns lengthen by one after this many.
_TURNS_LENGTHEN_EVERY = 200


class Backfill(Struct):
    clock: Clock
    tree: QueueTree
    backlog: Backlog
    asks: Asks
    order: Order
    gatherings: Gatherings
    available: Available
    judge: Judge
    granter: Granter
    variants: Variants
    turns: Turns
    _tried_on: object = None
    _broken_off: bool = False
    # The rest lives for one run, in which quota and room only shrink.
    _stretch: TimeSlice = field(default_factory=TimeSlice)
    _window: float = 0.0
    _granted: int = 0  # goes on from a run that was broken off, so that turns still lengthen
    _room_needed_at: list[float] = []
    _bounds: dict[tuple[object, ...], tuple[int, float]] = {}
    _failed: dict[tuple[Profile, Queue], float] = {}  # the shortest that a level refused

    def reconsider(self, levels: set[Queue]) -> None:
        """Something came free at these levels, if only because less is kept back."""
        if levels:
            self._tried_on = None
            self.backlog.timed.reconsider(levels)

    def run(self, stretch: TimeSlice) -> bool:
        """Return whether anything was granted. Only then is it broken off."""
        resumes, self._broken_off = self._broken_off, False
        version = self.available.version + self.asks.version
        if not self.backlog.timed or version == self._tried_on:
            return False
        self._tried_on, before = version, self._granted if resumes else 0
        if not self._begin():
            return False
        # What a booking keeps back also depends on which pods could be evicted for it.
        self.backlog.timed.reconsider(self.available.bookings.calendar.shares)
        self._stretch, self._granted = stretch, before
        while self._serve_one_queue():
            if stretch.is_over():
                self._broken_off, self._tried_on = True, None
                break
        return self._granted > before

    def run_short_jobs(self, stretch: TimeSlice) -> bool:
        """They take the turn of an ask of their own queue, which bounds how long it is delayed."""
        timed, granted = self.backlog.timed, False
        gathering = (ask.queue for ask in self.gatherings.by_ask) if timed.longest_delay else ()
        for queue in dict.fromkeys(queue for queue in gathering if queue.policy.short_may_delay):
            profiles = [profile for profile in timed.own_shortest(queue) if profile.may_delay]
            if profiles and self._begin():
                asks = [ask for p in profiles for ask in timed.within(queue, p, self._window)]
                for ask in self.order.in_turn(asks):
                    if granted and stretch.is_over():
                        return True
                    if self._may_go_first(ask) and self._start(ask, goes_first=True):
                        granted = True
                        self.asks.follow_applications()
        return granted

    def _may_go_first(self, ask: Ask) -> bool:
        """What has just come free is not kept for anyone yet, so all must be able to wait."""
        may_delay = ask.profile.may_delay
        return (
            ask in self.backlog.line_of
            and self._untried(ask.profile, ask.duration, ask.queue)
            and all(
                one.bears(ask.duration, may_delay)
                for one in self.gatherings.by_ask.values()
                if one.ask.overdue
            )
            and self.turns.is_in_turn(ask)
        )

    def _begin(self) -> bool:
        """Return whether any work could be out of the way in time."""
        gatherings, bookings = self.gatherings, self.available.bookings
        booked = bookings.dues() if bookings.honoured else []
        needed_at = [*booked, *(gathering.until for gathering in gatherings.by_ask.values())]
        self._window = max(needed_at, default=-math.inf) - self.clock.now
        if gatherings.by_ask and (may_delay := self.backlog.timed.longest_delay):
            self._window = max(self._window, 0) + may_delay
        self._room_needed_at = sorted([*booked, *(g.until for g in gatherings.on_nodes)])
        self._failed, self._bounds = {}, {}
        return self._window > 0

    def _serve_one_queue(self) -> bool:
        self._bounds.clear()
        hopeful = {
            profile
            for profile, duration in self.backlog.timed.shortest(
                self.tree.root, self._passes
            ).items()
            if duration <= self._window and self._may_fit_nodes(profile, duration)
        }
        return bool(hopeful) and self._serve(hopeful)

    def _serve(self, hopeful: Container[Profile]) -> bool:
        """Go down the tree in order. `alone`: no other queue has timed work."""
        timed = self.backlog.timed
        pending = self._takers(self.tree.root, hopeful, alone=True)
        while pending:
            taker, own, hopeful, alone = pending.pop()
            shortest = timed.own_shortest(taker) if own else timed.shortest(taker, self._passes)
            left = {
                p: d for p, d in shortest.items() if p in hopeful and self._untried(p, d, taker)
            }
            if left and not own:
                pending += self._takers(taker, left, alone)
            elif left and self._serve_own(taker, left, alone):
                return True
        return False

    def _takers(
        self, level: Queue, hopeful: Container[Profile], alone: bool
    ) -> list[tuple[Queue, bool, Container[Profile], bool]]:
        """Its children, and itself for its own pods. The first in order comes last."""
        timed, order = self.backlog.timed, self.order
        takers = [*timed.children(level), *([level] if timed.has_own(level) else [])]
        if len(takers) > 1:
            takers.sort(key=lambda q: order.of_own_pods(q) if q is level else order.of_queue(q))
        return [(q, q is level, hopeful, alone and len(takers) == 1) for q in reversed(takers)]

    def _serve_own(self, queue: Queue, profiles: Durations, alone: bool) -> bool:
        before, in_line = self._granted, self.backlog.line_of
        asks = [ask for p in profiles for ask in self.backlog.timed.within(queue, p, self._window)]
        for ask in self.order.in_turn(asks):
            if (
                ask in in_line
                and self._untried(ask.profile, ask.duration, queue)
                and self._start(ask)
            ):
                self._granted += 1
                self.asks.follow_applications()
                had_turn = self._granted - before > before // _TURNS_LENGTHEN_EVERY
                if (had_turn and not alone) or self._stretch.is_over():
                    break
        return self._granted > before

    def _start(self, ask: Ask, goes_first: bool = False) -> bool:
        profile, duration = ask.profile, ask.duration
        if ask.queue.limits_users and any(self.judge.refusals(ask)):
            return False
        for level in ask.queue.path:
            if not self._passes(profile, level, duration):
                self._failed[profile, level] = duration
                self.backlog.timed.reconsider((level,))
                return False
        failed_at, slots = self.tree.root, self.available.ledger.nodes.slots
        for one in self.variants.of(ask) if self._may_fit_nodes(profile, duration) else ():
            if one is not ask and not all(
                self._passes(one.profile, q, duration) for q in ask.queue.path
            ):
                failed_at = ask.queue
                continue
            access = self._access(one.profile, duration)
            if (found := self.available.place(one.seats, one.demand, access)).plan:
                if goes_first:
                    self._count_in_full(access)
                else:
                    found = self._without_delay(one, access) or self._delaying(found, access)
                for pod in ask.pods:
                    pod.backfilled = True
                self.granter.serve(ask, Fits([slots[i] for i in found.plan], found.options, one))
                return True
        self._failed[profile, failed_at] = duration
        self._bounds.clear()
        return False

    def _without_delay(self, ask: Ask, access: Access) -> Placement | None:
        """For a short job, which uses its right only if it must."""
        plain = replace(access, short=None)
        if not access.short or self.available.lacking(ask.queue, ask.demand.total, plain):
            return None
        found = self.available.place(ask.seats, ask.demand, plain)
        return found if found.plan else None

    def _delaying(self, found: Placement, access: Access) -> Placement:
        for gathering in self.gatherings.by_ask.values() if access.short else ():
            if not gathering.binds(access) and (
                delay := gathering.delay_by(access.end, self.clock.now)
            ):
                subject = gathering.ask.subject
                subject.delay = Delay(subject.delay.seconds + delay, access.end)
                self.gatherings.retry(gathering)
        return found

    def _count_in_full(self, access: Access) -> None:
        """Work may just have ended early, so no forecast says how little a turn costs."""
        for gathering in self.gatherings.by_ask.values():
            if gathering.ask.overdue:
                subject, seconds = gathering.ask.subject, access.end - self.clock.now
                until = max(subject.delay.until, access.end)
                subject.delay = Delay(subject.delay.seconds + seconds, until)
                self.gatherings.retry(gathering)

    def _untried(self, profile: Profile, duration: float, queue: Queue) -> bool:
        """Whether nothing of this profile, as short or shorter, has failed on its way."""
        failed = self._failed
        return duration <= self._window and (
            not failed
            or all(
                duration < failed.get((profile, q), math.inf) for q in (self.tree.root, *queue.path)
            )
        )

    def _passes(self, profile: Profile, level: Queue, duration: float) -> bool:
        needs, access = profile.demand.total, self._access(profile, duration)
        for key in level.own_quotas:
            if key.resource in needs and needs[key.resource] > self.available.quota(key, access):
                return False
        return not self.judge.refusal_at(level, profile)

    def _may_fit_nodes(self, profile: Profile, duration: float) -> bool:
        """A cheap test that never says no wrongly."""
        demand = profile.demand
        # Work that outlasts the same gatherings and bookings sees the same room.
        outlasted = bisect.bisect_left(self._room_needed_at, self.clock.now + duration)
        below = demand.preempts_below if self.available.ledger.nodes.outside else None
        kept_from = profile if self.available.bookings.honoured else None
        short = profile.may_delay and (profile.may_delay, duration)
        for name, amount in demand.total.items():
            if (key := (name, outlasted, kept_from, below, short)) not in self._bounds:
                self._bounds[key] = self.available.bounds(
                    name, self._access(profile, duration), below
                )
            most, total = self._bounds[key]
            if amount > total or demand.least.get(name, 0) > most:
                return False
        return True

    def _access(self, profile: Profile, duration: float) -> Access:
        short = Short(self.clock.now, profile.may_delay) if profile.may_delay else None
        return Access(LAST, profile, self.clock.now + duration, short=short)
