"""Opens the files that a simulation is given, and refuses what is too large."""

import sys
from pathlib import Path

MAX_BYTES = 256 * 2**20
MAX_PODS = 5_000_000


class InputError(Exception):
    """What the user must mend, in one line."""


def read_bytes(path: Path) -> bytes:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return data
