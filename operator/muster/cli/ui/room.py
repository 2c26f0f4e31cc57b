"""The node map: what is taken on each node, and what pods of each size could use of the rest."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from muster.api import objects
from muster.api.quantity import Resources
from muster.engine.model.node import Node

_SIZES = 4


class Tenancy(NamedTuple):
    """One bound pod."""

    node: str
    namespace: str
    queue: str  # empty if it is not managed
    placeholder: bool
    requests: Resources


class Room:
    def __init__(self, nodes: Iterable[objects.Node], tenancies: list[Tenancy]) -> None:
        self._tenancies = tenancies
        self._sizes: dict[str, Resources] = {}
        self._closed: set[str] = set()
        for node in map(Node.of, nodes):
            self._sizes[node.name] = node.allocatable
            if node.closed:
                self._closed.add(node.name)
        offered = {name for size in self._sizes.values() for name in size if size[name]}
        self._resources = sorted(offered, key=resource_order)
        # Devices are what fragments worst, so the map opens on one that is in use.
        devices = {name for pod in tenancies for name in pod.requests if "/" in name}
        self._usual = min(devices & offered, default="cpu")

    def map(self, resource: str, wanted: Callable[[str, str], bool]) -> dict[str, Any]:
        resource = resource if resource in self._resources else self._usual
        used, held, other = Counter[str](), Counter[str](), Counter[str]()
        for pod in self._tenancies:
            if amount := pod.requests.get(resource):
                mine = wanted(pod.namespace, pod.queue)
                (other if not mine else held if pod.placeholder else used)[pod.node] += amount
        sizes = {name: size[resource] for name, size in self._sizes.items() if size.get(resource)}
        free = {n: max(0, size - used[n] - held[n] - other[n]) for n, size in sizes.items()}
        gaps = [gap for name, gap in free.items() if gap and name not in self._closed]
        order = sorted(sizes, key=lambda n: (n in self._closed, free[n] / sizes[n], n))
        return {
            "resource": resource,
            "resources": self._resources,
            "filtered": bool(other),
            "free": sum(gaps),
            "open": len(gaps),
            "largest": max(gaps, default=0),
            "fits": [
                {"size": size, "pods": sum(g // size for g in gaps), "pooled": sum(gaps) // size}
                for size in _pod_sizes(Counter(sizes.values()))
            ],
            "rows": [
                {
                    "name": name,
                    "size": sizes[name],
                    "used": used[name],
                    "held": held[name],
                    "other": other[name],
                    "closed": name in self._closed,
                }
                for name in order
            ],
        }


def resource_order(name: str) -> tuple[bool, bool, bool, str]:
    return name != "cpu", name != "memory", "/" not in name, name


def _pod_sizes(node_sizes: Counter[int]) -> list[int]:
    """An eighth, a quarter, half and all of the commonest node."""
    return [
        size >> halvings
        for size, _ in node_sizes.most_common(1)
        for halvings in reversed(range(_SIZES))
        if size >> halvings
    ]
