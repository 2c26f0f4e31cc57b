"""What a person sees: progress on standard error, then a table by queue and the jobs to note."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from muster.api.duration import format_duration
from muster.api.resource_names import is_device
from muster.cli.simulate.report import Figures, JobResult, Report
from muster.cli.terminal import counted, printable, say, warn

_LISTED = 20
_LOG_EVERY = 5.0
_TITLES = ("JOBS", "STARTED", "WAITING", "MEAN WAIT", "MAX WAIT", "SLOWDOWN", "CPU", "EVICTIONS")


@contextmanager
def showing_progress(jobs: int) -> Iterator[Callable[[int], object]]:
    console = Console(stderr=True)
    if console.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
            task = bar.add_task("Jobs started", total=jobs)
            yield lambda started: bar.update(task, completed=started)
        return
    logged = time.monotonic()

    def log(started: int) -> None:
        nonlocal logged
        if time.monotonic() > logged + _LOG_EVERY:
            logged = time.monotonic()
            warn(f"{started:,} of {counted(jobs, 'job')} started")

    yield log


def show(report: Report) -> None:
    say(f"Simulated {counted(report.jobs, 'job')} over {_span(report.simulated_seconds)}.")
    say("")
    rows = [[name, *_cells(figures)] for name, figures in report.queues.items()]
    total = [["(all)", *_cells(report)]] if len(rows) != 1 else []
    _table([["QUEUE", *_TITLES], *rows, *total])
    if report.users:
        say("")
        _table(_user_rows(report))
    if len(report.users) > _LISTED:
        say(f"and {len(report.users) - _LISTED:,} more; -o json lists them all")
    if report.flavors:
        say("")
        _table(_flavor_rows(report))
    jobs = report.job_results
    started = [job for job in jobs if job.start_seconds is not None]
    _list("Would start", started, _start)
    evicted = [job for job in jobs if job.evictions]
    _list("Would be evicted", evicted, _eviction)
    _list("Would fail", [job for job in jobs if job.state == "Failed"], lambda _: "timed out")
    waiting = [job for job in jobs if job.state == "Waiting"]
    _list("Would still wait", waiting, lambda job: f"{job.reason}: {job.message}")


def _user_rows(report: Report) -> list[list[str]]:
    """The largest users, by devices before CPU."""
    users = report.users
    devices = sorted({name for one in users.values() for name in one.hours if is_device(name)})
    resources = [*devices, "cpu"]
    hours = {name: [one.hours.get(r, 0) for r in resources] for name, one in users.items()}
    rows = [["USER", *_TITLES[:6], *(f"{name} HOURS" for name in (*devices, "CPU"))]]
    for name in sorted(users, key=hours.__getitem__, reverse=True)[:_LISTED]:
        rows.append([name, *_cells(users[name])[:6], *(f"{n:,.1f}" for n in hours[name])])
    return rows


def _eviction(job: JobResult) -> str:
    why = f": {job.message}" if job.state == "Evicted" and job.message else ""
    return counted(job.evictions, "pod") + why


def _flavor_rows(report: Report) -> list[list[str]]:
    offered = {name for one in report.flavors.values() for name in one.utilization_by_resource}
    resources = ["cpu", *sorted(filter(is_device, offered))]
    rows = [["FLAVOR", "QUEUE", "JOBS", "CPU", *resources[1:]]]
    for name, flavor in report.flavors.items():
        total = [("(all)", flavor)] if len(flavor.queues) != 1 else []
        for queue, figures in (*flavor.queues.items(), *total):
            parts = map(figures.utilization_by_resource.get, resources)
            cells = ("-" if part is None else f"{part:.1%}" for part in parts)
            rows.append([name, queue, f"{figures.jobs:,}", *cells])
    return rows


def _start(job: JobResult) -> str:
    where = f" in {' and '.join(job.flavors)}" if job.flavors else ""
    return f"at {_span(job.start_seconds or 0)}{where}"


def _cells(figures: Figures) -> list[str]:
    return [
        f"{figures.jobs:,}",
        f"{figures.started:,}",
        f"{figures.waiting:,}",
        _span(figures.mean_wait_seconds),
        _span(figures.max_wait_seconds),
        f"{figures.mean_bounded_slowdown:,.1f}",
        f"{figures.utilization:.1%}",
        f"{figures.evictions:,}",
    ]


def _list(title: str, jobs: Sequence[JobResult], detail: Callable[[JobResult], str]) -> None:
    if jobs:
        say("")
        say(f"{title}:")
        _table([[f"  {job.name}", job.queue, detail(job)] for job in jobs[:_LISTED]])
    if len(jobs) > _LISTED:
        say(f"  and {len(jobs) - _LISTED:,} more; -o json lists them all")


def _table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(set_cell_size, row, widths)).rstrip())


def _span(seconds: float) -> str:
    days, hours = divmod(round(seconds / 3600), 24)
    return f"{days}d{hours}h" if days >= 2 else format_duration(seconds)
