"""Where victims are likeliest to be cheap. Worked out once for the askers that share a slice."""

from collections.abc import Hashable

import numpy as np
from msgspec import Struct

from muster.engine.model.node import Node
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue
from muster.engine.model.room import Mask


class Candidates(Struct):
    pods: list[Pod]
    _ranked: list[Pod] | None = None  # the cheapest last

    def promising_nodes(self, suitable: Mask, most: int) -> list[Node]:
        if self._ranked is None:
            keys = (
                [-pod.admitted_at for pod in self.pods],
                [pod.shape.priority for pod in self.pods],
                [not pod.preemptible for pod in self.pods],
            )
            self._ranked = [self.pods[position] for position in np.lexsort(keys)[::-1].tolist()]
        nodes: dict[Node, None] = {}
        for pod in reversed(self._ranked):
            # Otherwise the nodes that earlier askers have emptied would crowd out all others.
            if (node := pod.node) and not pod.leaving and suitable[node.index]:
                nodes[node] = None
                if len(nodes) >= most:
                    break
        return list(nodes)


class Listings(Struct):
    """Choosing victims releases no charge, so these stand until the slice ends."""

    candidates: dict[Hashable, Candidates] = {}
    uncovered: dict[Queue, bool] = {}  # whether it runs work that its guarantee does not list
