"""A whole trace submitted at once, with kube-scheduler binding what Muster lifts."""

import asyncio
import time
from typing import NamedTuple

from muster_bench import manifests
from muster_bench.cluster import Cluster, in_parallel
from muster_bench.errors import BenchError
from muster_bench.report import Figure
from muster_bench.scenarios.burst import CLIENTS
from muster_bench.timed_pods import TimedPods, fresh_name
from muster_bench.waiting import PATIENCE
from muster_bench.workload import Size

# Longer than the engine waits to learn where a pod has landed.
_QUIET = 7.0


class Outcome(NamedTuple):
    gpus_used: int
    figures: list[Figure]


async def run(
    cluster: Cluster, nodes: list[Size], pods: list[Size], plain: Outcome | None = None
) -> Outcome:
    """Given the `plain` side's outcome, this is the side with a Flavor for each GPU model."""
    for model in sorted({node.models[0] for node in nodes if node.models}) if plain else ():
        await cluster.add("Flavor", manifests.flavor_name(model), manifests.flavor_spec(model))
    pod_of = manifests.flavored_pod if plain else manifests.pod
    await cluster.add_nodes(manifests.node(f"node-{i}", size) for i, size in enumerate(nodes))
    await cluster.add_queue("trace", {})
    await cluster.add_namespace("trace", managed=True)
    sizes, timed = {fresh_name(): size for size in pods}, TimedPods(cluster.client, "trace")
    async with timed.watching():
        writes, began = await cluster.operator_writes(), time.perf_counter()
        bodies = (pod_of(name, "trace", size) for name, size in sizes.items())
        await in_parallel(CLIENTS, timed.create, bodies)
        submitted = time.perf_counter() - began
        await _settle(timed)
        writes = await cluster.operator_writes() - writes
    if not timed.lifted:
        raise BenchError("no pod of the trace was lifted: none fits any of its nodes")

    running = [name for name, pod in timed.latest.items() if pod.status.phase == "Running"]
    stranded = sum(pod.unschedulable for pod in timed.latest.values())
    gpus, used = sum(node.gpus for node in nodes), sum(sizes[name].gpus for name in running)
    figures = [
        Figure("lifted and left Unschedulable", [stranded], "pods", at_most=0),
        Figure("Unschedulable at any time", [len(timed.ever_unschedulable)], "pods"),
        Figure(f"lifted, of {len(pods):,}", [len(timed.lifted)], "pods"),
        Figure("running", [len(running)], "pods"),
        Figure("submitted", [len(pods) / submitted], "pods/s"),
        Figure("lifted", [len(timed.lifted) / (max(timed.lifted.values()) - began)], "pods/s"),
        Figure("writes per lifted pod", [writes / len(timed.lifted)]),
        Figure(f"GPUs in use, of {gpus:,}", [100 * used / max(gpus, 1)], "%"),
        Figure("  in number", [used], "GPUs", at_least=plain.gpus_used if plain else None),
    ]
    return Outcome(used, figures)


async def _settle(timed: TimedPods) -> None:
    def progress() -> tuple[int, int]:
        return len(timed.lifted), sum(
            pod.status.phase != "Pending" for pod in timed.latest.values()
        )

    seen, since = progress(), time.monotonic()
    deadline = since + PATIENCE + len(timed.sent) / 10
    while time.monotonic() < since + _QUIET:
        if time.monotonic() > deadline:
            raise BenchError("the trace did not come to rest")
        await asyncio.sleep(0.5)
        if (now := progress()) != seen:
            seen, since = now, time.monotonic()
