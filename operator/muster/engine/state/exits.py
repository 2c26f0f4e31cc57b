"""What comes free and when, as arrays in order of time, so that no question walks the pods."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from muster.api.quantity import Resources
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Amounts, Mask
from muster.engine.model.shape import LARGEST_AMOUNT

NO_NODE = -1
# The rows of `facts`; each resource's amounts follow these.
_POD, _NODE, _QUEUE, _BACKFILLED = _FIXED = range(4)
_FEW = 32  # so many changes are made by copying the runs between them, which is quicker


class Exit(NamedTuple):
    time: float
    queue: Queue
    node: int
    requests: Resources
    pod: int = -1  # its number of arrival, if it exists
    backfilled: bool = False


def exits_of(pods: Iterable[tuple[Pod, float]]) -> list[Exit]:
    return [
        Exit(
            time, c.queue, c.node.index if c.node else NO_NODE, c.requests, p.arrival, p.backfilled
        )
        for p, time in pods
        if (c := p.charge) and c.queue
    ]


class Exits(Struct, frozen=True):
    times: NDArray[np.float64]
    _facts: NDArray[np.int64]  # a column for each exit
    _names: tuple[str, ...]

    @classmethod
    def none(cls) -> "Exits":
        return cls(np.zeros(0), np.zeros((len(_FIXED), 0), np.int64), ())

    def __len__(self) -> int:
        return len(self.times)

    @property
    def nodes(self) -> Amounts:
        nodes: Amounts = self._facts[_NODE]
        return nodes

    @property
    def backfilled(self) -> Mask:
        backfilled: Mask = self._facts[_BACKFILLED] > 0
        return backfilled

    def amounts(self, name: str) -> Amounts:
        if name not in self._names:
            return np.zeros(len(self), np.int64)
        amounts: Amounts = self._facts[len(_FIXED) + self._names.index(name)]
        return amounts

    def freeing(self, key: QuotaKey) -> Amounts:
        """What each gives back to this quota."""
        numbers = [queue.number for queue in key.scope.subtree()]
        chosen = np.zeros(max(numbers) + 2, np.bool_)
        chosen[numbers] = True
        below: Mask = chosen.take(self._facts[_QUEUE], mode="clip")  # the last stands for the rest
        return self.amounts(key.resource) * below

    def split(self, count: int) -> tuple["Exits", "Exits"]:
        return self._between(0, count), self._between(count, len(self))

    def only(self, chosen: Mask) -> "Exits":
        if len(dropped := np.flatnonzero(~chosen)) > _FEW:
            return Exits(self.times[chosen], self._facts.compress(chosen, axis=1), self._names)
        runs = zip((0, *(dropped + 1)), (*dropped, len(self)), strict=True)
        return _joined([self._between(*run) for run in runs])

    def without(self, pods: Sequence[Pod]) -> "Exits":
        if not pods:
            return self
        return self.only(np.isin(self._facts[_POD], [pod.arrival for pod in pods], invert=True))

    def plus(self, exits: Sequence[Exit]) -> "Exits":
        if not exits:
            return self
        sizes = {id(one.requests): one.requests for one in exits}
        names = tuple(dict.fromkeys([*self._names, *(n for size in sizes.values() for n in size)]))
        amounts = {
            key: [min(size.get(name, 0), LARGEST_AMOUNT) for name in names]
            for key, size in sizes.items()
        }
        added = [
            (one.pod, one.node, one.queue.number, one.backfilled, *amounts[id(one.requests)])
            for one in exits
        ]
        if len(exits) <= _FEW and names == self._names:
            times = np.array([one.time for one in exits], np.float64)
            return self._merged(Exits(times, np.array(added, np.int64).T, names))
        facts = np.zeros((len(_FIXED) + len(names), len(self) + len(exits)), np.int64)
        facts[: len(self._facts), : len(self)] = self._facts
        facts[:, len(self) :] = np.array(added, np.int64).T
        times = np.concatenate((self.times, [one.time for one in exits]))
        order = times.argsort(kind="stable")  # quick, since most are in order already
        return Exits(times[order], facts.take(order, axis=1), names)

    def _merged(self, new: "Exits") -> "Exits":
        parts, done = [], 0
        for one in new.times.argsort(kind="stable").tolist():
            position = int(self.times.searchsorted(new.times[one], "right"))
            parts += [self._between(done, position), new._between(one, one + 1)]
            done = position
        return _joined([*parts, self._between(done, len(self))])

    def _between(self, start: int, stop: int) -> "Exits":
        return Exits(self.times[start:stop], self._facts[:, start:stop], self._names)


def _joined(parts: Sequence[Exits]) -> Exits:
    facts = np.empty((len(parts[0]._facts), sum(map(len, parts))), np.int64)
    np.concatenate([part._facts for part in parts], axis=1, out=facts)
    return Exits(np.concatenate([part.times for part in parts]), facts, parts[0]._names)
