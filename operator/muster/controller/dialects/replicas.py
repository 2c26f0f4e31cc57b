"""A Workload has one gang for each replica of each group, and only its pods name the replicas."""

import asyncio
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from muster.api import names
from muster.api.labels import group_name
from muster.api.native import Replica, replica_in
from muster.api.objects import Object
from muster.controller.dialects.built_in import BuiltInSource
from muster.controller.dialects.foreign import ForeignGroup
from muster.kube.client import api_path
from muster.kube.watch import Watch


class WorkloadSource(BuiltInSource):
    async def _watch(self, tasks: asyncio.TaskGroup) -> None:
        gangs, client = _Gangs(self._set, self._deleted), self._client
        path = api_path(self.api_version, self.kind.plural)
        workloads = Watch(client, path, ForeignGroup, gangs.set_workload, gangs.drop_workload)
        members = {"labelSelector": names.POD_GROUP_LABEL}
        pods = Watch(client, api_path("v1", "pods"), Object, gangs.set_pod, gangs.drop_pod, members)
        tasks.create_task(workloads.run())
        tasks.create_task(pods.run())
        await workloads.listed.wait()
        await pods.listed.wait()


class _Gangs:
    """Tells of each replica that has a pod, as if it were a PodGroup."""

    def __init__(
        self, on_change: Callable[[str, ForeignGroup], None], on_delete: Callable[[str], None]
    ) -> None:
        self._on_change = on_change
        self._on_delete = on_delete
        self._workloads: dict[str, ForeignGroup] = {}
        self._pods: dict[str, tuple[str, Replica]] = {}  # with the key of its Workload
        self._members: dict[str, Counter[Replica]] = {}  # by the key of their Workload

    def set_workload(self, workload: ForeignGroup) -> None:
        self._workloads[key := workload.metadata.key] = workload
        for replica in self._members.get(key, ()):
            self._tell(key, replica)

    def drop_workload(self, key: str) -> None:
        del self._workloads[key]
        for replica in self._members.get(key, ()):
            self._tell(key, replica)

    def set_pod(self, pod: Object) -> None:
        metadata = pod.metadata
        replica = replica_in(metadata.annotations.get(names.NATIVE_GROUP_ANNOTATION, ""))
        if replica is None or metadata.key in self._pods:
            return
        key = f"{metadata.namespace}/{replica.workload}"
        self._pods[metadata.key] = key, replica
        members = self._members.setdefault(key, Counter())
        members[replica] += 1
        if members[replica] == 1:
            self._tell(key, replica)

    def drop_pod(self, pod_key: str) -> None:
        if pod_key not in self._pods:
            return
        key, replica = self._pods.pop(pod_key)
        members = self._members[key]
        members[replica] -= 1
        if not members[replica]:
            del members[replica]
            self._on_delete(_gang_key(key, replica))
        if not members:
            del self._members[key]

    def _tell(self, key: str, replica: Replica) -> None:
        workload = self._workloads.get(key) or ForeignGroup()
        for group in workload.spec.get("podGroups") or ():
            if group["name"] == replica.group:
                self._on_change(_gang_key(key, replica), replace(workload, spec=group))
                return
        self._on_delete(_gang_key(key, replica))


def _gang_key(workload_key: str, replica: Replica) -> str:
    return f"{workload_key.partition('/')[0]}/{group_name(replica.text)}"
