"""Watches nodes and bound pods, and takes each pod from admission to removal."""

import asyncio
from collections import defaultdict

from muster.api.requests import effective_requests
from muster.kube.client import Client, api_path
from muster.kube.watch import Watch
from muster_sandbox import names
from muster_sandbox.credentials import Credentials
from muster_sandbox.directory import Directory
from muster_sandbox.kubelet.background import Background
from muster_sandbox.kubelet.local import LocalRuntime, is_local
from muster_sandbox.kubelet.machine import Machine
from muster_sandbox.kubelet.pod import BoundPod, Outcome
from muster_sandbox.kubelet.proxy import ServiceProxy
from muster_sandbox.kubelet.simulated import simulate
from muster_sandbox.kubelet.views import Node, Pod, Service
from muster_sandbox.kubelet.writes import Writer
from muster_sandbox.network import Network
from muster_sandbox.previous import Previous
from muster_sandbox.processes import ProcessGroup


class Kubelet:
    def __init__(
        self,
        client: Client,
        directory: Directory,
        credentials: Credentials,
        network: Network,
        group: ProcessGroup,
        previous: Previous | None,
    ) -> None:
        # A pod can arrive before its node, and then waits on a machine that is not alive yet.
        self.machines: defaultdict[str, Machine] = defaultdict(Machine)
        self.local_pods: dict[str, BoundPod] = {}
        self._pods: dict[str, tuple[BoundPod, asyncio.Task[None]]] = {}
        self._client = client
        self._network = network
        self._writer = Writer(client)
        self._runtime = LocalRuntime(directory, credentials, group, self._writer, previous)
        self._tasks = asyncio.TaskGroup()
        self._background = Background(self._tasks)
        # A backlog of gated pods costs the kubelet nothing.
        bound = {"fieldSelector": "spec.nodeName!="}
        self._watch = Watch(client, "/api/v1/pods", Pod, self._on_pod, self._on_pod_deleted, bound)

    async def run(self) -> None:
        client = self._client
        proxy = ServiceProxy(self.local_pods, self._background)
        services = api_path("v1", "services", names.SYSTEM_NAMESPACE)
        async with self._tasks:
            for watch in (
                Watch(client, "/api/v1/nodes", Node, self._on_node, self._on_node_deleted),
                self._watch,
                Watch(client, services, Service, proxy.on_service, proxy.on_service_deleted),
            ):
                self._tasks.create_task(watch.run())

    def _on_node(self, node: Node) -> None:
        name = node.metadata.name
        if patch := self.machines[name].observe(node):
            path = api_path("v1", "nodes", name=name, subresource="status")
            self._background.spawn(self._writer.send("PATCH", path, patch), name)

    def _on_node_deleted(self, name: str) -> None:
        self.machines[name].alive.clear()

    def _on_pod(self, view: Pod) -> None:
        key = view.metadata.key
        if key in self._pods:
            self._pods[key][0].update(view)
            return
        machine = self.machines[view.spec.node_name]
        pod = BoundPod(view, machine, self._writer, self._network.next_pod_ip())
        self._pods[key] = (pod, self._background.spawn(self._live(pod), key))
        if is_local(view):
            self.local_pods[key] = pod

    def _on_pod_deleted(self, key: str) -> None:
        pod, task = self._pods.pop(key)
        self.local_pods.pop(key, None)
        # At once, since the very next event may be the pod that takes this room.
        pod.machine.release(pod.latest.metadata.uid)
        task.cancel()

    async def _live(self, pod: BoundPod) -> None:
        machine = pod.machine
        await machine.alive.wait()
        if not pod.ended:
            outcome = await self._execute(pod)
            await machine.alive.wait()
            machine.release(pod.latest.metadata.uid)
            if not pod.ended:
                await pod.report_end(outcome)
        await pod.until(lambda: pod.deleting)
        await machine.alive.wait()
        await pod.remove()

    async def _execute(self, pod: BoundPod) -> Outcome:
        # As a real kubelet does, it removes the pods that a list lacks before it admits others.
        while self._watch.is_listing:
            await asyncio.sleep(0.05)
        view = pod.latest
        if refusal := pod.machine.admit(view.metadata.uid, effective_requests(view.spec)):
            return Outcome(None, *refusal)
        return await (self._runtime.run(pod) if is_local(view) else simulate(pod))
