"""Places on full nodes are handed over twice, while unmanaged pods keep arriving for those nodes.

A third of the places go to a Reservation's lone pods, a third to gangs in a Reservation, and a
third to a gang's role. The first pods take them from placeholders. Those are then deleted, take a
while to stop, and leave the places to successors.
"""

import asyncio
import contextlib
import itertools
import math
import statistics
import time
import uuid
from collections import deque
from collections.abc import Callable

from muster.api import names, objects
from muster.kube.client import Body, api_path
from muster.kube.watch import Watch
from muster_bench import manifests
from muster_bench.cluster import Cluster, in_parallel
from muster_bench.errors import BenchError
from muster_bench.report import Figure
from muster_bench.waiting import until
from muster_bench.workload import Size

_KINDS = ("lone", "gangs", "role")
_POOL = "bench.muster.dev/pool"
_PLACE = Size(1000, 128)
_PER_NODE = 8
_GANG = 4
_MEMBERS_APART = 0.03
_OUTSIDERS_APART = 0.05
_OUTSIDERS_PENDING = 26


async def run(
    cluster: Cluster, handovers: int, nodes_per_kind: int = 2, stop_after: str = "1s"
) -> list[Figure]:
    places = nodes_per_kind * _PER_NODE
    stage = _Stage(cluster, places, stop_after)
    await stage.prepare(nodes_per_kind)
    watch = Watch(cluster.client, api_path("v1", "pods"), objects.Pod, stage.note, stage.forget)
    watching = asyncio.create_task(watch.run())
    try:
        for wave in range(math.ceil(handovers / (2 * places * len(_KINDS)))):
            await stage.play(f"w{wave}")
    finally:
        watching.cancel()
    events = await cluster.client.get(
        api_path("v1", "events", stage.team), {"fieldSelector": "reason=PlaceLost"}
    )
    return [
        Figure("places lost to outside pods", [len(stage.intruders)], at_most=0),
        Figure("PlaceLost Events", [len(events["items"])], at_most=0),
        Figure("handovers", [stage.handovers]),
        Figure("outside pods", [stage.outsiders]),
        Figure("from create to bound, first pods", [statistics.median(stage.waits or [0])], "s"),
    ]


