"""Draws the hours of each day, stacked."""

from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from muster.api.resource_names import is_device
from muster.cli.accounting.totals import Key, Totals, resource_order, unit_of
from muster.cli.accounting.view import NONE
from muster.cli.plotting import NAMED, PlotError, literal, save


def draw(totals: Totals, path: Path) -> None:
    daily = totals.daily
    if not daily:
        raise PlotError("there is nothing to plot")
    resources = [*sorted(filter(is_device, daily))[:3], *daily.keys() & {"cpu"}] or [min(daily)]
    seen = {day for series in daily.values() for hours in series.values() for day in hours}
    # One more, since a step needs its right edge.
    edges = [min(seen) + timedelta(n) for n in range((max(seen) - min(seen)).days + 2)]
    shares: dict[Key, float] = defaultdict(float)
    for resource in resources:
        sums = {key: sum(hours.values()) for key, hours in daily[resource].items()}
        whole = sum(sums.values()) or 1
        for key, hours in sums.items():
            shares[key] += hours / whole
    keys = sorted(shares, key=lambda key: (-shares[key], key))
    labels = [literal(", ".join(name or NONE for name in key) or "all") for key in keys[:NAMED]]
    labels += ["the rest"] if keys[NAMED:] else []
    figure = Figure(figsize=(10, 1 + 2.6 * len(resources)), layout="constrained")
    panels = figure.subplots(len(resources), sharex=True, squeeze=False)[:, 0]
    for axes, resource in zip(panels, sorted(resources, key=resource_order), strict=True):
        layers = np.zeros((len(labels), len(edges)))
        for index, key in enumerate(keys):
            for day, hours in daily[resource].get(key, {}).items():
                layers[min(index, NAMED), (day - edges[0]).days] += hours
        layers[:, -1] = layers[:, -2]
        areas = axes.stackplot(edges, layers, step="post", lw=0)
        title = "CPU" if resource == "cpu" else literal(resource)
        unit = "GiB-hours" if unit_of(resource) == "GiB" else "hours"
        axes.set(ylabel=f"{title} {unit}", xlim=(edges[0], edges[-1]), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    locator = AutoDateLocator(minticks=2)  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_locator(locator)
    panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    panels[-1].set_xlabel("Day, in UTC")
    by = " and ".join(name for name in totals.by if name != "day")
    figure.suptitle(f"Hours of each day{by and f', by {by}'}")
    figure.legend(areas, labels, loc="outside right upper", frameon=False)
    save(figure, path)
