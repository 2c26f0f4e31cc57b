"""Reads a trace, in the Standard Workload Format or as CSV, into rows."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from muster.api.duration import parse_duration
from muster.api.names import MAX_MEMBERS
from muster.api.quantity import parse_millis
from muster.cli.inputs import InputError, read_bytes

T = TypeVar("T")

_LONGEST = 100 * 365 * 86400
MAX_PODS = 5_000_000
_MAX_LINES = 2 * MAX_PODS
_MAX_LINE_LENGTH = 100_000
_HEADER_WITHIN = 20
_RESOURCES = {"cpu": "cpu", "memory": "memory", "gpu": "nvidia.com/gpu"}
_COLUMNS = (
    *("name", "submit", "runtime", "duration", "pods", "queue", "namespace", "priority"),
    *("flavor", "topology", "preferredtopology", "user"),
)
# As the annotations and fields are named, and as the British write it.
_ALIASES = {
    **dict.fromkeys(("flavors", "flavour", "flavours"), "flavor"),
    **dict.fromkeys(("topologyrequired", "requiredtopology"), "topology"),
    **dict.fromkeys(("username", "userid"), "user"),
    "topologypreferred": "preferredtopology",
}
_BETWEEN_NAMES = re.compile(r"[\s,;|]+")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_UNKNOWN = re.compile(r"-1(\.0*)?")
_CLOCK = re.compile(r"([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])")
_DECIMAL_COMMA = re.compile(r"0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,})")
_THOUSANDS_POINT = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


class Row(NamedTuple):
    line: int
    name: str
    submit: float
    runtime: float
    duration: float  # what it declares
    pods: int
    requests: tuple[tuple[str, str], ...] = (("cpu", "1"),)
    queue: str = ""
    namespace: str = ""
    priority: int = 0
    flavors: tuple[str, ...] = ()
    required: str = ""  # node labels, as in a PodGroup's topology
    preferred: str = ""
    user: str = ""


@dataclass
class Trace:
    path: Path
    rows: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_trace(path: Path) -> Trace:
    rest = _lines(path)
    top = list(itertools.islice(rest, _HEADER_WITHIN))
    lines, header = itertools.chain(top, rest), _find_header(top)
    trace, pods = Trace(path), 0
    if header is None and path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path}, line 1: no header names the columns submit and runtime")
    for row in _csv_rows(trace, lines, *header) if header else _swf_rows(trace, lines):
        trace.rows.append(row)
        if (pods := pods + row.pods) > MAX_PODS:
            raise InputError(f"{path}, line {row.line}: over the limit of {MAX_PODS:,} pods")
    if not trace.rows:
        raise InputError(f"{path} holds no jobs")
    return trace


def _lines(path: Path) -> Iterator[str]:
    """One at a time: a list of short lines takes many times the size of the file."""
    data = read_bytes(path)
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise InputError(f"{path} has more than the limit of {_MAX_LINES:,} lines")
    # Only names can be other than ASCII. Escapes keep those of a legacy code page apart.
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "backslashreplace")
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH + 1), ""), 1):
        if "\0" in line:
            raise InputError(f"{path} is not text; unpack it, or save it as CSV")
        if len(line) > _MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {_MAX_LINE_LENGTH:,} characters"
            )
        yield line


def _swf_rows(trace: Trace, lines: Iterable[str]) -> Iterator[Row]:
    skipped = 0
    for number, line in enumerate(lines, 1):
        if not (fields := line.partition(";")[0].split()):
            continue
        try:
            if len(fields) < 9:
                raise ValueError(f"an SWF job has 18 fields, and this line has {len(fields)}")
            submit = _cell("field 2 (submit time)", fields[1], _seconds)
            runtime = _cell("field 4 (run time)", fields[3], _known(_seconds))
            given = _cell("field 5 (processors)", fields[4], _known(_count))
            asked = _cell("field 8 (requested processors)", fields[7], _known(_count))
            duration = _cell("field 9 (requested time)", fields[8], _known(_seconds))
        except ValueError as error:
            raise InputError(f"{trace.path}, line {number}: {error}") from None
        if runtime is None or not (pods := given or asked):
            skipped += 1  # real logs list the jobs that were cancelled before they ran
        else:
            user = fields[11] if len(fields) > 11 and not _UNKNOWN.fullmatch(fields[11]) else ""
            yield Row(number, fields[0], submit, runtime, duration or runtime, pods, user=user)
    if skipped:
        trace.warnings.append(f"{trace.path}: jobs with no run time or size left out: {skipped}")


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The header's index, below any title, and the delimiter that it uses."""
    for (index, line), delimiter in itertools.product(enumerate(lines), ",;\t|"):
        if {"submit", "runtime"} <= set(map(_column, line.split(delimiter))):
            return index, delimiter
    return None


