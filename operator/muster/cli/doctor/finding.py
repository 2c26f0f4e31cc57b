"""The outcome of one check."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct):
    check: str
    result: Literal["ok", "warning", "failed", "unknown"]
    message: str
    advice: str = ""


def hidden(check: str, what: str) -> Finding:
    return Finding(check, "unknown", f"you may not read {what}")
