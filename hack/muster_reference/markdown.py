"""Descriptions and values, as Markdown tables."""

import re
from collections.abc import Iterable, Sequence

import yaml


class SourceError(Exception):
    """What the tables are made from needs mending first."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row(header), "|---" * len(header) + "|", *map(_row, rows)]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def described(text: str | None, what: str) -> str:
    """The description on one line, with nothing that Markdown would take for a tag or emphasis."""
    if not text or not text.strip():
        raise SourceError(f"{what} has no description: add one, then run hack/reference")
    return re.sub(r"(`[^`]*`)|[<*]", lambda hit: hit[1] or f"\\{hit[0]}", " ".join(text.split()))


def literal(value: object) -> str:
    """As it would be written in a manifest."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10_000)
    return f"`{text.strip()[1:-1]}`"
