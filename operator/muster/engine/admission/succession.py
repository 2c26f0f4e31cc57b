"""Gives a replica's replacement the quota and room of its forerunner, ahead of the backlog.

What a replacement needs beyond that, it gets only as any newcomer would.
"""

from collections import Counter
from itertools import islice

import numpy as np
from msgspec import Struct

from muster.engine.admission.forerunners import Forerunners
from muster.engine.admission.granter import Granter
from muster.engine.admission.judge import Fits, Judge
from muster.engine.model.ask import LAST, PASSING, REPLACEMENT, Access, Ask, Rank
from muster.engine.model.causes import Paused
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod
from muster.engine.model.settings import Settings
from muster.engine.model.shape import Shape
from muster.engine.placement.request import Request
from muster.engine.state.workloads import Lineage, Workloads
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.vacancies import Vacancies, Vacancy
from muster.engine.waiting.variants import Variants

MOST_TRIES = 16  # that fail, for the pods of one shape and lineage in one pass


class Succession(Struct):
    settings: Settings
    clock: Clock
    workloads: Workloads
    vacancies: Vacancies
    forerunners: Forerunners
    asks: Asks
    gatherings: Gatherings
    available: Available
    judge: Judge
    granter: Granter
    variants: Variants
    reviewed: set[Lineage] = set()  # Deployments that have changed; `Rollouts` takes these
    _untried: bool = False
    _larger: dict[Lineage, None] = {}  # their next pod needs more than was left

    def ended(self, pod: Pod) -> None:
        """Call while it is still charged."""
        lineage = self.workloads.remove(pod)
        if lineage and (vacancy := self.forerunners.vacancy_of(pod, lineage)):
            self.vacancies.open(vacancy)
            due = self.clock.now + self.settings.replacement_timeout
            self.clock.alarm(vacancy, due, self.vacancies.close)

    def review(self) -> None:
        """Give up the vacancies for which no replacement is to be expected."""
        workloads, kept = self.workloads, self.vacancies.by_lineage
        if not (workloads.changed or workloads.resized or kept):
            return
        self.vacancies.drop_lost_nodes()
        changed, workloads.changed = workloads.changed, set()
        if workloads.resized:
            changed.update(lineage for lineage in kept if lineage.uid in workloads.resized)
            workloads.resized = set()
        self.reviewed.update(lineage for lineage in changed if not lineage.slot)
        for lineage in [lineage for lineage in kept if lineage in changed]:
            self._trim(lineage)
            self._untried = True

    def admit_first(self) -> None:
        """Before anyone else hears of what has come free."""
        kept, freed = self.vacancies.by_lineage, self.vacancies.freed
        if kept and (self._untried or freed.levels or freed.nodes or freed.pods_moved):
            self._untried = False
            for lineage in list(kept):
                self._admit(lineage, larger=False)

    def admit_larger(self) -> bool:
        """Once the backlog has taken all that it can use. Return whether any was granted."""
        due, self._larger = self._larger, {}
        return sum(self._admit(lineage, larger=True) for lineage in due) > 0

    def inherits(self, ask: Ask, vacancy: Vacancy) -> bool:
        """A higher priority would shield the room from those who could have reclaimed it."""
        same_queue = bool(vacancy.path) and vacancy.path[0].name == ask.queue.name
        return same_queue and ask.demand.priority <= vacancy.shape.priority

    def fit(self, ask: Ask, vacancy: Vacancy, leaving: Pod | None = None) -> Fits | None:
        """Where it can start now, or could if the pod that is `leaving` had left this vacancy."""
        gathering, own = self.gatherings.by_ask.get(ask), (vacancy.shape.rules.site.flavor_name,)
        rank, scalable = gathering.rank if gathering else LAST, []
        for one in sorted(self.variants.of(ask), key=lambda one: one.demand.flavors != own):
            if fits := self._fit(one, rank, vacancy, leaving):
                if fits.nodes[0] or one.demand.quota_only:
                    return Fits(fits.nodes, fits.options, one)
                scalable.append(one)
        return Fits([None], 0, scalable[0], len(scalable)) if scalable else None

    def _fit(self, ask: Ask, rank: Rank, vacancy: Vacancy, leaving: Pod | None) -> Fits | None:
        available, needs, left = self.available, ask.demand.total, vacancy.shape.requests
        in_turn = ask.profile.access(rank)
        first = Access(None if vacancy.firm else REPLACEMENT, ask.profile)
        for key in ask.queue.quotas_of(needs):
            own = left.get(key.resource, 0)
            there = available.quota(key, first) + (own if leaving else 0)
            if needs[key.resource] > min(max(available.quota(key, in_turn), 0) + own, there):
                return None
        if self.judge.refuses_successor(ask, leaving):
            return None
        nodes = self.vacancies.nodes
        if ask.demand.quota_only:
            return Fits([nodes.by_name.get(ask.pods[0].only_node)])
        if available.repels_a_preemptor(ask.seats[0].namespace, ask.demand, first):
            return None
        if vacancy.node and vacancy.node.closed and not _is_larger(ask, vacancy):
            in_turn = Access(PASSING, ask.profile)  # drained, so room elsewhere stands in
        for anyones, limit in zip(
            available.requests(ask.seats, ask.demand, in_turn),
            available.requests(ask.seats, ask.demand, first),
            strict=True,
        ):
            request = _with_vacancy(anyones, limit, vacancy, leaving)
            if (found := available.placer.place(request)).plan:
                return Fits([nodes.slots[found.plan[0]]], found.options)
        return Fits([None]) if ask.profile.scale_up else None

    def _trim(self, lineage: Lineage) -> None:
        kept = list(self.vacancies.by_lineage[lineage])
        kinds = {(vacancy.shape, vacancy.path): vacancy for vacancy in kept}.values()
        expected = self.workloads.missing(lineage)
        for pod in self.workloads.pods(lineage):
            ask = self.asks.of.get(pod)
            hopeless = ask and (
                self._is_barred(ask) or not any(self.inherits(ask, v) for v in kinds)
            )
            expected -= bool(hopeless)
        # Those on a drained node are of the least use to others, so they are kept longest.
        kept.sort(key=lambda vacancy: bool(vacancy.node and not vacancy.node.closed))
        for vacancy in kept[max(expected, 0) :]:
            self._close(vacancy)

    def _is_barred(self, ask: Ask) -> bool:
        return any(c.reason.is_final or isinstance(c, Paused) for c in self.judge.refusals(ask))

    def _admit(self, lineage: Lineage, larger: bool) -> bool:
        kept, served, failures = self.vacancies.by_lineage.get(lineage), False, Counter[Shape]()
        for pod in self.workloads.pods(lineage) if kept else ():
            if not kept or (ask := self.asks.of.get(pod)) is None:
                continue
            for vacancy in list(islice(kept, MOST_TRIES - failures[pod.shape])):
                if self.inherits(ask, vacancy):
                    if not larger and _is_larger(ask, vacancy):
                        self._larger[lineage] = None  # and no older revision may pass it
                        return served
                    if fits := self.fit(ask, vacancy):
                        self._close(vacancy)
                        self.granter.serve(ask, fits)
                        served = True
                        break
                failures[pod.shape] += 1
                kept[vacancy] = kept.pop(vacancy)  # the next pass begins with others
        return served

    def _close(self, vacancy: Vacancy) -> None:
        self.clock.cancel(vacancy)
        self.vacancies.close(vacancy)


def _is_larger(ask: Ask, vacancy: Vacancy) -> bool:
    left = vacancy.shape.requests
    return any(amount > left.get(name, 0) for name, amount in ask.stated.total.items())


def _with_vacancy(
    anyones: Request, limit: Request, vacancy: Vacancy, leaving: Pod | None
) -> Request:
    """What anyone could use, and the vacancy, as far as no preemptor has taken either."""
    room, node = {}, vacancy.node
    for name, amounts in anyones.room.items():
        own = np.zeros_like(amounts)
        if node:
            own[node.index] = vacancy.shape.requests.get(name, 0)
        there = limit.room[name] + own if leaving else limit.room[name]
        room[name] = np.minimum(np.maximum(amounts, 0) + own, there)
    return Request(anyones.seats, room, lambda pod: pod is not leaving and anyones.stays(pod))
