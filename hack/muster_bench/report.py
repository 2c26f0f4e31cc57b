"""Figures, their targets, and the table that shows them."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """The median of `runs` is the figure."""

    name: str
    runs: Sequence[float]
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def value(self) -> float:
        return statistics.median(self.runs)

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            words, limit, met = "at least", self.at_least, self.value >= self.at_least
        elif self.at_most is not None:
            words, limit, met = "at most", self.at_most, self.value <= self.at_most
        else:
            return ""
        return f"{words} {_number(limit)}: {'met' if met else 'MISSED'}"


def ratios(runs: Sequence[float], baselines: Sequence[float]) -> list[float]:
    """Each run against its own baseline, which met the same noise."""
    return [run / baseline for run, baseline in zip(runs, baselines, strict=True)]


def ratios_between(runs: Sequence[float], baselines: Sequence[float]) -> list[float]:
    """Each run against the baselines before and after it, so that a steady drift cancels out."""
    return ratios(runs, [statistics.mean(pair) for pair in itertools.pairwise(baselines)])


def render(title: str, figures: Sequence[Figure]) -> str:
    rows = [("figure", "median", "target", "runs")]
    for figure in figures:
        runs = ", ".join(map(_number, figure.runs)) if len(figure.runs) > 1 else ""
        value = f"{_number(figure.value)} {figure.unit}".strip()
        rows.append((figure.name, value, figure.verdict, runs))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join((f"== {title}", *lines, ""))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
