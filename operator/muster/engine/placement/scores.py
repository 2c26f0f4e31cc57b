"""Which of the nodes that fit a pod are the best. Lower wins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.api.selectors import term_matches_node
from muster.engine.model.node import Node
from muster.engine.model.room import Indexes, Room
from muster.engine.model.shape import Shape
from muster.engine.state.nodes import Nodes


def scores(
    nodes: Nodes, shape: Shape, indexes: Indexes, room: Room, first: Room | None
) -> Iterator[NDArray[Any]]:
    """The weakest first: the fullest node, no devices wasted, preferred, and room to use first."""
    needs = [(name, n) for name, n in shape.requests.items() if name != "pods"] or [("pods", 1)]
    emptiness = room[needs[0][0]][indexes] * (1 / needs[0][1])
    for name, amount in needs[1:]:
        emptiness += room[name][indexes] * (1 / amount)
    yield emptiness
    if any(map(_is_device, nodes.total)) and not any(map(_is_device, shape.requests)):
        yield nodes.column("devices", lambda node: any(map(_is_device, node.allocatable)))[indexes]
    if terms := shape.traits.preferred:

        def weight(node: Node) -> int:
            met = (t for t in terms if term_matches_node(t.preference, node.name, node.labels))
            return sum(term.weight for term in met)

        yield -nodes.column(terms, weight, np.int64)[indexes]
    if first:
        yield np.add.reduce([np.maximum(1 - first[name][indexes] / n, 0) for name, n in needs])


def _is_device(name: str) -> bool:
    return "/" in name
