"""The nodes and pods of a trace: read from CSV files, or generated."""

import csv
import io
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muster_bench.errors import BenchError

_MODEL = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)  # a label's value
_WHOLE = re.compile(r"(\d{1,15})(\.0{1,2})?", re.ASCII)  # 12.000 may mean twelve thousand


class Size(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int = 0
    models: tuple[str, ...] = ()  # a node's GPU model, or those that a pod accepts


def read_nodes(path: Path) -> list[Size]:
    return _read(path, "gpu", "model")


def read_pods(path: Path) -> list[Size]:
    return _read(path, "num_gpu", "gpu_spec")


def generate() -> tuple[list[Size], list[Size]]:
    """Mixed nodes, and pods that ask for more GPUs than there are."""
    chance = random.Random(1)
    machines = [Size(32_000, 262_144), Size(64_000, 262_144, 2, ("T4",))]
    machines.append(Size(96_000, 786_432, 8, ("A100",)))
    tasks = [Size(4000, 8192), Size(8000, 32_768, 1), Size(16_000, 65_536, 2)]
    tasks.append(Size(64_000, 262_144, 8, ("A100",)))
    return chance.choices(machines, k=300), chance.choices(tasks, (15, 78, 5, 2), k=1500)


def _read(path: Path, gpus: str, models: str) -> list[Size]:
    columns = ("cpu_milli", "memory_mib", gpus)
    sizes = []
    for line, row in _rows(path, columns):
        where = f"{path}, line {line}"
        cpu, memory, count = (_whole(where, column, row[column]) for column in columns)
        names = tuple(filter(None, map(str.strip, row.get(models, "").split("|"))))
        if not all(map(_MODEL.fullmatch, names)):
            raise BenchError(f"{where}: {models} is {row[models]!r}; use names like T4 or A10|T4")
        sizes.append(Size(cpu, memory, count, names))
    if not sizes:
        raise BenchError(f"{path} has no rows below its header")
    return sizes


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BenchError(f"{path} is not UTF-8; save it as CSV UTF-8") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise BenchError(f"{path}, line {reader.line_num}: {error}") from error
        for index, (_, cells) in enumerate(rows):
            header = [cell.lower().replace(" ", "_") for cell in cells]
            if set(columns) <= set(header):
                return _below(path, header, rows[index + 1 :])
    raise BenchError(f"{path} needs a header with the columns {', '.join(columns)}")


def _below(
    path: Path, header: list[str], rows: list[tuple[int, list[str]]]
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise BenchError(f"{path}, line {line}: more cells than the header has columns")
        if any(cells) and cells[0].lower() != "total":  # a spreadsheet's sums
            yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _whole(where: str, column: str, text: str) -> int:
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    raise BenchError(f"{where}: {column} is {text!r}; write a whole number, such as 12000")
