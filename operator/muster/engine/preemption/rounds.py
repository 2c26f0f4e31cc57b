"""Shares out the work of preemption: in rounds, which go in slices, at which queues take turns.

A round starts a pass for each queue that has none. Work is counted in candidates read and steps
searched, which cost about the same.
"""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct, field

from muster.engine.model.ask import Ask, Demand
from muster.engine.model.queues import Queue
from muster.engine.preemption.batches import SearchProgress

WORK_PER_SLICE = 4000
WORK_PER_READING = 200_000  # then the running pods are read again
ROUND_EVERY = 1.0
_LONGEST_REST = 3.0
_BETWEEN_SLICES = 0.02
_WORK_PER_SECOND = 50_000  # so that work is followed by a rest of about its own length


class Pass(Struct, eq=False):
    """Once through the asks of a queue. It may outlast a round."""

    queue: Queue | None  # None for the asks that take back lent room
    pending: deque[Ask]
    gathering: dict[Ask, None] = {}  # those for which room gathers, by seniority
    failed: set[Demand] = set()
    progress: SearchProgress = field(default_factory=SearchProgress)  # of the first that is pending

    def advance(self, served: bool) -> None:
        self.pending.popleft()
        self.progress = SearchProgress(self.progress.served + served)


class PreemptionRounds(Struct):
    passes: deque[Pass] = field(default_factory=deque)
    work: int = 0  # since the running pods were last read
    vain_work: int = 0  # since the last rest
    _slice_began: int = 0
    _slice_ends: int = 0

    def slice(self, overhead: int) -> Iterator[Pass]:
        """Yield the pass to go on with, until the slice is over. `overhead` is what one costs."""
        self._slice_began = self.work
        self._slice_ends = self.work + WORK_PER_SLICE + 2 * overhead
        while self.passes and not self.slice_is_over:
            if self.passes[0].pending:
                yield self.passes[0]
            else:
                self.passes.popleft()
        if self.passes and not self.passes[0].pending:
            self.passes.popleft()
        else:
            self.passes.rotate(-1)

    @property
    def slice_is_over(self) -> bool:
        return self.work >= self._slice_ends

    def take_rest(self) -> float:
        """Seconds until the next slice."""
        if self.passes:
            return _BETWEEN_SLICES + (self.work - self._slice_began) / _WORK_PER_SECOND
        vain, self.vain_work = self.vain_work, 0
        return min(ROUND_EVERY + vain / _WORK_PER_SECOND, _LONGEST_REST)
