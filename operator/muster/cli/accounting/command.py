"""The options of `muster usage`."""

import re
import time
from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import SystemNamespace
from muster.cli.terminal import fail, warn

_SPAN = re.compile(r"([0-9]{1,6})([hdw])")
_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}


class By(StrEnum):
    QUEUE = "queue"
    USER = "user"
    FLAVOR = "flavor"
    DAY = "day"


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


def first_day(since: str, now: float) -> date:
    if span := _SPAN.fullmatch(since):
        return datetime.fromtimestamp(max(now - int(span[1]) * _SECONDS[span[2]], 0), UTC).date()
    try:
        return date.fromisoformat(since)
    except ValueError:
        problem = f"{since!a} is neither a date such as 2027-01-04 nor a span such as 24h, 7d or 4w"
        raise typer.BadParameter(problem, param_hint="--since") from None


def usage(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="A date, or a span such as 7d. Whole days, in UTC.")
    ] = "30d",
    by: Annotated[
        list[By] | None, typer.Option(help="What to sum by; else queue. It may be repeated.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the hours of each day.")
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.TEXT,
    system_namespace: SystemNamespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say who used how many resource-hours, and how many were unclaimed or lost to preemption."""
    first, keys = (
        first_day(since, time.time()),
        [key.value for key in dict.fromkeys(by or [By.QUEUE])],
    )
    from muster.cli.accounting import view
    from muster.cli.accounting.totals import Totals
    from muster.cli.layout import show, show_document
    from muster.cli.options import Format
    from muster.cli.plotting import PlotError, check_plot
    from muster.cli.records import days_in, require_records

    try:
        if plot:
            check_plot(plot)
        records = with_client(kubeconfig, context, lambda c: require_records(c, system_namespace))
        damaged: list[str] = []
        totals = Totals(keys, first, days_in(records, damaged, first))
        for problem in damaged:
            warn(f"{problem}; its day is left out")
        if output is Output.CSV:
            view.write_csv(totals)
        elif output is not Output.TEXT:
            show_document(view.document(totals, damaged), Format(output.value))
        elif totals.lines:
            show(view.draw(totals))
        else:
            warn(f"no use is recorded since {first}")
        if plot:
            from muster.cli.accounting.plot import draw

            draw(totals, plot)
    except PlotError as error:
        fail(str(error))
