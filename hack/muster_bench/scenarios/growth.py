"""How the engine's CPU time grows with its input, with no control plane."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from muster_bench import engine, lives
from muster_bench import large_inputs as inputs
from muster_bench.report import Figure, ratios
from muster_bench.usage import peak_mib

_ROUNDS = 5
_INPUTS: list[tuple[str, Callable[[int], float], int]] = [
    ("{:,} bookings of one place", inputs.bookings, 1200),
    ("50 bookings over {:,} running pods", partial(inputs.bookings, 50), 20_000),
    ("a gang of {:,} with anti-affinity", inputs.gang_apart, 1000),
    ("estimates over a backlog of {:,}", inputs.estimates, 10_000),
    ("the survey of a Reservation of {:,}", inputs.survey, 5000),
    ("a pod's end while a spread gang of {:,} waits", inputs.end_beside_spread_gang, 1000),
    ("the life of a gang of {:,}", lives.gang, 2000),
    (
        "the life of a spread gang of {:,}",
        partial(lives.gang, topology_spread_constraints=inputs.SPREAD),
        2000,
    ),
]


def run(runs: int) -> list[Figure]:
    """The two sizes take turns, so that both meet the same noise."""
    figures = []
    for name, measure, size in _INPUTS:
        costs = [1000 * measure(n) for _ in range(runs) for n in (size // 10, size)]
        figures += [
            Figure(name.format(size), costs[1::2], "ms"),
            Figure("  against a tenth", ratios(costs[1::2], costs[::2]), "x", at_most=15),
        ]
    return figures


def run_full_cluster(timed: bool) -> list[Figure]:
    """In a process of its own, whose memory is that of the engine and of the objects told to it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_full_cluster, timed).result()


def _full_cluster(timed: bool) -> list[Figure]:
    large = inputs.full_cluster(engine.NODES, timed)
    engine.event_microseconds(large)
    mebibytes = peak_mib(os.getpid())
    small = inputs.full_cluster(engine.NODES // 10, timed)
    engine.event_microseconds(small)
    costs = [engine.event_microseconds(rig) for _ in range(_ROUNDS) for rig in (small, large)]
    return [
        Figure("one event", costs[1::2], "us"),
        Figure("  against a tenth", ratios(costs[1::2], costs[::2]), "x", at_most=2),
        Figure("peak memory", [mebibytes], "MiB", at_most=1024),
    ]
