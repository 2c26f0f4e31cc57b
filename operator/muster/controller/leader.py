"""What the holder of the Lease does: watch events in, one engine, writes out."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from muster.api import objects
from muster.api.yunikorn import read_namespace_queue
from muster.controller.actions import Actions
from muster.controller.dialects.mirrors import Mirrors
from muster.controller.options import Options
from muster.controller.reports import Reports
from muster.controller.resources import Resources
from muster.engine.engine import Engine
from muster.kube.client import Client, api_path
from muster.kube.lease import Lease
from muster.kube.watch import Watch
from muster.kube.writes import WriteQueue

log = logging.getLogger(__name__)
T = TypeVar("T", bound=objects.Object)

# After a step this slow, rest as long again, so that events are taken in batches.
_SLOW_STEP = 0.005
_LONGEST_REST = 0.25


class Leader:
    def __init__(self, client: Client, lease: Lease, options: Options) -> None:
        self._client = client
        engine = self.engine = Engine(options.engine)
        self._woken = asyncio.Event()
        self.writes = WriteQueue(lambda: lease.held)
        self.reports = Reports(
            engine, client, self.writes, options.status_delay, options.status_writes_per_second
        )
        wake = self._woken.set
        self._actions = Actions(
            engine, client, self.writes, self.reports, options.placeholder_image, wake
        )
        self._resources = Resources(engine, client, self.reports, wake)
        self._dialects = options.dialects
        self._mirrors = Mirrors(client, self.writes, options.dialects, self._is_managed)
        self.admitting = False
        self.watches: list[Watch[Any]] = []
        self._follow("v1", "pods", objects.Pod, self._set_pod)
        self._follow("v1", "nodes", objects.Node, engine.set_node)
        self._follow("v1", "namespaces", objects.Object, self._set_namespace)
        self._follow("v1", "persistentvolumeclaims", objects.VolumeClaim, engine.set_volume_claim)
        self._follow("v1", "persistentvolumes", objects.PersistentVolume, engine.set_volume)
        self._follow("v1", "resourcequotas", objects.ResourceQuota, engine.set_resource_quota)
        self._follow(
            "policy/v1",
            "poddisruptionbudgets",
            objects.DisruptionBudget,
            engine.set_disruption_budget,
        )
        self._follow("v1", "limitranges", objects.LimitRange, engine.set_limit_range)
        storage, scheduling = "storage.k8s.io/v1", "scheduling.k8s.io/v1"
        self._follow(storage, "storageclasses", objects.StorageClass, engine.set_storage_class)
        self._follow(
            scheduling, "priorityclasses", objects.PriorityClass, engine.set_priority_class
        )
        self._follow(
            "node.k8s.io/v1", "runtimeclasses", objects.RuntimeClass, engine.set_runtime_class
        )

    async def run(self, stop: asyncio.Event) -> None:
        """Return once `stop` is set, which kopf's own handling of signals also amounts to."""
        async with asyncio.TaskGroup() as group:
            loops = [watch.run() for watch in self.watches]
            loops += [self.writes.run(), self._resources.run_sweeps(), self._admit()]
            loops.append(self._mirrors.run())
            tasks = [group.create_task(loop) for loop in loops]
            await self._resources.run_kopf(stop)
            for task in tasks:
                task.cancel()

    async def _admit(self) -> None:
        # A ledger built from half the facts would admit too much.
        await self._resources.listed.wait()
        for watch in self.watches:
            await watch.listed.wait()
        self._step()
        self.admitting = True
        log.info("listed %d pods; admitting", len(self.engine.world.pods))
        async with asyncio.TaskGroup() as group:
            group.create_task(self.reports.run())
            await self._step_when_woken()

    async def _step_when_woken(self) -> None:
        loop = asyncio.get_running_loop()
        alarm_at, alarm = math.inf, None
        while True:
            if self.engine.next_alarm < alarm_at or alarm_at <= time.time():
                if alarm:
                    alarm.cancel()
                alarm_at = min(self.engine.next_alarm, time.time() + 60)
                alarm = loop.call_later(alarm_at - time.time() + 0.002, self._woken.set)
            await self._woken.wait()
            spent = self._step()
            if spent > _SLOW_STEP:
                await asyncio.sleep(min(spent, _LONGEST_REST))

    def _step(self) -> float:
        started = time.monotonic()
        self._woken.clear()
        for decision in self.engine.step(time.time()):
            self._actions.carry_out(decision)
        self.reports.note_change()
        return time.monotonic() - started

    def _set_pod(self, key: str, view: objects.Pod | None) -> None:
        self.engine.set_pod(key, view)
        if view:
            self.reports.conditions.note(self.engine.world.pods[key])

    def _set_namespace(self, name: str, view: objects.Object | None) -> None:
        was_managed = self._is_managed(name)
        self.engine.set_namespace(name, view)
        managed, spec = self._is_managed(name), None
        if view and managed and "yunikorn" in self._dialects:
            spec = read_namespace_queue(view.metadata.annotations)
        self.engine.set_namespace_queue(name, spec)
        if managed and not was_managed:
            self._mirrors.review(name)

    def _is_managed(self, namespace: str) -> bool:
        return self.engine.world.namespaces[namespace].managed

    def _follow(
        self, api_version: str, plural: str, view: type[T], tell: Callable[[str, T | None], None]
    ) -> None:
        def changed(item: T) -> None:
            tell(item.metadata.key, item)
            self._woken.set()

        def deleted(key: str) -> None:
            tell(key, None)
            self._woken.set()

        path = api_path(api_version, plural)
        self.watches.append(Watch(self._client, path, view, changed, deleted))
