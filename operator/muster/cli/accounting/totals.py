"""Sums the stored days."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from muster.api import usage
from muster.api.resource_names import is_device

Key = tuple[str, ...]
_GIB = 2**30


class Line(NamedTuple):
    key: Key
    resource: str
    hours: float
    unclaimed: float
    preempted: float


def unit_of(resource: str) -> str:
    """Byte-hours are too large to read."""
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return "GiB" if in_bytes else "core" if resource == "cpu" else "unit"


def in_units(resource: str, hours: float) -> float:
    return hours / _GIB if unit_of(resource) == "GiB" else hours


def resource_order(resource: str) -> tuple[bool, str]:
    return not is_device(resource), resource


class Totals:
    def __init__(self, by: Sequence[str], since: date, days: Iterable[usage.Day]) -> None:
        self.by, self.since = by, since
        self.until: float | None = None
        # For the plot, whose axis is the day already.
        self.daily: dict[str, dict[Key, dict[date, float]]] = defaultdict(dict)
        sums: dict[tuple[Key, str], list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        for day in days:
            self.until = max(day.until, self.until or 0)
            for row in day.rows:
                key = tuple(str(day.day) if n == "day" else getattr(row, n) for n in by)
                for index, part in enumerate((row.hours, row.unclaimed, row.preempted)):
                    for resource, hours in part.items():
                        sums[key, resource][index] += in_units(resource, hours)
                layer = tuple(getattr(row, name) for name in by if name != "day")
                for resource, hours in row.hours.items():
                    series = self.daily[resource].setdefault(layer, {})
                    series[day.day] = series.get(day.day, 0) + in_units(resource, hours)
        self.lines = sorted(
            (Line(key, resource, *figures) for (key, resource), figures in sums.items()),
            key=lambda line: (line.key, resource_order(line.resource)),
        )
