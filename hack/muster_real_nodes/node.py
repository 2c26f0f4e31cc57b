"""One node: its namespaces, its link to the control plane, its containerd and its kubelet."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path

from muster_real_nodes import addresses, cgroups, node_settings
from muster_real_nodes.commands import run
from muster_real_nodes.host import runtime_root
from muster_real_nodes.images import MUSTER, MUSTER_NEXT
from muster_sandbox import names
from muster_sandbox.components import Component
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.plane import Plane

WORKERS = ("node-1", "node-2")
NODES = (names.SYSTEM_NODE, *WORKERS)
_OWN = ("--net", "--mount", "--uts", "--ipc", "--cgroup")
# Takes the number of control groups, their folders, and a command to run in them.
_JOIN = (
    'n=$1; shift; while [ $n -gt 0 ]; do g=$1; [ -d "$g/daemons" ] && g=$g/daemons; '
    'echo $$ >"$g/cgroup.procs" || exit; shift; n=$((n - 1)); done; exec "$@"'
)


class Node:
    def __init__(self, name: str, cluster: str, directory: Directory, plane: Plane) -> None:
        self._name = name
        self._index = NODES.index(name)
        self._directory = directory
        self._plane = plane
        self._folder = directory.state / name
        groups = [str(group) for group in cgroups.of_node(cluster, name)]
        path = os.pathsep.join([f"{runtime_root()}/usr/bin", f"{runtime_root()}/usr/sbin"])
        environment = ("TMPDIR=/run", f"PATH={path}:/usr/sbin:/usr/bin:/sbin:/bin")
        self._launcher: tuple[str, ...] = (
            "/bin/sh",
            "-c",
            _JOIN,
            "join",
            str(len(groups)),
            *groups,
        )
        self._launcher += ("env", *environment)

    async def start(self, programs: Path, images: Iterable[Path]) -> None:
        self._folder.mkdir()
        furnished: asyncio.Future[int] = asyncio.Future()
        self._plane.tasks.create_task(self._keep_namespaces(furnished))
        holder = await furnished
        self._launcher += ("nsenter", f"--target={holder}", *_OWN)
        self._connect(holder)
        await self._plane.supervisor.start(self._plane.tasks, [self._containerd()])
        await asyncio.to_thread(self._load, images)
        await self._plane.supervisor.start(self._plane.tasks, [self._kubelet(programs)])

    async def _keep_namespaces(self, furnished: asyncio.Future[int]) -> None:
        script = str(Path(__file__).with_name("node.sh"))
        mounts = [f"{each.mount_point}:{each.controllers}" for each in cgroups.hierarchies()]
        command = [
            *self._launcher,
            "unshare",
            *_OWN,
            script,
            self._name,
            str(self._folder),
            *mounts,
        ]
        async with self._plane.group.run(command, self._directory.log(self._name), {}) as holder:
            while holder.returncode is None and not (self._folder / "furnished").exists():
                await asyncio.sleep(0.05)
            if holder.returncode is None:
                furnished.set_result(holder.pid)
            await holder.wait()
        tail = self._directory.log_tail(self._name)
        raise SandboxError(f"the namespaces of {self._name} ended. {tail}")

    def _connect(self, holder: int) -> None:
        (gateway, address), link = addresses.link(self._index), f"node{self._index}"
        for step in (
            f"link add {link} type veth peer name eth0 netns {holder}",
            f"address add {gateway}/24 dev {link}",
            f"link set {link} up",
            f"route add {addresses.pods(self._index)} via {address}",
        ):
            run(self._directory, "ip", *step.split())
        for step in (
            "link set lo up",
            f"address add {address}/24 dev eth0",
            "link set eth0 up",
            f"route add default via {gateway}",
        ):
            run(self._directory, *self._launcher, "ip", *step.split())

    def _load(self, images: Iterable[Path]) -> None:
        ctr = (*self._launcher, "ctr", "--namespace=k8s.io", "images")
        for archive in images:
            run(self._directory, *ctr, "import", archive)
        if self._name == names.SYSTEM_NODE:
            run(self._directory, *ctr, "tag", MUSTER, MUSTER_NEXT)

    def _containerd(self) -> Component:
        flags: dict[str, object] = {"config": node_settings.containerd(self._folder, self._index)}
        health = self._url(node_settings.METRICS_PORT, "v1/metrics")
        return Component(f"containerd-{self._name}", flags, health, (*self._launcher, "containerd"))

    def _kubelet(self, programs: Path) -> Component:
        flags: dict[str, object] = {
            "config": node_settings.kubelet(self._folder, self._name, self._index),
            "kubeconfig": self._plane.kubelet_kubeconfig,
            "node-ip": addresses.link(self._index)[1],
        }
        if self._name == names.SYSTEM_NODE:
            flags["node-labels"] = f"{names.SYSTEM_KEY}=true"
        launcher = (*self._launcher, str(programs / "kubelet"))
        health = self._url(node_settings.HEALTH_PORT, "healthz")
        return Component(f"kubelet-{self._name}", flags, health, launcher)

    def _url(self, port: int, path: str) -> str:
        return f"http://{addresses.link(self._index)[1]}:{port}/{path}"
