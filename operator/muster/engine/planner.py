"""Finds a node for every seat of an ask, in whatever room the caller describes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.engine.layout import Counted, Layout, everyone
from muster.engine.ledger import Ledger
from muster.engine.nodes import Amounts, Mask, Node, Room
from muster.engine.packing import search_packing
from muster.engine.pod import Pod, Seat
from muster.engine.shape import Shape

Plan = list[int]  # a node's index for each seat, in the order of the seats
Indexes = NDArray[np.intp]

_FIRST_DOMAINS = 16  # how many domains to try for seats that attract each other


@dataclass
class Planner:
    ledger: Ledger
    room: Room
    counted: Counted = everyone
    # When `room` has yet to come free: what is free now, so that plans use that first.
    now: Room | None = None
    # False leaves aside cordons and the taints of node health.
    passing: bool = True

    def fitting(self, shape: Shape, room: Room | None = None) -> Mask:
        room = self.room if room is None else room
        mask = self.ledger.nodes.accepting(shape.rules, self.passing)
        for name, amount in shape.requests.items():
            mask = mask & (room[name] >= amount)
        return mask

    def slots(self, shape: Shape, indexes: Indexes, room: Room | None = None) -> Amounts:
        room = self.room if room is None else room
        each = [room[name][indexes] // amount for name, amount in shape.requests.items()]
        slots: Amounts = np.maximum(np.minimum.reduce(each), 0)
        return slots

    def best(self, shape: Shape, indexes: Indexes, room: Room, now: Room | None = None) -> int:
        """The most wanted of these nodes; cheaper than ranking them all."""
        keys = self._keys(shape, indexes, room, now)
        while len(keys) > 1:
            strongest = keys.pop()
            tied = strongest == strongest.min()
            indexes, keys = indexes[tied], [key[tied] for key in keys]
        return int(indexes[keys[0].argmin()])

    def ranked(self, shape: Shape, indexes: Indexes) -> Indexes:
        ranked: Indexes = indexes[np.lexsort(self._keys(shape, indexes, self.room, None))]
        return ranked

    def plan(self, seats: Sequence[Seat]) -> Plan | None:
        if len(seats) == 1 and not self.is_social(seats):
            indexes = np.flatnonzero(self.fitting(seats[0].shape))
            return (
                [self.best(seats[0].shape, indexes, self.room, self.now)] if len(indexes) else None
            )
        if len({seat.shape for seat in seats}) == 1 and not self.is_social(seats):
            shape = seats[0].shape
            if self.slots(shape, np.flatnonzero(self.fitting(shape))).sum() < len(seats):
                return None
            return self._fill(shape, len(seats), _copy(self.room), self.now and _copy(self.now))
        groups: dict[Shape, list[int]] = {}
        for position, seat in enumerate(seats):
            groups.setdefault(seat.shape, []).append(position)
        options = {shape: np.flatnonzero(self.fitting(shape)) for shape in groups}
        slots = {shape: int(self.slots(shape, options[shape]).sum()) for shape in groups}
        if any(slots[shape] < len(positions) for shape, positions in groups.items()):
            return None
        hardest = sorted(groups, key=lambda shape: slots[shape] / len(groups[shape]))
        largest = sorted(hardest, key=self._size, reverse=True)
        orders = [largest] if largest == hardest else [largest, hardest]
        if self.is_social(seats):
            return self._plan_socially(seats, [[groups[s] for s in order] for order in orders])
        for now in (self.now, None) if self.now else (None,):
            for order in orders:
                if plan := self._pack({shape: groups[shape] for shape in order}, len(seats), now):
                    return plan
        return search_packing([seat.shape for seat in seats], largest, options, self.room)

    def plan_some(self, seat: Seat, most: int) -> Plan:
        """Place as many copies of a seat as fit, up to `most`."""
        if self.is_social([seat]):
            return list(self._one_by_one([seat] * most, [list(range(most))], None).values())
        return self._fill(seat.shape, most, _copy(self.room), None)

    def is_social(self, seats: Sequence[Seat]) -> bool:
        neighbours = self.ledger.neighbours
        if not neighbours.repellers:
            return any(shape.social for shape in {seat.shape for seat in seats})
        return any(seat.shape.social or neighbours.repelling(seat) for seat in seats)

    def _size(self, shape: Shape) -> float:
        total = self.ledger.nodes.total
        return max(amount / (total.get(name) or 1) for name, amount in shape.requests.items())

    def _pack(self, groups: dict[Shape, list[int]], count: int, now: Room | None) -> Plan | None:
        room, now = _copy(self.room), now and _copy(now)
        plan = [0] * count
        for shape, positions in groups.items():
            chosen = self._fill(shape, len(positions), room, now)
            if len(chosen) < len(positions):
                return None
            for position, index in zip(positions, chosen, strict=True):
                plan[position] = index
        return plan

    def _fill(self, shape: Shape, count: int, room: Room, now: Room | None) -> Plan:
        chosen: Plan = []
        sources = (
            [{n: np.minimum(room[n], now[n]) for n in shape.requests}, room] if now else [room]
        )
        for source in sources:
            indexes = np.flatnonzero(self.fitting(shape, source))
            wanted = count - len(chosen)
            if not (wanted and len(indexes)):
                continue
            indexes = indexes[np.lexsort(self._keys(shape, indexes, source, now))][:wanted]
            ends = np.minimum(np.cumsum(self.slots(shape, indexes, source)), wanted)
            taken = np.diff(ends, prepend=0)
            for name, amount in shape.requests.items():
                for account in (room, now) if now else (room,):
                    account[name][indexes] -= taken * amount
            chosen += np.repeat(indexes, taken).tolist()
        return chosen

    def _keys(
        self, shape: Shape, indexes: Indexes, room: Room, now: Room | None
    ) -> list[NDArray[Any]]:
        """Sort keys, the weakest first: fullest node, no devices wasted, preferred, soonest."""
        nodes = self.ledger.nodes
        needs = [(name, amount) for name, amount in shape.requests.items() if name != "pods"]
        needs = needs or [("pods", 1)]
        emptiness = room[needs[0][0]][indexes] * (1 / needs[0][1])
        for name, amount in needs[1:]:
            emptiness += room[name][indexes] * (1 / amount)
        keys: list[NDArray[Any]] = [emptiness]
        if any(map(_is_device, nodes.total)) and not any(map(_is_device, shape.requests)):
            keys.append(nodes.column("devices", _has_devices)[indexes])
        if shape.traits.preferred:
            keys.append(-nodes.preference(shape.traits.preferred)[indexes])
        if now:
            lacking = [np.maximum(1 - now[name][indexes] / amount, 0) for name, amount in needs]
            keys.append(np.add.reduce(lacking))
        return keys

    def _plan_socially(self, seats: Sequence[Seat], orders: list[list[list[int]]]) -> Plan | None:
        for groups in orders:
            for start in self._starts(seats):
                placed = self._one_by_one(seats, groups, start)
                if len(placed) == len(seats):
                    return [placed[position] for position in range(len(seats))]
        return None

    def _starts(self, seats: Sequence[Seat]) -> Iterator[Mask | None]:
        """The first seat decides where those attracted to it must go, so try several domains."""
        yield None
        attracted = next((seat for seat in seats if seat.shape.traits.affinity), None)
        if attracted is None or len(seats) == 1:
            return
        indexes = np.flatnonzero(self.fitting(attracted.shape))
        domains = self.ledger.nodes.domains(attracted.shape.traits.affinity[0].topology_key)
        apart = bool(attracted.shape.traits.anti_affinity or attracted.shape.traits.ports)
        slots = np.bincount(
            domains[indexes], None if apart else self.slots(attracted.shape, indexes)
        )
        for domain in np.argsort(-slots, kind="stable")[:_FIRST_DOMAINS]:
            if domain and slots[domain]:
                yield domains == domain

    def _one_by_one(
        self, seats: Sequence[Seat], groups: list[list[int]], start: Mask | None
    ) -> dict[int, int]:
        layout = Layout(self.ledger, self.counted)
        room, now = _copy(self.room), self.now and _copy(self.now)
        placed: dict[int, int] = {}
        pending = [list(reversed(positions)) for positions in groups]
        # A group that is stuck may be waiting for the pods of a later one.
        while True:
            before = len(placed)
            for positions in pending:
                while positions:
                    seat = seats[positions[-1]]
                    mask = self.fitting(seat.shape, room) & layout.allowed(seat)
                    if start is not None and (mask & start).any():
                        mask &= start
                    if not mask.any():
                        break
                    index = self.best(seat.shape, np.flatnonzero(mask), room, now)
                    placed[positions.pop()] = index
                    layout.place(seat, index)
                    for name, amount in seat.shape.requests.items():
                        for account in (room, now) if now else (room,):
                            account[name][index] -= amount
            if len(placed) in (before, len(seats)):
                return placed


def keep_nominations(seats: Sequence[Seat], plan: Plan, nodes: Sequence[Node]) -> Plan:
    """Swap nodes between seats of one shape, so that as few nominations as possible move."""
    if not any(isinstance(seat, Pod) and seat.nominated for seat in seats):
        return plan
    spare: dict[Shape, dict[str, list[int]]] = {}
    for seat, index in zip(seats, plan, strict=True):
        spare.setdefault(seat.shape, {}).setdefault(nodes[index].name, []).append(index)
    kept: dict[int, int] = {}
    for position, seat in enumerate(seats):
        if isinstance(seat, Pod) and (indexes := spare[seat.shape].get(seat.nominated)):
            kept[position] = indexes.pop()
    rest = {shape: itertools.chain(*by_node.values()) for shape, by_node in spare.items()}
    return [kept[p] if p in kept else next(rest[seat.shape]) for p, seat in enumerate(seats)]


def add_room(room: Room, pods: Iterable[Pod]) -> None:
    """Count the room of these pods as free."""
    for pod in pods:
        if pod.charge and pod.charge.node:
            for name in room.keys() & pod.requests.keys():
                room[name][pod.charge.node.index] += pod.requests[name]


def _is_device(name: str) -> bool:
    return "/" in name


def _has_devices(node: Node) -> bool:
    return any(map(_is_device, node.allocatable))


def _copy(room: Room) -> Room:
    return {name: amounts.copy() for name, amounts in room.items()}
