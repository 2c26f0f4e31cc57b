"""Draws the findings."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from muster.cli.doctor.finding import Finding
from muster.cli.layout import labelled, text

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "unknown": "dim"}


def draw(findings: Sequence[Finding]) -> list[Text]:
    entries = [
        (
            Text.assemble(text(f"{one.result:9}", _STYLES[one.result]), text(one.check, "bold")),
            list(filter(None, (one.message, one.advice))),
        )
        for one in findings
    ]
    counts = Counter[str](one.result for one in findings)
    total = ", ".join(f"{counts[result]} {result}" for result in _STYLES if counts[result])
    return [*labelled(entries), Text(), text(total)]
