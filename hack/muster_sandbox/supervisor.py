"""Keeps the control plane running, and lets another process stop and start its parts."""

import asyncio
import contextlib
import os
import signal
import time
from asyncio.subprocess import Process
from collections.abc import Callable, Sequence
from pathlib import Path

import aiohttp

from muster_sandbox.components import Component
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.processes import ProcessGroup

_POLL = 0.1
_PATIENCE = 120


class Switch:
    """The files through which `stop` and `start` talk to the running `up`."""

    def __init__(self, directory: Directory, name: str) -> None:
        self._directory = directory
        self._name = name
        self.pid = directory.state / f"{name}.pid"
        self.healthy = directory.state / f"{name}.healthy"
        self.held = directory.state / f"{name}.held"

    def stop(self, *, kill: bool) -> None:
        self.held.touch()
        signalled = set()

        def is_stopped() -> bool:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
                # Only once: Kubernetes takes a second SIGTERM as an order to exit uncleanly.
                if (pid := int(self.pid.read_text())) not in signalled:
                    signalled.add(pid)
                    os.kill(pid, signal.SIGKILL if kill else signal.SIGTERM)
            return not self.pid.exists()

        self._wait(is_stopped, "stop")

    def start(self) -> None:
        self.held.unlink(missing_ok=True)
        self._wait(self.healthy.exists, "become healthy")

    def _wait(self, done: Callable[[], bool], verb: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            if time.monotonic() > deadline:
                tail = self._directory.log_tail(self._name)
                raise SandboxError(f"{self._name} did not {verb} in {_PATIENCE} s. {tail}")
            time.sleep(_POLL)


class Supervisor:
    def __init__(
        self,
        directory: Directory,
        programs: Path,
        group: ProcessGroup,
        session: aiohttp.ClientSession,
    ) -> None:
        self._directory = directory
        self._programs = programs
        self._group = group
        self._session = session

    async def start(self, tasks: asyncio.TaskGroup, stage: Sequence[Component]) -> None:
        """Return once all are healthy. They run until `tasks` is cancelled."""
        print(f"starting {' and '.join(component.name for component in stage)}", flush=True)
        started = [asyncio.Event() for _ in stage]
        for component, event in zip(stage, started, strict=True):
            tasks.create_task(self._keep_running(component, event))
        for event in started:
            await event.wait()

    async def _keep_running(self, component: Component, started: asyncio.Event) -> None:
        """Restart it whenever it exits. Only a failure of its first start is fatal."""
        name = component.name
        switch = Switch(self._directory, name)
        command = component.command(self._programs)
        while True:
            while switch.held.exists():
                await asyncio.sleep(_POLL)
            # The pid file comes first, so that `stop` never misses a process that is starting.
            switch.pid.touch()
            # An empty environment keeps proxy settings away from loopback traffic.
            async with self._group.run(command, self._directory.log(name), {}) as process:
                switch.pid.write_text(str(process.pid))
                if await self._becomes_healthy(process, component.health_url):
                    switch.healthy.touch()
                    started.set()
                elif not started.is_set():
                    raise SandboxError(f"{name} did not start. {self._directory.log_tail(name)}")
                code = await process.wait()
            switch.healthy.unlink(missing_ok=True)
            switch.pid.unlink()
            if not switch.held.exists():
                print(f"{name} exited with status {code}; restarting it", flush=True)
                await asyncio.sleep(1)

    async def _becomes_healthy(self, process: Process, url: str) -> bool:
        deadline = time.monotonic() + _PATIENCE
        while process.returncode is None and time.monotonic() < deadline:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(5), self._session.get(url) as response:
                    if response.ok:
                        return True
            await asyncio.sleep(_POLL)
        return False
