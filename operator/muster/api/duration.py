"""Go-style durations and RFC 3339 times, as seconds."""

import re
from datetime import UTC, datetime
from functools import lru_cache

MAX_SECONDS = (2**63 - 1) / 1e9  # what Go's time.Duration can hold
_LAST_MOMENT = 253402300799  # RFC 3339 ends with the year 9999
_MAX_LENGTH = 64
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_WHOLE = re.compile(rf"0|(?:{_PART.pattern})+")


class DurationError(ValueError):
    """A text that is not a Go-style duration of zero or more."""


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> float:
    text = text.strip()
    if len(text) > _MAX_LENGTH or not _WHOLE.fullmatch(text):
        raise DurationError(
            f"{text[:_MAX_LENGTH]!r} is not a duration; write numbers with the units h, m, s "
            "or ms, such as 90s or 1h30m"
        )
    seconds = float(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)))
    if seconds > MAX_SECONDS:
        raise DurationError(f"{text!r} is too long; the longest duration is 2562047h")
    return seconds


def format_duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{round(seconds * 1000)}ms"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (whole_seconds, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


@lru_cache(maxsize=1024)
def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def format_time(moment: float, timespec: str = "seconds") -> str:
    moment = min(moment, _LAST_MOMENT)
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def read_time(text: str | None, default: float) -> float:
    """For a time that may be missing, or that a user may have spoilt."""
    try:
        return parse_time(text) if text else default
    except ValueError:
        return default
