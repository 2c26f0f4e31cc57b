"""A running control plane, and the signals that end it."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from muster.kube.client import ApiError, Client
from muster.kube.credentials import Credentials as Kubeconfig
from muster_sandbox.components import ControlPlane, Layout
from muster_sandbox.credentials import Credentials
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.feature_gates import Gates
from muster_sandbox.processes import ProcessGroup, process_group
from muster_sandbox.supervisor import Supervisor


@dataclass(frozen=True)
class Plane:
    credentials: Credentials
    kubelet_kubeconfig: Path
    client: Client
    group: ProcessGroup
    tasks: asyncio.TaskGroup
    supervisor: Supervisor


@contextlib.asynccontextmanager
async def running_plane(
    directory: Directory, programs: Path, layout: Layout, gates: Gates
) -> AsyncIterator[Plane]:
    """Its tasks run until they are cancelled, and leaving the block waits for them."""
    plane = ControlPlane(directory.state, layout, gates)
    credentials = plane.credentials
    credentials.user_kubeconfig(directory.kubeconfig, "sandbox-admin")
    own = credentials.user_kubeconfig(directory.state / "kubelet.kubeconfig", "sandbox-kubelet")
    connector = aiohttp.TCPConnector(ssl=credentials.tls_context())
    async with (
        Client(Kubeconfig(str(own)), "muster-sandbox") as client,
        aiohttp.ClientSession(connector=connector) as session,
        process_group() as group,
        asyncio.TaskGroup() as tasks,
    ):
        supervisor = Supervisor(directory, programs, group, session)
        for stage in plane.stages():
            await supervisor.start(tasks, stage)
        yield Plane(credentials, own, client, group, tasks, supervisor)


async def until_signalled(work: Coroutine[None, None, None]) -> None:
    """Return after SIGINT, SIGTERM or SIGHUP, once every child has exited."""
    serving = asyncio.create_task(work)

    def stop() -> None:
        # A second cancellation would cut the clean-up short.
        if not serving.cancelling():
            serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    except ExceptionGroup as failures:
        known, unknown = failures.split((SandboxError, ApiError))
        if known is None or unknown is not None:
            raise
        raise SandboxError(known.exceptions[0]) from None
