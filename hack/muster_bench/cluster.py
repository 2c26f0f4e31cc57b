"""A sandbox of the benchmark's own, and the processes in it."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from muster.api import names
from muster.kube.client import METADATA_ONLY, Body, Client, api_path
from muster.kube.credentials import Credentials
from muster_bench import manifests
from muster_bench.errors import BenchError
from muster_bench.waiting import until
from muster_sandbox.directory import Directory
from muster_sandbox.names import SYSTEM_NAMESPACE, SYSTEM_NODE

T = TypeVar("T")
AT_REST_AFTER = 2.0
_WRITES = "muster_api_writes"
_SYSTEM_PODS = api_path("v1", "pods", SYSTEM_NAMESPACE)


async def in_parallel(
    clients: int, send: Callable[[T], Awaitable[object]], items: Iterable[T]
) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await send(item)

    await asyncio.gather(*(work() for _ in range(clients)))


class Cluster:
    def __init__(self, client: Client, directory: Directory, sandbox_pid: int) -> None:
        self.client = client
        self.directory = directory
        self._sandbox_pid = sandbox_pid

    async def add_nodes(self, nodes: Iterable[Body]) -> None:
        async def create(node: Body) -> None:
            await self.client.request("POST", "/api/v1/nodes", node, accept=METADATA_ONLY)

        await in_parallel(16, create, nodes)

    async def add_queue(self, name: str, limit: dict[str, str]) -> None:
        await self.add("Queue", name, {"max": limit})

    async def add(self, kind: str, name: str, spec: Body) -> None:
        """One of Muster's cluster-scoped objects."""
        path = api_path(names.API_VERSION, f"{kind.lower()}s")
        await self.client.create(path, manifests.resource(kind, name, spec))

    async def add_namespace(self, name: str, managed: bool) -> None:
        labels = {names.MANAGED_LABEL: "true"} if managed else {}
        metadata = {"name": name, "labels": labels}
        await self.client.create("/api/v1/namespaces", {"metadata": metadata})

        async def accounts() -> object:
            return (await self.client.get(api_path("v1", "serviceaccounts", name)))["items"]

        await until(accounts, f"the ServiceAccount of {name}")

    def background_pids(self) -> dict[str, int]:
        state = self.directory.state
        pids = {n: int((state / f"{n}.pid").read_text()) for n in ("kube-apiserver", "etcd")}
        manager = int((state / "kube-controller-manager.pid").read_text())
        return pids | {
            "kube-controller-manager": manager,
            "sandbox": self._sandbox_pid,
            "load generator": os.getpid(),
        }

    async def muster_pids(self) -> dict[str, int]:
        return {name: await self._pid(name) for name in ("operator", "webhook")}

    async def stop(self, component: str) -> None:
        await self._scale(component, 0)

        async def gone() -> bool:
            return await self._pod(component) is None

        await until(gone, f"the {component} to stop")

    async def start(self, component: str) -> None:
        """Return as its process starts. The pod is bound here, since no scheduler runs."""
        await self._scale(component, 1)
        name = (await until(lambda: self._pod(component), "its pod"))["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"name": SYSTEM_NODE}}
        await self.client.create(f"{_SYSTEM_PODS}/{name}/binding", binding)
        await self._pid(component)

    async def bypass_service_proxy(self) -> None:
        """A real cluster routes a Service in the kernel, and the floor has no Service at all."""
        await self.stop("webhook")  # which ends the connections that already go through the proxy
        await self.start("webhook")
        alias = {"type": "ExternalName", "externalName": await self._address("webhook")}
        path = api_path("v1", "services", SYSTEM_NAMESPACE, "muster-webhook")
        await self.client.patch(path, {"spec": alias | {"selector": None}})

    async def operator_writes(self) -> float:
        url = f"http://{await self._address('operator')}:8080/metrics"
        async with aiohttp.ClientSession(raise_for_status=True) as http, http.get(url) as answer:
            families = text_string_to_metric_families(await answer.text())
        return sum(s.value for family in families if family.name == _WRITES for s in family.samples)

    async def until_operator_rests(self) -> None:
        """Wait out the statuses that it has left to write."""
        before, now = None, await self.operator_writes()
        while now != before:
            await asyncio.sleep(AT_REST_AFTER)
            before, now = now, await self.operator_writes()

    async def collect_garbage(self) -> None:
        """With a large heap, one of the API server's collections costs as much as a whole list."""
        await self.client.request("GET", "/debug/pprof/heap", params={"gc": "1"}, accept="*/*")

    async def _scale(self, component: str, replicas: int) -> None:
        path = api_path("apps/v1", "deployments", SYSTEM_NAMESPACE, f"muster-{component}", "scale")
        await self.client.patch(path, {"spec": {"replicas": replicas}})

    async def _pod(self, component: str) -> Body | None:
        pods: list[Body] = (await self.client.get(_SYSTEM_PODS))["items"]
        prefix = f"muster-{component}-"
        return next((pod for pod in pods if pod["metadata"]["name"].startswith(prefix)), None)

    async def _address(self, component: str) -> str:
        async def read() -> str | None:
            pod = await self._pod(component)
            return pod["status"].get("podIP") if pod else None

        return await until(read, f"the {component}'s address")

    async def _pid(self, component: str) -> int:
        pod = await until(lambda: self._pod(component), f"the {component}'s pod")
        file = self.directory.pod_pid(pod["metadata"]["uid"])

        async def read() -> int | None:
            return int(file.read_text()) if file.exists() else None

        return await until(read, f"the {component} to start")


@contextlib.asynccontextmanager
async def sandbox(directory: Directory, scheduler: bool) -> AsyncIterator[Cluster]:
    command = [sys.executable, "-m", "muster_sandbox", "up", f"--dir={directory.root}", "--nodes=0"]
    command.append("--scheduler" if scheduler else "--no-scheduler")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = process.stdout or ()
            if not await asyncio.to_thread(any, (line.startswith("ready") for line in lines)):
                raise BenchError("the sandbox did not start")
            async with Client(Credentials(str(directory.kubeconfig)), "muster-bench") as client:
                yield Cluster(client, directory, process.pid)
        finally:
            process.terminate()
            process.wait()
