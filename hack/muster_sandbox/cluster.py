"""The life of a sandbox, from an empty directory to the signal that stops it."""

import asyncio
import contextlib
import logging
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass

from muster_sandbox import binaries, release
from muster_sandbox.components import Layout, Name
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.feature_gates import Gates
from muster_sandbox.kubelet.agent import Kubelet
from muster_sandbox.network import Network, claim_network
from muster_sandbox.nodes import create_nodes
from muster_sandbox.plane import running_plane
from muster_sandbox.previous import Previous
from muster_sandbox.supervisor import Switch

_MAX_RESTARTS = 2
_IDLE_CONTROLLERS = (
    # The API server refuses loopback endpoints. The sandbox's proxy finds pods by selector.
    "endpoints-controller",
    "endpointslice-controller",
    "endpointslice-mirroring-controller",
    # It rewrites every node as the cluster grows, for a cache that only a real kubelet has.
    "ttl-controller",
)


@dataclass(frozen=True)
class Options:
    nodes: int
    kubernetes_version: str
    settings: Sequence[str]
    scheduler: bool
    previous: Previous | None
    gates: Gates
    admission_plugins: str


async def serve(directory: Directory, options: Options) -> None:
    began = time.monotonic()
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(directory.claim())
        logging.basicConfig(filename=directory.log("kubelet"), format="%(asctime)s %(message)s")
        programs = await binaries.fetch(options.kubernetes_version)
        for tool in ("kubectl", "helm"):
            (directory.bin / tool).symlink_to(programs / tool)

        network = stack.enter_context(claim_network())
        plane = await stack.enter_async_context(
            running_plane(directory, programs, _layout(network, options), options.gates)
        )
        client, group = plane.client, plane.group

        print("installing the chart", flush=True)
        kubelet = Kubelet(client, directory, plane.credentials, network, group, options.previous)
        plane.tasks.create_task(kubelet.run())
        await release.install(directory, group, options.settings, options.previous)
        nodes = await create_nodes(client, options.nodes)
        await release.manage_default_namespace(client)
        while not all(kubelet.machines[name].schedulable for name in nodes):
            await asyncio.sleep(0.1)
        await release.wait_until_serving(
            client, directory, lambda: _check_for_crashes(kubelet, directory)
        )
        # Only now, because Muster's own pods need a scheduler.
        if not options.scheduler:
            await asyncio.to_thread(Switch(directory, Name.SCHEDULER).stop, kill=False)
        _announce(directory, options, time.monotonic() - began)


def _layout(network: Network, options: Options) -> Layout:
    controller_manager: dict[str, object] = {
        "controllers": ",".join(["*", *(f"-{idle}" for idle in _IDLE_CONTROLLERS)]),
        # Nodes send no heartbeats, which is what lets thousands of them sit idle.
        "node-monitor-grace-period": "8760h",
    }
    flags = {Name.CONTROLLER_MANAGER: controller_manager}
    if options.admission_plugins:
        flags[Name.API_SERVER] = {"enable-admission-plugins": options.admission_plugins}
    # The API server dials a webhook at its Service's address, so that is loopback too.
    return Layout(network.services, flags)


def _check_for_crashes(kubelet: Kubelet, directory: Directory) -> None:
    for pod in kubelet.local_pods.values():
        name, status = pod.latest.metadata.name, pod.latest.status
        if status.phase == "Failed" and status.message:
            raise SandboxError(f"{name} cannot start: {status.message}")
        if pod.restarts > _MAX_RESTARTS:
            raise SandboxError(f"{name} keeps crashing. {directory.log_tail(name)}")


def _announce(directory: Directory, options: Options, seconds: float) -> None:
    kubeconfig, tools = shlex.quote(str(directory.kubeconfig)), shlex.quote(str(directory.bin))
    print(
        f"ready in {seconds:.0f} s: Kubernetes {options.kubernetes_version}, "
        f"worker nodes: {options.nodes}. Ctrl-C stops it. In another shell:\n"
        f'  export KUBECONFIG={kubeconfig} PATH={tools}:"$PATH"',
        flush=True,
    )
