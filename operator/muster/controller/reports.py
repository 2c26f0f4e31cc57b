"""Tells users what is happening, within a fixed budget of writes and behind every lift."""

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from muster.api import kinds
from muster.controller.conditions import PodConditions, Report
from muster.controller.events import post_event
from muster.controller.pacing import TimedSlice
from muster.controller.statuses import Status, Statuses, resource_path
from muster.engine.engine import Engine
from muster.engine.explain.census import Census
from muster.engine.model.decisions import Notice, Ref
from muster.engine.model.round_robin import RoundRobin
from muster.engine.model.time_slice import TimeSlice
from muster.kube import pods
from muster.kube.client import ApiError, Client
from muster.kube.writes import Urgency, Write, WriteQueue

log = logging.getLogger(__name__)

_TICK = 0.1
_BURST_SECONDS = 3
# Once the budget is spent, reports wait until this much is back: in a batch, each costs less CPU.
_BATCH_SECONDS = 0.5
_MOST_EVENTS = 1000
# A survey of all statuses takes at most this share of a core, whatever the backlog.
_SURVEY_SHARE = 0.02
_SURVEY_AT_MOST_EVERY = 0.3
# In a rush of admissions, a Queue's counts are stale as soon as they are written.
_RUSH_WRITES_PER_SECOND = 20
_IN_A_RUSH_EVERY = 10.0


class Reports:
    def __init__(
        self, engine: Engine, client: Client, writes: WriteQueue, delay: float, per_second: int
    ) -> None:
        self._engine = engine
        self._client = client
        self._writes = writes
        self._per_second = per_second
        self._budget = float(per_second * _BURST_SECONDS)
        self._exhausted = False
        self._turns = itertools.count()
        self.statuses = Statuses(client)
        self.conditions = PodConditions(engine, client, delay)
        self.events: deque[Notice] = deque(maxlen=_MOST_EVENTS)
        self.queues: dict[Ref, int] = {}  # each Queue and Flavor object, and its generation
        self.census: Census | None = None
        self._outdated: dict[Ref, Callable[[], Status | None]] = {}
        self._to_write: RoundRobin[Ref] = RoundRobin()  # the same, in order
        self._changed = True
        self._survey_after = 0.0
        self._surveying: Iterator[None] | None = None
        self._began = self._spent = 0.0  # of the latest survey
        self._counted = (0.0, 0)  # when Queues last were, and the admission writes until then

    def note_change(self) -> None:
        self._changed = True
        self.conditions.note_change()

    async def run(self, catch_up: Callable[[], None]) -> None:
        """`catch_up` steps the engine if it has facts that it has not yet acted on."""
        while True:
            await asyncio.sleep(_TICK)
            catch_up()
            try:
                self.tick()
            except Exception:  # a report must never stop admission
                log.exception("cannot prepare reports")

    def tick(self, new_slice: Callable[[], TimeSlice] = TimedSlice) -> None:
        """Add one tick's worth to the budget, and spend what is due."""
        burst = self._per_second * _BURST_SECONDS
        self._budget = min(self._budget + self._per_second * _TICK, burst)
        if self._surveying or (self._changed and time.monotonic() >= self._survey_after):
            self._survey_a_slice(new_slice())
        if self._exhausted and self._budget < self._per_second * _BATCH_SECONDS:
            return
        room = max(int(min(self._budget, burst - self._writes.counts[Urgency.REPORT])), 0)
        sources = deque((self._status_reports(), self.conditions.reports(), self._event_reports()))
        sources.rotate(next(self._turns))  # with a budget of one, each still gets its turn
        for key, tenant, send in itertools.islice(_in_turn(sources), room):
            self._budget -= 1
            self._writes.submit(
                Write(key, tenant, Urgency.REPORT, send, partial(_log_refusal, key))
            )
        self._exhausted = self._budget < 1

    def _survey_a_slice(self, stretch: TimeSlice) -> None:
        started = time.monotonic()
        if self._surveying is None:
            self._surveying, self._began, self._spent = self._survey(), started, 0.0
        if not any(stretch.is_over() for _ in self._surveying):
            self._surveying = None
        self._spent += time.monotonic() - started
        self._survey_after = self._began + max(_SURVEY_AT_MOST_EVERY, self._spent / _SURVEY_SHARE)

    def _survey(self) -> Iterator[None]:
        """Yields wherever it may be broken off."""
        self._changed = queues_can_wait = self._queues_can_wait(time.monotonic())
        for group in list(self._engine.groups):
            if self._engine.awaits_review(group):
                self._changed = True
            else:
                self._compare(group.ref, partial(self._engine.status_of, group.ref))
            yield
        if not queues_can_wait:
            yield from self._survey_queues()

    def _queues_can_wait(self, now: float) -> bool:
        since, writes = self._counted
        respite = (self._writes.admission_writes - writes) / _RUSH_WRITES_PER_SECOND
        return now < since + min(respite, _IN_A_RUSH_EVERY)

    def _survey_queues(self) -> Iterator[None]:
        self._counted = (time.monotonic(), self._writes.admission_writes)
        census = self._engine.blank_census()
        yield from census.count()
        self.census = census
        for ref in list(self.queues):
            if ref in self.queues:
                self._compare(ref, partial(self._queue_status, ref, census))
            yield

    def _compare(self, ref: Ref, current: Callable[[], Status | None]) -> None:
        if (status := current()) and self.statuses.differs(ref, status):
            self._outdated[ref] = current
            self._to_write.add(ref.namespace, ref)

    def _queue_status(self, ref: Ref, census: Census) -> Status | None:
        status = (census.status if ref.kind == "Queue" else census.flavor_status)(ref.name)
        if status is None:
            return None
        generation = self.queues.get(ref, 0)
        conditions = tuple(replace(c, observed_generation=generation) for c in status.conditions)
        return replace(status, conditions=conditions)

    def _status_reports(self) -> Iterator[Report]:
        while self._outdated:
            ref = self._to_write.take()
            send = partial(self._write_status, ref, self._outdated.pop(ref))
            yield resource_path(ref), ref.namespace, send

    async def _write_status(self, ref: Ref, current: Callable[[], Status | None]) -> None:
        before = self.statuses.stored.get(ref)
        await self.statuses.write(ref, current)
        after = self.statuses.stored.get(ref)
        if not ref.namespace and before and after:
            known = {(condition.type, condition.status) for condition in before.conditions}
            for condition in after.conditions:
                if condition.message and (condition.type, condition.status) not in known:
                    self.events.append(Notice(ref, condition.reason, condition.message, True))

    def _event_reports(self) -> Iterator[Report]:
        while self.events:
            notice = self.events.popleft()
            subject = notice.subject
            yield f"event/{subject.uid}", subject.namespace, partial(self._write_event, notice)

    async def _write_event(self, notice: Notice) -> None:
        subject = notice.subject
        await post_event(
            self._client,
            kinds.BY_NAME[subject.kind].api_version,
            subject.kind,
            subject,
            reason=notice.reason,
            message=notice.message,
            warning=notice.warning,
        )


def _in_turn(remaining: deque[Iterator[Report]]) -> Iterator[Report]:
    while remaining:
        if report := next(remaining[0], None):
            remaining.rotate(-1)
            yield report
        else:
            remaining.popleft()


def _log_refusal(key: str, error: ApiError | None) -> None:
    if error and not pods.is_gone(error):
        log.warning("cannot report on %s: %s", key, error.message)
