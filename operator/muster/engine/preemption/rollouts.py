"""Lets a Deployment roll that has no quota to surge with, by evicting one old replica at a time.

Its controller removes an old replica only once a new one is ready, and the new one cannot start
before an old one has gone. No `max` may be passed, so it rolls as with `maxUnavailable: 1`.
"""

from typing import NamedTuple

from msgspec import Struct

from muster.engine.admission.succession import MOST_TRIES, Succession
from muster.engine.model.ask import LAST, Ask
from muster.engine.model.causes import UserAtLimit
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict
from muster.engine.model.pod import Pod, Stage
from muster.engine.model.settings import Settings
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox
from muster.engine.state.workloads import Lineage, Workloads
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available

_CONTROLLER_LAG = 2.0  # it may be about to remove an old replica itself


class _Stall(NamedTuple):
    deployment: str
    ask: Ask
    old: list[Pod]


class _Watch(Struct):
    pod: Pod  # the new replica
    due: float  # on the clock's steady scale
    told: str = ""
    evicted: bool = False


class Rollouts(Struct, eq=False):
    settings: Settings
    clock: Clock
    outbox: Outbox
    ledger: Ledger
    budgets: DisruptionBudgets
    workloads: Workloads
    asks: Asks
    available: Available
    succession: Succession
    _watches: dict[Lineage, _Watch] = {}

    def run(self) -> None:
        if not self.succession.reviewed:
            return
        due, self.succession.reviewed = self.succession.reviewed, set()
        for lineage in sorted(due):
            if (stall := self._stall(lineage)) is None:
                self._forget(lineage)
                continue
            watch, pod, clock = self._watches.get(lineage), stall.ask.pods[0], self.clock
            now = clock.steady(clock.now)
            if watch is None or watch.pod is not pod:
                delay = max(stall.ask.queue.policy.preemption_delay, _CONTROLLER_LAG)
                watch = self._watches[lineage] = _Watch(pod, now + delay)
            if clock.wall(watch.due) <= clock.now:
                # If the eviction is refused, or none would help yet, it is tried again then.
                watch.due = now + max(self.settings.replacement_timeout, _CONTROLLER_LAG)
                self._make_way(lineage, stall, watch)
            clock.alarm((self, lineage), clock.wall(watch.due), self._look_again)

    def _forget(self, lineage: Lineage) -> None:
        # While the pod that it is for still waits, an eviction may yet be refused.
        if (watch := self._watches.get(lineage)) and not (
            watch.evicted and watch.pod in self.asks.of
        ):
            del self._watches[lineage]
            self.clock.cancel((self, lineage))

    def _look_again(self, subject: tuple["Rollouts", Lineage]) -> None:
        self.succession.reviewed.add(subject[1])

    def _stall(self, lineage: Lineage) -> _Stall | None:
        """It is at full strength, all its new replicas are available, and another waits."""
        revisions = self.workloads.revisions(lineage)
        if not any(pods for _, pods in revisions[1:]):
            return None
        (newest, new), old = revisions[0], [pod for _, pods in revisions[1:] for pod in pods]
        ask = next(filter(None, map(self.asks.of.get, new)), None)
        admitted = [pod for pod in (*new, *old) if pod.charge and not pod.is_stuck(self.clock.now)]
        old = [pod for pod in old if pod.stage is Stage.LIFTED and not pod.leaving]
        if not (ask and old and newest.deployment) or any(pod.leaving for pod in admitted):
            return None
        if len(admitted) < newest.desired or len(admitted) - len(old) > newest.available:
            return None
        return _Stall(newest.deployment, ask, old)

    def _make_way(self, lineage: Lineage, stall: _Stall, watch: _Watch) -> None:
        ask, gathering = stall.ask, self.asks.gatherings.by_ask.get(stall.ask)
        access = ask.profile.access(gathering.rank if gathering else LAST)
        variants = self.succession.variants.possible(ask)
        lacks = (self.available.lacking(ask.queue, one.demand.total, access) for one in variants)
        level = next((keys[0].scope for keys in lacks if keys), None)
        causes = self.succession.judge.refusals(ask)
        level = level or next((c.level for c in causes if isinstance(c, UserAtLimit)), None)
        if level is None or (gathering and gathering.victims):
            return
        stuck = f"Deployment {stall.deployment} has no quota to surge with in queue {level.name}"
        match self._choose(lineage, stall):
            case Pod() as pod:
                pod.evicted = watch.evicted = True
                self.ledger.note_leaving(pod)
                message = f"{stuck}, so this old replica makes way for {watch.pod.name}"
                self.outbox.append(Evict(pod.ref, pod.admitted_queue, message, "Replaced"))
            case obstacle if obstacle != watch.told:
                watch.told = obstacle
                message = f"{stuck}, and no old replica is evicted: {obstacle}"
                advice = "Raise the max, or the Deployment's maxUnavailable"
                self.outbox.warn(watch.pod, "RolloutStalled", f"{message}. {advice}")

    def _choose(self, lineage: Lineage, stall: _Stall) -> Pod | str:
        """The old replica that is to go, or why none is."""
        ask = stall.ask
        if not ask.queue.policy.evicts or not ask.may_evict:
            return "the preemption policy of its queue or its PriorityClass is Never"
        # Beside one that is not ready, evicting another would make two unavailable.
        old = [pod for pod in stall.old if not pod.ready] or stall.old
        if not (old := [pod for pod in old if pod.preemptible]):
            return "they are marked as not preemptible"
        if not (free := [pod for pod in old if not self._guard(pod)]):
            return f"PodDisruptionBudget {self._guard(old[0])} does not allow it"
        for pod in sorted(free, key=lambda pod: -pod.admitted_at)[:MOST_TRIES]:
            vacancy = self.succession.forerunners.vacancy_of(pod, lineage)
            if (
                vacancy
                and self.succession.inherits(ask, vacancy)
                and self.succession.fit(ask, vacancy, leaving=pod)
            ):
                return pod
        return "the new replica could not start in the place of one"

    def _guard(self, pod: Pod) -> str:
        budgets = self.budgets.guarding(pod) if pod.ready else []
        return next((budget.key for budget in budgets if budget.allowed < 1), "")