def _column(title: str) -> str:
    name = re.sub(r"""[\s_"'-]""", "", title).lower()
    return _ALIASES.get(name, name)


def _csv_rows(trace: Trace, lines: Iterable[str], first: int, delimiter: str) -> Iterator[Row]:
    below = itertools.islice(lines, first, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        columns = list(map(_column, next(reader)))
        if twice := [name for name in (*_COLUMNS, *_RESOURCES) if columns.count(name) > 1]:
            raise ValueError(f"the column {twice[0]} is there twice")
        if unknown := [c for c in columns if c and c not in _COLUMNS and c not in _RESOURCES]:
            trace.warnings.append(f"{trace.path}: columns not used: {', '.join(unknown)}")
        width = max(index for index, name in enumerate(columns, 1) if name)
        for record in filter(any, reader):
            cells = [cell.strip() for cell in record]
            if not any(cells) or list(map(_column, cells)) == columns:
                continue
            if len(cells) < width or any(cells[len(columns) :]):
                raise ValueError(f"this row has {len(cells)} cells, and the header {len(columns)}")
            named = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
            yield _csv_row(first + reader.line_num, named, delimiter)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{trace.path}, line {first + reader.line_num}: {error}") from None


def _csv_row(line: int, cells: dict[str, str], delimiter: str) -> Row:
    def read(column: str, parse: Callable[[str], T], default: str = "") -> T:
        if not (text := cells.get(column, default)):
            raise ValueError(f"{column} is empty")
        # Spreadsheets that write semicolons also write 1,5 for 1.5, and 1.500 for 1500.
        if delimiter == ";" and _THOUSANDS_POINT.fullmatch(text):
            raise ValueError(f"{column}: {text!r} is ambiguous; write no thousands separator")
        return _cell(
            column, text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text, parse
        )

    if cells.get("name", "").lower().rstrip(":") in ("total", "grand total", "sum"):
        raise ValueError("this looks like a row of totals; remove it, or give the job another name")
    runtime = read("runtime", _seconds)
    pods = read("pods", _count, "1")
    if not pods:
        raise ValueError("pods: a job has at least one")
    amounts = {"cpu": read("cpu", _quantity, "1")} | {
        _RESOURCES[column]: read(column, _quantity) for column in _RESOURCES if column in cells
    }
    return Row(
        line,
        cells.get("name", f"line-{line}"),
        read("submit", _seconds),
        runtime,
        read("duration", _seconds) if "duration" in cells else runtime,
        pods,
        tuple(amounts.items()),
        cells.get("queue", ""),
        cells.get("namespace", ""),
        read("priority", _whole, "0"),
        tuple(dict.fromkeys(filter(None, _BETWEEN_NAMES.split(cells.get("flavor", ""))))),
        cells.get("topology", ""),
        cells.get("preferredtopology", ""),
        cells.get("user", ""),
    )


def _cell(name: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _known(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: None if _NUMBER.fullmatch(text) and float(text) == -1 else parse(text)


def _seconds(text: str) -> float:
    if _NUMBER.fullmatch(text):
        seconds = float(text)
    elif clock := _CLOCK.fullmatch(text):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    else:
        try:
            seconds = parse_duration(text)
        except ValueError:
            raise ValueError(
                f"{text[:64]!r} is not a length of time, such as 5400, 1h30m or 1:30:00"
            ) from None
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(f"{text[:64]!r} is not between 0 and 100 years")
    return seconds


def _whole(text: str) -> int:
    if not _NUMBER.fullmatch(text) or not float(text).is_integer() or abs(float(text)) >= 2**31:
        raise ValueError(f"{text[:64]!r} is not a whole number of up to 9 digits")
    return int(float(text))


def _count(text: str) -> int:
    if not 0 <= (count := _whole(text)) <= MAX_MEMBERS:
        raise ValueError(f"a gang has from 1 to {MAX_MEMBERS:,} pods, not {count}")
    return count


def _quantity(text: str) -> str:
    parse_millis(text)
    return text
