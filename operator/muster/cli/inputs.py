"""Opens the files that a command is given, and refuses what is too large."""

import sys
from pathlib import Path

MAX_BYTES = 256 * 2**20


class InputError(Exception):
    """What the user must mend, in one line."""


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    return data
