"""The objects in files, within limits that keep a refusal quick."""

from collections.abc import Iterable
from pathlib import Path

from muster.cli.documents import Document, Limits, objects_in, parse
from muster.cli.importing.fields import Report
from muster.cli.importing.found import Found
from muster.cli.inputs import InputError, read_bytes

MAX_BYTES = 16 * 2**20
LIMITS = Limits(documents=20_000, values=1_000_000, repeated=100_000)


def source_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_files(paths: Iterable[Path], report: Report) -> list[Found]:
    found = []
    for path in paths:
        source = source_of(path)
        for loaded in parse(source, read_bytes(path, MAX_BYTES), LIMITS, keyed=True):
            if isinstance(loaded, Document) and "kind" not in loaded:
                if "partitions" not in loaded:
                    raise InputError(
                        f"{source}, line {loaded.line}: expected an object with a kind, or "
                        "YuniKorn's queues.yaml with its partitions"
                    )
                found.append(Found(loaded, source, report))
            else:
                found += (Found(one, source, report) for one in objects_in(source, [loaded]))
    return found