class _Stage:
    def __init__(self, cluster: Cluster, places: int, stop_after: str) -> None:
        self._slow = {"sandbox.muster.dev/stop-after": stop_after}
        self._cluster, self._client, self._places = cluster, cluster.client, places
        self._prefix = f"handover-{uuid.uuid4().hex[:4]}"
        self.team, self._outside = f"{self._prefix}-team", f"{self._prefix}-outside"
        self._pods: dict[str, objects.Pod] = {}  # of the team
        self._created: dict[str, float] = {}
        self._pending: deque[str] = deque()
        self._groups: list[str] = []  # their paths
        self.intruders: set[str] = set()
        self.waits: list[float] = []
        self.handovers = self.outsiders = 0

    async def prepare(self, nodes_per_kind: int) -> None:
        nodes = []
        for kind, index in itertools.product(_KINDS, range(nodes_per_kind)):
            size = Size(_PER_NODE * _PLACE.cpu_milli, 32_768)
            nodes.append(node := manifests.node(f"{self._prefix}-{kind}-{index}", size))
            node["metadata"]["labels"] |= self._pool(kind)
        await self._cluster.add_nodes(nodes)
        await self._cluster.add_namespace(self.team, managed=True)
        await self._cluster.add_namespace(self._outside, managed=False)

    def note(self, pod: objects.Pod) -> None:
        namespace, name = pod.metadata.namespace, pod.metadata.name
        if namespace == self._outside and pod.spec.node_name:
            self.intruders.add(name)
        elif namespace == self.team:
            self._pods[name] = pod
            if pod.spec.node_name and name in self._created:
                self.waits.append(time.perf_counter() - self._created.pop(name))

    def forget(self, key: str) -> None:
        self._pods.pop(key.removeprefix(f"{self.team}/"), None)

    async def play(self, wave: str) -> None:
        await self._hold(wave)
        intruders = len(self.intruders)

        def are_bound(members: list[str]) -> bool:
            bound = sum(
                name in self._pods and bool(self._pods[name].spec.node_name) for name in members
            )
            self.handovers = handovers + bound
            return bound == len(members) or len(self.intruders) > intruders

        stream = asyncio.create_task(self._send_outsiders())
        try:
            await self._wait(lambda: len(self._pending) > len(_KINDS), "the first outside pods")
            handovers, first = self.handovers, await self._send_members(wave, "a", [])
            await self._wait(lambda: are_bound(first), "the first pods to be bound")
            handovers, second = self.handovers, await self._send_members(wave, "b", first)
            await self._wait(lambda: are_bound(second), "their successors to be bound")
        finally:
            stream.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await stream
        await self._clear()

    async def _hold(self, wave: str) -> None:
        for kind in ("lone", "gangs"):
            template = {"spec": self._pod("", kind, {})["spec"]}
            spec = {"replicas": self._places, "template": template}
            await self._add_group("Reservation", f"{wave}-{kind}", spec)
        requests = self._pod("", "role", {})["spec"]["containers"][0]["resources"]["requests"]
        executors = {"name": "executor", "minMember": self._places, "resources": requests}
        roles = [{"name": "driver"}, executors | {"nodeSelector": self._pool("role")}]
        await self._add_group("PodGroup", f"{wave}-role", {"roles": roles})
        marks = {names.POD_GROUP_LABEL: f"{wave}-role", names.ROLE_LABEL: "driver"}
        await self._create(self.team, self._pod(f"{wave}-driver", "role", marks, Size(0, 128)))

        def are_held() -> bool:
            bound = sum(bool(pod.spec.node_name) for pod in self._pods.values())
            return bound > self._places * len(_KINDS)

        await self._wait(are_held, "the places to be held")

    async def _send_members(self, wave: str, generation: str, forerunners: list[str]) -> list[str]:
        members: list[str] = []
        for index, kind in itertools.product(range(self._places), _KINDS):
            holder, gang = f"{wave}-{kind}", f"{wave}-{generation}{index // _GANG}"
            marks = {names.RESERVATION_LABEL: holder}
            if kind == "role":
                marks = {names.POD_GROUP_LABEL: holder, names.ROLE_LABEL: "executor"}
            elif kind == "gangs":
                marks[names.POD_GROUP_LABEL] = gang
                if index % _GANG == 0:
                    await self._add_group("PodGroup", gang, {"minMember": _GANG})
            name = f"{holder}-{generation}{index}"
            if forerunners:
                await self._client.delete(
                    api_path("v1", "pods", self.team, forerunners[len(members)])
                )
            else:
                self._created[name] = time.perf_counter()
            await self._create(self.team, self._pod(name, kind, marks))
            members.append(name)
            await asyncio.sleep(_MEMBERS_APART / len(_KINDS))
        return members

    async def _send_outsiders(self) -> None:
        for kind in itertools.cycle(_KINDS):
            self.outsiders += 1
            self._pending.append(name := f"outsider-{self.outsiders}")
            await self._create(self._outside, self._pod(name, kind, {}))
            if len(self._pending) > _OUTSIDERS_PENDING:
                oldest = api_path("v1", "pods", self._outside, self._pending.popleft())
                await self._client.delete(oldest, {"gracePeriodSeconds": 0})
            await asyncio.sleep(_OUTSIDERS_APART)

    async def _clear(self) -> None:
        async def gone(namespace: str) -> bool:
            path = api_path("v1", "pods", namespace)
            return not (await self._client.delete(path, {"gracePeriodSeconds": 0}))["items"]

        await until(lambda: gone(self._outside), "the outside pods to go")
        await in_parallel(4, self._client.delete, self._groups)
        await until(lambda: gone(self.team), "the team's pods to go")
        await self._wait(lambda: not self._pods, "the watch to show that")
        self._pending.clear()
        self._groups.clear()

    async def _wait(self, done: Callable[[], bool], what: str) -> None:
        async def look() -> bool:
            return done()

        try:
            await until(look, what)
        except BenchError as error:
            unbound = sorted(name for name, pod in self._pods.items() if not pod.spec.node_name)
            raise BenchError(f"{error}; not bound: {', '.join(unbound)}") from error

    async def _add_group(self, kind: str, name: str, spec: Body) -> None:
        path = api_path(names.API_VERSION, f"{kind.lower()}s", self.team)
        await self._client.create(path, manifests.resource(kind, name, spec))
        self._groups.append(f"{path}/{name}")

    async def _create(self, namespace: str, pod: Body) -> None:
        await self._client.create(api_path("v1", "pods", namespace), pod)

    def _pod(self, name: str, kind: str, labels: dict[str, str], size: Size = _PLACE) -> Body:
        spec = manifests.pod(name, "", size)["spec"] | {"nodeSelector": self._pool(kind)}
        return {
            "metadata": {"name": name, "labels": labels, "annotations": self._slow},
            "spec": spec,
        }

    def _pool(self, kind: str) -> dict[str, str]:
        return {_POOL: f"{self._prefix}-{kind}"}
