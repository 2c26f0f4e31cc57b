"""Evicts the victims of each ask one after the other, and stops at the first refusal."""

from collections import Counter, deque
from collections.abc import Iterable

from msgspec import Struct

from muster.engine.groups.runs import Runs
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict, Ref
from muster.engine.model.group import Reservation
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.preemption.selection import Selection
from muster.engine.preemption.victims import Unit
from muster.engine.state.agenda import Agenda
from muster.engine.state.groups import Groups
from muster.engine.state.outbox import Outbox
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.gatherings import Gathering

_SPARED_FOR = 60.0


class _Series(Struct):
    gathering: Gathering
    message: str
    queued: deque[tuple[Pod, Unit]]


class Evictor(Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    asks: Asks
    groups: Groups
    runs: Runs
    version: int = 0
    spared: dict[Pod, float] = {}  # until that steady time, since their eviction was refused
    _unstarted: list[_Series] = []
    _in_flight: dict[Ref, tuple[Pod, _Series, Unit]] = {}

    def order(self, gathering: Gathering, selection: Selection, grounds: str) -> None:
        ask, units = gathering.ask, [unit for unit, _ in selection.choices]
        who = f"{ask.noun} {ask.subject.ref.key} in queue {ask.queue.name}"
        queued = deque((pod, unit) for unit in units for pod in unit.pods)
        self._unstarted.append(_Series(gathering, f"preempted for {who}: {grounds}", queued))
        pods = sorted(pod.key for pod in selection.pods if not isinstance(pod, Placeholder))
        for group, places in self._forfeit(selection.pods).items():
            pods.append(f"{places} places of Reservation {group.ref.key}")
            self.outbox.warn(group, "Preempted", f"{places} places go to {who}: {grounds}")
        named = ", ".join(pods[:5]) + (f" and {len(pods) - 5} more" if len(pods) > 5 else "")
        queues = ", ".join(sorted({unit.queue.name for unit in units}))
        message = f"evicting {named} of queue {queues}, because {grounds}"
        self.outbox.notice(ask.subject, "Preempting", message)

    def _forfeit(self, victims: Iterable[Pod]) -> Counter[Reservation]:
        lost = Counter[Reservation]()
        for pod in sorted(victims, key=lambda pod: pod.arrival):
            # A place that was granted in this step has joined no group yet.
            drafted = [self.groups.find(pod.group)] if isinstance(pod, Placeholder) else []
            for group in self.groups.of(pod) or drafted:
                if isinstance(group, Reservation):
                    lost[group] += 1
                    self.runs.holdings.forfeit(group, pod)
        return lost

    def start(self) -> None:
        while self._unstarted:
            self._evict_next(self._unstarted.pop())

    def evicted(self, ref: Ref) -> None:
        if ref in self._in_flight:
            self._evict_next(*self._in_flight.pop(ref)[1:])

    def refused(self, ref: Ref, message: str) -> None:
        if ref not in self._in_flight:
            return
        pod, series, unit = self._in_flight.pop(ref)
        if unit.gang and not unit.spare:
            unit.gang.rolling_back = False
        self.spared[pod] = self.clock.steady(self.clock.now + _SPARED_FOR)
        self.version += 1
        self._stop(series)
        ask, text = series.gathering.ask, "a victim could not be evicted, so no more were"
        self.outbox.warn(ask.subject, "PreemptionStopped", f"{text}: {message}")
        if self._is_wanted(series):
            self.asks.put_in_line(ask)

    def _is_wanted(self, series: _Series) -> bool:
        return self.asks.gatherings.by_ask.get(series.gathering.ask) is series.gathering

    def _evict_next(self, series: _Series, begun: Unit | None = None) -> None:
        wanted = self._is_wanted(series)
        # Once begun, a gang's minimum goes whole, even if the ask no longer needs it to.
        while series.queued and (wanted or series.queued[0][1] is begun):
            pod, unit = series.queued.popleft()
            if unit.gang and not unit.spare and unit.gang.admitted_at is not None:
                self.runs.preempt(unit.gang, series.message)
            stopping = pod.finished or (pod.deadline is not None and not unit.grace)
            if not (isinstance(pod, Placeholder) or stopping):
                self._in_flight[pod.ref] = (pod, series, unit)
                pod.victim = True
                grace = unit.grace and min(unit.grace, max(pod.grace, 1))
                evict = Evict(pod.ref, pod.admitted_queue, series.message, "Preempted", grace)
                self.outbox.append(evict)
                return
        self._stop(series)

    def _stop(self, series: _Series) -> None:
        staying = set[Pod]()
        while series.queued:
            pod, _ = series.queued.pop()
            pod.evicted = pod.preempted = pod.hurried = False
            self.agenda.touch(pod)
            staying.add(pod)
        self.count_out(staying)

    def count_out(self, staying: set[Pod]) -> None:
        """These are not leaving after all, whoever tried to evict them."""
        gatherings = self.asks.gatherings
        for other in list(gatherings.preemptors) if staying else ():
            if not staying.isdisjoint(other.victims):  # it has counted on their going
                gatherings.await_victims(other, set())
                gatherings.retry(other)
                self.version += 1
