"""The queues, namespaces and nodes of a run. Both quota and node room are scarce."""

import itertools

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


class Layout:
    def __init__(self, api: Api, prefix: str) -> None:
        self._api = api
        self._prefix = prefix
        self._serial = itertools.count(1)
        self.teams = [f"{prefix}-{team}" for team in _TEAMS]
        self.probes = f"{prefix}-probes"
        self.outside = f"{prefix}-outside"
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
        for name in (*self.teams, self.probes):
            await self._api.create("Namespace", "", name, managed)
        await self._api.create("Namespace", "", self.outside, {})
        for _ in range(_NODES):
            await self.add_node()

    async def add_node(self) -> None:
        name = f"{self._prefix}-node-{next(self._serial)}"
        await self._api.create("Node", "", name, {"status": {"allocatable": _NODE_SIZE}})
        self.nodes.append(name)
