"""Compares the ledger's running totals with the sum of the pods' charges."""

from collections import Counter

import numpy as np

from muster.engine.nodes import Tally
from muster.engine.queues import Queue
from muster.engine.world import World


def recount(world: World) -> list[str]:
    """Call right after a step. Correct every total that differs, and name it."""
    nodes, drift = world.nodes, []
    used: dict[Queue, Counter[str]] = {queue: Counter() for queue in world.queues.by_name.values()}
    taken = Tally(len(nodes.slots))
    for pod in world.pods.values():
        if charge := pod.charge:
            for level in charge.queue.path if charge.queue else ():
                used[level].update(charge.requests)
            if charge.node:
                taken.add(charge.node.index, charge.requests)
    for queue, amounts in used.items():
        if Counter(queue.used) != amounts:
            drift.append(f"queue {queue.name} counts {queue.used}, not {dict(amounts)}")
            queue.used = dict(amounts)
            world.ledger.freed_queues.add(queue)
    for name in nodes.free.keys() | taken.keys():
        free = nodes.capacity[name] - taken[name]
        if wrong := np.flatnonzero(nodes.free[name] != free).tolist():
            drift.append(f"the free {name} of {len(wrong)} nodes is not what their pods leave")
            nodes.free[name] = free
            world.ledger.freed_nodes.update(wrong)
    return drift
