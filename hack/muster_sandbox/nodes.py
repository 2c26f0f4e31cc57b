"""The nodes that a sandbox starts with."""

import asyncio

from muster.kube.client import Body, Client
from muster_sandbox import names
from muster_sandbox.kubelet.machine import DEFAULT_SIZE, default_labels, ready_condition

_ZONES = ("zone-a", "zone-b", "zone-c")
_CONCURRENCY = 16


async def create_nodes(client: Client, workers: int) -> list[str]:
    """Create the system node and that many workers, and return their names."""
    taint = {"key": names.SYSTEM_KEY, "effect": "NoSchedule"}
    nodes = [_node(names.SYSTEM_NODE, {names.SYSTEM_KEY: "true"}, [taint])]
    for index in range(workers):
        zone = {"topology.kubernetes.io/zone": _ZONES[index % len(_ZONES)]}
        nodes.append(_node(f"node-{index + 1}", zone, []))
    for start in range(0, len(nodes), _CONCURRENCY):
        batch = nodes[start : start + _CONCURRENCY]
        await asyncio.gather(*(client.create("/api/v1/nodes", node) for node in batch))
    return [node["metadata"]["name"] for node in nodes]


def _node(name: str, labels: dict[str, str], taints: list[dict[str, str]]) -> Body:
    # Complete from the start, which spares the kubelet one write for each node.
    return {
        "metadata": {"name": name, "labels": default_labels(name) | labels},
        "spec": {"taints": taints},
        "status": {"capacity": DEFAULT_SIZE, "conditions": [ready_condition()]},
    }
