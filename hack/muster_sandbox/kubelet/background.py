"""One task for each pod, node write and Service port."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)


class Background:
    """Tasks whose failure is logged, so that one odd object cannot stop the cluster."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks

    def spawn(self, work: Coroutine[Any, Any, object], subject: str) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await work
            except Exception:
                log.exception("the kubelet gave up on %s", subject)

        task = self._tasks.create_task(guarded())
        # A task that is cancelled before its first step never starts `work`.
        task.add_done_callback(lambda _: work.close())
        return task
