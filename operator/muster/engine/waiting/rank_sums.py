"""What preemptors keep, summed up to a rank. Asks come by rank, so the sum moves little."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Struct, field

from muster.api.quantity import Resources
from muster.engine.model.ask import PASSING, Rank
from muster.engine.model.queues import QuotaKey
from muster.engine.model.room import Room, Tally


class Share(NamedTuple):
    rank: Rank
    room: dict[int, Resources]  # by node
    quota: dict[QuotaKey, int]

    @classmethod
    def of(cls, rank: Rank, room: Room, quota: dict[QuotaKey, int]) -> "Share":
        by_node: dict[int, Resources] = {}
        for name, amounts in room.items():
            for index in amounts.nonzero()[0].tolist():
                by_node.setdefault(index, {})[name] = amounts.item(index)
        return cls(rank, by_node, quota)


class RankSums(Struct):
    _shares: dict[Hashable, Share] = {}
    _ranked: list[Share] = []
    _summed: int = 0  # how many of the first are in the sums
    _room: Tally = field(default_factory=Tally)
    _quota: Counter[QuotaKey] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self._ranked)

    def set(self, who: Hashable, share: Share | None) -> None:
        if old := self._shares.pop(who, None):
            position = self._ahead_of(old.rank)
            while self._ranked[position] is not old:
                position += 1
            del self._ranked[position]
            if position < self._summed:
                self._count(old, -1)
        if share:
            self._room.grow(max(self._room.size, max(share.room, default=0) + 1))
            self._shares[who], position = share, self._ahead_of(share.rank)
            self._ranked.insert(position, share)
            if position < self._summed:
                self._count(share, 1)

    def room(self, rank: Rank, size: int) -> Room:
        self._move_to(rank)
        return self._room.grow(size)

    def quota(self, key: QuotaKey, rank: Rank) -> int:
        self._move_to(rank)
        return self._quota[key]

    def _ahead_of(self, rank: Rank) -> int:
        return bisect_left(self._ranked, rank, key=lambda share: share.rank)

    def _move_to(self, rank: Rank) -> None:
        wanted = len(self._ranked) if rank is PASSING else self._ahead_of(rank)
        while self._summed < wanted:
            self._count(self._ranked[self._summed], 1)
        while self._summed > wanted:
            self._count(self._ranked[self._summed - 1], -1)

    def _count(self, share: Share, sign: int) -> None:
        self._summed += sign
        for key, amount in share.quota.items():
            self._quota[key] += sign * amount
        for index, amounts in share.room.items():
            self._room.add(index, amounts, sign)
