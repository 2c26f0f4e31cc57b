"""Who may be evicted for an ask, and in which order they are preferred."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from muster.engine.groups.roster import Roster
from muster.engine.model.ask import Ask
from muster.engine.model.counts import total_of
from muster.engine.model.group import Gang
from muster.engine.model.pod import Placeholder, Pod, Stage, room_without
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.rights import fence_of, guards, may_reclaim
from muster.engine.model.room import Room
from muster.engine.placement.placer import Placer
from muster.engine.preemption.batches import FEW, Batches, SearchProgress
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.occupants import Occupants, is_unclaimed
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger

_ROWS_PER_WORK = 500
NO_PRIORITY = -(2**31)
GRACE_AT_DEADLINE = 1.0
GRACE_ON_OVERRUN = 30.0


class Cost(NamedTuple):
    """Lower is evicted first. For a set, each field is summed; priority is the highest."""

    shielded: int  # only force removes it
    protected: int
    dips: int  # it leaves its queue below the guarantee
    priority: int
    essential: int  # it is not a member above a gang's minimum
    first: int  # it is its application's first pod
    work: float


class Unit(NamedTuple):
    """Pods that go together: one pod, or a gang's whole minimum with its other members."""

    cost: Cost
    pods: tuple[Pod, ...]
    queue: Queue
    guards: tuple[Queue, ...]  # the levels whose guarantees shield it from this asker
    requests: Mapping[str, int]
    gang: Gang | None = None
    spare: int = 0  # for a member above the minimum: how many of its role may go
    grace: float | None = None  # if set, it goes by force with this much


class _Source(NamedTuple):
    """A queue from which victims may come."""

    queue: Queue
    guards: tuple[Queue, ...]
    highest: int  # priority
    grace: float | None = None  # if set, nothing shields its pods


class Readings(Struct):
    """What has been read of the running pods, for all the asks that follow."""

    occupants: Occupants | None = None
    uncovered: dict[Queue, bool] = {}  # whether it runs work that its guarantee does not list
    # These give rights, and so last only for a slice, in which no Queue can change.
    sources: dict[Hashable, dict[Queue, _Source]] = {}


