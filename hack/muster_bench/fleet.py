"""The engine alone, on GPU nodes in racks and blocks."""

import itertools

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time
from muster_bench.engine import HOST, NAMESPACE, Rig
from muster_bench.manifests import GPU

RACK, BLOCK, MODEL = "example.com/rack", "example.com/block", "example.com/model"
QUEUE = "fleet"
_RANK = "batch.kubernetes.io/job-completion-index"


class Fleet(Rig):
    """One queue without limits, so that only room decides."""

    def __init__(self) -> None:
        super().__init__(queues=0)
        self.queue(QUEUE, crds.QueueSpec())
        self._numbers = itertools.count()

    def add_flavor(self, name: str) -> None:
        flavor = crds.Flavor(objects.Metadata(name), crds.FlavorSpec({MODEL: name}))
        self.engine.tell(kinds.FLAVOR, name, flavor)

    def add_node(self, name: str, labels: dict[str, str], cpu: int, gpus: int) -> None:
        status = objects.NodeStatus({**_amounts(cpu, gpus), "memory": "1Ti", "pods": "110"})
        metadata = objects.Metadata(name, labels=labels | {HOST: name})
        self.engine.tell(kinds.NODE, name, objects.Node(metadata, status=status))

    def occupy(self, node: str, cpu: int, gpus: int) -> None:
        self._tell_pod({}, objects.PodSpec(containers=_main(_amounts(cpu, gpus)), node_name=node))

    def declare(self, name: str, spec: crds.PodGroupSpec) -> None:
        metadata = objects.Metadata(name, namespace=NAMESPACE, uid=name)
        self.engine.tell(kinds.POD_GROUP, metadata.key, crds.PodGroup(metadata, spec))

    def add_member(
        self, group: str, role: str, rank: int, cpu: int, gpus: int, memory_mib: int = 1024
    ) -> str:
        """Return its key."""
        labels = {names.POD_GROUP_LABEL: group, _RANK: str(rank)}
        spec = objects.PodSpec(
            containers=_main(_amounts(cpu, gpus) | {"memory": f"{memory_mib}Mi"}),
            scheduling_gates=(objects.Named(names.GATE),),
            restart_policy="Never",
        )
        return self._tell_pod(labels | ({names.ROLE_LABEL: role} if role else {}), spec)

    def remove(self, group: str, members: list[str]) -> None:
        for key in members:
            del self.views[key]
            self.engine.tell(kinds.POD, key, None)
        self.engine.tell(kinds.POD_GROUP, f"{NAMESPACE}/{group}", None)
        self.decide()

    def _tell_pod(self, labels: dict[str, str], spec: objects.PodSpec) -> str:
        name = f"p{next(self._numbers)}"
        metadata = objects.Metadata(
            name,
            namespace=NAMESPACE,
            uid=name,
            creation_timestamp=format_time(self.now),
            labels=labels | {names.QUEUE_LABEL: QUEUE},
        )
        self.views[metadata.key] = objects.Pod(metadata, spec)
        self.engine.tell(kinds.POD, metadata.key, self.views[metadata.key])
        return metadata.key


def _amounts(cpu: int, gpus: int) -> dict[str, str]:
    return {"cpu": str(cpu)} | ({GPU: str(gpus)} if gpus else {})


def _main(requests: dict[str, str]) -> tuple[objects.Container]:
    return (objects.Container(resources=objects.ResourceRequirements(dict(requests))),)
