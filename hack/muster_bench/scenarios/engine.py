"""The engine's own targets, with no control plane."""

import itertools
from collections.abc import Callable
from functools import partial

from muster_bench import engine
from muster_bench.report import Figure, ratios

_ROUNDS = 9
_BACKLOGS = (engine.PODS // 10, engine.PODS)


def run(runs: int, timed: bool) -> list[Figure]:
    """`timed`: every pod declares a duration."""

    def repeat(measure: Callable[[bool], float]) -> list[float]:
        return [measure(timed) for _ in range(runs)]

    figures = [
        Figure("admissions", repeat(engine.admissions_per_second), "/s", at_least=10_000),
        Figure("a gang of 1,000", repeat(engine.gang_milliseconds), "ms", at_most=100),
        Figure(
            "preemption for a gang of 64", repeat(engine.preemption_milliseconds), "ms", at_most=250
        ),
    ]
    for limited, overdue in itertools.product((False, True), repeat=2):
        name = ("quotas full" if limited else "nodes full") + (", all overdue" if overdue else "")
        build = partial(
            engine.saturated, shapes=engine.SHAPES, limited=limited, overdue=overdue, timed=timed
        )
        figures += _growth(name, build, 2)
    if timed:
        figures += _growth("backfill behind a gang of 1,000", engine.behind_a_gang, 2)
    return figures


def run_distinct() -> list[Figure]:
    """No two waiting pods are alike. Growth by 10 times would make the whole quadratic."""

    def build(timed: bool, backlog: int) -> engine.Rig:
        return engine.saturated(backlog, backlog, limited=False, overdue=timed, timed=timed)

    return [
        *_growth("nodes full", partial(build, False), None),
        *_growth("nodes full, all overdue, with durations", partial(build, True), None),
    ]


def _growth(name: str, build: Callable[[int], engine.Rig], limit: float | None) -> list[Figure]:
    """The two backlogs take turns, so that both meet the same noise."""
    rigs = [build(backlog) for backlog in _BACKLOGS]
    costs = [engine.event_microseconds(rig) for _ in range(_ROUNDS if limit else 3) for rig in rigs]
    few, many = costs[::2], costs[1::2]
    return [
        Figure(f"one event, {name}", many, "us"),
        Figure("  against a tenth of the backlog", ratios(many, few), "x", at_most=limit),
    ]
