"""The options of `muster simulate`."""

import time
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.inputs import InputError
from muster.cli.plotting import PlotError, check_plot
from muster.cli.terminal import fail, warn


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


def simulate(
    files: Annotated[
        list[Path],
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Manifests or kubectl lists; - is standard input. Repeat it: a later object "
            "takes the place of an earlier one of the same name.",
        ),
    ],
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Jobs to submit over time, as SWF or CSV.")
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="The queue of trace jobs that name none.")
    ] = None,
    no_durations: Annotated[
        bool, typer.Option("--no-durations", help="Let no work declare how long it runs.")
    ] = False,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the clock starts; else now.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw usage and waiting over time.")
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.TABLE,
) -> None:
    """See who would start, wait or be evicted, without a cluster.

    Runs Muster's own engine on a virtual clock, over Nodes, Flavors, Queues, PodGroups,
    Reservations, Pods and Jobs, and over a trace if one is given.
    """
    import msgspec

    from muster.api import objects
    from muster.cli.simulate import display, simulation
    from muster.cli.simulate.fleet import no_dra
    from muster.cli.simulate.manifests import Manifests
    from muster.cli.simulate.report import report_on
    from muster.cli.simulate.trace import read_trace
    from muster.cli.simulate.workload import Workload

    try:
        if queue and not trace:
            raise InputError("--queue is for the jobs of a trace; give one with --trace")
        if plot:
            check_plot(plot)
        began = _moment(start) if start else float(int(time.time()))
        manifests = Manifests(files, began)
        if not manifests.of(objects.Node):
            raise InputError("the manifests have no Node; add those of `kubectl get nodes -o yaml`")
        if manifests.ignored:
            warn(f"kinds that are not simulated: {', '.join(sorted(manifests.ignored))}")
        if manifests.with_dra:
            warn(no_dra(manifests.with_dra))
        workload = Workload(manifests, began, durations=not no_durations)
        if trace:
            read = read_trace(trace)
            workload.add_trace(read, queue)
            for warning in read.warnings:
                warn(warning)
        with display.showing_progress(len({w.outcome for w in workload.works} - {None})) as tell:
            cluster = simulation.run(manifests, workload, began, tell)
        for warning in cluster.warnings:
            warn(warning)
        report = report_on(cluster, workload.works)
        if output is Output.JSON:
            import json

            typer.echo(json.dumps(msgspec.to_builtins(report), indent=2))
        else:
            display.show(report)
        if plot:
            from muster.cli.simulate.plot import draw

            draw(cluster, plot)
    except (InputError, PlotError) as error:
        fail(str(error))


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--start: {text!r} is not a time such as 2027-01-04T09:00:00Z") from None
    return float(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
