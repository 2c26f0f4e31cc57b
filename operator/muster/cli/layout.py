"""Tables and documents. All of it goes through `text`, so nothing is ever read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import yaml
from rich.cells import cell_len
from rich.console import Console
from rich.text import Span, Text

from muster.api.quantity import format_amount, is_in_bytes
from muster.cli.options import Format
from muster.cli.terminal import printable

_GAP = 3
_NARROWEST_TEXT = 30
_SIZES = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


class _Dumper(yaml.SafeDumper):
    """Also quotes the texts that kubectl's YAML, unlike Python's, takes for numbers or booleans."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"(?:[yYnN]|[-+]?[0-9_.]+(?:[eE][-+]?[0-9]+)?|[-+]?0[oOxXbB][0-9a-fA-F_]+)$"),
    list("yYnN-+.0123456789"),
)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def show(lines: Iterable[Text]) -> None:
    out = console()
    if out.is_terminal:
        out.print(Text("\n").join(lines), soft_wrap=True)
    else:
        sys.stdout.writelines(f"{line.plain.rstrip()}\n" for line in lines)
    sys.stdout.flush()


def as_yaml(plain: object) -> str:
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False)


def show_document(document: object, output: Format) -> None:
    """Both forms escape all but ASCII, which keeps control characters off the terminal."""
    plain = msgspec.to_builtins(document)
    if output is Format.JSON:
        print(json.dumps(plain, indent=2), flush=True)
    else:
        print(f"---\n{as_yaml(plain)}", end="", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> list[Text]:
    """Columns as kubectl aligns them: never wrapped or cut, so that grep and awk work."""
    cells: list[Sequence[str | Text]] = [[text(title, "bold") for title in header]]
    cells += [[printable(c) if isinstance(c, str) else c for c in row] for row in rows]
    widths = [max(map(_width, column)) + _GAP for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line, spans = "", list[Span]()
        for cell, width in zip(row, widths, strict=True):
            if isinstance(cell, Text) and cell:
                spans += [s.move(len(line)) for s in (Span(0, len(cell), cell.style), *cell.spans)]
            line += str(cell) + " " * (width - _width(cell))
        line = line.rstrip()
        lines.append(Text(line, spans=[span.right_crop(len(line)) for span in spans]))
    return lines


def _width(cell: str | Text) -> int:
    return cell_len(str(cell))


def labelled(entries: Sequence[tuple[Text, Sequence[str]]]) -> list[Text]:
    """Each label with its paragraphs beside it. They are wrapped only on a terminal."""
    out = console()
    indent = max((label.cell_len for label, values in entries if values), default=0) + 2
    width = max(out.width - indent, _NARROWEST_TEXT)
    lines = []
    for label, values in entries:
        for value in map(text, values):
            for part in value.wrap(out, width) if out.is_terminal else [value]:
                part.rstrip()
                lines.append(Text.assemble(label, " " * (indent - label.cell_len), part))
                label = Text()
    return lines


def amount(resource: str, value: int) -> str:
    """Exact if that is short, and else rounded to a size that can be read at a glance."""
    exact = format_amount(resource, value)
    if resource == "cpu":
        return f"{value / 1000:.3f}".rstrip("0").rstrip(".") if value > 1000 else exact
    if len(exact) > 5 and is_in_bytes(resource):
        return next((f"{value / size:.1f}{unit}" for unit, size in _SIZES if value >= size), exact)
    return exact


def amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{amount(name, value)} {name}" for name, value in sorted(resources.items()))


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"
