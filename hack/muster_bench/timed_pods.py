"""One namespace, in which pods are created and timed until their gates are gone."""

import asyncio
import contextlib
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Iterable

from muster.api import names
from muster.api.objects import Condition, Named, Object, View
from muster.kube.client import METADATA_ONLY, Body, Client, api_path
from muster.kube.watch import Watch
from muster_bench import manifests
from muster_bench.cluster import in_parallel
from muster_bench.errors import BenchError
from muster_bench.waiting import PATIENCE

QUEUES = [f"team-{index}" for index in range(20)]
_numbers = itertools.count()


class _Spec(View, frozen=True):
    scheduling_gates: tuple[Named, ...] = ()
    node_name: str = ""


class _Status(View, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class Seen(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def unschedulable(self) -> bool:
        return any(condition.reason == "Unschedulable" for condition in self.status.conditions)


def fresh_name() -> str:
    return f"p{next(_numbers)}"


def lone_pods(count: int) -> list[Body]:
    return [manifests.pod(fresh_name(), QUEUES[index % len(QUEUES)]) for index in range(count)]


class TimedPods:
    """A pod's time runs from before its create request until the watch shows it ungated."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.client = client
        self.namespace = namespace
        self.sent: dict[str, float] = {}
        self.lifted: dict[str, float] = {}
        self.bound: dict[str, float] = {}
        self.latest: dict[str, Seen] = {}
        self.ever_unschedulable: set[str] = set()
        self._path = api_path("v1", "pods", namespace)
        self._news = asyncio.Event()

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        watch = Watch(self.client, self._path, Seen, self._note, lambda _: None)
        task = asyncio.create_task(watch.run())
        try:
            await asyncio.wait_for(watch.listed.wait(), PATIENCE)
            yield
        finally:
            task.cancel()

    async def create(self, pod: Body) -> None:
        self.sent[pod["metadata"]["name"]] = time.perf_counter()
        if names.GATE.encode() not in await self.client.request("POST", self._path, pod):
            raise BenchError(f"a pod in {self.namespace} was created without a gate")

    async def gates(self) -> bool:
        pod = lone_pods(1)[0]
        answer = await self.client.request("POST", self._path, pod, params={"dryRun": "All"})
        return names.GATE.encode() in answer

    async def run(self, pods: Iterable[Body], clients: int) -> float:
        """Seconds from the first create to the last lift."""
        await in_parallel(clients, self.create, pods)
        return await self.wait_lifted() - min(self.sent.values())

    async def wait_lifted(self) -> float:
        try:
            async with asyncio.timeout(PATIENCE):
                while len(self.lifted) < len(self.sent):
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            waiting = len(self.sent) - len(self.lifted)
            raise BenchError(f"{waiting} pods in {self.namespace} were never lifted") from None
        return max(self.lifted.values())

    def median_ms(self) -> float:
        return 1000 * statistics.median(self.lifted[name] - at for name, at in self.sent.items())

    async def one_pod_ms(self, samples: int = 200) -> float:
        for pod in lone_pods(samples):
            await self.run([pod], 1)
            await asyncio.sleep(0.03)  # so that each finds the cluster quiet
        median = self.median_ms()
        await self.clear()
        return median

    async def clear(self) -> None:
        async def delete(name: str) -> None:
            await self.client.request("DELETE", f"{self._path}/{name}", accept=METADATA_ONLY)

        await in_parallel(16, delete, self.sent)
        for record in (self.sent, self.lifted, self.bound, self.latest):
            record.clear()

    def _note(self, pod: Seen) -> None:
        name = pod.metadata.name
        if name not in self.sent:
            return
        self.latest[name] = pod
        if not pod.spec.scheduling_gates:
            self.lifted.setdefault(name, time.perf_counter())
            self._news.set()
        if pod.spec.node_name:
            self.bound.setdefault(name, time.perf_counter())
        if pod.unschedulable:
            self.ever_unschedulable.add(name)
