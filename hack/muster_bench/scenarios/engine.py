"""The engine's own targets, with no control plane."""

from collections.abc import Callable

from muster_bench import engine
from muster_bench.report import Figure

_BACKLOGS = (engine.PODS // 10, engine.PODS)


def run(runs: int) -> list[Figure]:
    def repeat(measure: Callable[[], float]) -> list[float]:
        return [measure() for _ in range(runs)]

    rate, gang = repeat(engine.admissions_per_second), repeat(engine.gang_milliseconds)
    preemption = repeat(engine.preemption_milliseconds)
    figures = [
        Figure("admissions", rate, "/s", at_least=10_000),
        Figure("a gang of 1,000", gang, "ms", at_most=100),
        Figure("preemption for a gang of 64", preemption, "ms", at_most=250),
    ]
    for name, limited in (("nodes full", False), ("quotas full", True)):
        # Each of these is a median of three already.
        few, many = (engine.event_microseconds(n, engine.SHAPES, limited) for n in _BACKLOGS)
        figures += [
            Figure(f"one event, {name}", [many], "us"),
            Figure("  against a tenth of the backlog", [many / few], "x", at_most=2),
        ]
    return figures


def run_distinct() -> list[Figure]:
    """No two waiting pods are alike. Growth by 10 times would make the whole quadratic."""
    few, many = (engine.event_microseconds(n, n, limited=False) for n in _BACKLOGS)
    return [
        Figure("one event, nodes full", [many], "us"),
        Figure("  against a tenth of the backlog", [many / few], "x"),
    ]
