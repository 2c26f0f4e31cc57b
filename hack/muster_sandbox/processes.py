"""Child processes that cannot outlive the sandbox, even when it is killed."""

import asyncio
import contextlib
import subprocess
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path


class ProcessGroup:
    def __init__(self, leader: int) -> None:
        self._leader = leader

    @contextlib.asynccontextmanager
    async def run(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str]
    ) -> AsyncIterator[Process]:
        """Start a process, and kill it on leaving the block if it is still there."""
        with log.open("ab") as sink:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                env=environment,
                process_group=self._leader,
            )
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


@contextlib.asynccontextmanager
async def process_group() -> AsyncIterator[ProcessGroup]:
    """The group's leader waits on a pipe from us, and kills the group when the pipe closes."""
    leader = await asyncio.create_subprocess_exec(
        "/bin/sh",
        "-c",
        "trap '' HUP INT TERM; read -r _; kill -s KILL 0",
        stdin=subprocess.PIPE,
        process_group=0,
    )
    try:
        yield ProcessGroup(leader.pid)
    finally:
        await leader.communicate(b"\n")
