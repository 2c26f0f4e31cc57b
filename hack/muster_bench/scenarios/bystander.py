"""A bystander creates a pod every second, while another namespace submits something large."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Sequence

from muster.api import names
from muster.api.duration import format_time
from muster.kube.client import Body, api_path
from muster_bench import manifests
from muster_bench.cluster import Cluster, in_parallel
from muster_bench.report import Figure
from muster_bench.scenarios.burst import CLIENTS
from muster_bench.timed_pods import TimedPods, fresh_name
from muster_bench.usage import CpuMeter
from muster_bench.waiting import until
from muster_bench.workload import Size

INPUTS = ("gang", "anti-affinity", "reclaim", "bookings")  # bookings are left behind, so last
_NODE = Size(64_000, 262_144, 2)
_WHOLE_NODE = Size(100, 128, 2)
_PLACE = Size(100, 128, 1)
_QUIET = 15.0
_AFTERMATH = 5.0


async def run(cluster: Cluster, size: int, inputs: Sequence[str]) -> AsyncIterator[list[Figure]]:
    """The figures of the quiet cluster, then those of each input as it ends."""
    await cluster.add_nodes(manifests.node(f"node-{index}", _NODE) for index in range(size))
    for name in ("bystander", "tenant"):
        await cluster.add_namespace(name, managed=True)
    bystander, tenant = TimedPods(cluster.client, "bystander"), _Tenant(cluster, size)
    pids = await cluster.muster_pids() | cluster.background_pids()
    async with bystander.watching(), tenant.timed.watching():
        await bystander.run([manifests.pod(fresh_name(), "bystander")], 1)  # warms up
        await cluster.until_operator_rests()
        quiet = await _stand_by(bystander, asyncio.sleep(_QUIET), pids)
        yield quiet
        for name in (name for name in INPUTS if name in inputs):
            slowest, *rest = await _stand_by(bystander, tenant.submit(name), pids)
            ratio = slowest.value / quiet[0].value
            yield [Figure(f"{name} against quiet", [ratio], "x", at_most=10), slowest, *rest]
            await tenant.clear()


async def _stand_by(timed: TimedPods, work: Awaitable[None], pids: dict[str, int]) -> list[Figure]:
    await timed.clear()
    meter, creates = CpuMeter(pids), list[float]()

    async def create() -> None:
        started = time.perf_counter()
        await timed.create(manifests.pod(fresh_name(), "bystander"))
        creates.append(time.perf_counter() - started)

    async with asyncio.TaskGroup() as tasks:  # a slow pod does not put off the next
        working = asyncio.ensure_future(work)
        while not working.done():
            tasks.create_task(create())
            await asyncio.wait([working], timeout=1)
    await working
    await timed.wait_lifted()
    slowest, cpu = max(timed.lifted[name] - at for name, at in timed.sent.items()), meter.read()
    return [
        Figure("  slowest pod", [1000 * slowest], "ms"),
        Figure("  median pod", [timed.median_ms()], "ms"),
        Figure("  slowest create request", [1000 * max(creates)], "ms"),
        Figure("  pods", [len(creates)]),
        *(Figure(f"  CPU, {name}", [cpu[name]], "s") for name in ("operator", "other work")),
    ]


class _Tenant:
    def __init__(self, cluster: Cluster, size: int) -> None:
        self._client, self._size = cluster.client, size
        self.timed = TimedPods(cluster.client, "tenant")

    async def submit(self, name: str) -> None:
        match name:
            case "gang":
                await self._gang(_WHOLE_NODE, repels=False)
            case "anti-affinity":
                await self._gang(manifests.SMALL, repels=True)
            case "reclaim":
                await self._reclaim()
            case "bookings":
                await self._book()
        await asyncio.sleep(_AFTERMATH)

    async def clear(self) -> None:
        path = api_path("v1", "pods", "tenant")

        async def gone() -> bool:
            return not (await self._client.delete(path, {"gracePeriodSeconds": 0}))["items"]

        await until(gone, "the tenant's pods to go")
        self.timed.sent.clear()
        await self.timed.clear()

    async def _gang(self, size: Size, repels: bool) -> None:
        name = fresh_name()
        await self._create("PodGroup", name, {"minMember": self._size})
        pods = [manifests.pod(fresh_name(), "tenant", size, name) for _ in range(self._size)]
        peers = {"matchLabels": {names.POD_GROUP_LABEL: name}}
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": peers}
        for pod in pods if repels else ():
            required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            pod["spec"]["affinity"] = {"podAntiAffinity": required}
        await self.timed.run(pods, CLIENTS)

    async def _reclaim(self) -> None:
        """Lone pods borrow a whole guarantee, and as many take it back, one victim each."""
        count = max(self._size // 2, 1)
        gpus = {manifests.GPU: str(count)}
        await self._create("Queue", "pool", {"max": gpus, "guaranteed": gpus})
        await self._create("Queue", "borrower", {"parent": "pool"})
        owner = {"parent": "pool", "guaranteed": gpus, "preemption": {"delay": "1s"}}
        await self._create("Queue", "owner", owner)
        for queue in ("borrower", "owner"):
            pods = [manifests.pod(fresh_name(), queue, _PLACE) for _ in range(count)]
            await self.timed.run(pods, CLIENTS)

    async def _book(self) -> None:
        template = {"spec": manifests.pod("", "", _PLACE)["spec"]}
        start = format_time(time.time() + 3600)
        spec = {"replicas": 1, "template": template, "startTime": start, "ttl": "1h"}
        bookings = [fresh_name() for _ in range(2 * self._size)]
        await in_parallel(CLIENTS, lambda name: self._create("Reservation", name, spec), bookings)
        await asyncio.sleep(_AFTERMATH)
        # Every booking is looked at again when the nodes change.
        await self._client.create("/api/v1/nodes", manifests.node(fresh_name(), _NODE))

    async def _create(self, kind: str, name: str, spec: Body) -> None:
        path = api_path(names.API_VERSION, f"{kind.lower()}s", "" if kind == "Queue" else "tenant")
        await self._client.create(path, manifests.resource(kind, name, spec))
