"""Totals as a table, a document or CSV."""

import csv
import re
import sys
from collections.abc import Sequence

from rich.text import Text

from muster.api.duration import format_time
from muster.cli.accounting.totals import Line, Totals, resource_order, unit_of
from muster.cli.layout import table, text
from muster.cli.terminal import printable

NONE = "(none)"
_FIGURES = ("hours", "unclaimed", "preempted")
# What a spreadsheet would take for a formula, a number, a truth value or a date.
_NOT_TEXT = re.compile(
    r"[^a-z(]|\([^a-z]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d+$",
    re.IGNORECASE,
)
# One that splits cells at another character than the comma sees a new cell here.
_INNER_FORMULA = re.compile(r'(?<=[;,|])(?=[\s"]*[-=+@])')


def draw(totals: Totals) -> list[Text]:
    lines = list(totals.lines)
    if len({line.key for line in lines}) > 1:
        key = ("(all)", *["-"] * (len(totals.by) - 1))
        for resource in sorted({line.resource for line in lines}, key=resource_order):
            own = (line[2:] for line in totals.lines if line.resource == resource)
            lines.append(Line(key, resource, *map(sum, zip(*own, strict=True))))
    header = [name.upper() for name in (*totals.by, "resource", *_FIGURES)]
    rows = (
        [
            *(name or NONE for name in line.key),
            line.resource + ("[GiB]" if unit_of(line.resource) == "GiB" else ""),
            *(f"{hours:.2f}" if hours else "-" for hours in line[2:]),
        ]
        for line in lines
    )
    span = f"From {totals.since} to {format_time(totals.until or 0)}."
    footnote = f"{span} UNCLAIMED and PREEMPTED are not added to HOURS: it has them already."
    return [*table(header, rows), Text(), text(footnote, "dim")]


def document(totals: Totals, damaged: Sequence[str]) -> dict[str, object]:
    return {
        "since": str(totals.since),
        "until": format_time(totals.until) if totals.until else None,
        "by": totals.by,
        "items": [_item(totals, line) for line in totals.lines],
        "damaged": damaged,
    }


def write_csv(totals: Totals) -> None:
    columns = [*totals.by, "resource", "unit", *_FIGURES]
    writer = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
    writer.writeheader()
    for line in totals.lines:
        cells = _item(totals, line).items()
        writer.writerow(
            {k: as_text(v) if isinstance(v, str) and k != "day" else v for k, v in cells}
        )


def as_text(name: str) -> str:
    """Spreadsheets take a cell that begins with an apostrophe as it is."""
    name = _INNER_FORMULA.sub("'", printable(name))
    return f"'{name}" if _NOT_TEXT.match(name) else name


def _item(totals: Totals, line: Line) -> dict[str, str | float]:
    return {
        **dict(zip(totals.by, line.key, strict=True)),
        "resource": line.resource,
        "unit": unit_of(line.resource),
        **{name: round(hours, 6) for name, hours in zip(_FIGURES, line[2:], strict=True)},
    }
