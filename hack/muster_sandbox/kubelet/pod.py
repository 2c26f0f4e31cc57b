"""A bound pod: its newest state from the watch, and what the kubelet reports about it."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from muster.api.duration import format_time
from muster.kube.client import Body, api_path
from muster_sandbox.kubelet.machine import Machine
from muster_sandbox.kubelet.views import Pod
from muster_sandbox.kubelet.writes import Writer
from muster_sandbox.network import LOCALHOST

KILLED = 137
TERMINATED = 143


@dataclass(frozen=True)
class Outcome:
    """How a pod ended. It has no exit code if it never ran."""

    exit_code: int | None = None
    reason: str = ""
    message: str = ""


class BoundPod:
    def __init__(self, pod: Pod, machine: Machine, writer: Writer, ip: str) -> None:
        self.latest = pod
        self.machine = machine
        self.ip = ip
        self.ready = False
        self.restarts = 0
        self._writer = writer
        self._changed = asyncio.Event()
        self._reporting = asyncio.Lock()
        self._path = api_path("v1", "pods", pod.metadata.namespace, pod.metadata.name)
        self._start_time = _now()
        self._conditions: dict[str, Body] = {}

    @property
    def deleting(self) -> bool:
        return self.latest.metadata.deletion_timestamp is not None

    @property
    def ended(self) -> bool:
        return self.latest.status.phase in ("Succeeded", "Failed")

    def restarts_after(self, exit_code: int) -> bool:
        policy = self.latest.spec.restart_policy
        return not self.deleting and {"Always": True, "OnFailure": exit_code != 0}.get(
            policy, False
        )

    def update(self, pod: Pod) -> None:
        self.latest = pod
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, holds: Callable[[], bool], seconds: float = math.inf) -> bool:
        """Wait at most that long for an update that makes `holds` true."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                while not holds():
                    await self._changed.wait()
        return holds()

    async def report_pulling(self) -> None:
        await self._report({"phase": "Pending"}, {"waiting": {"reason": "ContainerCreating"}})

    async def report_running(self, *, ready: bool) -> None:
        self.ready = ready
        await self._report({"phase": "Running"}, {"running": {"startedAt": self._start_time}})

    async def report_restart(self, exit_code: int) -> None:
        self.ready = False
        self.restarts += 1
        waiting = {"reason": "CrashLoopBackOff", "message": f"exited with status {exit_code}"}
        await self._report({"phase": "Running"}, {"waiting": waiting})

    async def report_end(self, outcome: Outcome) -> None:
        self.ready = False
        succeeded = outcome.exit_code == 0
        status = {
            "phase": "Succeeded" if succeeded else "Failed",
            "reason": outcome.reason or None,
            "message": outcome.message or None,
        }
        terminated = {
            "exitCode": outcome.exit_code,
            "reason": "Completed" if succeeded else "Error",
            "startedAt": self._start_time,
            "finishedAt": _now(),
        }
        await self._report(status, {} if outcome.exit_code is None else {"terminated": terminated})

    async def remove(self) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.latest.metadata.uid}}
        await self._writer.send("DELETE", self._path, options)

    async def _report(self, status: Body, state: Body) -> None:
        if state:
            status |= self._container_status(state)
        body = {
            # With the uid, the patch cannot land on a newer pod of the same name.
            "metadata": {"uid": self.latest.metadata.uid},
            "status": status | {"startTime": self._start_time},
        }
        async with self._reporting:
            await self._writer.send("PATCH", f"{self._path}/status", body)

    def _container_status(self, state: Body) -> Body:
        containers = [
            {
                "name": container.name,
                "image": container.image,
                "imageID": container.image,
                "ready": self.ready,
                "started": "running" in state,
                "restartCount": self.restarts,
                "state": state,
                # The API server allows a resize only where the kubelet reports these.
                "resources": msgspec.to_builtins(container.resources),
            }
            for container in self.latest.spec.containers
        ]
        truths = {"Initialized": True, "ContainersReady": self.ready, "Ready": self.ready}
        for kind, truth in truths.items():
            if self._conditions.get(kind, {}).get("status") != str(truth):
                condition = {"type": kind, "status": str(truth), "lastTransitionTime": _now()}
                self._conditions[kind] = condition
        return {
            "hostIP": LOCALHOST,
            "podIP": self.ip,
            "podIPs": [{"ip": self.ip}],
            "conditions": list(self._conditions.values()),
            "containerStatuses": containers,
        }


def _now() -> str:
    return format_time(time.time())
