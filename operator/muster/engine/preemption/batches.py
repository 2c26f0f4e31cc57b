"""The sets of candidates that an ask is tried with: the cheapest first, and no hopeless ones."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from muster.engine.model.ask import Ask
from muster.engine.model.node import Node
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Mask, Room
from muster.engine.placement.placer import Placer
from muster.engine.preemption.occupants import Occupants

FEW = 2000  # up to this many candidates are tried all at once
_PROMISING_NODES = 100  # beyond two for each seat
_MANY_SERVED, _PROMISING_AFTER_MANY = 16, 15  # so that a flood is served quickly
_LATER_NODES = 25
_SAMPLED_NODES = 5  # where budgets forbid it, only to tell which
_ROUNDING = 1.000001


class SearchProgress(Struct):
    """How far the search for one ask has come, so that a later slice can go on with it."""

    served: int = 0  # how many asks of its queue have just had victims chosen
    batches: int = 0
    nodes: set[int] = set()  # that have been tried
    variants: int = 0  # that have failed


class Batches(Struct):
    placer: Placer
    occupants: Occupants
    ask: Ask
    candidates: Mask
    queues: Sequence[Queue]  # of the candidates
    lingering: Container[Pod]  # stopping, but candidates all the same
    budgeted: bool  # whether disruption budgets count
    room: Room  # if nobody were evicted
    short_quota: Mapping[QuotaKey, int]

    def after(self, progress: SearchProgress) -> Iterator[list[Pod]]:
        """Each is counted in `progress` before it is yielded."""
        while (pods := self._next(progress)) is not None:
            progress.batches += 1
            yield pods

    def _next(self, progress: SearchProgress) -> list[Pod] | None:
        occupants, least = self.occupants, 2 * len(self.ask.seats)
        most = least + _PROMISING_NODES
        if not progress.batches:  # even if it is hopeless, since the try tells what hinders it
            if (sample := self._forbidden_by_budgets()) is not None:
                return self._on_cheapest(sample, least + _SAMPLED_NODES, progress)
            most = least + _PROMISING_AFTER_MANY if progress.served >= _MANY_SERVED else most
            return self._on_cheapest(self.placer.reach(self.ask.demand.shapes), most, progress)
        if (hopeful := self._hopeful_nodes(self.budgeted)) is None:
            return None
        if self._needs_one_node():
            hopeful[list(progress.nodes)] = False
            most = most if progress.batches == 1 else _LATER_NODES
            return self._on_cheapest(hopeful, most, progress) or None
        if progress.batches == 1:
            pods = self._on_cheapest(hopeful, most, progress)
            for key in self.short_quota:
                pods += itertools.islice(self._cheapest(self._counted_by(key)), most)
            return list(dict.fromkeys(pods))
        return list(occupants.cheapest(self.candidates)) if progress.batches == 2 else None

    def _needs_one_node(self) -> bool:
        """Whether all the victims that it could need are on the node that it would get."""
        seats = self.ask.seats
        return not (
            len(seats) > 1 or self.short_quota or self.placer.neighbours.repelling(seats[0])
        )

    def _forbidden_by_budgets(self) -> Mask | None:
        """If disruption budgets alone make it hopeless: the nodes that would do without them."""
        if self.occupants.has_amounts and self._hopeful_nodes(self.budgeted) is None:
            return self._hopeful_nodes(budgeted=False)
        return None

    def _cheapest(self, among: Mask) -> Iterator[Pod]:
        """Not those that are going: the victims of earlier asks would crowd out all others."""
        return (p for p in self.occupants.cheapest(among) if not p.leaving or p in self.lingering)

    def _on_cheapest(self, suitable: Mask, most: int, progress: SearchProgress) -> list[Pod]:
        indexes: dict[int, None] = {}
        for pod in self._cheapest(self.candidates & self.occupants.on(suitable)):
            if (node := pod.node) and suitable[node.index]:
                indexes |= dict.fromkeys(self._with_its_domain(node, indexes))
                if len(indexes) >= most:
                    break
        progress.nodes.update(indexes)
        return [pod for index in indexes for pod in self.placer.nodes.pods_on(index)]

    def _with_its_domain(self, node: Node, known: Container[int]) -> list[int]:
        """Victims are of use only together, in the widest domain that the ask requires."""
        required = (key for shape in self.ask.demand.shapes for key in shape.traits.wish.required)
        key = next(required, "") if node.index not in known else ""
        if key not in node.labels:
            return [node.index]
        indexes: list[int] = np.flatnonzero(
            self.placer.nodes.labelled(key, node.labels[key])
        ).tolist()
        return indexes

    def _hopeful_nodes(self, budgeted: bool) -> Mask | None:
        """Those that would have room for a seat if all candidates went; None if that is no help."""
        demand, occupants, size = self.ask.demand, self.occupants, len(self.placer.nodes.slots)
        for key, short in self.short_quota.items():
            freed = occupants.held(self._counted_by(key), key.resource, budgeted)
            if freed * _ROUNDING < short:
                return None
        hopeful, most = np.zeros(size, np.bool_), {}
        if demand.quota_only:
            return hopeful
        for name, needed in demand.total.items():
            free = self.room[name]
            in_all, by_node = occupants.bounds(self.candidates, name, budgeted, size)
            if (np.maximum(free, 0).sum(dtype=float) + in_all) * _ROUNDING < needed:
                return None
            most[name] = (free + by_node) * _ROUNDING
        for shape, count in demand.shapes.items():
            fitting = [most[name] // amount for name, amount in shape.requests.items() if amount]
            slots = np.maximum(np.min(fitting, axis=0), 0) * self.placer.accepting(shape)
            if slots.sum() < count:
                return None
            hopeful |= slots > 0
        return hopeful

    def _counted_by(self, key: QuotaKey) -> Mask:
        counted = {queue: math.inf for queue in self.queues if key.counts(queue)}
        return self.candidates & self.occupants.up_to(counted)
