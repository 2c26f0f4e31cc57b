"""The cluster as the checker sees it: stored objects, and nothing that Muster worked out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from muster_chaos.amounts import Amounts, parse, requests, total

Body = dict[str, Any]


def key_of(body: Body) -> str:
    metadata = body["metadata"]
    return f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")


class Pod:
    def __init__(self, body: Body) -> None:
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        conditions = {entry["type"]: entry for entry in status.get("conditions", ())}
        self.key = key_of(body)
        self.name: str = metadata["name"]
        self.namespace: str = metadata["namespace"]
        self.uid: str = metadata["uid"]
        self.created: str = metadata["creationTimestamp"]
        self.labels: dict[str, str] = metadata.get("labels", {})
        self.requests = requests(spec)
        self.gated = {"name": "muster.dev/admission"} in spec.get("schedulingGates", ())
        self.node: str = spec.get("nodeName", "")
        self.nominated: str = status.get("nominatedNodeName", "")
        self.running = status.get("phase") == "Running"
        self.ended = status.get("phase") in ("Succeeded", "Failed")
        self.outcome = " ".join(status.get(name, "") for name in ("phase", "reason", "message"))
        self.live = not self.ended and "deletionTimestamp" not in metadata
        self.charged = not self.ended and not self.gated
        self.ready = conditions.get("Ready", {}).get("status") == "True"
        self.reason: str = conditions.get("muster.dev/Admitted", {}).get("reason", "")
        self.disrupted: str = conditions.get("DisruptionTarget", {}).get("reason", "")
        self.evicted = self.disrupted == "EvictionByEvictionAPI"
        self.queue = self.labels.get("muster.dev/queue", self.namespace)
        self.placeholder = "muster.dev/placeholder" in self.labels
        self.owner: Body = next(iter(metadata.get("ownerReferences", ())), {})
        self.group = self._holder("PodGroup", "muster.dev/pod-group")
        self.reservation = self._holder("Reservation", "muster.dev/reservation")

    def _holder(self, kind: str, label: str) -> str:
        name = self.owner["name"] if self.owner.get("kind") == kind else self.labels.get(label)
        return f"{self.namespace}/{name}" if name else ""


@dataclass
class State:
    """It judges only `namespaces`. A namespace's queue is the Queue named like it."""

    namespaces: frozenset[str]
    # In seconds, for further namespaces that ask only for what they are guaranteed.
    deadlines: dict[str, float] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    nodes: dict[str, Body] = field(default_factory=dict)
    queues: dict[str, Body] = field(default_factory=dict)
    groups: dict[str, Body] = field(default_factory=dict)
    reservations: dict[str, Body] = field(default_factory=dict)

    def judged(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.namespace in self.namespaces]

    def members(self, group: str) -> list[Pod]:
        """A gang's live pods, and its placeholders."""
        return [pod for pod in self.pods.values() if pod.group == group and pod.live]

    def minimum(self, group: str) -> int:
        spec = self.groups[group]["spec"]
        return int(spec.get("minMember") or sum(role["minMember"] for role in spec["roles"]))

    def lineage(self, queue: str) -> Iterator[str]:
        while queue in self.queues:
            yield queue
            queue = self.queues[queue]["spec"].get("parent", "")

    def headroom(self, queue: str) -> dict[str, int]:
        """What is left of each resource that the queue's own max lists."""
        charged = (pod for pod in self.judged() if pod.charged)
        used = total(pod.requests for pod in charged if queue in self.lineage(pod.queue))
        limits = parse(self.queues[queue]["spec"].get("max"))
        return {resource: limit - used[resource] for resource, limit in limits.items()}

    def free_room(self) -> list[Amounts]:
        """On each node that has no taint."""
        free = {
            name: parse(node["status"].get("allocatable"))
            for name, node in self.nodes.items()
            if not node["spec"].get("taints")
        }
        for pod in self.pods.values():
            if pod.node in free and not pod.ended:
                free[pod.node].subtract(pod.requests)
        return list(free.values())
