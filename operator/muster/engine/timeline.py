"""When admitted pods have said that they will end."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.api.quantity import Resources
from muster.engine.pod import Pod
from muster.engine.queues import Queue

# A pod's start is known only to the second, and its exit takes a moment to be seen.
OVERRUN_GRACE = 5.0


class Exit(NamedTuple):
    """Pods of one size and queue that go at the same moment."""

    queue: Queue
    requests: Resources
    pods: int
    nodes: NDArray[np.intp]  # each index once
    per_node: NDArray[np.intp]

    @classmethod
    def of(cls, queue: Queue, requests: Resources, nodes: Sequence[int | None]) -> "Exit":
        counts = Counter(nodes)
        del counts[None]
        indexes, per_node = (np.fromiter(v, np.intp) for v in (counts, counts.values()))
        return cls(queue, requests, len(nodes), indexes, per_node)


def exits_of(pods: Iterable[Pod]) -> list[Exit]:
    groups: dict[tuple[Queue, int], tuple[Resources, list[int | None]]] = {}
    for pod in pods:
        if (charge := pod.charge) and charge.queue:
            _, nodes = groups.setdefault((charge.queue, id(charge.requests)), (charge.requests, []))
            nodes.append(charge.node.index if charge.node else None)
    return [Exit.of(queue, *group) for (queue, _), group in groups.items()]


class Timeline:
    def __init__(self) -> None:
        self._times: list[float] = []
        self._ending: dict[float, dict[Pod, None]] = {}
        self._exits: dict[float, list[Exit]] = {}
        self.ends: dict[Pod, float] = {}

    def __bool__(self) -> bool:
        return bool(self.ends)

    def __iter__(self) -> Iterator[tuple[float, dict[Pod, None]]]:
        return ((moment, self._ending[moment]) for moment in self._times)

    def set(self, pod: Pod, end: float) -> None:
        """Call whenever its charge changes too."""
        old = self.ends.get(pod, math.inf)
        self._exits.pop(old, None)
        self._exits.pop(end, None)
        if old == end:
            return
        if old < math.inf:
            del self.ends[pod], self._ending[old][pod]
            if not self._ending[old]:
                del self._ending[old], self._times[bisect.bisect_left(self._times, old)]
        if end < math.inf:
            self.ends[pod] = end
            if end not in self._ending:
                self._ending[end] = {}
                bisect.insort(self._times, end)
            self._ending[end][pod] = None

    def exits(self, moment: float) -> list[Exit]:
        if moment not in self._exits:
            self._exits[moment] = exits_of(self._ending[moment])
        return self._exits[moment]

    def overrunning(self, now: float) -> Iterator[Pod]:
        for moment, pods in self:
            if moment + OVERRUN_GRACE > now:
                return
            yield from pods
