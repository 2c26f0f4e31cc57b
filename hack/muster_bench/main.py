"""The command behind `hack/bench`."""

import argparse
import asyncio
import os
import platform
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from muster.kube.client import ApiError
from muster_bench import workload
from muster_bench.arena import Arena, arena
from muster_bench.cluster import sandbox
from muster_bench.errors import BenchError
from muster_bench.report import Figure, render
from muster_bench.scenarios import (
    against,
    burst,
    bystander,
    clients,
    domains,
    engine,
    growth,
    handover,
    latency,
    locality,
    packing,
    people,
    preemption,
    scale,
    trace,
)
from muster_sandbox.directory import Directory

_SCENARIOS = (
    "engine",
    "growth",
    "preemption",
    "full",
    "domains",
    "locality",
    "people",
    "burst",
    "latency",
    "clients",
    "scale",
    "trace",
    "packing",
    "handover",
    "bystander",
)
_DEFAULT = ("burst", "latency", "clients")


def main() -> None:
    parser = _parser()
    flags = parser.parse_args()
    if unknown := sorted(set(flags.scenarios) - set(_SCENARIOS)):
        parser.error(f"no scenario is called {unknown[0]!r}; choose from {', '.join(_SCENARIOS)}")
    if bool(flags.node_csv) != bool(flags.pod_csv):
        parser.error("--node-csv and --pod-csv go together")
    if flags.node_csv and "trace" not in flags.scenarios:
        parser.error("--node-csv and --pod-csv are for the scenario trace")
    if flags.against and "locality" not in flags.scenarios:
        parser.error("--against is for the scenario locality")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(flags)
    except (BenchError, ApiError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hack/bench",
        description="Measure Muster against its speed targets.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", default=_DEFAULT, help=f"any of {', '.join(_SCENARIOS)}")
    add("--dir", type=Path, default=Path(".sandbox"), help="the sandbox's files and logs")
    add("--runs", type=_positive, default=3, help="how many to take the median of")
    add("--pods", type=_positive, default=2000, help="burst and clients: pods to create")
    add("--gang", type=_positive, default=256, help="latency: members of the gang")
    add("--clients", type=_positive, default=64, help="clients: how many at once")
    add("--nodes", type=_positive, default=5000, help="scale: nodes, 100 at the least")
    add("--backlog", type=_positive, default=50_000, help="scale: gated pods")
    add("--idle", type=_positive, default=45, help="scale: seconds to watch the idle operator")
    add("--handovers", type=_positive, default=500, help="handover: how many, at the least")
    add("--size", type=_positive, default=600, help="bystander: nodes, and members of a gang")
    inputs = bystander.INPUTS
    add("--inputs", nargs="+", choices=inputs, default=inputs, help="bystander: what runs")
    add("--cases", type=_positive, default=5000, help="domains: how many random cases")
    add("--against", metavar="COMMIT", help="locality: compare the admission rate with its engine")
    add("--node-csv", type=Path, help="trace: its nodes; without the files, one is generated")
    add("--pod-csv", type=Path, help="trace: its pods")
    return parser


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _run(flags: argparse.Namespace) -> None:
    # First, so that a bad file does not come to light minutes into the run.
    nodes, pods = (
        (workload.read_nodes(flags.node_csv), workload.read_pods(flags.pod_csv))
        if flags.node_csv
        else workload.generate()
    )
    archive = against.export(flags.against) if flags.against else None
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}\n", flush=True)
    if "engine" in flags.scenarios:
        _show("engine", engine.run(flags.runs, timed=False))
        _show("engine, with durations", engine.run(flags.runs, timed=True))
        _show("engine, every shape different", engine.run_distinct())
    if "growth" in flags.scenarios:
        _show("growth", growth.run(flags.runs))
    if "preemption" in flags.scenarios:
        _show("preemption", preemption.run(flags.runs))
    if "full" in flags.scenarios:
        _show("a full cluster", growth.run_full_cluster(timed=False))
        _show("a full cluster, all overdue, with durations", growth.run_full_cluster(timed=True))
    if "domains" in flags.scenarios:
        figures, failures = domains.run(flags.cases)
        _show("domains", figures)
        print(failures, end="", flush=True)
    if "locality" in flags.scenarios:
        _show("locality, half full", locality.run(crowded=False))
        _show("locality, room in the last flavor only", locality.run(crowded=True))
    if "people" in flags.scenarios:
        _show("people", people.run())
    if archive:
        _show("locality, unused", against.run(flags.against, archive, flags.runs))
    asyncio.run(_without_scheduler(flags))
    if "trace" in flags.scenarios:
        asyncio.run(_trace(flags.dir, nodes, pods))
    if "packing" in flags.scenarios:
        asyncio.run(_packing(flags.dir))
    if "handover" in flags.scenarios:
        asyncio.run(_handover(flags.dir, flags.handovers))
    if "bystander" in flags.scenarios:
        asyncio.run(_bystander(flags.dir, flags.size, flags.inputs))


async def _without_scheduler(flags: argparse.Namespace) -> None:
    # scale is last, because it leaves its nodes and backlog behind.
    scenarios: dict[str, Callable[[Arena], Awaitable[list[Figure]]]] = {
        "burst": lambda place: burst.run(place, flags.pods),
        "latency": lambda place: latency.run(place, flags.gang),
        "clients": lambda place: clients.run(place, flags.clients, flags.pods),
        "scale": lambda place: scale.run(place, flags.nodes, flags.backlog, flags.idle),
    }
    if chosen := [name for name in scenarios if name in flags.scenarios]:
        async with (
            sandbox(Directory(flags.dir), scheduler=False) as cluster,
            arena(cluster, flags.runs) as place,
        ):
            for name in chosen:
                _show(name, await scenarios[name](place))


async def _trace(path: Path, nodes: list[workload.Size], pods: list[workload.Size]) -> None:
    async with sandbox(Directory(path), scheduler=True) as cluster:
        plain = await trace.run(cluster, nodes, pods)
        _show("trace", plain.figures)
    if any(node.models for node in nodes):
        async with sandbox(Directory(path), scheduler=True) as cluster:
            flavored = await trace.run(cluster, nodes, pods, plain)
            _show("trace, with a Flavor for each GPU model", flavored.figures)


async def _packing(path: Path) -> None:
    async with sandbox(Directory(path), scheduler=True) as cluster:
        _show("packing", await packing.run(cluster))


async def _handover(path: Path, count: int) -> None:
    async with sandbox(Directory(path), scheduler=True) as cluster:
        _show("handover", await handover.run(cluster, count))


async def _bystander(path: Path, size: int, inputs: list[str]) -> None:
    async with sandbox(Directory(path), scheduler=True) as cluster:
        async for figures in bystander.run(cluster, size, inputs):
            _show("bystander", figures)


def _show(title: str, figures: list[Figure]) -> None:
    print(render(title, figures), flush=True)
