"""Finds victims whose going lets an ask fit both quota and nodes. It changes nothing."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice

import numpy as np

from muster.engine.model.ask import Ask, Rank
from muster.engine.model.causes import Hindrance
from muster.engine.model.counts import total_of
from muster.engine.model.pod import Pod, Seat, room_without
from muster.engine.model.queues import QuotaKey
from muster.engine.model.room import Plan, Room, copy_of
from muster.engine.model.shape import Shape
from muster.engine.placement.request import Request
from muster.engine.preemption.company import Company
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.search import Contest, search, trim, trim_by_sums
from muster.engine.preemption.selection import NO_COST, Selection
from muster.engine.preemption.victims import Cost, Unit
from muster.engine.waiting.available import Available

_NODES_COMPARED = 48  # per shape, beyond one for each seat
_DOMAINS_TRIED, _DOMAINS_COMPARED = 64, 16
_WORK_PER_LAYOUT, _WORK_PER_DOMAIN = 10, 50
_MOST_UNITS = 1000  # for the steps that take every candidate
_TRIED_WITHOUT = 64  # up to this many victims, the set is built again without each
_REPLANNED_VICTIMS = 16  # up to this many, each is put back if any other plan does without it


class EvictionPlanner:
    def __init__(self, available: Available, departures: Departures, ask: Ask, rank: Rank) -> None:
        self._placer, self._departures, self._ask = available.placer, departures, ask
        self.nothing = Selection(departures, departures.budgets)
        needs, access = ask.demand.total, ask.beside_bookings(rank)
        self.room = departures.added_to(available.room(needs, access))
        shortfalls = (
            (key, needs[key.resource] - available.quota(key, access) - departures.freeing(key))
            for key in ask.queue.quotas_of(needs)
        )
        self.short_quota = {key: short for key, short in shortfalls if short > 0}
        self._units: Sequence[Unit] = ()
        self._takeable: set[Pod] = set()
        self._by_node: dict[int, list[Unit]] = {}
        self._for_quota: list[Unit] = []
        self._quota_steps = 0  # left for searches that fail
        self.work = 0  # steps searched
        self._inter_pod = self._placer.neighbours.matter_to(ask.seats)

    def fits(self, selection: Selection) -> Plan | None:
        """Where the ask would go once these victims have gone."""
        return None if self._quota_lacks(selection) else self._plan(selection.pods)

    def choose(self, units: Sequence[Unit]) -> tuple[Selection, Plan] | None:
        self._units, self._by_node, self._for_quota = units, {}, []
        self._takeable = {pod for unit in units for pod in unit.pods}
        for unit in units:
            for index in {pod.node.index for pod in unit.pods if pod.node}:
                self._by_node.setdefault(index, []).append(unit)
            if any(key.counts(unit.queue) for key in self.short_quota):
                self._for_quota.append(unit)
        self._quota_steps = _MOST_UNITS**2 + len(units)
        bound = any(
            s.traits.wish.required or s.traits.wish.shared_claim for s in self._ask.demand.shapes
        )
        found = self._in_cheapest_domain() if bound else self._seat_by_seat(self._ask.seats)
        found = found or self._ever_more()
        return found and self._put_back(*found)

    def gains(self, selection: Selection) -> set[str]:
        """Of the resources that it evicts for, those of which it takes more than that frees."""
        needs, freed = self._ask.demand.total, total_of(pod.held for pod in selection.pods)
        taken_for = {name for _, names in selection.choices for name in names}
        return {name for name in taken_for if needs.get(name, 0) > freed[name]}

    def forgo(self, names: Collection[str]) -> None:
        """From now on, plan with only as much of these as its own queue gives up."""
        queue, needs = self._ask.queue, self._ask.demand.total
        own = [pod for pod in self._departures.pods if pod.queue is queue]
        freed = room_without({name: np.zeros_like(self.room[name]) for name in names}, own)
        self.room = {**self.room, **{r: np.minimum(self.room[r], freed[r]) for r in names}}
        leaving = total_of(pod.held for pod in own)
        for key in queue.quotas_of(names):
            if (
                key.scope is not queue
                and (short := needs[key.resource] - leaving[key.resource]) > 0
            ):
                self.short_quota[key] = max(self.short_quota.get(key, 0), short)

    def hindrance(self) -> Hindrance | None:
        """Why `choose` found nothing, if there were victims at all."""
        if budgets := self.nothing.hindering:
            return Hindrance(budget=min(budgets))
        if not self._units:
            return None
        lacked, demand = self._lacked_anywhere(), self._ask.demand
        pods = self.nothing.with_all((unit, lacked) for unit in self._units[:_MOST_UNITS]).pods
        room = room_without(self.room, pods)
        usable = np.any([self._placer.accepting(shape) for shape in demand.shapes], axis=0)
        enough = all(np.maximum(room[r][usable], 0).sum() >= n for r, n in demand.total.items())
        return Hindrance(fragmented=enough and self._plan(pods) is None)

    def _plan(self, gone: Collection[Pod]) -> Plan | None:
        if self._ask.demand.quota_only:
            return []
        request = Request(self._ask.seats, room_without(self.room, gone), self._stays(gone))
        return self._placer.place(request).plan or None

    def _stays(self, gone: Collection[Pod]) -> Callable[[Pod], bool]:
        return lambda pod: pod not in gone and pod not in self._departures.pods

    def _quota_lacks(self, selection: Selection) -> list[QuotaKey]:
        return [k for k, short in self.short_quota.items() if selection.freed_quota(k) < short]

    def _free_quota(self, base: Selection) -> Selection | None:
        """Only a max is in the way here, so victims may come from any node."""
        lacked = {key.resource for key in self.short_quota}

        def helps(selection: Selection, unit: Unit) -> bool:
            self.work += 1
            lacks = self._quota_lacks(selection)
            return any(key.counts(unit.queue) and key.resource in unit.requests for key in lacks)

        units = self._for_quota if self._quota_steps > 0 else ()
        found = next(search(base, units, lacked, lambda s: not self._quota_lacks(s), helps), None)
        self._quota_steps -= 0 if found else len(units)  # or every node would try every unit
        return found

    def _in_cheapest_domain(self) -> tuple[Selection, Plan] | None:
        """Of those that are nearest to having room."""
        room, stays = room_without(self.room, self._takeable), self._stays(self._takeable)
        request, found = Request(self._ask.seats, room, stays, self.room), []
        for seats in islice(self._placer.by_domain(request), _DOMAINS_TRIED):
            self.work += _WORK_PER_DOMAIN
            if seats and (one := self._seat_by_seat(seats)) and self.fits(one[0]):
                found.append(one)
            if len(found) == _DOMAINS_COMPARED:
                break
        return min(found, key=lambda one: one[0].cost_since(self.nothing), default=None)

    def _seat_by_seat(self, seats: Sequence[Seat]) -> tuple[Selection, Plan] | None:
        selection = self.nothing
        plan: dict[int, int] = {}
        room = copy_of(self.room)
        company = Company(self._placer, self._departures) if self._inter_pod else None
        by_shape: dict[Shape, list[int]] = {}
        for position, seat in enumerate(() if self._ask.demand.quota_only else seats):
            by_shape.setdefault(seat.shape, []).append(position)
        for shape in sorted(by_shape, key=lambda shape: shape.traits.requests, reverse=True):
            contest = Contest(self._candidates(shape), len(by_shape[shape]) + _NODES_COMPARED)
            for position in by_shape[shape]:
                won = contest.winner(self._evaluator(seats[position], selection, room, company))
                if won is None:
                    return None
                if company:
                    company.place(seats[position], won[1], won[0].pods_since(selection))
                selection, plan[position] = won
                for name, amount in shape.requests.items():
                    room[name][plan[position]] -= amount
        complete = self._free_quota(selection)
        if complete is None:
            return None
        own = [plan[position] for position in sorted(plan)]
        verified = self._plan(complete.pods) if self._inter_pod else own
        return None if verified is None else (complete, verified)

    def _candidates(self, shape: Shape) -> list[tuple[Cost, int]]:
        """The nodes worth a look, each with the least that making room there can cost."""
        free, large = self._placer.fitting(shape, self.room), self._placer.reach([shape])
        costs = {i: units[0].cost for i, units in self._by_node.items() if large[i]}
        costs |= dict.fromkeys(np.flatnonzero(free).tolist(), NO_COST)
        return [(cost, index) for index, cost in costs.items()]

    def _evaluator(
        self, seat: Seat, base: Selection, room: Room, company: Company | None
    ) -> Callable[[int], tuple[Cost, Selection] | None]:
        alone = len(self._ask.seats) == 1

        def evaluate(index: int) -> tuple[Cost, Selection] | None:
            def lacks(selection: Selection) -> list[str]:
                return [
                    name
                    for name, amount in seat.shape.requests.items()
                    if room[name][index] + selection.freed_room(index, name) < amount
                ]

            def enough(selection: Selection) -> bool:
                return not lacks(selection) and (
                    not company or company.allows(seat, index, selection.pods_since(base))
                )

            def helps(selection: Selection, unit: Unit) -> bool:
                self.work += 1
                return self._inter_pod or any(name in unit.requests for name in lacks(selection))

            self.work += _WORK_PER_LAYOUT if company else 1
            here = self._takeable.intersection(self._placer.nodes.pods_on(index))
            for name in lacks(base):
                freed = sum(pod.held.get(name, 0) for pod in here)
                if room[name][index] + freed < seat.shape.requests[name]:
                    return None
            if company and company.rules_out(seat, index, self._going_with(index)):
                return None
            lacked = set(lacks(base)) or set(seat.shape.requests)
            for found in search(base, self._by_node.get(index, ()), lacked, enough, helps):
                trimmed = trim(base, found, enough)
                complete = self._free_quota(trimmed) if alone else trimmed
                if complete:
                    return complete.cost_since(base), complete
            return None

        return evaluate

    def _going_with(self, index: int) -> set[Pod]:
        return {pod for unit in self._by_node.get(index, ()) for pod in unit.pods}

    def _ever_more(self) -> tuple[Selection, Plan] | None:
        """For a gang whose first seats, placed cheaply, leave no node for the others.

        And for seats that pods on other nodes keep out of a whole zone.
        """
        if len(self._ask.seats) == 1 and not self._inter_pod:
            return None
        lacked, start = self._lacked_anywhere(), 0
        selection = self.nothing.with_all((unit, lacked) for unit in self._repelling())
        if selection.choices and (plan := self.fits(selection)) is not None:
            return selection, plan
        if len(self._units) > _MOST_UNITS:
            return None
        while start < len(self._units):
            batch = self._units[start : 2 * start + 1]
            selection = selection.with_all((unit, lacked) for unit in batch)
            start += len(batch)
            if (plan := self.fits(selection)) is not None:
                return selection, plan
        return None

    def _repelling(self) -> list[Unit]:
        pods = self._placer.neighbours.repellers_of(self._ask.seats)
        return [unit for unit in self._units if not pods.isdisjoint(unit.pods)] if pods else []

    def _lacked_anywhere(self) -> set[str]:
        needs = self._ask.demand.total
        on_nodes = {name for name in needs if np.maximum(self.room[name], 0).sum() < needs[name]}
        return on_nodes.union(key.resource for key in self.short_quota) or set(needs) - {"pods"}

    def _put_back(self, selection: Selection, plan: Plan) -> tuple[Selection, Plan]:
        needed: dict[tuple[int, str], int] = {}
        for seat, index in zip(self._ask.seats, plan, strict=False):
            for name, amount in seat.shape.requests.items():
                needed[index, name] = needed.get((index, name), 0) + amount

        def keeps_plan(trial: Selection) -> bool:
            return not self._quota_lacks(trial) and all(
                self.room[name][index] + trial.freed_room(index, name) >= amount
                for (index, name), amount in needed.items()
            )

        if len(selection.choices) > _TRIED_WITHOUT:
            surplus: dict[tuple[int, str] | QuotaKey, int] = {
                (index, name): int(self.room[name][index]) + selection.freed_room(index, name) - n
                for (index, name), n in needed.items()
            }
            surplus |= {k: selection.freed_quota(k) - n for k, n in self.short_quota.items()}
            fewer = trim_by_sums(self.nothing, selection, surplus)
            if (
                keeps_plan(fewer)
                and (own := self.fits(fewer) if self._inter_pod else plan) is not None
            ):
                return fewer, own
            return selection, plan
        if not self._inter_pod:
            selection = trim(self.nothing, selection, keeps_plan)
        if self._inter_pod or len(selection.choices) <= _REPLANNED_VICTIMS:
            trimmed = trim(self.nothing, selection, lambda trial: self.fits(trial) is not None)
            if trimmed is not selection:
                return trimmed, self.fits(trimmed) or []
        return selection, plan
