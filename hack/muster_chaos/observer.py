"""Keeps the checker's state current, by a list-and-watch that is not the operator's."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

from muster.kube.client import ApiError, Body, Client
from muster_chaos.api import path, until
from muster_chaos.checker import Checker
from muster_chaos.state import Pod, key_of


class Observer:
    def __init__(self, client: Client, checker: Checker) -> None:
        self._client = client
        self._checker = checker
        state = self._state = checker.state
        self._stores = {
            "Queue": state.queues,
            "Node": state.nodes,
            "PodGroup": state.groups,
            "Reservation": state.reservations,
        }
        self._current: set[str] = set()
        self.gang_starting = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._follow(kind)) for kind in self._stores]
            # Pods are judged as they arrive, so their queues must be known first.
            await until(lambda: len(self._current) == len(tasks), "the first lists")
            tasks.append(group.create_task(self._follow("Pod")))
            await self.wait_current()
            yield
            for task in tasks:
                task.cancel()

    async def wait_current(self) -> None:
        await until(lambda: self._current == {"Pod", *self._stores}, "the checker's watches")

    async def _follow(self, kind: str) -> None:
        while True:
            with contextlib.suppress(ApiError):
                listed = await self._client.get(path(kind))
                self._replace(kind, listed["items"])
                self._current.add(kind)
                params = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
                async for lines in self._client.stream(path(kind), params, silence=3600):
                    for event in map(json.loads, lines):
                        self._apply(kind, event["type"], event["object"])
            self._current.discard(kind)
            await asyncio.sleep(0.3)

    def _replace(self, kind: str, items: list[Body]) -> None:
        """All at once: a mix of old and new pods could seem to pass a max."""
        if kind != "Pod":
            self._stores[kind].clear()
            self._stores[kind].update({key_of(item): item for item in items})
            return
        self._state.pods = {pod.key: pod for pod in map(Pod, items)}
        for pod in self._state.pods.values():
            self._checker.note(pod)

    def _apply(self, kind: str, change: str, body: Body) -> None:
        if change == "ERROR":
            raise ApiError(body["code"], body["message"])
        if kind != "Pod":
            self._stores[kind][key_of(body)] = body
            if change == "DELETED":
                del self._stores[kind][key_of(body)]
            return
        pod = self._state.pods[key_of(body)] = Pod(body)
        if change == "DELETED":
            del self._state.pods[pod.key]
        elif pod.group and pod.gated and pod.nominated:
            self.gang_starting.set()
        self._checker.note(pod)