class Victims(Struct):
    now: float
    ledger: Ledger
    groups: Groups
    placer: Placer
    departures: Departures
    ask: Ask
    spared: Mapping[Pod, float]
    readings: Readings
    progress: SearchProgress
    room: Room  # if nobody were evicted
    short_quota: Mapping[QuotaKey, int]
    work: int = 0

    def to_reclaim(self, entitled_at: Queue | None, by_force: bool) -> Iterator[list[Unit]]:
        """Yield sets to choose from. The ask fits within the guarantee of `entitled_at`."""
        sources = self._sources(entitled_at, by_force)
        for pods in self._batches(sources, self.room):
            yield self._units(pods, sources)

    def on_lent_room(self, entitled_at: Queue | None) -> Iterator[list[Unit]]:
        """Backfilled pods that have overrun, and those that a booking lent its room to."""
        own, ledger, going = self.ask.queue, self.ledger, self.departures
        late = [
            p for p in (*ledger.timeline.overrunning(self.now), *going.lingering) if p.backfilled
        ]
        # They were let in on their word, so a budget that they have gained since does not count.
        sources = {
            pod.queue: _Source(pod.queue, guards(pod.queue, own), 2**31, GRACE_ON_OVERRUN)
            for pod in late
            if pod.queue
        }
        units = self._units([pod for pod in late if pod not in going.pods], sources)
        units = [u if u.cost.shielded or _is_slow(u) else u._replace(grace=None) for u in units]
        units = [u for u in units if not any(p.place_size for p in u.pods)]
        booking = self.ask.booking
        if not (booking and self.ask.may_evict and own.policy.evicts):
            yield units
            return
        sources = self._sources(entitled_at, False) | {own: _Source(own, (), 2**31)}
        overran = set(late)

        def is_lent(pod: Pod) -> bool:
            taken = pod in going.pods or pod in overran
            lent = pod.admitted_at >= booking.made and not taken
            return lent and going.budgets.time_to_evict(pod) < math.inf

        room = room_without(self.room, {pod for unit in units for pod in unit.pods})
        for pods in self._batches(sources, room, booking.made):
            lent = self._units(list(filter(is_lent, pods)), sources)
            yield sorted(units + lent, key=lambda unit: unit.cost)

    def _batches(
        self, sources: Mapping[Queue, _Source], room: Room, since: float = -math.inf
    ) -> Iterator[list[Pod]]:
        ledger, ask, readings = self.ledger, self.ask, self.readings
        if all(n <= FEW for n in accumulate(len(ledger.charged_to(queue)) for queue in sources)):
            yield [pod for queue in sources for pod in ledger.charged_to(queue)]
            return
        if not readings.occupants:
            root = ask.queue.path[-1].parent or ask.queue
            readings.occupants = Occupants(ledger, self.departures.budgets, root.subtree())
        occupants = readings.occupants
        self.work += len(occupants) // _ROWS_PER_WORK
        highest = {queue: math.inf if s.grace else s.highest for queue, s in sources.items()}
        candidates = occupants.up_to(highest) & (occupants.admitted_at >= since)
        if candidates.sum() <= FEW:
            yield list(occupants.cheapest(candidates))
            return
        budgeted = not any(source.grace for source in sources.values())
        facts = (self.placer, occupants, ask, candidates, list(sources), self.departures.lingering)
        yield from Batches(*facts, budgeted, room, self.short_quota).after(self.progress)

    def _units(self, pods: list[Pod], sources: Mapping[Queue, _Source]) -> list[Unit]:
        self.work += len(pods)
        ask, units, gangs = self.ask, [], dict[Gang, _Source]()
        for pod in pods:
            if not pod.queue or (source := sources.get(pod.queue)) is None:
                continue
            gang = self.groups.gang_of(pod)
            if pod in self.departures.lingering:
                units += [self._unit((pod,), source)] if source.grace else []
            elif is_unclaimed(pod):
                if source.queue is not ask.queue and pod not in self.ledger.leaving and pod.charge:
                    units.append(self._unit((pod,), source))
            elif gang and gang.admitted_at is not None and not gang.released:
                gangs[gang] = source
            elif not isinstance(pod, Placeholder) and self._may_go(pod, source):
                units.append(self._unit((pod,), source))
        for gang, source in gangs.items():
            if gang is not ask.subject and not any(pod in gang.members for pod in ask.pods[:1]):
                units += self._gang_units(gang, source)
        return sorted(units, key=lambda unit: (unit.cost, -unit.pods[0].arrival))

    def _sources(self, entitled_at: Queue | None, by_force: bool) -> dict[Queue, _Source]:
        known, ask = self.readings.sources, self.ask
        if (
            key := (ask.queue, ask.demand.priority, entitled_at, by_force, self.departures)
        ) not in known:
            known[key] = {
                source.queue: source for source in self._find_sources(entitled_at, by_force)
            }
            self.work += len(known[key]) // 2
        return known[key]

    def _find_sources(self, entitled_at: Queue | None, by_force: bool) -> Iterator[_Source]:
        own, priority = self.ask.queue, self.ask.demand.priority
        if own.policy.evicts_by_priority:
            yield _Source(own, (), priority - 1)
        for queue in fence_of(own).subtree() if entitled_at else ():
            if self.ledger.charged_to(queue) and may_reclaim(own, entitled_at, queue):
                levels = guards(queue, own)
                if all(map(self._borrows, levels)):
                    yield _Source(queue, levels, priority, GRACE_AT_DEADLINE if by_force else None)

    def _borrows(self, level: Queue) -> bool:
        """A quick test for a whole queue; a Selection judges each victim."""
        covering = level.policy.covering(level.used)
        if any(self.departures.staying(level, name) > n for name, n in covering.items()):
            return True
        if level not in (uncovered := self.readings.uncovered):
            shapes = {pod.shape for pod in self.ledger.charged_below(level)}
            uncovered[level] = not all(level.policy.covering(shape.requests) for shape in shapes)
        return uncovered[level]

    def _may_go(self, pod: Pod, source: _Source) -> bool:
        return (
            pod.stage is Stage.LIFTED
            and pod.queue is source.queue
            and not (pod.application and pod.application == self.ask.application)
            and pod.node not in self.departures.dead_nodes
            and not pod.leaving
            and (bool(source.grace) or not self._is_shielded(pod, source))
        )

    def _is_shielded(self, pod: Pod, source: _Source) -> bool:
        kept = pod.place_size or pod.shape.traits.quota_only or pod in self.spared
        return bool(kept) or pod.shape.priority > source.highest

    def _gang_units(self, gang: Gang, source: _Source) -> Iterator[Unit]:
        roster = Roster(gang)
        for role, members in roster.admitted.items():
            spare = len(members) - roster.minimum.get(role, 0)
            for pod in members if spare > 0 else ():
                if self._may_go(pod, source):
                    yield self._unit((pod,), source, gang, spare)
        whole = [*(pod for pod in roster.live if pod.charge), *gang.places]
        if whole and all(self._may_go(pod, source) for pod in whole):
            yield self._unit(whole, source, gang)

    def _unit(
        self, pods: Sequence[Pod], source: _Source, gang: Gang | None = None, spare: int = 0
    ) -> Unit:
        total, staying = self.ledger.nodes.total, self.departures.staying
        requests = total_of(pod.held for pod in pods) if len(pods) > 1 else pods[0].held
        protected = first = False
        work, priority = 0.0, pods[0].shape.priority
        for pod in pods:
            application = self.ledger.applications.running.get(pod.application)
            protected |= not pod.preemptible
            first |= application is not None and application.first is pod
            priority = max(priority, pod.shape.priority)
            size = max(n / (total.get(name) or n) for name, n in pod.requests.items())
            work += size * (max(self.now - pod.admitted_at, 0) + 1)
        dips = any(
            staying(level, name) - requests[name] < guaranteed <= staying(level, name)
            for level in source.guards
            for name, guaranteed in level.policy.guaranteed.items()
            if name in requests
        )
        shielded = bool(source.grace) and any(
            self._is_shielded(pod, source) or self.departures.budgets.resists(pod) for pod in pods
        )
        cost = Cost(shielded, protected, dips, priority, not spare, first, work)
        if is_unclaimed(pods[0]) or pods[0] in self.departures.lingering:
            cost = Cost(0, 0, dips, NO_PRIORITY, 0, 0, 0.0)
        terms = (source.queue, source.guards, requests, gang, spare, source.grace)
        return Unit(cost, tuple(pods), *terms)


def _is_slow(unit: Unit) -> bool:
    return any(pod.leaving or pod.grace > GRACE_ON_OVERRUN for pod in unit.pods)
