"""How long whole-node jobs wait when Muster packs, and when kube-scheduler chooses the nodes.

Both sides play the same stream at the same time, each on nodes of its own, and so meet the same
noise.
"""

import asyncio
import statistics
import time

from muster.kube.client import Body
from muster_bench import manifests, stream
from muster_bench.cluster import Cluster
from muster_bench.report import Figure
from muster_bench.timed_pods import TimedPods
from muster_bench.waiting import until
from muster_bench.workload import Size
from muster_sandbox.names import RUN_FOR

_POOL = "bench.muster.dev/pool"
_NODE = Size(96_000, 786_432, stream.NODE_GPUS)
_FIRST = 10  # so few that they find room at once


async def run(cluster: Cluster) -> list[Figure]:
    jobs = stream.generate()
    sides: dict[str, Body] = {"packed": {}, "unpacked": {"placement": "Scheduler"}}
    for side, spec in sides.items():
        await _prepare(cluster, side, spec)
    packed, unpacked = await asyncio.gather(*(_play(cluster, side, jobs) for side in sides))
    ratio = statistics.mean(_whole(jobs, packed)) / statistics.mean(_whole(jobs, unpacked))
    return [
        Figure("whole-node jobs' mean wait, against Scheduler", [ratio], "x", at_most=0.5),
        *_figures("PackDevices", jobs, packed),
        *_figures("Scheduler", jobs, unpacked),
    ]


async def _prepare(cluster: Cluster, side: str, spec: Body) -> None:
    nodes = [manifests.node(f"{side}-{index}", _NODE) for index in range(stream.NODES)]
    for node in nodes:
        node["metadata"]["labels"][_POOL] = side
    await cluster.add_nodes(nodes)
    await cluster.add("Queue", side, spec)
    await cluster.add_namespace(side, managed=True)


async def _play(cluster: Cluster, side: str, jobs: list[stream.Job]) -> list[float]:
    """Each job's seconds from create to bound."""
    timed, began = TimedPods(cluster.client, side), time.perf_counter()

    async def submit(name: str, job: stream.Job) -> None:
        pod = manifests.pod(name, side, Size(8000 * job.gpus, 65_536 * job.gpus, job.gpus))
        pod["metadata"]["annotations"] = {RUN_FOR: f"{round(1000 * job.runs_for)}ms"}
        pod["spec"]["nodeSelector"] = {_POOL: side}
        await asyncio.sleep(began + job.arrives - time.perf_counter())
        await timed.create(pod)

    async def are_bound() -> bool:
        return len(timed.bound) == len(jobs)

    names = [f"job-{index}" for index in range(len(jobs))]
    async with timed.watching():
        await asyncio.gather(*map(submit, names, jobs))
        await until(are_bound, f"the {side} jobs to be bound")
    return [timed.bound[name] - timed.sent[name] for name in names]


def _whole(jobs: list[stream.Job], waits: list[float]) -> list[float]:
    return [wait for job, wait in zip(jobs, waits, strict=True) if job.gpus == stream.NODE_GPUS]


def _figures(side: str, jobs: list[stream.Job], waits: list[float]) -> list[Figure]:
    whole = _whole(jobs, waits)
    others = (sum(waits) - sum(whole)) / (len(waits) - len(whole))
    starts = [job.arrives + wait for job, wait in zip(jobs, waits, strict=True)]
    late = sum(start > stream.SPAN for start in _whole(jobs, starts))
    return [
        Figure(f"{side}: mean wait of {len(whole)} whole-node jobs", [statistics.mean(whole)], "s"),
        Figure("  the longest", [max(whole)], "s"),
        Figure("  bound only after the stream had ended", [late], "jobs"),
        Figure(f"  mean wait of the {len(waits) - len(whole)} others", [others], "s"),
        Figure(f"  median wait of the first {_FIRST}", [statistics.median(waits[:_FIRST])], "s"),
    ]
