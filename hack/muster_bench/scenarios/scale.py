"""A large cluster with a backlog that is out of quota."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator

import msgspec

from muster.api import names
from muster.api.objects import View
from muster.engine.model.settings import QueuePolicy
from muster.kube.client import METADATA_ONLY, Body, Client, api_path
from muster.kube.watch import PAGE
from muster_bench import manifests
from muster_bench.arena import NODES, Arena
from muster_bench.cluster import Cluster, in_parallel
from muster_bench.report import Figure, ratios
from muster_bench.timed_pods import QUEUES, fresh_name, lone_pods
from muster_bench.usage import cpu_seconds, peak_mib
from muster_bench.workload import Size

_BACKLOG = api_path("v1", "pods", "backlog")
_UNMANAGED = api_path("v1", "pods", "floor")
_CHANGE_EVERY = 0.2
_QUEUES = 10
_SHAPES = 200
_SETTLE = 10.0  # keeps a new leader's start-up out of the CPU figures
_OVERTAKE_FOR = QueuePolicy().overtake_for
_STATUS_BUDGET = 20  # the chart's operator.statusWritesPerSecond
_STATUS_BURST = 3 * _STATUS_BUDGET


class _Cursor(View, frozen=True):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(View, frozen=True):
    metadata: _Cursor


async def run(arena: Arena, nodes: int, pods: int, idle_for: float) -> list[Figure]:
    cluster, timed, runs = arena.cluster, arena.timed, range(arena.runs)
    empty = [await timed.one_pod_ms() for _ in runs]
    peaks, lists, restarts, restart_cpu = [], [], [], []
    await cluster.stop("operator")
    oldest, newest = await _fill(cluster, nodes, pods)
    for _ in runs:
        await cluster.stop("operator")
        async with _a_pod_changing(cluster.client):
            await cluster.collect_garbage()
            lists.append(await _bare_list(cluster.client))
            await timed.create(lone_pods(1)[0])
            await cluster.collect_garbage()
            await cluster.start("operator")
            began = time.perf_counter()
            restarts.append(await timed.wait_lifted() - began)
        operator = (await cluster.muster_pids())["operator"]
        restart_cpu.append(cpu_seconds(operator))
        peaks.append(peak_mib(operator))
        await timed.clear()

    await asyncio.sleep(max(_SETTLE, oldest + _OVERTAKE_FOR - time.perf_counter()))
    ageing = await _cpu_percent(operator, max(newest + _OVERTAKE_FOR - time.perf_counter(), 1))
    began, writes = time.perf_counter(), await cluster.operator_writes()
    idle = await _cpu_percent(operator, idle_for)
    writes = await cluster.operator_writes() - writes
    window = time.perf_counter() - began
    loaded = [await timed.one_pod_ms() for _ in runs]
    peaks.append(peak_mib(operator))
    budget = _STATUS_BUDGET + _STATUS_BURST / window
    return [
        Figure("one pod against an empty cluster", ratios(loaded, empty), "x", at_most=2),
        Figure("  with the backlog", loaded, "ms"),
        Figure("  empty", empty, "ms"),
        Figure("operator's peak memory", [max(peaks)], "MiB", at_most=500),
        Figure("operator's idle CPU", [idle], "% of a core", at_most=5),
        Figure("  while the backlog turns overdue", [ageing], "% of a core"),
        Figure("status writes", [writes / window], "/s", at_most=budget),
        Figure("restart against a bare list", ratios(restarts, lists), "x", at_most=2),
        Figure("  process start to first lift", restarts, "s"),
        Figure("  the operator's CPU until then", restart_cpu, "s"),
        Figure("  bare list", lists, "s"),
    ]


async def _cpu_percent(pid: int, seconds: float) -> float:
    before = cpu_seconds(pid)
    await asyncio.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


async def _fill(cluster: Cluster, nodes: int, pods: int) -> tuple[float, float]:
    """Return when the first pod was created, and the last.

    The pods bring what the webhook would add, which spares the API server a call for each.
    """
    await cluster.add_nodes(manifests.node(f"node-{index}") for index in range(NODES, nodes))
    await cluster.add_namespace("backlog", managed=False)
    for index in range(_QUEUES):
        await cluster.add_queue(f"full-{index}", {"cpu": "1"})

    def pod(index: int) -> Body:
        size = Size(1000, 512 + index // _QUEUES % _SHAPES)
        name = fresh_name()
        body = manifests.pod(name, f"full-{index % _QUEUES}", size)
        body["spec"]["schedulingGates"] = [{"name": names.GATE}]
        marks = {names.APPLICATION_LABEL: name, names.STATE_AWARE_LABEL: "false"}
        body["metadata"]["labels"] |= marks
        return body

    async def create(index: int) -> None:
        await cluster.client.request("POST", _BACKLOG, pod(index), accept=METADATA_ONLY)

    began = time.perf_counter()
    # The first pod of each queue takes all of its quota.
    await in_parallel(16, create, range(pods + _QUEUES))
    managed = {"metadata": {"labels": {names.MANAGED_LABEL: "true"}}}
    await cluster.client.patch("/api/v1/namespaces/backlog", managed)
    return began, time.perf_counter()


@contextlib.asynccontextmanager
async def _a_pod_changing(client: Client) -> AsyncIterator[None]:
    """Keeps the API server's cache of pods current, so that it serves every list.

    The sandbox's etcd sends no progress notices. After a write to any other kind, such as the
    Lease, lists would come from etcd at half the speed until the next pod changed.
    """
    pod = manifests.pod(fresh_name(), QUEUES[0])
    path = f"{_UNMANAGED}/{pod['metadata']['name']}"

    async def change() -> None:
        for count in itertools.count():
            await client.patch(path, {"metadata": {"annotations": {"count": str(count)}}})
            await asyncio.sleep(_CHANGE_EVERY)

    await client.create(_UNMANAGED, pod)
    changes = asyncio.create_task(change())
    try:
        yield
    finally:
        changes.cancel()


async def _bare_list(client: Client) -> float:
    began, params = time.perf_counter(), {"limit": str(PAGE)}
    while True:
        body = await client.request("GET", _BACKLOG, params=params)
        params["continue"] = msgspec.json.decode(body, type=_Page).metadata.next_page
        if not params["continue"]:
            return time.perf_counter() - began
