"""A bystander creates a pod every second, while another namespace submits something large."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from functools import partial

from muster.api import names
from muster.api.duration import format_time
from muster.kube.client import ApiError, Body, api_path
from muster.kube.pods import is_gone
from muster_bench import manifests
from muster_bench.cluster import AT_REST_AFTER, Cluster, in_parallel
from muster_bench.report import Figure
from muster_bench.scenarios.burst import CLIENTS
from muster_bench.timed_pods import TimedPods, fresh_name
from muster_bench.usage import CpuMeter
from muster_bench.waiting import until
from muster_bench.workload import Size
from muster_sandbox.names import SYSTEM_NODE

# Bookings are left behind, so they go last.
INPUTS = ("gang", "anti-affinity", "reclaim", "gang-reclaim", "backlog", "reservation", "bookings")
_NODE = Size(64_000, 262_144, 2)
_WHOLE_NODE = Size(100, 128, 2)
_PLACE = Size(100, 128, 1)
_METERED = ("operator", "kube-apiserver", "other work")  # the last includes kube-scheduler
_QUIET = 15.0
_AFTERMATH = 5
_PODS = api_path("v1", "pods", "tenant")


async def run(cluster: Cluster, size: int, inputs: Sequence[str]) -> AsyncIterator[list[Figure]]:
    """The figures of the quiet cluster, then those of each input as it ends."""
    await cluster.add_nodes(manifests.node(f"node-{index}", _NODE) for index in range(size))
    await until(partial(_nodes_are_ready, cluster), "the nodes to be ready")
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


async def _nodes_are_ready(cluster: Cluster) -> bool:
    """The cluster is not quiet until each new node has lost its taint."""
    await asyncio.sleep(AT_REST_AFTER)
    nodes = (await cluster.client.get("/api/v1/nodes"))["items"]
    return not any(n["spec"].get("taints") for n in nodes if n["metadata"]["name"] != SYSTEM_NODE)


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
        *(Figure(f"  CPU, {name}", [cpu[name]], "s") for name in _METERED),
    ]


class _Tenant:
    def __init__(self, cluster: Cluster, size: int) -> None:
        self._client, self._size, self._half = cluster.client, size, max(size // 2, 1)
        self.timed = TimedPods(cluster.client, "tenant")

    async def submit(self, name: str) -> None:
        match name:
            case "gang":
                await self.timed.run(await self._gang("tenant", self._size, _WHOLE_NODE), CLIENTS)
            case "anti-affinity":
                members = await self._gang("tenant", self._size, manifests.SMALL)
                await self.timed.run(map(_apart, members), CLIENTS)
            case "reclaim":
                await self.timed.run(_lone(await self._lend(), self._half), CLIENTS)
            case "gang-reclaim":
                members = await self._gang(await self._lend(), self._half, _PLACE)
                await self.timed.run(members, CLIENTS)
            case "backlog":
                await self._wait_in_line()
            case "reservation":
                await self._reserve()
            case "bookings":
                await self._book()
        await asyncio.sleep(_AFTERMATH)

    async def clear(self) -> None:
        async def delete(pod: Body) -> None:
            try:
                path = f"{_PODS}/{pod['metadata']['name']}"
                await self._client.delete(path, {"gracePeriodSeconds": 0})
            except ApiError as error:
                if not is_gone(error):
                    raise

        async def gone() -> bool:
            pods = (await self._client.get(_PODS))["items"]
            await in_parallel(CLIENTS, delete, pods)
            return not pods

        await until(gone, "the tenant's pods to go")
        self.timed.sent.clear()
        await self.timed.clear()

    async def _gang(self, queue: str, count: int, size: Size) -> list[Body]:
        name = await self._create("PodGroup", {"minMember": count, "queue": queue})
        return [manifests.pod(fresh_name(), queue, size, name) for _ in range(count)]

    async def _lend(self) -> str:
        """A queue whose whole guarantee lone pods have borrowed."""
        gpus = {manifests.GPU: str(self._half)}
        pool = await self._create("Queue", {"max": gpus, "guaranteed": gpus})
        borrower = await self._create("Queue", {"parent": pool})
        await self.timed.run(_lone(borrower, self._half), CLIENTS)
        owner = {"parent": pool, "guaranteed": gpus, "preemption": {"delay": "1s"}}
        return await self._create("Queue", owner)

    async def _wait_in_line(self) -> None:
        """Pods of many shapes and durations wait, and each end changes their estimates."""
        queue = await self._create("Queue", {"max": {manifests.GPU: str(_AFTERMATH)}})
        pods = [
            manifests.pod(fresh_name(), queue, Size(100, 128 + index, 1))
            for index in range(_AFTERMATH + self._size)
        ]
        for index, pod in enumerate(pods):
            pod["spec"]["activeDeadlineSeconds"] = 3600 + index
        await self.timed.run(pods[:_AFTERMATH], CLIENTS)
        await in_parallel(CLIENTS, self.timed.create, pods[_AFTERMATH:])
        for pod in pods[:_AFTERMATH]:
            await self._client.delete(f"{_PODS}/{pod['metadata']['name']}")
            await asyncio.sleep(1)

    async def _reserve(self) -> None:
        name = await self._create("Reservation", _places(self._half))
        path = f"{_path('Reservation')}/{name}"

        async def held() -> bool:
            status = (await self._client.get(path)).get("status", {})
            return bool(status.get("reserved") == self._half)

        await until(held, "the Reservation's places")
        await self._client.delete(path)

    async def _book(self) -> None:
        spec = _places(1) | {"startTime": format_time(time.time() + 3600)}
        await in_parallel(CLIENTS, partial(self._create, "Reservation"), [spec] * 2 * self._size)
        await asyncio.sleep(_AFTERMATH)
        # Every booking is looked at again when the nodes change.
        await self._client.create("/api/v1/nodes", manifests.node(fresh_name(), _NODE))

    async def _create(self, kind: str, spec: Body) -> str:
        name = fresh_name()
        await self._client.create(_path(kind), manifests.resource(kind, name, spec))
        return name


def _path(kind: str) -> str:
    return api_path(names.API_VERSION, f"{kind.lower()}s", "" if kind == "Queue" else "tenant")


def _lone(queue: str, count: int) -> list[Body]:
    return [manifests.pod(fresh_name(), queue, _PLACE) for _ in range(count)]


def _places(count: int) -> Body:
    template = {"spec": manifests.pod("", "", _PLACE)["spec"]}
    return {"replicas": count, "template": template, "ttl": "1h"}


def _apart(member: Body) -> Body:
    peers = {"matchLabels": member["metadata"]["labels"]}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": peers}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return member | {"spec": member["spec"] | {"affinity": {"podAntiAffinity": required}}}
