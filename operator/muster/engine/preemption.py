"""Takes guarantees back: decides for whom to evict, and evicts one pod after the other."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

from muster.api.quantity import format_amount
from muster.engine.asks import PREEMPTOR, Ask, Demand
from muster.engine.backlog import Position
from muster.engine.clock import wake
from muster.engine.decisions import Evict, Notice
from muster.engine.eviction_plan import EvictionPlanner
from muster.engine.feasibility import fits_empty_cluster
from muster.engine.gathering import Gathering
from muster.engine.holder import Holder, Parts
from muster.engine.holders import Holders
from muster.engine.order import Shares
from muster.engine.planner import Plan
from muster.engine.pod import STUCK_AFTER, HolderRef, Placeholder, Pod, is_stuck
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.selection import Selection
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.victims import Departures, Unit, Victims

_ROUND_EVERY = 1.0
_PODS_PER_SECOND = 20_000  # a round that examines more is followed by a longer rest
_PODS_PER_ROUND = 200_000
_SPARED_FOR = 60.0  # a pod whose eviction was refused


class Preemption:
    """The victims that are still to be evicted for one ask."""

    def __init__(self, gathering: Gathering, units: list[Unit], message: str) -> None:
        self.gathering = gathering
        self.message = message
        self.queued = deque((pod, unit) for unit in units for pod in unit.pods)


class Preemptor:
    def __init__(self, parts: Parts, holders: Holders) -> None:
        self._world, self._waitlist, self._launcher, _, self._explainer = parts
        self._gatherings = self._waitlist.gatherings
        self._holders = holders
        self._numbers = itertools.count()
        self._shares = Shares(self._world)
        self._prospects = Prospects(self._world, self._gatherings)
        self._unstarted: list[Preemption] = []
        self._in_flight: dict[Pod, tuple[Preemption, Unit]] = {}
        self._spared: dict[Pod, float] = {}
        self._failed: set[tuple[Queue, Demand]] = set()
        self._facts: object = None
        self._rest_until = 0.0
        self._due_at = math.inf  # when time alone may change the outcome
        self._examined = 0

    def run(self, restarted: bool = False) -> bool:
        """Plan a round if one is due. Return whether any ask has been given room."""
        world, now = self._world, self._world.clock.now
        facts = (
            world.ledger.changes,
            world.nodes.version,
            world.budgets.version,
            self._waitlist.changes,
        )
        if facts == self._facts and now < self._due_at:
            return False
        if now < self._rest_until:
            world.clock.alarm(self, self._rest_until, wake)
            return False
        self._facts, self._due_at, self._examined = facts, math.inf, 0
        self._spared = {pod: until for pod, until in self._spared.items() if self._before(until)}
        planned = self._round(restarted)
        self._rest_until = now + _ROUND_EVERY + self._examined / _PODS_PER_SECOND
        world.clock.alarm(self, max(self._due_at, self._rest_until), wake)
        return planned

    def start_evictions(self) -> None:
        while self._unstarted:
            self._evict_next(self._unstarted.pop())

    def evicted(self, pod: Pod) -> None:
        if pod in self._in_flight:
            preemption, unit = self._in_flight.pop(pod)
            self._evict_next(preemption, unit)

    def refused(self, pod: Pod, message: str) -> None:
        if pod in self._in_flight:
            preemption, unit = self._in_flight.pop(pod)
            if unit.gang and not unit.spare:
                unit.gang.patience.rolling_back = False
            self._spared[pod] = self._world.clock.now + _SPARED_FOR
            self._stop(preemption)
            ask = preemption.gathering.ask
            text = f"a victim could not be evicted, so no more were: {message}"
            self._world.decisions.append(Notice(_subject(ask), "PreemptionStopped", text, True))
            self._facts = None
            if self._gatherings.by_ask.get(ask) is preemption.gathering:
                self._waitlist.file(ask)

    def _before(self, moment: float) -> bool:
        if moment > self._world.clock.now:
            self._due_at = min(self._due_at, moment)
        return moment > self._world.clock.now

    def _round(self, restarted: bool) -> bool:
        departures = None
        self._shares.forget()
        # Those that failed take their turn again only once all the others have had theirs.
        skipped, self._failed = self._failed, set()
        self._explainer.hindrances.clear()
        planned = self._take_back_lent_room()
        for ask in self._askers():
            key = (ask.queue, ask.demand)
            if key in self._failed:
                continue
            if key in skipped or self._examined > _PODS_PER_ROUND:
                self._due_at = self._world.clock.now
                continue
            departures = departures or Departures(self._world, self._holders)
            if self._plan_for(ask, departures, restarted):
                planned, departures = True, None
            else:
                self._failed.add(key)
        if self._examined <= _PODS_PER_ROUND:
            self._failed.clear()
        return planned

    def _take_back_lent_room(self) -> bool:
        world, planned = self._world, False
        now, timeline = world.clock.now, world.ledger.timeline
        overrun = any(pod.backfilled for pod in timeline.overrunning(now))
        for ask, gathering in sorted(self._gatherings.by_ask.items(), key=lambda g: g[1].rank):
            if gathering.until > -math.inf:
                self._before(max(gathering.until, now - OVERRUN_GRACE + 1) + OVERRUN_GRACE)
            if ask.booking and any(not pod.leaving for pod in gathering.victims):
                self._before(now + 1)
                if not gathering.victims.isdisjoint(
                    p for p in timeline.overrunning(now) if not p.leaving
                ):
                    self._gatherings.await_victims(gathering, set())
            if gathering.victims or not (ask.booking or (overrun and ask.overdue)):
                continue
            departures = Departures(world, self._holders, ask.booking[1] if ask.booking else now)
            planner = EvictionPlanner(world, self._gatherings, departures, ask, gathering.rank)
            units = Victims(world, self._holders, departures, ask).on_lent_room(self._spared)
            plan = planner.fits(planner.nothing)
            found = planner.choose(units) if plan is None else (planner.nothing, plan)
            if found and (found[0].choices or ask.booking):
                self._hold(gathering, *found, departures)
                self._waitlist.untried[gathering] = None
                grounds = (
                    "its booked time has come"
                    if ask.booking
                    else "backfilled work overran its declared duration"
                )
                if found[0].choices:
                    self._announce(gathering, found[0], grounds)
                planned = True
        return planned

    def _askers(self) -> Iterator[Ask]:
        backlog, gathering = self._waitlist.backlog, dict[Queue, list[Ask]]()
        now, slots = self._world.clock.now, self._world.nodes.slots
        for ask, entry in self._gatherings.by_ask.items():
            planned = zip(ask.seats, entry.plan, strict=False)
            if (
                entry.victims
                and all(slots[index].accepts(seat.shape.rules) for seat, index in planned)
                and not any(is_stuck(pod, now) for pod in entry.victims)
            ):
                self._watch_victims(entry)
            else:
                gathering.setdefault(ask.queue, []).append(ask)
                if entry.victims:
                    self._gatherings.await_victims(entry, set())
                    self._waitlist.untried[entry] = None
        queues = {q for q, level in backlog.levels.items() if level.lines}.union(gathering)
        for queue in sorted(filter(_may_preempt, queues), key=self._turn):
            heads = [line.head()[1] for line in backlog.lines(queue)]
            self._examined += len(heads)
            pending = deque(sorted((*gathering.get(queue, ()), *heads), key=_order))
            while pending:
                ask = pending.popleft()
                line = ask.line
                if self._is_ready(ask) and not self._would_overtake(ask, gathering.get(queue, [])):
                    yield ask
                if line and line.size and ask.line is not line:  # served, so the next is up
                    pending.appendleft(line.head()[1])

    def _would_overtake(self, ask: Ask, gathering: list[Ask]) -> bool:
        """Evicting is no way past earlier work of its own queue for which room gathers."""
        for other in gathering:
            entry = self._gatherings.by_ask.get(other)
            if entry and other.overdue and not entry.victims and _order(other) < _order(ask):
                lacks = entry.lacks.union(*entry.quota.values())
                if not lacks.isdisjoint(ask.demand.total):
                    return True
        return False

    def _watch_victims(self, gathering: Gathering) -> None:
        for pod in gathering.victims:
            if pod.deadline is not None:
                self._before(pod.deadline + STUCK_AFTER)

    def _turn(self, queue: Queue) -> tuple[list[Position], str]:
        return [self._shares.of_queue(level) for level in reversed(queue.path)], queue.name

    def _is_ready(self, ask: Ask) -> bool:
        return (
            ask.may_evict
            and not self._before(ask.since + ask.queue.policy.preemption_delay)
            and not any(self._prospects.closed(ask.kind, level, ask) for level in ask.queue.path)
            and fits_empty_cluster(self._world, ask.demand, ask.seats)
        )

    def _entitled_at(self, ask: Ask, departures: Departures) -> Queue | None:
        """The lowest level whose guarantee covers the ask beside the other preemptors."""
        needs = ask.demand.total
        others = [g.ask for g in self._gatherings.preemptors if g.ask is not ask]
        for level in ask.queue.path:
            listed = level.policy.covering(needs)
            pending = [other.demand.total for other in others if level in other.queue.path]
            if listed and all(
                departures.staying(level, name) + sum(p.get(name, 0) for p in pending) + needs[name]
                <= guaranteed
                for name, guaranteed in listed.items()
            ):
                return level
        return None

    def _plan_for(self, ask: Ask, departures: Departures, restarted: bool) -> bool:
        world, entitled_at = self._world, self._entitled_at(ask, departures)
        if entitled_at is None and ask.queue.policy.preemption != "ReclaimAndPriority":
            return False
        own = self._gatherings.by_ask.get(ask)
        rank = (PREEMPTOR, 0.0, next(self._numbers))
        rank = min(rank, own.rank) if own else rank
        planner = EvictionPlanner(world, self._gatherings, departures, ask, rank)
        selection, plan = planner.nothing, planner.fits(planner.nothing)
        if plan is None:
            victims = Victims(world, self._holders, departures, ask)
            choices = map(planner.choose, victims.batches(entitled_at, self._spared))
            found = next(filter(None, choices), None)
            self._examined += victims.examined
            if found is None:
                self._explainer.hindrances[ask.queue, ask.demand] = planner.hindrance()
                return False
            selection, plan = found
        elif entitled_at is None and not (restarted and any(p.nominated for p in ask.pods)):
            return False  # priority alone is no claim on room that others are waiting for
        gathering = self._waitlist.give_turn(ask, rank)
        self._hold(gathering, selection, plan, departures)
        if selection.choices:
            self._announce(gathering, selection, _grounds(ask, selection, entitled_at))
        return True

    def _hold(
        self, gathering: Gathering, selection: Selection, plan: Plan, departures: Departures
    ) -> None:
        ask, gatherings = gathering.ask, self._gatherings
        needs, nodes = ask.demand.total, set(plan)
        quota = {level: level.policy.max.keys() & needs.keys() for level in ask.queue.path}
        limited = {level: names for level, names in quota.items() if names}
        awaited = {
            pod
            for pod in departures.pods
            if (charge := pod.charge)
            and charge.queue
            and ((charge.node and charge.node.index in nodes) or limited.keys() & charge.queue.path)
        }
        gathering.until, gathering.freed_quota = -math.inf, {}
        gatherings.await_victims(gathering, awaited | selection.pods)
        gatherings.hold_quota(gathering, limited)
        gatherings.hold_nodes(gathering, frozenset(needs), plan)
        gatherings.watch(gathering, {*limited, self._world.queues.root})
        self._watch_victims(gathering)
        for pod in selection.pods:
            pod.evicted = not isinstance(pod, Placeholder)  # those go when their gang is reset
            self._world.ledger.note_leaving(pod)

    def _announce(self, gathering: Gathering, selection: Selection, grounds: str) -> None:
        ask, subject = gathering.ask, _subject(gathering.ask)
        units = [unit for unit, _ in selection.choices]
        who = f"{ask.noun} {subject.namespace}/{subject.name} in queue {ask.queue.name}"
        self._unstarted.append(Preemption(gathering, units, f"preempted for {who}: {grounds}"))
        pods = sorted(pod.key for pod in selection.pods if not isinstance(pod, Placeholder))
        named = ", ".join(pods[:5]) + (f" and {len(pods) - 5} more" if len(pods) > 5 else "")
        queues = ", ".join(sorted({unit.queue.name for unit in units}))
        message = f"evicting {named} of queue {queues}, because {grounds}"
        self._world.decisions.append(Notice(subject, "Preempting", message))

    def _evict_next(self, preemption: Preemption, begun: Unit | None = None) -> None:
        gathering = preemption.gathering
        wanted = self._gatherings.by_ask.get(gathering.ask) is gathering
        # Once begun, a gang's minimum goes whole, even if the asker no longer needs it to.
        while preemption.queued and (wanted or preemption.queued[0][1] is begun):
            pod, unit = preemption.queued.popleft()
            if unit.gang and not unit.spare and unit.gang.admitted_at is not None:
                unit.gang.patience.preempt(preemption.message)
            if not isinstance(pod, Placeholder) and not pod.finished and pod.deadline is None:
                self._in_flight[pod] = (preemption, unit)
                self._world.decisions.append(Evict(pod, preemption.message, "Preempted"))
                return
        self._stop(preemption)

    def _stop(self, preemption: Preemption) -> None:
        while preemption.queued:
            pod, _ = preemption.queued.pop()
            pod.evicted = False
            self._world.touch(pod)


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


def _order(ask: Ask) -> tuple[int, float, int]:
    return (-ask.demand.priority, ask.since, ask.arrival)


def _subject(ask: Ask) -> Pod | HolderRef:
    return ask.owner.ref if isinstance(ask.owner, Holder) else ask.pods[0]
