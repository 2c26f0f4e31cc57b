"""Finds victims whose going lets an ask fit both quota and nodes. It changes nothing."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from muster.engine.asks import Ask, Rank
from muster.engine.gathering import Gatherings
from muster.engine.layout import Layout
from muster.engine.nodes import Room
from muster.engine.planner import Plan, Planner, add_room
from muster.engine.pod import Pod, Seat
from muster.engine.queues import Queue
from muster.engine.selection import NO_COST, Selection
from muster.engine.shape import Shape
from muster.engine.victims import Cost, Departures, Unit
from muster.engine.world import World

_STEPS_PER_SEARCH = 400  # enough to try every subset of eight units
_NODES_COMPARED = 48  # per shape, beyond one for each seat
_MOST_UNITS = 1000  # for the steps that take every candidate
_REPLANNED_VICTIMS = 16  # up to this many, each is put back if any other plan does without it


class EvictionPlanner:
    def __init__(
        self,
        world: World,
        gatherings: Gatherings,
        departures: Departures,
        ask: Ask,
        rank: Rank,
    ) -> None:
        self._world = world
        self._ask = ask
        self._departures = departures
        self.nothing = Selection(departures, world.budgets)
        needs = ask.demand.total
        self._room = {n: a.copy() for n, a in gatherings.room(list(needs), rank).items()}
        add_room(self._room, departures.pods)
        self._short_quota = {
            (level, name): short
            for level in ask.queue.path
            for name in level.policy.max.keys() & needs.keys()
            if (
                short := needs[name]
                - gatherings.headroom(level, name, rank)
                - departures.by_queue.get(level, {}).get(name, 0)  # type: ignore[call-overload]
            )
            > 0
        }
        self._units: Sequence[Unit] = ()
        self._by_node: dict[int, list[Unit]] = {}
        self._for_quota: list[Unit] = []
        self._social = Planner(world.ledger, {}).is_social(ask.seats)

    def fits(self, selection: Selection) -> Plan | None:
        """Where the ask would go once these victims have gone."""
        return None if self._quota_lacks(selection) else self._plan(selection.pods)

    def choose(self, units: Sequence[Unit]) -> tuple[Selection, Plan] | None:
        self._units, self._by_node, self._for_quota = units, {}, []
        levels = {level for level, _ in self._short_quota}
        for unit in units:
            for index in {p.charge.node.index for p in unit.pods if p.charge and p.charge.node}:
                self._by_node.setdefault(index, []).append(unit)
            if levels and not levels.isdisjoint(unit.queue.path):
                self._for_quota.append(unit)
        found = self._seat_by_seat() or self._ever_more()
        return found and self._put_back(*found)

    def hindrance(self) -> str:
        """Say why `choose` found nothing, if there were victims at all."""
        if budgets := self.nothing.hindering:
            return f"PodDisruptionBudget {min(budgets)} stands in the way of evictions"
        if not self._units:
            return ""
        lacked, demand = self._lacked_anywhere(), self._ask.demand
        pods = self.nothing.with_all((unit, lacked) for unit in self._units[:_MOST_UNITS]).pods
        room = {name: amounts.copy() for name, amounts in self._room.items()}
        add_room(room, pods)
        nodes = self._world.nodes
        usable = np.any([nodes.accepting(shape.rules) for shape in demand.shapes], axis=0)
        enough = all(
            np.maximum(room[n][usable], 0).sum() >= need for n, need in demand.total.items()
        )
        if enough and self._plan(pods) is None:
            return "Nothing is evicted: the room that it may take is fragmented across nodes"
        return "Nothing is evicted: what it may take would not be enough"

    def _plan(self, gone: Collection[Pod]) -> Plan | None:
        if self._ask.demand.quota_only:
            return []
        room = {name: amounts.copy() for name, amounts in self._room.items()}
        add_room(room, gone)
        return Planner(self._world.ledger, room, self._stays(gone)).plan(self._ask.seats)

    def _stays(self, gone: Collection[Pod]) -> Callable[[Pod], bool]:
        return lambda pod: pod not in gone and pod not in self._departures.pods

    def _quota_lacks(self, selection: Selection) -> list[tuple[Queue, str]]:
        freed = selection.freed_quota
        return [key for key, short in self._short_quota.items() if freed.get(key, 0) < short]

    def _free_quota(self, base: Selection) -> Selection | None:
        """Only a max is in the way here, so victims may come from any node."""
        lacked = {name for _, name in self._short_quota}

        def helps(selection: Selection, unit: Unit) -> bool:
            lacks = self._quota_lacks(selection)
            return any(level in unit.queue.path and name in unit.requests for level, name in lacks)

        found = _search(base, self._for_quota, lacked, lambda s: not self._quota_lacks(s), helps)
        return next(found, None)

    def _seat_by_seat(self) -> tuple[Selection, Plan] | None:
        seats, selection = self._ask.seats, self.nothing
        plan: dict[int, int] = {}
        room = {name: amounts.copy() for name, amounts in self._room.items()}
        by_shape: dict[Shape, list[int]] = {}
        for position, seat in enumerate(() if self._ask.demand.quota_only else seats):
            by_shape.setdefault(seat.shape, []).append(position)
        for shape in sorted(by_shape, key=lambda shape: shape.traits.requests, reverse=True):
            contest = _Contest(self._candidates(shape), len(by_shape[shape]) + _NODES_COMPARED)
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
        verified = self._plan(complete.pods) if self._social else own
        return None if verified is None else (complete, verified)

    def _candidates(self, shape: Shape) -> list[tuple[Cost, int]]:
        """The nodes worth a look, each with the least that making room there can cost."""
        ledger = self._world.ledger
        free = Planner(ledger, self._room).fitting(shape)
        large = Planner(ledger, ledger.nodes.capacity).fitting(shape)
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
                return self._social or any(name in unit.requests for name in lacks(selection))

            lacked = set(lacks(base)) or set(seat.shape.requests)
            for found in _search(base, self._by_node.get(index, ()), lacked, enough, helps):
                trimmed = _trim(base, found, enough)
                complete = self._free_quota(trimmed) if alone else trimmed
                if complete:
                    return complete.cost_since(base), complete
            return None

        return evaluate

    def _allowed(
        self, seat: Seat, index: int, selection: Selection, placed: list[tuple[Seat, int]]
    ) -> bool:
        if not self._social:
            return True
        layout = Layout(self._world.ledger, self._stays(selection.pods))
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
        return on_nodes.union(name for _, name in self._short_quota) or set(needs) - {"pods"}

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
                if pod.charge and pod.charge.node
                for name, amount in pod.requests.items()
                if (key := (pod.charge.node.index, name)) in needed
            )

        if not self._social:
            selection = _trim(self.nothing, selection, keeps_plan, is_spare)
        if self._social or len(selection.choices) <= _REPLANNED_VICTIMS:
            trimmed = _trim(self.nothing, selection, lambda trial: self.fits(trial) is not None)
            if trimmed is not selection:
                return trimmed, self.fits(trimmed) or []
        return selection, plan


class _Contest:
    """Picks the cheapest node again and again, working out as few true costs as it can."""

    def __init__(self, estimates: list[tuple[Cost, int]], most: int) -> None:
        heapq.heapify(estimates)
        self._unseen = estimates
        self._seen: list[tuple[Cost, int]] = []
        self._left = most

    def winner(
        self, evaluate: Callable[[int], tuple[Cost, Selection] | None]
    ) -> tuple[Selection, int] | None:
        current: dict[int, Selection] = {}
        while self._unseen or self._seen:
            if self._unseen and (
                not self._seen or (self._left > 0 and self._unseen[0] < self._seen[0])
            ):
                _, index = heapq.heappop(self._unseen)
                fresh = True
            elif self._seen[0][1] in current:
                return current[self._seen[0][1]], self._seen[0][1]
            else:
                _, index = heapq.heappop(self._seen)
                fresh = False
            if found := evaluate(index):
                self._left -= fresh
                current[index] = found[1]
                heapq.heappush(self._seen, (found[0], index))
        return None


def _search(
    base: Selection,
    units: Sequence[Unit],
    lacked: Collection[str],
    enough: Callable[[Selection], bool],
    helps: Callable[[Selection, Unit], bool],
) -> Iterator[Selection]:
    """Yield lawful sets that are enough, the most preferred units first."""
    steps = _STEPS_PER_SEARCH + len(units)
    stack = [(base, 0)]
    if enough(base):
        yield base
        return
    while stack and steps:
        steps -= 1
        selection, position = stack.pop()
        if position == len(units):
            continue
        stack.append((selection, position + 1))
        unit = units[position]
        if helps(selection, unit) and (larger := selection.with_unit(unit, lacked)):
            if enough(larger):
                yield larger
            else:
                stack.append((larger, position + 1))


def _trim(
    base: Selection,
    selection: Selection,
    enough: Callable[[Selection], bool],
    may_be_spare: Callable[[Unit], bool] = lambda _: True,
) -> Selection:
    """Put back every unit that is not needed, the dearest first."""
    own = selection.choices[len(base.choices) :]
    for unit, _ in sorted(own, key=lambda choice: choice[0].cost, reverse=True):
        if may_be_spare(unit):
            rest = selection.choices[len(base.choices) :]
            trial = base.with_all(choice for choice in rest if choice[0] is not unit)
            if enough(trial):
                selection = trial
    return selection
