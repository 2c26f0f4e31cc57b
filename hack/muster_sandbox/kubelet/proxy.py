"""Carries TCP from the ClusterIPs of Muster's Services to their ready pods."""

import asyncio
import contextlib
import random
from collections.abc import Mapping

from muster_sandbox.kubelet.background import Background
from muster_sandbox.kubelet.pod import BoundPod
from muster_sandbox.kubelet.views import Service, ServicePort, ServiceSpec


class ServiceProxy:
    def __init__(self, pods: Mapping[str, BoundPod], background: Background) -> None:
        self._pods = pods
        self._background = background
        self._listeners: dict[str, tuple[ServiceSpec, list[asyncio.Task[None]]]] = {}

    def on_service(self, service: Service) -> None:
        key, spec = service.metadata.key, service.spec
        if key in self._listeners and self._listeners[key][0] == spec:
            return
        self.on_service_deleted(key)
        if spec.selector and spec.cluster_ip != "None":
            tasks = [self._background.spawn(self._listen(spec, port), key) for port in spec.ports]
            self._listeners[key] = (spec, tasks)

    def on_service_deleted(self, key: str) -> None:
        if key in self._listeners:
            for task in self._listeners.pop(key)[1]:
                task.cancel()

    async def _listen(self, spec: ServiceSpec, port: ServicePort) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._background.spawn(self._forward(spec, port, reader, writer), spec.cluster_ip)

        # Not serve_forever: when cancelled, it waits for clients to hang up.
        with contextlib.closing(await asyncio.start_server(accept, spec.cluster_ip, port.port)):
            await asyncio.Future()

    async def _forward(
        self,
        spec: ServiceSpec,
        port: ServicePort,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        wanted = (spec.selector or {}).items()
        backends = [
            pod
            for pod in self._pods.values()
            if pod.ready and not pod.deleting and wanted <= pod.latest.metadata.labels.items()
        ]
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if backends:
                pod = random.choice(backends)
                target = pod.latest.spec.containers[0].port_number(port.target_port)
                pod_reader, pod_writer = await asyncio.open_connection(pod.ip, target)
                await asyncio.gather(_copy(reader, pod_writer), _copy(pod_reader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
