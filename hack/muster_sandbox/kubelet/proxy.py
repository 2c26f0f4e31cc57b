"""Carries TCP from the ClusterIPs of Muster's Services to their ready pods."""

import asyncio
import contextlib
import logging
import random
import socket
import threading
from collections.abc import Mapping

from muster_sandbox.kubelet.background import Background
from muster_sandbox.kubelet.pod import BoundPod
from muster_sandbox.kubelet.views import Service, ServicePort, ServiceSpec

log = logging.getLogger(__name__)

_BACKLOG = 1024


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
        with socket.create_server((spec.cluster_ip, port.port), backlog=_BACKLOG) as listener:
            listener.setblocking(False)
            while True:
                try:
                    client, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:  # such as too many open files, which passes
                    log.warning("cannot accept a connection to %s: %s", spec.cluster_ip, error)
                    await asyncio.sleep(1)
                    continue
                if backend := self._choose(spec, port):
                    threading.Thread(target=_relay, args=(client, backend), daemon=True).start()
                else:
                    client.close()

    def _choose(self, spec: ServiceSpec, port: ServicePort) -> tuple[str, int] | None:
        wanted = (spec.selector or {}).items()
        backends = [
            (pod.ip, pod.latest.spec.containers[0].port_number(port.target_port))
            for pod in self._pods.values()
            if pod.ready and not pod.deleting and wanted <= pod.latest.metadata.labels.items()
        ]
        return random.choice(backends) if backends else None


def _relay(client: socket.socket, backend: tuple[str, int]) -> None:
    """Blocking calls cost a fraction of the event loop's CPU, and a real Service costs none."""
    with client, contextlib.suppress(OSError), socket.create_connection(backend) as pod:
        for end in (client, pod):
            end.setblocking(True)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=_copy, args=(pod, client), daemon=True)
        answers.start()
        _copy(client, pod)
        answers.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)  # which also ends the copy the other way
