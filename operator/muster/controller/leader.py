"""What the holder of the Lease does: watch events in, one engine, writes out."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from prometheus_client import REGISTRY

from muster.api import kinds, objects
from muster.api.yunikorn import read_namespace_queue
from muster.controller import metrics
from muster.controller.actions import Actions
from muster.controller.dialects.mirrors import Mirrors
from muster.controller.options import Options
from muster.controller.pacing import BETWEEN_SLICES, TimedSlice, rest_after
from muster.controller.quota_line import QuotaWrites
from muster.controller.reports import Reports
from muster.controller.resources import Resources
from muster.controller.trials import Trials
from muster.controller.usage_records import UsageRecords
from muster.engine.engine import Engine
from muster.engine.model.time_slice import TimeSlice
from muster.kube.client import Client, api_path
from muster.kube.lease import Lease
from muster.kube.watch import Watch
from muster.kube.writes import WriteQueue

log = logging.getLogger(__name__)

_FILE_EVERY = 0.01
_LONGEST_SILENCE = 180.0
_STEP_AT_LEAST_EVERY = 60.0
_ALARM_MARGIN = 0.002


class Leader:
    def __init__(self, client: Client, lease: Lease, options: Options) -> None:
        self._client = client
        engine = self.engine = Engine(options.engine)
        self._woken = asyncio.Event()
        self._news = True  # more has happened since the last step than echoes of our reports
        self.writes = WriteQueue(lambda: lease.held, options.concurrent_writes)
        self.reports = Reports(
            engine, client, self.writes, options.status_delay, options.status_writes_per_second
        )
        wake = self._wake
        pause = options.pause
        trials = Trials(engine, client, pause, self.reports.events.append, wake)
        self._actions = Actions(engine, client, self.writes, self.reports, trials, pause, wake)
        self._resources = Resources(engine, client, self.reports, trials, wake)
        self._quota_writes = QuotaWrites(engine, client, self.writes, self.reports)
        self._usage = UsageRecords(engine, client, options.namespace, lambda: lease.held)
        self._dialects = options.dialects
        self._mirrors = Mirrors(client, self.writes, options.dialects, self._is_managed)
        self._recount_interval = options.recount_interval
        self._stepped_at = 0.0
        self.admitting = False
        self.watches: list[Watch[Any]] = [
            Watch(client, api_path("v1", "pods"), objects.Pod, self._set_pod, self._forget_pod)
        ]
        self.watches.append(self._quota_writes.watch)
        self._follow(kinds.NAMESPACE, self._set_namespace)
        for kind in (*kinds.SURROUNDINGS, *kinds.OWNERS, *kinds.DEVICES):
            self._follow(kind, partial(engine.tell, kind))

    async def run(self, stop: asyncio.Event) -> None:
        """Return once `stop` is set, which kopf's own handling of signals also amounts to."""
        async with asyncio.TaskGroup() as group:
            loops = [watch.run() for watch in self.watches]
            loops += [self.writes.run(), self._resources.run_sweeps(), self._admit()]
            loops.append(self._mirrors.run())
            tasks = [group.create_task(loop) for loop in loops]

            def cancel() -> None:
                for task in tasks:
                    task.cancel()

            try:
                await self._resources.run_kopf(stop, cancel)
            finally:
                cancel()

    def problem(self) -> str | None:
        """Say why a restart would help, if it would."""
        if not self.admitting:
            return None
        if time.monotonic() - self._stepped_at > _LONGEST_SILENCE:
            return "the engine's loop has stopped"
        silent = next((watch for watch in self.watches if watch.silence > _LONGEST_SILENCE), None)
        return f"no answer to the watch of {silent.path}" if silent else None

    async def _admit(self) -> None:
        gc.disable()  # all that is listed stays, so collecting meanwhile only costs time
        # A ledger built from half the facts would admit too much.
        await self._usage.recall()
        await self._resources.listed.wait()
        pods, *others = self.watches
        for watch in others:
            await watch.listed.wait()
        while not pods.listed.is_set():
            # This fills the time in which the API server prepares the next page.
            self.engine.file_early(time.time())
            await asyncio.sleep(_FILE_EVERY)
        self._step(TimeSlice)  # every booking must be known before anything is admitted
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)  # most garbage goes by reference count, so look rarely
        gc.enable()
        self.admitting = True
        metrics.LEADER.set(1)
        REGISTRY.register(metrics.QueueCollector(self.engine, self.reports))
        REGISTRY.register(metrics.UsageCollector(self.engine))
        REGISTRY.register(metrics.WriteCollector(self._client, self.writes))
        log.info("listed %d pods; admitting", len(self.engine.pods))
        async with asyncio.TaskGroup() as group:
            group.create_task(self.reports.run(self._catch_up))
            group.create_task(self._recount())
            group.create_task(self._usage.run(self._step_now))
            group.create_task(self._quota_writes.run(self._catch_up, self._wake))
            await self._step_when_woken()

    async def _step_when_woken(self) -> None:
        loop = asyncio.get_running_loop()
        alarm_at, alarm = math.inf, None  # by the loop's clock, which never jumps
        while True:
            wait = min(self.engine.next_alarm - time.time(), _STEP_AT_LEAST_EVERY) + _ALARM_MARGIN
            if not 0 < alarm_at - _ALARM_MARGIN - loop.time() <= wait:  # it has rung, or is late
                if alarm:
                    alarm.cancel()
                alarm_at = loop.time() + wait
                alarm = loop.call_at(alarm_at, self._wake)
            await self._woken.wait()
            spent = self._step()
            await asyncio.sleep(BETWEEN_SLICES if self.engine.is_unfinished else rest_after(spent))

    async def _recount(self) -> None:
        """Check what the watches know against the cluster, and the totals against the pods."""
        while True:
            await asyncio.sleep(self._recount_interval)
            lag = min(self._recount_interval, 10.0)
            checks = await asyncio.gather(
                *(w.verify(lag) for w in self.watches), return_exceptions=True
            )
            for watch, drift in zip(self.watches, checks, strict=True):
                if isinstance(drift, BaseException):
                    log.warning("cannot recount %s: %s", watch.path, drift)
                    continue
                metrics.DRIFT.labels(watch.path.rpartition("/")[2]).inc(drift)
                if drift:
                    log.warning("recount: %d objects in %s were out of date", drift, watch.path)
            self._step()
            totals = self.engine.recount()
            for line in totals:
                log.warning("recount: %s", line)
            metrics.DRIFT.labels("ledger").inc(len(totals))
            metrics.RECOUNTS.inc()
            self._wake()

    def _catch_up(self) -> None:
        if self._woken.is_set():
            self._step()
            self._woken.set()  # the loop must still set its alarm

    def _step_now(self) -> None:
        self._wake()
        self._catch_up()

    def _step(self, new_slice: Callable[[], TimeSlice] = TimedSlice) -> float:
        started = self._stepped_at = time.monotonic()
        self._woken.clear()
        for decision in self.engine.step(time.time(), new_slice):
            self._actions.carry_out(decision)
            self._news = True
        if self._news:
            self._news = False
            self.reports.note_change()
        if self.engine.is_unfinished:
            self._wake()
        return time.monotonic() - started

    def _wake(self) -> None:
        self._news = True
        self._woken.set()

    def _set_pod(self, view: objects.Pod) -> None:
        key, conditions = view.metadata.key, self.reports.conditions
        self.engine.tell(kinds.POD, key, view)
        if pod := self.engine.pods.get(key):  # unless it is a fence
            conditions.note(pod, view)
            self._news |= not conditions.is_echo(pod)
        self._woken.set()

    def _forget_pod(self, key: str) -> None:
        self.engine.tell(kinds.POD, key, None)
        self.reports.conditions.forget(key)
        self._wake()

    def _set_namespace(self, name: str, view: objects.Object | None) -> None:
        was_managed = self._is_managed(name)
        self.engine.tell(kinds.NAMESPACE, name, view)
        managed, spec = self._is_managed(name), None
        if view and managed and "yunikorn" in self._dialects:
            spec = read_namespace_queue(view.metadata.annotations)
        self.engine.set_namespace_queue(name, spec)
        if managed and not was_managed:
            self._mirrors.review(name)

    def _is_managed(self, namespace: str) -> bool:
        return self.engine.namespaces[namespace].managed

    def _follow(self, kind: kinds.Kind, tell: Callable[[str, objects.Object | None], None]) -> None:
        def changed(item: objects.Object) -> None:
            tell(item.metadata.key, item)
            self._wake()

        def deleted(key: str) -> None:
            tell(key, None)
            self._wake()

        path = api_path(kind.api_version, kind.plural)
        self.watches.append(
            Watch(self._client, path, kind.view, changed, deleted, optional=kind in kinds.DEVICES)
        )
