"""Pods of an unmanaged namespace, which take any room that kube-scheduler sees as free."""

import asyncio
import itertools
import random

from muster_chaos.api import Api

_AT_ONCE = 3


class Outsiders:
    def __init__(self, api: Api, namespace: str, seed: int) -> None:
        self._api = api
        self._namespace = namespace
        self._random = random.Random(f"outsiders {seed}")
        self._serial = itertools.count(1)
        self.sent = 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(self._send_in_turn())

    async def _send_in_turn(self) -> None:
        """Each is deleted after a few seconds, whether it has run or only waited."""
        while True:
            name, cpu = f"outsider-{next(self._serial)}", self._random.randint(1, 4)
            container = {
                "name": "main",
                "image": "busybox",
                "resources": {"requests": {"cpu": cpu}},
            }
            await self._api.create(
                "Pod", self._namespace, name, {"spec": {"containers": [container]}}
            )
            self.sent += 1
            await asyncio.sleep(self._random.uniform(0.5, 3))
            await self._api.delete("Pod", self._namespace, name, force=True)
