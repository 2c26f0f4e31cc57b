"""Takes guarantees back: decides for whom to evict, and keeps the room that the victims leave."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct, field

from muster.api.quantity import format_amount
from muster.engine.admission.forerunners import Forerunners
from muster.engine.admission.judge import Judge
from muster.engine.explain.explainer import Explainer
from muster.engine.model.ask import PREEMPTOR, Ask, Demand
from muster.engine.model.clock import Clock, wake
from muster.engine.model.pod import STUCK_AFTER, Placeholder, Pod
from muster.engine.model.queues import Queue
from muster.engine.model.rights import guarantor
from muster.engine.model.room import Plan
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.eviction_plan import EvictionPlanner
from muster.engine.preemption.evictor import Evictor
from muster.engine.preemption.listings import Listings
from muster.engine.preemption.selection import Selection
from muster.engine.preemption.victims import GRACE_AT_DEADLINE, GRACE_ON_OVERRUN, Victims
from muster.engine.state.budgets import Budgets
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.timeline import OVERRUN_GRACE
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.order import Order, seniority

_ROUND_EVERY = 1.0
_PODS_PER_SECOND = 20_000  # a round that examines more is followed by a longer rest
_PODS_PER_ROUND = 200_000
_SEATS_PER_SLICE = 25  # a round that serves more goes on in a later step
_BETWEEN_SLICES = 0.05


class Preemptor(Struct, eq=False):
    clock: Clock
    groups: Groups
    ledger: Ledger
    budgets: Budgets
    asks: Asks
    order: Order
    gatherings: Gatherings
    available: Available
    judge: Judge
    forerunners: Forerunners
    evictor: Evictor
    explainer: Explainer
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _failed: set[tuple[Queue, Demand]] = set()
    _tried_on: int = -1
    _rest_until: float = 0.0
    _due_at: float = math.inf  # when time alone may change the outcome
    _examined: int = 0
    _seats: int = 0  # served in this slice
    _going: Departures | None = None
    _listings: Listings = field(default_factory=Listings)

    def run(self, restarted: bool = False) -> bool:
        """Plan a round if one is due. Return whether any ask has been given room."""
        now, evictor = self.clock.now, self.evictor
        version = sum(part.version for part in (self.ledger, self.budgets, self.asks, evictor))
        version += self.available.vacancies.version
        if version == self._tried_on and now < self._due_at:
            return False
        if now < self._rest_until:
            self.clock.alarm(self, self._rest_until, wake)
            return False
        self._tried_on, self._due_at, self._examined = version, math.inf, 0
        evictor.spared = {pod: end for pod, end in evictor.spared.items() if self._before(end)}
        self.explainer.hindrances.clear()
        self._seats = 0
        planned = self._take_back_lent_room() | self._reclaim(restarted)
        self._going, self._listings = None, Listings()
        rest = _ROUND_EVERY + self._examined / _PODS_PER_SECOND
        cut = self._seats >= _SEATS_PER_SLICE and self._due_at <= now
        self._rest_until = now + (_BETWEEN_SLICES if cut else rest)
        self.clock.alarm(self, max(self._due_at, self._rest_until), wake)
        return planned

    def _before(self, moment: float) -> bool:
        if moment > self.clock.now:
            self._due_at = min(self._due_at, moment)
        return moment > self.clock.now

    def _departures(
        self, by: float = -math.inf, lingers: Callable[[Pod], bool] = lambda _: False
    ) -> Departures:
        coming = self.forerunners.leaving()
        if by > -math.inf:  # lent room is taken back whatever the borrower's guarantee
            coming = {pod: one for pod, one in coming.items() if one.shape.traits.quota_only}
        facts = (self.ledger, self.budgets, self.groups, self.available.vacancies, coming)
        return Departures(*facts, self.clock.now, by, lingers)

    def _victims(self, departures: Departures, ask: Ask) -> Victims:
        facts = (self.clock.now, self.ledger, self.groups, self.available.placer)
        return Victims(*facts, departures, ask, self.evictor.spared, self._listings)

    def _reclaim(self, restarted: bool) -> bool:
        self._listings, full = Listings(), False
        # Those that failed take their turn again only once all the others have had theirs.
        skipped, self._failed = self._failed, set()
        for ask in self._candidates():
            if (key := (ask.queue, ask.demand)) in self._failed:
                continue
            # After a restart, admission would give away the room of those left for later.
            if full := self._seats >= _SEATS_PER_SLICE and not restarted:
                self._due_at = self.clock.now
                self._failed |= skipped
                break
            if key in skipped or self._examined > _PODS_PER_ROUND:
                self._due_at = self.clock.now
            elif self._plan_for(ask, restarted):
                self._seats += len(ask.seats)
            else:
                self._failed.add(key)
        if self._examined <= _PODS_PER_ROUND and not full:
            self._failed.clear()
        return self._seats > 0

    def _take_back_lent_room(self) -> bool:
        now, timeline, planned = self.clock.now, self.ledger.timeline, False

        def lingers(pod: Pod) -> bool:
            return pod.backfilled and self._outstays(pod, GRACE_ON_OVERRUN)

        overrun = any(pod.backfilled for pod in timeline.overrunning(now))
        overrun |= any(map(lingers, self.ledger.leaving))
        for ask, gathering in sorted(self.gatherings.by_ask.items(), key=lambda g: g[1].rank):
            if gathering.until > -math.inf:
                self._before(max(gathering.until, now - OVERRUN_GRACE + 1) + OVERRUN_GRACE)
            if ask.booking and any(not pod.leaving for pod in gathering.victims):
                self._before(now + 1)
                if any(p in gathering.victims and not p.leaving for p in timeline.overrunning(now)):
                    self.gatherings.await_victims(gathering, set())
            if gathering.victims or not (ask.booking or (overrun and ask.overdue)):
                continue
            departures = self._departures(ask.booking.due if ask.booking else now, lingers)
            planner = EvictionPlanner(self.available, departures, ask, gathering.rank)
            units = self._victims(departures, ask).on_lent_room(self._entitled_at(ask, departures))
            plan = planner.fits(planner.nothing)
            found = planner.choose(units) if plan is None else (planner.nothing, plan)
            if found and (found[0].choices or ask.booking):
                overran = "backfilled work overran its declared duration"
                grounds = "its booked time has come" if ask.booking else overran
                self._make_room(gathering, *found, departures, grounds)
                self.gatherings.retry(gathering)
                planned = True
        return planned

    def _candidates(self) -> Iterator[Ask]:
        backlog, gathering = self.asks.backlog, dict[Queue, list[Ask]]()
        for ask, entry in self.gatherings.by_ask.items():
            if self._is_on_course(entry):
                self._watch_victims(entry)
                continue
            gathering.setdefault(ask.queue, []).append(ask)
            if entry.victims:
                self.gatherings.await_victims(entry, set())
                self.gatherings.retry(entry)

        def turn(queue: Queue) -> tuple[object, str]:
            return [self.order.of_queue(level) for level in reversed(queue.path)], queue.name

        queues = {queue for queue, level in backlog.levels.items() if level.lines}.union(gathering)
        for queue in sorted(filter(_may_preempt, queues), key=turn):
            heads, earlier = (
                [line.head() for line in backlog.lines(queue)],
                gathering.get(queue, []),
            )
            self._examined += len(heads)
            pending = deque(sorted((*earlier, *heads), key=seniority))
            while pending:
                ask = pending.popleft()
                line = backlog.line_of.get(ask)
                if self._is_ready(ask) and not any(self._overtakes(ask, o) for o in earlier):
                    yield ask
                if line and line.asks and ask not in line.asks:  # served, so the next is up
                    pending.appendleft(line.head())

    def _is_on_course(self, gathering: Gathering) -> bool:
        planned, slots = (
            zip(gathering.ask.seats, gathering.plan, strict=False),
            self.ledger.nodes.slots,
        )
        return (
            bool(gathering.victims)
            and all(slots[index].accepts(seat.shape.rules) for seat, index in planned)
            and not any(pod.is_stuck(self.clock.now) for pod in gathering.victims)
            and not (
                self._is_past_deadline(gathering.ask)
                and any(self._lingers_for(gathering.ask, pod) for pod in gathering.victims)
            )
        )

    def _is_past_deadline(self, ask: Ask) -> bool:
        return not self._before(ask.since + ask.queue.policy.preemption_deadline)

    def _lingers_for(self, ask: Ask, pod: Pod) -> bool:
        return pod.queue is not ask.queue and self._outstays(pod, GRACE_AT_DEADLINE + 1)

    def _outstays(self, pod: Pod, grace: float) -> bool:
        late = pod.deadline is not None and pod.deadline > self.clock.now + grace
        return late and not (pod.hurried or isinstance(pod, Placeholder))

    def _overtakes(self, ask: Ask, other: Ask) -> bool:
        """Evicting is no way past earlier work of its own queue for which room gathers."""
        entry = self.gatherings.by_ask.get(other)
        if not entry or not other.overdue or entry.victims or seniority(other) >= seniority(ask):
            return False
        return not entry.lacks.union(key.resource for key in entry.quota).isdisjoint(
            ask.demand.total
        )

    def _watch_victims(self, gathering: Gathering) -> None:
        for pod in gathering.victims:
            if pod.deadline is not None:
                self._before(pod.deadline + STUCK_AFTER)

    def _is_ready(self, ask: Ask) -> bool:
        return (
            ask.may_evict
            and (
                self._is_past_deadline(ask)
                or not self._before(ask.since + ask.queue.policy.preemption_delay)
            )
            and not any(self.judge.refusals(ask))
            and self.judge.empty_cluster.fits(ask.seats, ask.demand)
        )

    def _entitled_at(self, ask: Ask, departures: Departures) -> Queue | None:
        """The lowest level whose guarantee covers the ask beside the other preemptors."""
        promised, entry = self.gatherings.promised, self.gatherings.by_ask.get(ask)
        own = ask.demand.total if entry and entry.victims else {}

        def usage(level: Queue, name: str) -> int:
            return departures.claimed(level, name) + promised[level, name] - own.get(name, 0)

        return guarantor(ask.queue, ask.demand.total, usage)

    def _plan_for(self, ask: Ask, restarted: bool) -> bool:
        departures = self._going = self._going or self._departures()
        entitled_at = self._entitled_at(ask, departures)
        if entitled_at is None and ask.queue.policy.preemption != "ReclaimAndPriority":
            return False
        if ask.profile.queue is None and self.available.bookings.honoured:
            self.asks.move_if_changed(ask)  # its rights against a booking go by its queue
        if by_force := entitled_at is not None and self._is_past_deadline(ask):
            lingers = partial(self._lingers_for, ask)
            if any(map(lingers, self.ledger.leaving)):
                departures = self._departures(lingers=lingers)
        # A guarantee comes before priority, or a queue could keep room by evicting its own pods.
        rank = (PREEMPTOR, float(entitled_at is None), next(self._numbers))
        own = self.gatherings.by_ask.get(ask)
        rank = min(rank, own.rank) if own else rank
        planner = EvictionPlanner(self.available, departures, ask, rank)
        selection, plan = planner.nothing, planner.fits(planner.nothing)
        if plan is None:
            victims = self._victims(departures, ask)
            found = next(
                filter(None, map(planner.choose, victims.batches(entitled_at, by_force))), None
            )
            self._examined += victims.examined
            if found is None:
                if hindrance := planner.hindrance():
                    self.explainer.hindrances[ask.queue, ask.demand] = hindrance
                return False
            selection, plan = found
        elif entitled_at is None and not (restarted and any(p.nominated for p in ask.pods)):
            return False  # priority alone is no claim on room that others are waiting for
        grounds = _grounds(ask, selection, entitled_at)
        grounds += ", and its preemption.deadline has passed" if by_force else ""
        self._make_room(self.asks.give_turn(ask, rank), selection, plan, departures, grounds)
        self._going = (
            departures if departures is self._going and departures.extend(selection.pods) else None
        )
        return True

    def _make_room(
        self,
        gathering: Gathering,
        selection: Selection,
        plan: Plan,
        going: Departures,
        grounds: str,
    ) -> None:
        ask, gatherings, nodes = gathering.ask, self.gatherings, set(plan)
        keys = ask.queue.quotas_of(ask.demand.total)
        awaited = set[Pod]().union(
            *(going.on_node[index] for index in nodes), *(going.below[key.scope] for key in keys)
        )
        gathering.until, gathering.freed_quota = -math.inf, {}
        gatherings.await_victims(gathering, awaited.union(selection.pods))
        gatherings.keep_quota(gathering, set(keys))
        gatherings.keep_nodes(gathering, frozenset(ask.demand.total), plan)
        gatherings.watch(gathering, {*(key.scope for key in keys), self.asks.backlog.root.queue})
        self._watch_victims(gathering)
        for pod in selection.pods:
            pod.evicted = not isinstance(pod, Placeholder)  # those go when their gang is reset
            self.ledger.note_leaving(pod)
        for unit, _ in selection.choices:
            for pod in unit.pods:
                pod.hurried = unit.grace is not None
        if selection.choices:
            self.evictor.order(gathering, selection, grounds)


def _grounds(ask: Ask, selection: Selection, level: Queue | None) -> str:
    if level is None or all(unit.queue is ask.queue for unit, _ in selection.choices):
        return "it has a higher priority in the same queue"
    guaranteed = level.policy.guaranteed.items()
    amounts = ", ".join(f"{format_amount(name, amount)} {name}" for name, amount in guaranteed)
    return f"it fits within the guarantee of queue {level.name} ({amounts})"


def _may_preempt(queue: Queue) -> bool:
    policy = queue.policy.preemption
    guaranteed = any(level.policy.guaranteed for level in queue.path)
    return policy == "ReclaimAndPriority" or (policy == "Reclaim" and guaranteed)
