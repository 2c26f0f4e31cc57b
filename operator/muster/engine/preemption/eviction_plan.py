"""Finds victims whose going lets an ask fit both quota and nodes. It changes nothing."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from muster.engine.model.ask import Ask, Rank
from muster.engine.model.causes import Hindrance
from muster.engine.model.pod import Pod, Seat, room_without
from muster.engine.model.queues import QuotaKey
from muster.engine.model.room import Plan, Room, copy_of
from muster.engine.model.shape import Shape
from muster.engine.placement.placer import Request
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.search import Contest, search, trim
from muster.engine.preemption.selection import NO_COST, Selection
from muster.engine.preemption.victims import Cost, Unit
from muster.engine.waiting.available import Available

_NODES_COMPARED = 48  # per shape, beyond one for each seat
_MOST_UNITS = 1000  # for the steps that take every candidate
_REPLANNED_VICTIMS = 16  # up to this many, each is put back if any other plan does without it


class EvictionPlanner:
    def __init__(self, available: Available, departures: Departures, ask: Ask, rank: Rank) -> None:
        self._placer, self._departures, self._ask = available.placer, departures, ask
        self.nothing = Selection(departures, departures.budgets)
        needs, claim = ask.demand.total, ask.beside_bookings(rank)
        self._room = room_without(available.room(needs, claim), departures.pods)
        shortfalls = (
            (key, needs[key.resource] - available.quota(key, claim) - departures.freeing(key))
            for key in ask.queue.quotas_of(needs)
        )
        self._short_quota = {key: short for key, short in shortfalls if short > 0}
        self._units: Sequence[Unit] = ()
        self._by_node: dict[int, list[Unit]] = {}
        self._for_quota: list[Unit] = []
        self._inter_pod = self._placer.neighbours.matter_to(ask.seats)

    def fits(self, selection: Selection) -> Plan | None:
        """Where the ask would go once these victims have gone."""
        return None if self._quota_lacks(selection) else self._plan(selection.pods)

    def choose(self, units: Sequence[Unit]) -> tuple[Selection, Plan] | None:
        self._units, self._by_node, self._for_quota = units, {}, []
        for unit in units:
            for index in {pod.node.index for pod in unit.pods if pod.node}:
                self._by_node.setdefault(index, []).append(unit)
            if any(key.counts(unit.queue) for key in self._short_quota):
                self._for_quota.append(unit)
        found = self._seat_by_seat() or self._ever_more()
        return found and self._put_back(*found)

    def hindrance(self) -> Hindrance | None:
        """Why `choose` found nothing, if there were victims at all."""
        if budgets := self.nothing.hindering:
            return Hindrance(budget=min(budgets))
        if not self._units:
            return None
        lacked, demand = self._lacked_anywhere(), self._ask.demand
        pods = self.nothing.with_all((unit, lacked) for unit in self._units[:_MOST_UNITS]).pods
        room = room_without(self._room, pods)
        usable = np.any([self._placer.accepting(shape) for shape in demand.shapes], axis=0)
        enough = all(np.maximum(room[r][usable], 0).sum() >= n for r, n in demand.total.items())
        return Hindrance(fragmented=enough and self._plan(pods) is None)

    def _plan(self, gone: Collection[Pod]) -> Plan | None:
        if self._ask.demand.quota_only:
            return []
        request = Request(self._ask.seats, room_without(self._room, gone), self._stays(gone))
        return self._placer.place(request).plan or None

    def _stays(self, gone: Collection[Pod]) -> Callable[[Pod], bool]:
        return lambda pod: pod not in gone and pod not in self._departures.pods

    def _quota_lacks(self, selection: Selection) -> list[QuotaKey]:
        freed = selection.freed_quota
        return [key for key, short in self._short_quota.items() if freed.get(key, 0) < short]

    def _free_quota(self, base: Selection) -> Selection | None:
        """Only a max is in the way here, so victims may come from any node."""
        lacked = {key.resource for key in self._short_quota}

        def helps(selection: Selection, unit: Unit) -> bool:
            lacks = self._quota_lacks(selection)
            return any(key.counts(unit.queue) and key.resource in unit.requests for key in lacks)

        found = search(base, self._for_quota, lacked, lambda s: not self._quota_lacks(s), helps)
        return next(found, None)

    def _seat_by_seat(self) -> tuple[Selection, Plan] | None:
        seats, selection = self._ask.seats, self.nothing
        plan: dict[int, int] = {}
        room = copy_of(self._room)
        by_shape: dict[Shape, list[int]] = {}
        for position, seat in enumerate(() if self._ask.demand.quota_only else seats):
            by_shape.setdefault(seat.shape, []).append(position)
        for shape in sorted(by_shape, key=lambda shape: shape.traits.requests, reverse=True):
            contest = Contest(self._candidates(shape), len(by_shape[shape]) + _NODES_COMPARED)
            for position in by_shape[shape]:
                placed = [(seats[other], index) for other, index in plan.items()]
                won = contest.winner(self._evaluator(seats[position], selection, room, placed))
                if won is None:
                    return None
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
        free, large = self._placer.fitting(shape, self._room), self._placer.reach([shape])
        costs = {i: units[0].cost for i, units in self._by_node.items() if large[i]}
        costs |= dict.fromkeys(np.flatnonzero(free).tolist(), NO_COST)
        return [(cost, index) for index, cost in costs.items()]

    def _evaluator(
        self, seat: Seat, base: Selection, room: Room, placed: list[tuple[Seat, int]]
    ) -> Callable[[int], tuple[Cost, Selection] | None]:
        alone = len(self._ask.seats) == 1

        def evaluate(index: int) -> tuple[Cost, Selection] | None:
            def lacks(selection: Selection) -> list[str]:
                return [
                    name
                    for name, amount in seat.shape.requests.items()
                    if room[name][index] + selection.freed_room.get((index, name), 0) < amount
                ]

            def enough(selection: Selection) -> bool:
                return not lacks(selection) and self._allowed(seat, index, selection, placed)

            def helps(selection: Selection, unit: Unit) -> bool:
                return self._inter_pod or any(name in unit.requests for name in lacks(selection))

            lacked = set(lacks(base)) or set(seat.shape.requests)
            for found in search(base, self._by_node.get(index, ()), lacked, enough, helps):
                trimmed = trim(base, found, enough)
                complete = self._free_quota(trimmed) if alone else trimmed
                if complete:
                    return complete.cost_since(base), complete
            return None

        return evaluate

    def _allowed(
        self, seat: Seat, index: int, selection: Selection, placed: list[tuple[Seat, int]]
    ) -> bool:
        if not self._inter_pod:
            return True
        layout = self._placer.layout(self._stays(selection.pods))
        for other, node in placed:
            layout.place(other, node)
        return bool(layout.allowed(seat)[index])

    def _ever_more(self) -> tuple[Selection, Plan] | None:
        """For a gang whose first seats, placed cheaply, leave no node for the others."""
        if len(self._ask.seats) == 1 or len(self._units) > _MOST_UNITS:
            return None
        lacked = self._lacked_anywhere()
        selection, start = self.nothing, 0
        while start < len(self._units):
            batch = self._units[start : 2 * start + 1]
            selection = selection.with_all((unit, lacked) for unit in batch)
            start += len(batch)
            if (plan := self.fits(selection)) is not None:
                return selection, plan
        return None

    def _lacked_anywhere(self) -> set[str]:
        needs = self._ask.demand.total
        on_nodes = {name for name in needs if np.maximum(self._room[name], 0).sum() < needs[name]}
        return on_nodes.union(key.resource for key in self._short_quota) or set(needs) - {"pods"}

    def _put_back(self, selection: Selection, plan: Plan) -> tuple[Selection, Plan]:
        needed: dict[tuple[int, str], int] = {}
        for seat, index in zip(self._ask.seats, plan, strict=False):
            for name, amount in seat.shape.requests.items():
                needed[index, name] = needed.get((index, name), 0) + amount

        def keeps_plan(trial: Selection) -> bool:
            return not self._quota_lacks(trial) and all(
                self._room[name][index] + trial.freed_room.get((index, name), 0) >= amount
                for (index, name), amount in needed.items()
            )

        def is_spare(unit: Unit) -> bool:
            """A quick no for most victims, without building the set that lacks them."""
            return len(unit.pods) > 1 or not any(
                self._room[name][key[0]] + selection.freed_room[key] - amount < needed[key]
                for pod in unit.pods
                if pod.node
                for name, amount in pod.held.items()
                if (key := (pod.node.index, name)) in needed
            )

        if not self._inter_pod:
            selection = trim(self.nothing, selection, keeps_plan, is_spare)
        if self._inter_pod or len(selection.choices) <= _REPLANNED_VICTIMS:
            trimmed = trim(self.nothing, selection, lambda trial: self.fits(trial) is not None)
            if trimmed is not selection:
                return trimmed, self.fits(trimmed) or []
        return selection, plan
