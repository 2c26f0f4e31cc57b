"""Sends writes concurrently, but in order for each object, and retries what may yet succeed."""

import asyncio
import heapq
import itertools
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum

from muster.kube.client import ApiError

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 10.0


class Urgency(IntEnum):
    FINISH = 0  # the rest of a gang that has begun to start
    ADMIT = 1
    REPORT = 2


def is_transient(error: ApiError) -> bool:
    return error.transient


@dataclass(slots=True)
class Write:
    key: str  # writes with one key go out one after the other
    tenant: str  # tenants take turns, so that one's flood does not delay another
    urgency: Urgency
    send: Callable[[], Awaitable[object]]
    done: Callable[[ApiError | None], object]
    should_retry: Callable[[ApiError], bool] = is_transient
    failures: int = 0


class WriteQueue:
    def __init__(self, may_write: Callable[[], bool], concurrency: int) -> None:
        self._may_write = may_write
        self._concurrency = concurrency
        self._pending: dict[str, deque[Write]] = {}
        self._busy: set[str] = set()
        self._ready: list[tuple[int, int, int, str]] = []
        self._available = asyncio.Semaphore(0)
        self._tickets = itertools.count()
        self._round = 0
        self._rounds: dict[tuple[str, Urgency], int] = {}
        self.counts = dict.fromkeys(Urgency, 0)  # not yet done
        self.admission_writes = 0  # ever submitted

    def submit(self, write: Write) -> None:
        self.counts[write.urgency] += 1
        self.admission_writes += write.urgency is not Urgency.REPORT
        self._pending.setdefault(write.key, deque()).append(write)
        self._offer(write.key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(self._concurrency):
                workers.create_task(self._work())

    def _offer(self, key: str) -> None:
        if key in self._busy or key not in self._pending:
            return
        writes = self._pending[key]
        lane = (writes[0].tenant, min(write.urgency for write in writes))
        turn = self._rounds[lane] = max(self._rounds.get(lane, 0), self._round) + 1
        heapq.heappush(self._ready, (lane[1], turn, next(self._tickets), key))
        self._available.release()

    async def _work(self) -> None:
        while True:
            await self._available.acquire()
            _, self._round, _, key = heapq.heappop(self._ready)
            if not self._ready:
                self._rounds.clear()
            if key in self._pending and key not in self._busy:
                self._busy.add(key)
                await self._send(self._pending[key][0])

    async def _send(self, write: Write) -> None:
        refusal = None
        try:
            if not self._may_write():
                self._free_later(write.key, _LONGEST_PAUSE)
                return
            await write.send()
        except ApiError as error:
            if write.should_retry(error):
                pause = min(_FIRST_PAUSE * 2 ** min(write.failures, 10), _LONGEST_PAUSE)
                write.failures += 1
                log.warning("writing %s, attempt %d: %s", write.key, write.failures, error.message)
                self._free_later(write.key, max(pause * random.uniform(0.5, 1), error.retry_after))
                return
            refusal = error
        except Exception as error:  # one bad object must not stop the rest
            log.exception("cannot write %s", write.key)
            refusal = ApiError(400, f"internal error: {error!r}")
        self.counts[write.urgency] -= 1
        self._pending[write.key].popleft()
        if not self._pending[write.key]:
            del self._pending[write.key]
        self._free(write.key)
        write.done(refusal)

    def _free_later(self, key: str, pause: float) -> None:
        asyncio.get_running_loop().call_later(pause, self._free, key)

    def _free(self, key: str) -> None:
        self._busy.discard(key)
        self._offer(key)
