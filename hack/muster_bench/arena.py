"""Muster and the floor on one control plane, each with a namespace, taking turns."""

import base64
import contextlib
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from muster.kube.client import ApiError, Body, api_path
from muster_bench import manifests
from muster_bench.cluster import Cluster
from muster_bench.timed_pods import QUEUES, TimedPods, lone_pods
from muster_bench.waiting import until
from muster_sandbox.network import free_ports
from muster_webhook.certificates import Keyring, issue

T = TypeVar("T")
NODES = 100


@dataclass
class Side:
    timed: TimedPods
    pids: dict[str, int]
    is_muster: bool


class Arena:
    def __init__(self, cluster: Cluster, floor: Side, timed: TimedPods, runs: int) -> None:
        self.cluster = cluster
        self.timed = timed
        self.runs = runs
        self._floor = floor

    async def compare(self, measure: Callable[[Side], Awaitable[T]]) -> tuple[list[T], list[T]]:
        """The floor's results, and Muster's, each of which lies between two of the floor's."""

        async def floor_turn() -> T:
            # The operator watches every namespace, and would slow the floor down.
            await self.cluster.stop("operator")
            await _warm_up(self._floor.timed)
            result = await measure(self._floor)
            await self.cluster.start("operator")
            await _warm_up(self.timed)
            await self.cluster.until_operator_rests()
            return result

        floor, muster = [await floor_turn()], []
        for _ in range(self.runs):
            muster.append(await measure(Side(self.timed, await self.cluster.muster_pids(), True)))
            floor.append(await floor_turn())
        return floor, muster


@contextlib.asynccontextmanager
async def arena(cluster: Cluster, runs: int) -> AsyncIterator[Arena]:
    await cluster.add_nodes(manifests.node(f"node-{index}") for index in range(NODES))
    for queue in QUEUES:
        await cluster.add_queue(queue, {"cpu": "1000"})
    await cluster.add_namespace("bench", managed=True)
    await cluster.add_namespace("floor", managed=False)
    timed, floor_timed = TimedPods(cluster.client, "bench"), TimedPods(cluster.client, "floor")

    authority, pair = issue("localhost", datetime.now(UTC))
    pem, (port,) = cluster.directory.state / "floor.pem", free_ports(1)
    pem.write_bytes(pair.certificate + pair.key)
    await cluster.client.create(
        api_path("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"),
        _floor_configuration(port, Keyring((authority,)).bundle),
    )

    await cluster.bypass_service_proxy()

    async def both_gate() -> bool:
        with contextlib.suppress(ApiError):  # a webhook is still starting
            return await floor_timed.gates() and await timed.gates()
        return False

    with (
        _floor_process("webhook", str(port), str(pem)) as webhook,
        _floor_process("watcher", str(cluster.directory.kubeconfig), "floor") as watcher,
    ):
        await until(both_gate, "the webhooks")
        floor = Side(floor_timed, {"operator": watcher, "webhook": webhook}, False)
        async with timed.watching(), floor_timed.watching():
            yield Arena(cluster, floor, timed, runs)


async def _warm_up(timed: TimedPods) -> None:
    await timed.run(lone_pods(len(QUEUES)), 8)
    await timed.clear()


@contextlib.contextmanager
def _floor_process(*arguments: str) -> Iterator[int]:
    with subprocess.Popen([sys.executable, "-m", "muster_bench.floor", *arguments]) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _floor_configuration(port: int, bundle: bytes) -> Body:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "floor.bench.muster.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": f"https://localhost:{port}/",
            "caBundle": base64.b64encode(bundle).decode(),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "floor"}},
        "rules": [pods | {"operations": ["CREATE"]}],
    }
    return {"metadata": {"name": "floor"}, "webhooks": [webhook]}
