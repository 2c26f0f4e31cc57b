"""The objects behind the page, and one digest of them that all open pages share."""

import asyncio
import gc
import logging
import time
from typing import Any

from muster.cli.ui.digest import Digest
from muster.cli.ui.health import Health
from muster.cli.ui.sources import Sources
from muster.cli.ui.why import explain

log = logging.getLogger(__name__)

_LEAST_REST = 0.25
_LONGEST_LIFE = 15.0  # reasons and estimates change with the time alone
_BEHIND_AFTER = 20.0


class Store:
    def __init__(self, server: str, sources: Sources) -> None:
        self.server, self.sources, self.health = server, sources, Health()
        self.digest: Digest | None = None
        self._changed_at: float | None = 0.0  # the first change that no digest has taken up
        self._missing_since: float | None = None  # the first that the present one lacks
        self._failure = ""
        self._began = self._rested_at = 0.0
        self._digesting: asyncio.Task[None] | None = None
        self._asking = asyncio.Lock()  # an engine answers one question at a time

    def note_change(self) -> None:
        now = time.monotonic()
        self._changed_at = self._changed_at or now
        self._missing_since = self._missing_since or now

    def refresh(self) -> None:
        """Start on a new digest if one is due. No work is done unless a page is open."""
        now = time.monotonic()
        due = self._changed_at is not None or now > self._began + _LONGEST_LIFE
        if due and now >= self._rested_at and not self._digesting:
            self._digesting = asyncio.create_task(self._renew())

    def link(self) -> dict[str, Any]:
        """How far the page may be believed, and how many seconds old its data is."""
        now = time.monotonic()
        state, problem = self.health.verdict(now)
        age = now - min(self.health.heard_at, self._missing_since or now)
        if self._failure:
            state, problem = "Stale", self._failure
        elif state.startswith("Live") and age > _BEHIND_AFTER:
            state, problem = "Behind", "the page is catching up with the cluster"
        if state == "Operator down":  # statuses are as old as its last sign of life
            age = max(age, self.health.operator_silence(now))
        return {"state": state, "problem": problem, "age": age, "server": self.server}

    async def why(self, target: str) -> dict[str, Any] | None:
        async with self._asking:
            digest = self.digest
            return await asyncio.to_thread(explain, digest, target) if digest else None

    async def _renew(self) -> None:
        self._changed_at, self._began = None, time.monotonic()
        gc.disable()  # all that a replay makes stays, so collecting meanwhile only costs time
        try:
            self.digest = await asyncio.to_thread(Digest, self.sources.copy(), time.time())
            self._failure, self._missing_since = "", self._changed_at
        except Exception as error:  # the old digest stays, and must not pass as live
            log.exception("cannot work out the page")
            self._failure = f"muster ui cannot work out the page: {error!r}"
        finally:
            gc.enable()
        ended = time.monotonic()
        # A large, busy cluster still leaves a third of the time to the watches.
        self._rested_at = ended + max(_LEAST_REST, (ended - self._began) / 2)
        await asyncio.sleep(_LEAST_REST)  # the pages let go of the old digest
        gc.collect()  # an engine is full of cycles, and ten would pile up before Python looked
        self._digesting = None
