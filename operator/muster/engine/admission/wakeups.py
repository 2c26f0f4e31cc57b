"""Wakes the parked profiles that what came free might help, and parks them once it is gone."""

import itertools
import math

from msgspec import Struct

from muster.engine.admission.flavor_choice import InEachFlavor
from muster.engine.admission.gather import GatheringPolicy
from muster.engine.admission.prospects import Prospects
from muster.engine.model.ask import Profile
from muster.engine.model.causes import Cause
from muster.engine.model.queues import Queue
from muster.engine.waiting.backlog import Backlog, Level
from muster.engine.waiting.parked_index import ParkedIndex

# With more parked profiles than this at one level, the oldest that fit are woken a batch at a
# time, and fair order holds within each batch.
_MANY = 1024
_BATCH = 128


class Wakeups(Struct):
    """Lives for one admission pass."""

    backlog: Backlog
    policy: GatheringPolicy
    prospects: Prospects
    unfinished: dict[Queue, int] = {}  # where each level's next batch begins
    _woken: dict[Queue, list[Profile]] = {}
    _swept: set[Queue] = set()

    def wake(self, freed: set[Queue]) -> None:
        self._woken, self._swept = {}, set()
        starts, self.unfinished = dict.fromkeys(freed, 0) | self.unfinished, {}
        for queue, start in starts.items():
            if (level := self.backlog.levels.get(queue)) and level.watchers:
                self._wake_watchers(level)
            if level and level.parked:
                many = len(level.parked) > _MANY
                level.index = level.index if many else None
                parked = self._batch(level, start) if many else level.parked
                woken = self.prospects.worth_trying(parked, queue, self.policy.out_of_reach())
                self._woken[queue] = woken
                for profile in woken:
                    level.wake(profile)
        self.prospects.pods_moved &= bool(self.unfinished)

    def note_grant(self) -> None:
        self._swept.clear()

    def park(self, profile: Profile, cause: Cause) -> None:
        """What was freed is probably used up, so others that were woken go too, without a try."""
        queue = cause.level or self.backlog.root.queue
        level = self.backlog.levels[queue]
        level.park(profile)
        if isinstance(cause, InEachFlavor):
            self._watch(profile, level, cause)
        if queue in self._swept or not self._woken.get(queue):
            return
        self._swept.add(queue)
        self.prospects.refresh()
        still_open = [other for other in self._woken[queue] if other in level.open]
        worth = set(self.prospects.worth_trying(still_open, queue, self.policy.out_of_reach()))
        for other in still_open:
            if not (other in worth or other.inter_pod):
                level.park(other)
        self._woken[queue] = [other for other in still_open if other in level.open]

    def _watch(self, profile: Profile, parked_at: Level, cause: InEachFlavor) -> None:
        failed: dict[Level, list[Profile]] = {}
        for variant, queue in cause.waits:
            level = self.backlog.levels[queue] if queue else self.backlog.root
            failed.setdefault(level, []).append(variant)
        if parked_at is self.backlog.root:
            profile.variants = tuple(failed[parked_at])
        for level in failed.keys() - {parked_at}:
            level.watchers[parked_at, profile] = failed[level]

    def _wake_watchers(self, level: Level) -> None:
        out_of_reach = self.policy.out_of_reach()
        for (parked_at, profile), variants in list(level.watchers.items()):
            parked = profile in parked_at.parked
            if not parked or self.prospects.worth_trying(variants, level.queue, out_of_reach):
                del level.watchers[parked_at, profile]
                if parked:
                    parked_at.wake(profile)

    def _batch(self, level: Level, start: int) -> set[Profile]:
        if level.index is None or (not start and len(level.index) > 4 * len(level.parked)):
            level.index, start = ParkedIndex(level.parked), 0
        fitting = level.index.within(lambda name: self.prospects.most(name, level.queue), start)
        batch = list(itertools.islice(fitting, _BATCH))
        if len(batch) == _BATCH:
            self.unfinished[level.queue] = batch[-1][0] + 1
        if not start:  # room may have to gather for the oldest, though they do not fit
            batch += itertools.islice(level.index.within(lambda _: math.inf, 0), _BATCH)
        return {profile for _, profile in batch}
