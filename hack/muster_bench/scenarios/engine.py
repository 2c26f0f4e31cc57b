"""The engine's own targets, with no control plane."""

import itertools
from collections.abc import Callable
from functools import partial

from muster_bench import engine
from muster_bench.report import Figure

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
        cost = partial(
            engine.event_microseconds,
            shapes=engine.SHAPES,
            limited=limited,
            overdue=overdue,
            timed=timed,
        )
        figures += _growth(name, cost, 2)
    if timed:
        figures += _growth("backfill behind a gang of 1,000", engine.backfill_microseconds, 2)
    return figures


def run_distinct() -> list[Figure]:
    """No two waiting pods are alike. Growth by 10 times would make the whole quadratic."""

    def cost(timed: bool, backlog: int) -> float:
        return engine.event_microseconds(
            backlog, backlog, limited=False, overdue=timed, timed=timed
        )

    return [
        *_growth("nodes full", partial(cost, False), None),
        *_growth("nodes full, all overdue, with durations", partial(cost, True), None),
    ]


def _growth(name: str, cost: Callable[[int], float], limit: float | None) -> list[Figure]:
    few, many = map(cost, _BACKLOGS)  # each is a median of three already
    return [
        Figure(f"one event, {name}", [many], "us"),
        Figure("  against a tenth of the backlog", [many / few], "x", at_most=limit),
    ]
