"""Sends writes concurrently, but in order for each object, and retries what may yet succeed."""

import asyncio
import itertools
import logging
import math
import random
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum

from muster.kube.client import ApiError

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 10.0
# Every request in flight slows the API server for all. So for this many seconds after another
# tenant's admission write, a tenant has only this many.
_SHARED_FOR = 10.0
_SHARE = 16


class Urgency(IntEnum):
    FINISH = 0  # the rest of a gang that has begun to start; first among its tenant's writes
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
    """Tenants take turns. Gangs' lifts have every other turn, and reports those that are left."""

    def __init__(
        self,
        may_write: Callable[[], bool],
        concurrency: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._may_write = may_write
        self._concurrency = concurrency
        self._clock = clock
        self._pending: dict[str, deque[Write]] = {}
        self._busy: set[str] = set()
        # The tenants in turn, each with the keys that it has ready.
        self._ready = {urgency: OrderedDict[str, deque[str]]() for urgency in Urgency}
        self._preference = [Urgency.FINISH, Urgency.ADMIT]
        self._in_flight: Counter[str] = Counter()
        self._news = asyncio.Event()
        self._latest = ("", -math.inf)  # the last admission write's tenant and time
        self._previous = -math.inf  # the time of the last of any other tenant
        self.counts = dict.fromkeys(Urgency, 0)  # not yet done
        self.admission_writes = 0  # ever submitted

    def submit(self, write: Write) -> None:
        self.counts[write.urgency] += 1
        if write.urgency is not Urgency.REPORT:
            self.admission_writes += 1
            if write.tenant != self._latest[0]:
                self._previous = self._latest[1]
            self._latest = (write.tenant, self._clock())
        self._pending.setdefault(write.key, deque()).append(write)
        self._offer(write.key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as sends:
            while True:
                await self._news.wait()
                self._news.clear()
                free = self._concurrency - self._in_flight.total()
                for write in itertools.islice(iter(self._take_next, None), free):
                    sends.create_task(self._fly(write))

    def _offer(self, key: str) -> None:
        if key in self._busy or key not in self._pending:
            return
        writes = self._pending[key]
        urgency = min(write.urgency for write in writes)
        self._ready[urgency].setdefault(writes[0].tenant, deque()).append(key)
        self._news.set()

    def _take_next(self) -> Write | None:
        while turn := self._whose_turn():
            urgency, tenant = turn
            tenants = self._ready[urgency]
            key = tenants[tenant].popleft()
            tenants.move_to_end(tenant)
            if not tenants[tenant]:
                del tenants[tenant]
            if key in self._pending and key not in self._busy:  # it may have been offered twice
                if urgency is self._preference[0]:
                    self._preference.reverse()
                self._busy.add(key)
                write = self._pending[key][0]
                self._in_flight[write.tenant] += 1
                return write
        return None

    def _whose_turn(self) -> tuple[Urgency, str] | None:
        finishing = self._ready[Urgency.FINISH]
        for urgency in (*self._preference, Urgency.REPORT):
            for tenant in self._ready[urgency]:
                behind_own_gang = urgency is not Urgency.FINISH and tenant in finishing
                if not behind_own_gang and self._has_room(tenant):
                    return urgency, tenant
        return None

    def _has_room(self, tenant: str) -> bool:
        """Even a tenant that is alone leaves some slots for the next to come."""
        most = self._concurrency - self._concurrency // 8
        others_at = self._previous if tenant == self._latest[0] else self._latest[1]
        shared = self._clock() < others_at + _SHARED_FOR
        return self._in_flight[tenant] < (min(most, _SHARE) if shared else most)

    async def _fly(self, write: Write) -> None:
        await self._send(write)
        self._in_flight[write.tenant] -= 1
        if not self._in_flight[write.tenant]:
            del self._in_flight[write.tenant]
        self._news.set()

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
