"""Draws each queue's usage and waiting pods over time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from muster.cli.plotting import NAMED, literal, save
from muster.cli.simulate.cluster import Cluster
from muster.cli.simulate.usage import Sample

_POINTS = 600
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def draw(cluster: Cluster, path: Path) -> None:
    total, samples = cluster.engine.queries.capacity, cluster.usage.samples
    end = cluster.last_change * 1.02 or 60  # a margin shows how things are left
    unit, size = next((u for u in _UNITS if end >= 3 * u[1]), _UNITS[-1])
    edges = np.linspace(0, end, _POINTS + 1)
    queues = sorted(samples, key=lambda queue: (-cluster.usage.busy(queue, "cpu", end), queue))
    labels = [literal(queue) for queue in queues[:NAMED]]
    labels += ["other queues"] if queues[NAMED:] else []

    def stack(axes: Axes, title: str, value: Callable[[Sample], float]) -> None:
        layers = []
        for queue in queues:
            # The mean of each interval: sampling would miss or magnify short jobs.
            times = np.array([*(sample.time for sample in samples[queue]), end])
            areas = np.cumsum(np.diff(times) * [value(sample) for sample in samples[queue]])
            means = np.diff(np.interp(edges, times, [0, *areas])) / np.diff(edges)
            layers.append(np.append(means, means[-1]))
        rest = [np.sum(layers[NAMED:], axis=0)] if layers[NAMED:] else []
        if layers:
            axes.stackplot(edges / size, *layers[:NAMED], *rest, labels=labels, step="post", lw=0)
        axes.set(ylabel=title, xlim=(0, end / size), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)

    def draw_usage(axes: Axes, name: str) -> None:
        scale, title = (1000, "CPUs") if name == "cpu" else (1, literal(name))
        capacity = total.get(name, 0) / scale
        axes.axhline(capacity, color="black", lw=1, ls="--", label="capacity")
        stack(axes, f"{title} in use", lambda sample: sample.used.get(name, 0) / scale)
        axes.set_ylim(0, max(capacity, 1) * 1.08)

    used = {name for queue in queues for sample in samples[queue] for name in sample.used}
    resources = ["cpu", *sorted(name for name in used if "/" in name)[:3]]
    figure = Figure(figsize=(10, 2.6 * (len(resources) + 1)), layout="constrained")
    *panels, last = figure.subplots(len(resources) + 1, sharex=True, squeeze=False).flat
    for axes, name in zip(panels, resources, strict=True):
        draw_usage(axes, name)
    stack(last, "Pods waiting", lambda sample: sample.waiting)
    last.set_xlabel(f"Time since the start, in {unit}")
    figure.suptitle("Usage and waiting by queue")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    save(figure, path)
