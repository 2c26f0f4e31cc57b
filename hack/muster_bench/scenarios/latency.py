"""One pod, and one gang, on a quiet cluster."""

import asyncio
import statistics

from muster.api import names
from muster.kube.client import api_path
from muster_bench import manifests
from muster_bench.arena import Arena, Side
from muster_bench.cluster import AT_REST_AFTER
from muster_bench.report import Figure, ratios_between
from muster_bench.scenarios.burst import CLIENTS
from muster_bench.timed_pods import QUEUES, fresh_name
from muster_bench.usage import CpuMeter

_GANGS = 5


async def run(arena: Arena, members: int) -> list[Figure]:
    client = arena.cluster.client
    cpu: dict[str, list[float]] = {}  # ms for each member, by side and process

    async def gang_ms(side: Side) -> float:
        name, groups = fresh_name(), api_path(names.API_VERSION, "podgroups", side.timed.namespace)
        spec = {"queue": QUEUES[0], "minMember": members}
        await client.create(groups, manifests.resource("PodGroup", name, spec))
        pods = [manifests.pod(fresh_name(), QUEUES[0], group=name) for _ in range(members)]
        if side.is_muster:
            await arena.cluster.until_operator_rests()
        else:
            await asyncio.sleep(AT_REST_AFTER)  # so that both start on an idle machine
        meter = CpuMeter(side.pids | arena.cluster.background_pids())
        seconds = await side.timed.run(pods, CLIENTS)
        for process, spent in meter.read().items():
            whose = f"{'Muster' if side.is_muster else 'floor'}, {process}"
            cpu.setdefault(whose, []).append(1000 * spent / members)
        await client.delete(f"{groups}/{name}")
        await side.timed.clear()
        return 1000 * seconds

    async def measure(side: Side) -> tuple[float, float]:
        one = await side.timed.one_pod_ms()
        return one, statistics.median([await gang_ms(side) for _ in range(_GANGS)])

    floor, muster = await arena.compare(measure)
    figures = []
    for index, (name, limit) in enumerate((("one pod", 1.5), (f"a gang of {members}", 1.75))):
        ours, least = [run[index] for run in muster], [run[index] for run in floor]
        figures += [
            Figure(f"{name} against the floor", ratios_between(ours, least), "x", at_most=limit),
            Figure("  Muster", ours, "ms"),
            Figure("  floor", least, "ms"),
        ]
    return figures + [
        Figure(f"  CPU per member, {whose}", [statistics.median(each)], "ms")
        for whose, each in cpu.items()
    ]
