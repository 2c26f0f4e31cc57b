"""Reopens the shut kinds that what came free might help, and shuts them again once it is gone."""

import itertools
import math

from muster.engine.asks import Kind
from muster.engine.backlog import Backlog, Level
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.shut_index import ShutIndex

# With more shut kinds than this at one level, the oldest that fit are reopened a batch at a time,
# and fair order holds within each batch.
_MANY = 1024
_BATCH = 128


class Reopening:
    """Lives for one admission pass."""

    def __init__(self, backlog: Backlog, prospects: Prospects) -> None:
        self._backlog = backlog
        self._prospects = prospects
        self._reopened: dict[Queue, list[Kind]] = {}
        self._swept: set[Queue] = set()
        self._resume_at: dict[Queue, int] = {}

    @property
    def unfinished(self) -> bool:
        return bool(self._resume_at)

    def reopen(self, stirred: set[Queue]) -> None:
        self._reopened.clear()
        self._swept.clear()
        starts, self._resume_at = dict.fromkeys(stirred, 0) | self._resume_at, {}
        for queue, start in starts.items():
            if (level := self._backlog.levels.get(queue)) and level.shut:
                many = len(level.shut) > _MANY
                level.index = level.index if many else None
                candidates = self._batch(level, start) if many else level.shut
                kinds = self._prospects.worth_trying(candidates, queue)
                self._reopened[queue] = kinds
                for kind in kinds:
                    level.reopen(kind)
        self._prospects.pods_moved &= self.unfinished

    def note_grant(self) -> None:
        self._swept.clear()

    def sweep(self, queue: Queue) -> None:
        """What was freed is probably used up, so shut the other reopened kinds without a try."""
        if queue in self._swept or not self._reopened.get(queue):
            return
        self._swept.add(queue)
        self._prospects.refresh()
        level = self._backlog.levels[queue]
        still_open = [kind for kind in self._reopened[queue] if kind in level.open]
        worth = set(self._prospects.worth_trying(still_open, queue))
        for kind in still_open:
            if not (kind in worth or kind.demand.social or kind.terms.repelled_by):
                level.close(kind)
        self._reopened[queue] = [kind for kind in still_open if kind in level.open]

    def _batch(self, level: Level, start: int) -> set[Kind]:
        if level.index is None or (not start and len(level.index) > 4 * len(level.shut)):
            level.index, start = ShutIndex(level.shut), 0
        queue = level.queue
        fitting = level.index.within(lambda name: self._prospects.most(name, queue), start)
        batch = list(itertools.islice(fitting, _BATCH))
        if len(batch) == _BATCH:
            self._resume_at[queue] = batch[-1][0] + 1
        if not start:  # room may have to gather for the oldest, though they do not fit
            batch += itertools.islice(level.index.within(lambda _: math.inf, 0), _BATCH)
        return {kind for _, kind in batch}
