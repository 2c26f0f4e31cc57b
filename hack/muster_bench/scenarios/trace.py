"""A whole trace submitted at once, with kube-scheduler binding what Muster lifts."""

import asyncio
import time

from muster_bench import manifests
from muster_bench.cluster import Cluster, in_parallel
from muster_bench.errors import BenchError
from muster_bench.lane import Lane, fresh_name
from muster_bench.report import Figure
from muster_bench.scenarios.burst import CLIENTS
from muster_bench.waiting import PATIENCE
from muster_bench.workload import Size

# Longer than the engine waits to learn where a pod has landed.
_QUIET = 7.0


async def run(cluster: Cluster, nodes: list[Size], pods: list[Size]) -> list[Figure]:
    await cluster.add_nodes(manifests.node(f"node-{i}", size) for i, size in enumerate(nodes))
    await cluster.add_queue("trace", {})
    await cluster.add_namespace("trace", managed=True)
    sizes, lane = {fresh_name(): size for size in pods}, Lane(cluster.client, "trace")
    async with lane.watching():
        writes, began = await cluster.operator_writes(), time.perf_counter()
        bodies = (manifests.pod(name, "trace", size) for name, size in sizes.items())
        await in_parallel(CLIENTS, lane.create, bodies)
        submitted = time.perf_counter() - began
        await _settle(lane)
        writes = await cluster.operator_writes() - writes
    if not lane.lifted:
        raise BenchError("no pod of the trace was lifted: none fits any of its nodes")

    running = [name for name, pod in lane.latest.items() if pod.status.phase == "Running"]
    stranded = sum(pod.unschedulable for pod in lane.latest.values())
    gpus, used = sum(node.gpus for node in nodes), sum(sizes[name].gpus for name in running)
    return [
        Figure("lifted and left Unschedulable", [stranded], "pods", at_most=0),
        Figure("Unschedulable at any time", [len(lane.ever_unschedulable)], "pods"),
        Figure(f"lifted, of {len(pods):,}", [len(lane.lifted)], "pods"),
        Figure("running", [len(running)], "pods"),
        Figure("submitted", [len(pods) / submitted], "pods/s"),
        Figure("lifted", [len(lane.lifted) / (max(lane.lifted.values()) - began)], "pods/s"),
        Figure("writes per lifted pod", [writes / len(lane.lifted)]),
        Figure(f"GPUs in use, of {gpus:,}", [100 * used / max(gpus, 1)], "%"),
    ]


async def _settle(lane: Lane) -> None:
    def progress() -> tuple[int, int]:
        return len(lane.lifted), sum(pod.status.phase != "Pending" for pod in lane.latest.values())

    seen, since = progress(), time.monotonic()
    deadline = since + PATIENCE + len(lane.sent) / 10
    while time.monotonic() < since + _QUIET:
        if time.monotonic() > deadline:
            raise BenchError("the trace did not come to rest")
        await asyncio.sleep(0.5)
        if (now := progress()) != seen:
            seen, since = now, time.monotonic()
