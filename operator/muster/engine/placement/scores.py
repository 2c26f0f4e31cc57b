"""Which of the nodes that fit a pod are the best. Lower wins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.api.resource_names import DeviceSet, is_device, takes_room
from muster.api.selectors import term_matches_node
from muster.engine.model.node import Node
from muster.engine.model.room import Indexes, Mask, Room
from muster.engine.model.shape import Shape
from muster.engine.state.nodes import Nodes

# A device is stranded with less than this part of its even share of the node's CPU or memory.
_LEAST_SHARE = 0.5


def scores(
    nodes: Nodes, shape: Shape, indexes: Indexes, room: Room, first: Room | None
) -> Iterator[NDArray[Any]]:
    """The weakest first: the fullest node, no devices wasted, preferred, and room to use first."""
    needs = [(r, n) for r, n in shape.requests.items() if r != "pods" and takes_room(r)]
    needs = needs or [("pods", 1)]
    emptiness = room[needs[0][0]][indexes] * (1 / needs[0][1])
    for name, amount in needs[1:]:
        emptiness += room[name][indexes] * (1 / amount)
    yield emptiness
    if shape.wants_devices:
        for name in (name for name, _ in needs if _is_hardware(name)):
            yield room[name][indexes]
            yield _newly_stranded(nodes, shape, indexes, room, name)
    elif devices := nodes.device_names:
        yield np.add.reduce([_newly_stranded(nodes, shape, indexes, room, n) for n in devices])
        yield with_devices(nodes)[indexes]
    if terms := shape.traits.preferred:

        def weight(node: Node) -> int:
            met = (t for t in terms if term_matches_node(t.preference, node.name, node.labels))
            return sum(term.weight for term in met)

        yield -nodes.column(terms, weight, np.int64)[indexes]
    if first:
        yield np.add.reduce([np.maximum(1 - first[name][indexes] / n, 0) for name, n in needs])


def with_devices(nodes: Nodes) -> Mask:
    return nodes.column("devices", lambda node: any(map(is_device, node.offered)))


def _is_hardware(name: str) -> bool:
    return is_device(name) or isinstance(name, DeviceSet)


def _newly_stranded(
    nodes: Nodes, shape: Shape, indexes: Indexes, room: Room, device: str
) -> NDArray[np.float64]:
    """How many free devices would be left without CPU or memory that are not so now."""
    free = room.get(device, nodes.free[device])[indexes]
    whole = nodes.capacity[device][indexes] / _LEAST_SHARE
    served = left = np.full(len(indexes), np.inf)
    for name in ("cpu", "memory"):
        if amount := shape.requests.get(name):
            each = whole / np.maximum(nodes.capacity[name][indexes], 1)
            served = np.minimum(served, np.floor(room[name][indexes] * each))
            left = np.minimum(left, np.floor((room[name][indexes] - amount) * each))
    after = np.maximum(free - shape.requests.get(device, 0) - left, 0)
    stranded: NDArray[np.float64] = np.maximum(after - np.maximum(free - served, 0), 0)
    return stranded
