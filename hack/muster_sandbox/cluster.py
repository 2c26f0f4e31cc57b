"""The life of a sandbox, from an empty directory to the signal that stops it."""

import asyncio
import contextlib
import logging
import shlex
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from muster.kube.client import ApiError, Client
from muster.kube.credentials import Credentials
from muster_sandbox import binaries, release
from muster_sandbox.components import ControlPlane, Name
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.feature_gates import Gates
from muster_sandbox.kubelet.agent import Kubelet
from muster_sandbox.network import claim_network
from muster_sandbox.nodes import create_nodes
from muster_sandbox.previous import Previous
from muster_sandbox.processes import process_group
from muster_sandbox.supervisor import Supervisor, Switch


@dataclass(frozen=True)
class Options:
    nodes: int
    kubernetes_version: str
    settings: Sequence[str]
    scheduler: bool
    previous: Previous | None
    gates: Gates


async def run(directory: Directory, options: Options) -> None:
    """Return after SIGINT, SIGTERM or SIGHUP, once every child has exited."""
    serving = asyncio.create_task(_serve(directory, options))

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


async def _serve(directory: Directory, options: Options) -> None:
    began = time.monotonic()
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(directory.claim())
        logging.basicConfig(filename=directory.log("kubelet"), format="%(asctime)s %(message)s")
        programs = await binaries.fetch(options.kubernetes_version)
        for tool in ("kubectl", "helm"):
            (directory.bin / tool).symlink_to(programs / tool)

        network = stack.enter_context(claim_network())
        plane = ControlPlane(directory.state, network, options.gates)
        credentials = plane.credentials
        credentials.user_kubeconfig(directory.kubeconfig, "sandbox-admin")
        own = credentials.user_kubeconfig(directory.state / "kubelet.kubeconfig", "sandbox-kubelet")
        client = await stack.enter_async_context(Client(Credentials(str(own)), "muster-sandbox"))
        connector = aiohttp.TCPConnector(ssl=credentials.tls_context())
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        group = await stack.enter_async_context(process_group())
        # Leaving the stack waits for these tasks, which run until they are cancelled.
        tasks = await stack.enter_async_context(asyncio.TaskGroup())

        supervisor = Supervisor(directory, programs, group, session)
        for stage in plane.stages():
            print(f"starting {' and '.join(component.name for component in stage)}", flush=True)
            started = [asyncio.Event() for _ in stage]
            for component, event in zip(stage, started, strict=True):
                tasks.create_task(supervisor.keep_running(component, event))
            for event in started:
                await event.wait()

        print("installing the chart", flush=True)
        kubelet = Kubelet(client, directory, credentials, network, group, options.previous)
        tasks.create_task(kubelet.run())
        await release.install(directory, group, options.settings, options.previous)
        nodes = await create_nodes(client, options.nodes)
        await release.manage_default_namespace(client)
        while not all(kubelet.machines[name].schedulable for name in nodes):
            await asyncio.sleep(0.1)
        await release.wait_until_serving(client, kubelet, directory)
        # Only now, because Muster's own pods need a scheduler.
        if not options.scheduler:
            await asyncio.to_thread(Switch(directory, Name.SCHEDULER).stop, kill=False)
        _announce(directory, options, time.monotonic() - began)


def _announce(directory: Directory, options: Options, seconds: float) -> None:
    kubeconfig, tools = shlex.quote(str(directory.kubeconfig)), shlex.quote(str(directory.bin))
    print(
        f"ready in {seconds:.0f} s: Kubernetes {options.kubernetes_version}, "
        f"worker nodes: {options.nodes}. Ctrl-C stops it. In another shell:\n"
        f'  export KUBECONFIG={kubeconfig} PATH={tools}:"$PATH"',
        flush=True,
    )
