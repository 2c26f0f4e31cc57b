"""What a placement is asked for."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from muster.engine.model.pod import Seat
from muster.engine.model.room import Amounts, Indexes, Mask, Plan, Room, copy_of
from muster.engine.model.shape import Shape
from muster.engine.placement.layout import Stays, everyone


class Request(Struct, frozen=True):
    """The seats bring their own filters, preferences and topology domains."""

    seats: Sequence[Seat]
    room: Room
    stays: Stays = everyone  # which placed pods are taken to be still there
    first: Room | None = None  # the part of the room to use before the rest
    any_health: bool = False  # leaves aside cordons and the taints of a node's health
    beside: Sequence[tuple[Seat, int]] = ()  # others of the same plan, whose room is taken already
    beside_inter_pod: bool = False  # whether any of those has rules about other pods

    def within(self, nodes: Mask) -> "Request":
        return replace(self, room={**self.room, "pods": self.room["pods"] * nodes})

    def of(self, positions: Sequence[int]) -> "Request":
        return replace(self, seats=[self.seats[position] for position in positions])

    def after(self, seats: Sequence[Seat], plan: Plan) -> "Request":
        room, first = copy_of(self.room), self.first and copy_of(self.first)
        for shape, positions in by_shape(seats).items():
            indexes = [plan[position] for position in positions]
            for name, amount in shape.requests.items():
                for account in (room, first) if first else (room,):
                    np.subtract.at(account[name], indexes, amount)
        beside = (*self.beside, *zip(seats, plan, strict=True))
        inter_pod = self.beside_inter_pod or any(seat.shape.inter_pod for seat in seats)
        return replace(self, room=room, first=first, beside=beside, beside_inter_pod=inter_pod)


class Placement(Struct, frozen=True):
    plan: Plan  # empty if the seats do not fit
    options: int = 0  # for one seat: how many nodes would do


def by_shape(seats: Sequence[Seat]) -> dict[Shape, list[int]]:
    groups: dict[Shape, list[int]] = {}
    for position, seat in enumerate(seats):
        groups.setdefault(seat.shape, []).append(position)
    return groups


def slots_in(room: Room, shape: Shape, indexes: Indexes | slice = slice(None)) -> Amounts:
    each = [room[name][indexes] // amount for name, amount in shape.requests.items()]
    slots: Amounts = np.maximum(np.minimum.reduce(each), 0)
    return slots
