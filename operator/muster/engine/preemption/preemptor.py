"""Takes guarantees back: decides for whom to evict, and keeps the room that the victims leave."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial

from msgspec import Struct, field

from muster.engine.admission.forerunners import Forerunners
from muster.engine.admission.judge import Judge
from muster.engine.admission.turns import Turns
from muster.engine.explain.explainer import Explainer
from muster.engine.model.ask import BY_GUARANTEE, BY_PRIORITY, REPAIR, Ask
from muster.engine.model.clock import Clock, wake
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue
from muster.engine.model.rights import guarantor
from muster.engine.model.room import Plan
from muster.engine.preemption.batches import SearchProgress
from muster.engine.preemption.clearing import Clearing, grounds_for
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.eviction_plan import EvictionPlanner
from muster.engine.preemption.evictor import Evictor
from muster.engine.preemption.rounds import ROUND_EVERY, WORK_PER_READING, Pass, PreemptionRounds
from muster.engine.preemption.selection import Selection
from muster.engine.preemption.timing import Timing
from muster.engine.preemption.victims import (
    Readings,
    Unit,
    Victims,
)
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.timeline import OVERRUN_GRACE
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.order import Order, seniority
from muster.engine.waiting.variants import Variants

_WORK_PER_ASK = 10
_MOST_VIEWS = 8  # that are kept up to date


class _Outcome(Enum):
    SERVED = auto()
    FAILED = auto()
    UNFINISHED = auto()


class Preemptor(Struct, eq=False):
    clock: Clock
    groups: Groups
    ledger: Ledger
    budgets: DisruptionBudgets
    asks: Asks
    order: Order
    gatherings: Gatherings
    available: Available
    judge: Judge
    turns: Turns
    forerunners: Forerunners
    evictor: Evictor
    clearing: Clearing
    explainer: Explainer
    variants: Variants
    timing: Timing
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _rounds: PreemptionRounds = field(default_factory=PreemptionRounds)
    _readings: Readings = field(default_factory=Readings)
    _tried_on: int = -1
    # These two are on the clock's steady scale.
    _next_round: float = 0.0
    _rest_until: float = 0.0
    # For the asks of one slice: as all see them, by a due time, or as a queue that uses force does.
    _going: dict[float | Queue | None, Departures] = {}

    def run(self, restarted: bool = False) -> bool:
        """Work a slice if one is due. Return whether any ask has been given room."""
        clock, rounds = self.clock, self._rounds
        version = sum(part.version for part in (self.ledger, self.budgets, self.asks, self.evictor))
        version += self.available.vacancies.version
        news = version != self._tried_on or clock.now >= clock.wall(self.timing.due_at)
        if not (news or rounds.passes):
            return False
        if clock.now < clock.wall(self._rest_until):
            clock.alarm(self, clock.wall(self._rest_until), wake)
            return False
        if news and (not rounds.passes or clock.now >= clock.wall(self._next_round)):
            # A pass that is under way has tried some asks before the news, so one more is due.
            self._tried_on, self.timing.due_at = version, 0.0 if rounds.passes else math.inf
            self._next_round = clock.steady(clock.now + ROUND_EVERY)
            self._begin_round()
        planned = self._work_slice(restarted)
        # After a restart, admission would give away the room of preemptors left for later.
        while restarted and rounds.passes and rounds.work < WORK_PER_READING:
            planned |= self._work_slice(restarted)
        if not rounds.passes:
            rounds.vain_work += len(self._readings.occupants or ())
        self._rest_until = clock.steady(clock.now + rounds.take_rest())
        if not rounds.passes or rounds.work >= WORK_PER_READING:
            self._readings, rounds.work = Readings(), 0
        due = 0.0 if rounds.passes or version != self._tried_on else self.timing.due_at
        clock.alarm(self, clock.wall(max(due, self._rest_until)), wake)
        return planned

    def _begin_round(self) -> None:
        rounds, evictor, hindrances = self._rounds, self.evictor, self.explainer.hindrances
        spared, wall = evictor.spared.items(), self.clock.wall
        evictor.spared = {pod: end for pod, end in spared if self.timing.before(wall(end))}
        unfinished = {one.queue for one in rounds.passes}
        lenders = self._lenders()
        if None not in unfinished:
            rounds.passes.appendleft(Pass(None, lenders))
        rounds.passes += (fresh := list(self._passes(unfinished)))
        # The others stand until their asks are tried again, or the messages would flicker.
        wanted = {(one.queue, ask.stated) for one in fresh for ask in one.pending}
        for key in [key for key in hindrances if key[0] not in unfinished and key not in wanted]:
            del hindrances[key]

    def _work_slice(self, restarted: bool) -> bool:
        rounds, planned = self._rounds, False
        for one in rounds.slice(overhead=len(self.ledger.leaving)):
            ask, before = one.pending[0], rounds.work
            line = self.asks.backlog.line_of.get(ask)
            rounds.work += _WORK_PER_ASK
            if self.asks.of.get(ask.subject) is not ask:
                outcome = _Outcome.FAILED
            elif one.queue is None:
                outcome = self._take_back_lent_room(ask, one)
            else:
                outcome = self._reclaim(ask, one, restarted)
            if outcome is _Outcome.SERVED:
                planned = True
                one.gathering.pop(ask, None)
            else:
                rounds.vain_work += rounds.work - before
            if outcome is _Outcome.UNFINISHED:
                continue
            one.advance(outcome is _Outcome.SERVED)
            if line and line.asks and ask not in line.asks:  # served, so the next is up
                one.pending.appendleft(line.head())
        self._going = {}
        self._readings.sources.clear()
        return planned

    def _departures(
        self, view: float | Queue | None = None, lingers: Callable[[Pod], bool] = lambda _: False
    ) -> Departures:
        if view not in self._going:
            coming, by = self.forerunners.leaving(), -math.inf
            if isinstance(view, float | int):  # lent room is taken back whatever the guarantee
                coming, by = (
                    {p: one for p, one in coming.items() if one.shape.traits.quota_only},
                    view,
                )
            facts = (self.ledger, self.budgets, self.groups, self.available.vacancies, coming)
            self._going[view] = Departures(*facts, self.clock.now, by, lingers)
            self._rounds.work += len(self._going[view].pods)
        return self._going[view]

    def _victims(
        self, departures: Departures, ask: Ask, planner: EvictionPlanner, one: Pass
    ) -> Victims:
        facts = (self.clock.now, self.ledger, self.groups, self.available.placer, departures, ask)
        known = (self.evictor.spared, self._readings, one.progress)
        return Victims(*facts, *known, planner.room, planner.short_quota)

    def _choose(
        self, planner: EvictionPlanner, victims: Victims, batches: Iterator[list[Unit]]
    ) -> tuple[Selection, Plan] | _Outcome:
        for units in batches:
            found = planner.choose(units)
            self._rounds.work += planner.work + victims.work
            planner.work = victims.work = 0
            if found:
                return found
            if victims.progress.batches and self._rounds.slice_is_over:
                return _Outcome.UNFINISHED
        return _Outcome.FAILED

    def _reclaim(self, ask: Ask, one: Pass, restarted: bool) -> _Outcome:
        if not (one.progress.batches or one.progress.variants or ask.stated in one.failed):
            self.explainer.hindrances.pop((ask.queue, ask.stated), None)
        entry = self.gatherings.by_ask.get(ask)
        if (entry and entry.victims) or not self._is_ready(ask) or ask.stated in one.failed:
            return _Outcome.FAILED
        earlier = itertools.takewhile(lambda o: seniority(o) < seniority(ask), one.gathering)
        # Once nobody borrows, the order holds again, so the earlier work is not starved.
        if any(self._overtakes(ask, other) for other in earlier) and not (
            self.timing.is_past_deadline(ask) and self.explainer.debts.is_owed(ask)
        ):
            return _Outcome.FAILED
        if ask.profile.queue is None and self.available.bookings.honoured:
            self.asks.move_if_changed(ask)  # its rights against a booking go by its queue
        outcome = self._in_any_flavor(ask, one, partial(self._plan_for, ask, one, restarted))
        if outcome is _Outcome.FAILED:
            one.failed.add(ask.stated)
        return outcome

    def _in_any_flavor(
        self, ask: Ask, one: Pass, plan: Callable[[Ask, bool], _Outcome]
    ) -> _Outcome:
        """`plan` takes a variant, and whether it may evict. Room that is coming goes first."""
        variants = list(filter(self.judge.could_start, self.variants.of(ask)))
        fresh = len(variants) > 1 and not (one.progress.batches or one.progress.variants)
        if fresh and any(plan(variant, False) is _Outcome.SERVED for variant in variants):
            return _Outcome.SERVED
        for variant in variants[one.progress.variants :]:
            failed = one.progress.variants
            if (outcome := plan(variant, True)) is not _Outcome.FAILED:
                return outcome
            one.progress = SearchProgress(one.progress.served, variants=failed + 1)
        return _Outcome.FAILED

    def _lenders(self) -> deque[Ask]:
        """The asks whose room may be lent to work that should have gone by now."""
        now, lenders = self.clock.now, deque[Ask]()
        overrunning = set(self.ledger.timeline.overrunning(now))
        overrun = any(pod.backfilled for pod in overrunning)
        overrun |= any(map(self.timing.lingers_on_lent_room, self.ledger.leaving))
        for ask, gathering in sorted(self.gatherings.by_ask.items(), key=lambda g: g[1].rank):
            if gathering.until > -math.inf:
                self.timing.before(max(gathering.until, now - OVERRUN_GRACE + 1) + OVERRUN_GRACE)
            if ask.booking and any(not pod.leaving for pod in gathering.victims):
                self.timing.before(now + 1)
                if any(not pod.leaving for pod in gathering.victims & overrunning):
                    self.gatherings.await_victims(gathering, set())
            if not gathering.victims and (ask.booking or (overrun and ask.overdue)):
                lenders.append(ask)
        return lenders

    def _take_back_lent_room(self, ask: Ask, one: Pass) -> _Outcome:
        if (gathering := self.gatherings.by_ask.get(ask)) is None or gathering.victims:
            return _Outcome.FAILED
        return self._in_any_flavor(ask, one, partial(self._plan_on_lent_room, gathering, one))

    def _plan_on_lent_room(
        self, gathering: Gathering, one: Pass, ask: Ask, evicts: bool
    ) -> _Outcome:
        due = ask.booking.due if ask.booking else self.clock.now
        departures = self._departures(due, self.timing.lingers_on_lent_room)
        planner = EvictionPlanner(self.available, departures, ask, gathering.rank)
        selection, plan = planner.nothing, planner.fits(planner.nothing)
        if plan is None and not evicts:
            return _Outcome.FAILED
        if plan is None:
            victims = self._victims(departures, ask, planner, one)
            batches = victims.on_lent_room(self._entitled_at(ask, departures))
            if isinstance(found := self._choose(planner, victims, batches), _Outcome):
                return found
            selection, plan = found
        if not (selection.choices or ask.booking):
            return _Outcome.FAILED
        overran = "backfilled work overran its declared duration"
        grounds = "its booked time has come" if ask.booking else overran
        self.asks.settle_on(gathering.ask, ask)
        self._make_room(gathering, selection, plan, departures, grounds)
        if not self.timing.is_on_course(gathering):  # its queue's pass will use force
            self.gatherings.await_victims(gathering, set())
        self.gatherings.retry(gathering)
        return _Outcome.SERVED

    def _passes(self, unfinished: set[Queue | None]) -> Iterator[Pass]:
        backlog, gathering = self.asks.backlog, dict[Queue, list[Ask]]()
        for ask, entry in self.gatherings.by_ask.items():
            if self.timing.is_on_course(entry):
                self.timing.watch_victims(entry)
                continue
            gathering.setdefault(ask.queue, []).append(ask)
            if entry.victims:
                self.gatherings.await_victims(entry, set())
                self.gatherings.retry(entry)

        def turn(queue: Queue) -> tuple[object, str]:
            return [self.order.of_queue(level) for level in reversed(queue.path)], queue.name

        queues = {queue for queue, level in backlog.levels.items() if level.lines}.union(gathering)
        for queue in sorted(filter(_may_preempt, queues - unfinished), key=turn):
            earlier = sorted(gathering.get(queue, ()), key=seniority)
            pending = sorted(
                (*earlier, *(one.head() for one in backlog.lines(queue))), key=seniority
            )
            yield Pass(queue, deque(pending), dict.fromkeys(earlier))

    def _overtakes(self, ask: Ask, other: Ask) -> bool:
        """Evicting is no way past earlier work of its own queue for which room gathers."""
        entry = self.gatherings.by_ask.get(other)
        if not entry or not other.overdue or entry.victims:
            return False
        self.timing.before(entry.watched_until + ROUND_EVERY)  # it may be given up then
        return not entry.lacks.union(key.resource for key in entry.quota).isdisjoint(
            ask.demand.total
        )

    def _is_ready(self, ask: Ask) -> bool:
        return (
            ask.may_evict
            and _may_preempt(ask.queue)
            and (
                self.timing.is_past_deadline(ask)
                or self.timing.has_waited(ask, ask.queue.policy.preemption_delay)
            )
            and any(map(self.judge.could_start, self.variants.of(ask)))
        )

    def _entitled_at(self, ask: Ask, departures: Departures) -> Queue | None:
        """The lowest level whose guarantee covers the ask beside the other preemptors."""
        promised, entry = self.gatherings.promised, self.gatherings.by_ask.get(ask)
        own = ask.demand.total if entry and entry.victims else {}

        def usage(level: Queue, name: str) -> int:
            return departures.claimed(level, name) + promised[level, name] - own.get(name, 0)

        return guarantor(ask.queue, ask.demand.total, usage)

    def _plan_for(self, filed: Ask, one: Pass, restarted: bool, ask: Ask, evicts: bool) -> _Outcome:
        """`ask` is a variant of that which is `filed`."""
        departures = self._departures()
        entitled_at = self._entitled_at(ask, departures)
        if entitled_at is None and not ask.queue.policy.evicts_by_priority:
            return _Outcome.FAILED
        if by_force := entitled_at is not None and self.timing.is_past_deadline(ask):
            departures = self._departures(ask.queue, partial(self.timing.lingers_for, ask))
        # A guarantee comes before priority, or a queue could keep room by evicting its own pods.
        rank = (*(BY_GUARANTEE if entitled_at else BY_PRIORITY), next(self._numbers))
        own = self.gatherings.by_ask.get(filed)
        rank = min(rank, own.rank) if own else rank
        planner = EvictionPlanner(self.available, departures, ask, rank)
        selection, plan = planner.nothing, planner.fits(planner.nothing)
        if plan is None and not evicts:
            return _Outcome.FAILED
        if plan is None:
            victims, key = self._victims(departures, ask, planner, one), (ask.queue, ask.stated)
            found = self._choose(planner, victims, victims.to_reclaim(entitled_at, by_force))
            if entitled_at is None and (gains := self._gains_out_of_turn(ask, planner, found)):
                planner.forgo(gains)
                one.progress = SearchProgress()
                victims = self._victims(departures, ask, planner, one)
                found = self._choose(planner, victims, victims.to_reclaim(None, by_force=False))
                found = _Outcome.FAILED if isinstance(found, _Outcome) else found  # not resumed
            if isinstance(found, _Outcome):
                if key not in self.explainer.hindrances and (hindrance := planner.hindrance()):
                    self.explainer.hindrances[key] = hindrance
                return found
            self.explainer.hindrances.pop(key, None)
            selection, plan = found
        elif entitled_at is None and not (restarted and any(p.nominated for p in ask.pods)):
            return _Outcome.FAILED  # priority alone is no claim on room that others wait for
        grounds = grounds_for(ask, selection, entitled_at)
        grounds += ", and its preemption.deadline has passed" if by_force else ""
        self.asks.settle_on(filed, ask)
        self._make_room(self.asks.give_turn(filed, rank), selection, plan, departures, grounds)
        return _Outcome.SERVED

    def _gains_out_of_turn(
        self, ask: Ask, planner: EvictionPlanner, found: tuple[Selection, Plan] | _Outcome
    ) -> set[str]:
        """Priority orders a queue's own work, and wins it no turn from other queues."""
        gains = set() if isinstance(found, _Outcome) else planner.gains(found[0])
        return gains if gains and not self.turns.is_in_turn(ask) else set()

    def _make_room(
        self,
        gathering: Gathering,
        selection: Selection,
        plan: Plan,
        going: Departures,
        grounds: str,
    ) -> None:
        self.clearing.keep_room(gathering, selection, plan, going)
        self.timing.watch_victims(gathering)
        # Only a preemptor's rank leaves the vacancies of the replicas that it awaits as they were.
        moves_vacancies = gathering.rank[0] > REPAIR and going.has_vacancies
        views = () if moves_vacancies or len(self._going) > _MOST_VIEWS else self._going.items()
        self._going = {view: one for view, one in views if one.extend(selection.pods)}
        if selection.choices:
            self.evictor.order(gathering, selection, grounds)


def _may_preempt(queue: Queue) -> bool:
    return queue.policy.evicts_by_priority or (queue.policy.evicts and queue.has_guarantee)
