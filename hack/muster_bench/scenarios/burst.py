"""Lone pods over 20 queues, as fast as the API server takes them."""

from dataclasses import dataclass

from muster_bench.arena import Arena, Side
from muster_bench.report import Figure, ratios_between
from muster_bench.timed_pods import lone_pods
from muster_bench.usage import CpuMeter, peak_mib

CLIENTS = 8


@dataclass(frozen=True)
class _Run:
    rate: float
    latency: float
    writes: float
    cpu: dict[str, float]  # ms for each pod, by process
    memory: float

    @property
    def own_cpu(self) -> float:
        return self.cpu["operator"] + self.cpu["webhook"]


async def run(arena: Arena, count: int) -> list[Figure]:
    cluster = arena.cluster

    async def measure(side: Side) -> _Run:
        pods = lone_pods(count)
        writes = -await cluster.operator_writes() if side.is_muster else 0
        meter = CpuMeter(side.pids | cluster.background_pids())
        seconds = await side.timed.run(pods, CLIENTS)
        cpu = {name: 1000 * spent / count for name, spent in meter.read().items()}
        writes += await cluster.operator_writes() if side.is_muster else 0
        memory = sum(map(peak_mib, side.pids.values()))
        result = _Run(count / seconds, side.timed.median_ms(), writes / count, cpu, memory)
        await side.timed.clear()
        return result

    floor, muster = await arena.compare(measure)
    share = ratios_between([r.rate for r in muster], [r.rate for r in floor])
    figures = [
        Figure("rate against the floor", share, "x", at_least=0.85),
        Figure("writes per pod", [r.writes for r in muster], at_most=1.05),
        Figure("CPU per pod", [r.own_cpu for r in muster], "ms", at_most=2),
        Figure("peak memory", [r.memory for r in muster], "MiB", at_most=200),
    ]
    for name, runs in (("Muster", muster), ("floor", floor)):
        figures += [
            Figure(f"{name}: rate", [r.rate for r in runs], "pods/s"),
            Figure(f"{name}: create to lift", [r.latency for r in runs], "ms"),
            *(Figure(f"  CPU per pod, {p}", [r.cpu[p] for r in runs], "ms") for p in runs[0].cpu),
        ]
    return figures
