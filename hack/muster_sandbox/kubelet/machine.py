"""One node as its kubelet sees it: whether it is alive, and what runs on it."""

import asyncio
import time
from collections import Counter

from muster.api.duration import format_time
from muster.api.quantity import Resources, parse_resources
from muster.kube.client import Body
from muster_sandbox import names
from muster_sandbox.kubelet.views import Node

DEFAULT_SIZE = {"cpu": "8", "memory": "32Gi", "pods": "110"}
_NOT_READY_TAINT = "node.kubernetes.io/not-ready"


class Machine:
    def __init__(self) -> None:
        self.alive = asyncio.Event()
        self.schedulable = False
        self._rejection = ""
        self._allocatable: Resources = {}
        self._pods: dict[str, Resources] = {}
        self._used: Counter[str] = Counter()

    def observe(self, node: Node) -> Body | None:
        """Take in the Node, and return the status patch that it needs, if any."""
        status = node.status
        allocatable = {"pods": DEFAULT_SIZE["pods"]} | (status.allocatable or dict(DEFAULT_SIZE))
        self._allocatable = parse_resources(allocatable)
        self._rejection = node.metadata.annotations.get(names.REJECT, "")
        dead = node.metadata.annotations.get(names.KUBELET) == "dead"
        if dead:
            self.alive.clear()
        else:
            self.alive.set()
        reported = next((c.status for c in status.conditions if c.type == "Ready"), None)
        tainted = any(taint.key == _NOT_READY_TAINT for taint in node.spec.taints)
        self.schedulable = reported == "True" and not tainted

        ready = ready_condition(dead=dead)
        labels = default_labels(node.metadata.name) | node.metadata.labels
        capacity = allocatable | status.capacity
        current = (reported, node.metadata.labels, status.allocatable, status.capacity)
        if current == (ready["status"], labels, allocatable, capacity):
            return None
        return {
            "metadata": {"labels": labels, "resourceVersion": node.metadata.resource_version},
            "status": {"allocatable": allocatable, "capacity": capacity, "conditions": [ready]},
        }

    def admit(self, uid: str, requests: Resources) -> tuple[str, str] | None:
        """Take room for a new or resized pod, or return the reason and message of a refusal."""
        if self._rejection and uid not in self._pods:
            return self._rejection, f"Pod was rejected: the node has the annotation {names.REJECT}"
        held = self._pods.get(uid, {})
        # As a real kubelet does, since DRA may supply an extended resource that no node lists.
        requests = {k: n for k, n in requests.items() if "/" not in k or k in self._allocatable}
        for name, amount in requests.items():
            used, size = self._used[name] - held.get(name, 0), self._allocatable.get(name, 0)
            if used + amount > size:
                return f"OutOf{name}", (
                    f"The node lacks {name}: the pod needs {amount}, and {used} of {size} is in use"
                )
        self.release(uid)
        self._pods[uid] = requests
        self._used.update(requests)
        return None

    def release(self, uid: str) -> None:
        self._used.subtract(self._pods.pop(uid, {}))


def default_labels(name: str) -> dict[str, str]:
    # A node's name may be longer than a label's value.
    return {"kubernetes.io/hostname": name[:63].rstrip("-."), "kubernetes.io/os": "linux"}


def ready_condition(*, dead: bool = False) -> Body:
    now = format_time(time.time())
    return {
        "type": "Ready",
        "status": "Unknown" if dead else "True",
        "reason": "NodeStatusUnknown" if dead else "KubeletReady",
        "message": f"the sandbox's kubelet is {'dead' if dead else 'running'}",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
