"""The writes that keep gangs from deadlocking under a native ResourceQuota."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from muster.api.aside import Aside
from muster.controller.reports import Reports
from muster.engine.engine import Engine
from muster.engine.groups.quota_line import Move, NoteAside, Wake, Withdraw
from muster.engine.model.decisions import Notice, Ref
from muster.kube import asides, pods
from muster.kube.client import ApiError, Client
from muster.kube.writes import Urgency, Write, WriteQueue

log = logging.getLogger("muster.decisions")

_REVIEW_EVERY = 0.5
_REST_AFTER_REFUSAL = 30.0
_REASONS = {NoteAside: "MarkRefused", Withdraw: "DeletionRefused", Wake: "WakeRefused"}


class QuotaWrites:
    def __init__(
        self, engine: Engine, client: Client, writes: WriteQueue, reports: Reports
    ) -> None:
        self._line = engine.quota_line
        self._client = client
        self._writes = writes
        self._reports = reports
        self._marked: dict[str, Aside] = {}
        self._under_way: set[Move] = set()
        self.watch = asides.follow(client, self._marked)

    async def run(self, catch_up: Callable[[], None], wake: Callable[[], None]) -> None:
        while True:
            catch_up()
            try:
                moves = self._line.review(time.time(), self._marked)
            except Exception:  # admissions must go on
                log.exception("cannot review the gangs under ResourceQuotas")
                moves = []
            for move in moves:
                self._submit(move)
            if self._line.has_news:
                wake()
            await asyncio.sleep(_REVIEW_EVERY)

    def _submit(self, move: Move) -> None:
        if move in self._under_way:
            return
        self._under_way.add(move)
        key = move.pod.key if isinstance(move, Withdraw) else f"aside/{move.group.key}"
        send, done = partial(self._send, move), partial(self._done, move)
        self._writes.submit(Write(key, move.group.namespace, Urgency.ADMIT, send, done))

    async def _send(self, move: Move) -> None:
        if not self._line.is_wanted(move):
            return
        match move:
            case NoteAside(group, aside):
                log.info("%s %s", "set aside" if aside else "call back", group.key)
                await asides.mark(self._client, group, aside)
                if aside:
                    message = f"its pods are removed until ResourceQuota {aside.quota} has room"
                    self._reports.events.append(Notice(group, "StandsAside", message))
            case Withdraw(_, pod):
                log.info("withdraw %s", pod.key)
                await pods.delete_uncounted(self._client, pod)
            case Wake(group, creator):
                log.info("wake %s %s/%s", creator.kind, group.namespace, creator.name)
                await asides.wake(self._client, group.namespace, creator)

    def _done(self, move: Move, error: ApiError | None) -> None:
        rest = 0.0
        if error and not pods.is_gone(error):
            rest = _REST_AFTER_REFUSAL
            self._warn(move.group, _REASONS[type(move)], error.message)
        asyncio.get_running_loop().call_later(rest, self._under_way.discard, move)

    def _warn(self, group: Ref, reason: str, message: str) -> None:
        log.warning("%s for %s: %s", reason, group.key, message)
        self._reports.events.append(Notice(group, reason, message, warning=True))
