"""Runs inside the cluster's namespaces, and keeps the cluster up until it is killed."""

import asyncio
import sys
from pathlib import Path

from muster_real_nodes import addresses, images
from muster_real_nodes.commands import run
from muster_real_nodes.node import WORKERS, Node
from muster_sandbox import names, release
from muster_sandbox.components import Component, Layout, Name
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.network import LOCALHOST
from muster_sandbox.plane import Plane, running_plane, until_signalled

READY = "ready"
_DNS_READY_PORT = 8181
_LAYOUT = Layout(
    addresses.SERVICES,
    {
        Name.API_SERVER: {
            # With no kube-proxy, it must call the webhook's pods and not their Service.
            "enable-aggregator-routing": "true",
            "kubelet-preferred-address-types": "InternalIP",
        }
    },
    (addresses.API_SERVER, 443),
)
# The sandbox runs one of each. Here the chart's own numbers are tried.
_SETTINGS = ("operator.replicas=2", "webhook.replicas=2", "webhook.drainSeconds=5")


async def serve(directory: Directory, cluster: str, programs: Path, coredns: Path) -> None:
    for address in (addresses.API_SERVER, addresses.DNS):
        run(directory, "ip", "address", "add", address, "dev", "lo")
    async with running_plane(directory, programs, _LAYOUT, {}) as plane:
        await plane.supervisor.start(plane.tasks, [_dns(directory, plane, coredns)])
        archives = images.archives(directory)
        own = [archives[images.PAUSE], archives.pop(images.MUSTER)]
        await asyncio.gather(
            Node(names.SYSTEM_NODE, cluster, directory, plane).start(programs, own),
            *(
                Node(name, cluster, directory, plane).start(programs, archives.values())
                for name in WORKERS
            ),
        )
        print("installing the chart", flush=True)
        await release.install(directory, plane.group, _SETTINGS, None)
        await release.manage_default_namespace(plane.client)
        await release.wait_until_serving(plane.client, directory)
        print(READY, flush=True)


def _dns(directory: Directory, plane: Plane, coredns: Path) -> Component:
    corefile = directory.state / "Corefile"
    corefile.write_text(f""".:53 {{
    bind {addresses.DNS}
    ready {LOCALHOST}:{_DNS_READY_PORT}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig "{plane.kubelet_kubeconfig}" muster-sandbox
    }}
}}
""")
    health = f"http://{LOCALHOST}:{_DNS_READY_PORT}/ready"
    return Component("coredns", {"conf": corefile}, health, (str(coredns),))


if __name__ == "__main__":
    root, name, *folders = sys.argv[1:]
    try:
        asyncio.run(until_signalled(serve(Directory(Path(root)), name, *map(Path, folders))))
    except SandboxError as error:
        sys.exit(f"real-nodes: {error}")
