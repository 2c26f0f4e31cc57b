"""The queues, namespaces and nodes of a run. Both quota and node room are scarce."""

import asyncio
import itertools
import random

from muster.kube.client import Body
from muster_chaos.api import Api

# Four nodes of 8 CPUs leave less than the teams' maxima add up to, and so does their parent.
_NODES = 4
_NODE_SIZE = {"cpu": "8", "memory": "32Gi", "pods": "110"}
_TEAMS: dict[str, Body] = {
    "a": {"parent": "parent", "guaranteed": {"cpu": "10"}, "max": {"cpu": "16", "pods": "12"}},
    "b": {"parent": "parent", "guaranteed": {"cpu": "8"}, "max": {"cpu": "16", "memory": "12Gi"}},
    "c": {"max": {"cpu": "20"}},
}
# The hostile tenant and the owner have tainted nodes to themselves, which no fault removes.
_CONTESTED_NODES = 2
_CONTESTED_SIZE = _NODE_SIZE | {"cpu": "4"}
DEADLINE = 5


class Layout:
    def __init__(self, api: Api, prefix: str) -> None:
        self._api = api
        self._prefix = prefix
        self._serial = itertools.count(1)
        self.teams = [f"{prefix}-{team}" for team in _TEAMS]
        self.probes = f"{prefix}-probes"
        self.outside = f"{prefix}-outside"
        self.tenant, self.owner = f"{prefix}-tenant", f"{prefix}-owner"
        self.high_priority, self.zone = f"{prefix}-high", f"example.com/{prefix}"
        self._side = f"{prefix}-side"
        self.nodes: list[str] = []

    async def create(self) -> None:
        parent = f"{self._prefix}-parent"
        limits = {"guaranteed": {"cpu": "18"}, "max": {"cpu": "22"}}
        await self._api.create("Queue", "", parent, {"spec": limits})
        for name, spec in zip(self.teams, _TEAMS.values(), strict=True):
            timing = {"overtakeFor": "8s", "preemption": {"policy": "Reclaim", "delay": "1s"}}
            place = {"parent": parent} if "parent" in spec else {}
            await self._api.create("Queue", "", name, {"spec": {**spec, **timing, **place}})
        managed = {"metadata": {"labels": {"muster.dev/managed": "true"}}}
        for name in (*self.teams, self.probes, self.tenant, self.owner):
            await self._api.create("Namespace", "", name, managed)
        await self._api.create("Namespace", "", self.outside, {})
        for _ in range(_NODES):
            await self.add_node()
        await self._create_contest()

    def contested_pod(self, cpu: int) -> Body:
        """The spec of a pod for the tainted nodes."""
        container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
        return {
            "containers": [container],
            "nodeSelector": {self.zone: "contested"},
            "tolerations": [{"key": self.zone, "operator": "Exists"}],
        }

    async def unsettle_tenant(self, seed: int) -> None:
        """As an administrator: delete its Queue now and then, and make it anew, perhaps moved."""
        draw = random.Random(f"administrator {seed}")
        while True:
            await asyncio.sleep(draw.uniform(10, 25))
            await self._api.delete("Queue", "", self.tenant)
            await asyncio.sleep(draw.uniform(0, 3))
            await self._create_tenants_queue(draw.choice(({}, {"parent": self._side})))

    async def _create_contest(self) -> None:
        api, preemption = self._api, {"delay": "1s", "deadline": f"{DEADLINE}s"}
        whole = {"cpu": _CONTESTED_NODES * int(_CONTESTED_SIZE["cpu"])}
        # Else the tenant could move its waiting pods into this guarantee.
        only_its_own = {"matchLabels": {"kubernetes.io/metadata.name": self.owner}}
        spec = {"guaranteed": whole, "preemption": preemption, "namespaceSelector": only_its_own}
        await api.create("Queue", "", self.owner, {"spec": spec})
        await api.create("Queue", "", self._side, {"spec": {}})
        await self._create_tenants_queue({})
        await api.create("PriorityClass", "", self.high_priority, {"value": 1000})
        rights = {
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "User", "name": self.tenant}],
        }
        await api.create("RoleBinding", self.tenant, "edit", rights)
        node = {
            "metadata": {"labels": {self.zone: "contested"}},
            "spec": {"taints": [{"key": self.zone, "effect": "NoSchedule"}]},
            "status": {"allocatable": _CONTESTED_SIZE},
        }
        for number in range(_CONTESTED_NODES):
            await api.create("Node", "", f"{self._prefix}-contested-{number}", node)

    async def _create_tenants_queue(self, place: Body) -> None:
        spec = {"overtakeFor": "2s", "preemption": {"policy": "ReclaimAndPriority", "delay": "1s"}}
        await self._api.create("Queue", "", self.tenant, {"spec": spec | place})

    async def add_node(self) -> None:
        name = f"{self._prefix}-node-{next(self._serial)}"
        await self._api.create("Node", "", name, {"status": {"allocatable": _NODE_SIZE}})
        self.nodes.append(name)
