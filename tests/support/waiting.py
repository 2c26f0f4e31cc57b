"""Waiting on a condition, with a failure that says what was last seen."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT = 30.0


def eventually(
    predicate: Callable[[], T | None],
    timeout: float = TIMEOUT,
    *,
    what: str = "",
    explain: Callable[[], str] = str,
) -> T:
    """Poll until `predicate` returns something true, and return that.

    A failed assertion, a missing field and a missing object all mean "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if result := predicate():
                return result
            last = f"it returned {result!r}"
        except (AssertionError, LookupError) as error:
            last = f"it raised {type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            wanted = what or _source(predicate)
            raise AssertionError(f"waited {timeout:g} s for: {wanted}\n{last}\n{explain()}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


def _source(predicate: Callable[[], object]) -> str:
    try:
        return inspect.getsource(predicate).strip()
    except (OSError, TypeError):
        return repr(predicate)
