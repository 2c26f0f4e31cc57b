"""Polling, with a deadline."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from muster_bench.errors import BenchError

T = TypeVar("T")
PATIENCE = 180.0


async def until(look: Callable[[], Awaitable[T | None]], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := await look()):
        if time.monotonic() > deadline:
            raise BenchError(f"waited {PATIENCE:g} s for {what}")
        await asyncio.sleep(0.05)
    return found
