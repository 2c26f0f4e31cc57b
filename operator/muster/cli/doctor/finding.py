"""The outcome of one check."""

from collections.abc import Collection
from typing import Literal

import msgspec

_NAMES_SHOWN = 5


class Finding(msgspec.Struct):
    check: str
    result: Literal["ok", "warning", "failed", "unknown"]
    message: str
    advice: str = ""


def hidden(check: str, what: str) -> Finding:
    return Finding(check, "unknown", f"you may not read {what}")


def some_of(found: Collection[str]) -> str:
    more = len(found) - _NAMES_SHOWN
    return ", ".join(sorted(found)[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
