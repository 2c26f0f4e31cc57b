"""When the operator rests between steps, so that it takes events in batches.

In a nap the whole loop stops, on purpose. Waking for each event and each answer finds the
processor's caches cold every time, which doubles the cost of a pod.
"""

import asyncio
import time
from collections.abc import Callable

from muster.kube.writes import Urgency, WriteQueue

# A step that reads a whole gang costs the same for one event as for ten. So rest after it: several
# times as long while that goes unnoticed, and otherwise as long again.
_QUICK_STEP = 0.0005
_TIMES_AS_LONG = 8
_UNNOTICED = 0.02
_LONGEST_REST = 0.25
# A flood is this many admission writes a second, for a whole window.
_FLOOD = 60
_WINDOW = 0.5
# With fewer unanswered, a client may be waiting for each lift before it creates the next pod.
_SIDE_BY_SIDE = 3
_LONGEST_NAP = 0.08
_SHORTEST_NAP = 0.01  # an API server that asks for less is not what limits the rate
_TURNS_TO_CROSS_THE_LOOP = 4  # from a task, through HTTP and TLS, to a socket; or back


class Pacer:
    def __init__(
        self,
        writes: WriteQueue,
        clock: Callable[[], float] = time.monotonic,
        stop_for: Callable[[float], object] = time.sleep,
    ) -> None:
        self._writes = writes
        self._clock = clock
        self._stop_for = stop_for
        self._window = (0.0, 0)  # when it began, and the admission writes until then
        self._flooded = False

    async def rest(self, spent: float, launching: bool) -> None:
        """Call after a step that took `spent` seconds. `launching`: a launch needs another."""
        self._watch_for_flood()
        counts = self._writes.counts
        if spent < _LONGEST_NAP and counts[Urgency.ADMIT] + counts[Urgency.FINISH] >= _SIDE_BY_SIDE:
            await _let_the_loop_turn()
            if nap := self._nap_in_a_flood(launching) or self._nap_behind_writes():
                self._stop_for(nap)
                await _let_the_loop_turn()
                return
        if spent > _QUICK_STEP:
            unnoticed = min(_TIMES_AS_LONG * spent, _UNNOTICED)
            await asyncio.sleep(max(unnoticed, min(spent, _LONGEST_REST)))

    def _watch_for_flood(self) -> None:
        now, written = self._clock(), self._writes.admission_writes
        since, before = self._window
        if now >= since + _WINDOW:
            self._flooded = written - before >= _FLOOD * (now - since)
            self._window = (now, written)

    def _nap_in_a_flood(self, launching: bool) -> float:
        """Only if it delays no gang and no write that is ready to go."""
        writes = self._writes
        harmless = (
            not (launching or writes.counts[Urgency.FINISH])
            and writes.in_flight[Urgency.ADMIT] >= _SIDE_BY_SIDE
            and writes.counts[Urgency.ADMIT] <= writes.concurrency
        )
        return _LONGEST_NAP if self._flooded and harmless else 0

    def _nap_behind_writes(self) -> float:
        """Half the time that the API server needs for the writes it has, so it stays busy."""
        writes = self._writes
        backlog = writes.answer_time * sum(writes.in_flight.values()) / writes.concurrency
        nap = min(backlog / 2, _LONGEST_NAP)
        return nap if nap >= _SHORTEST_NAP else 0


async def _let_the_loop_turn() -> None:
    for _ in range(_TURNS_TO_CROSS_THE_LOOP):
        await asyncio.sleep(0)
