"""The sets of candidates that an ask is tried with: the cheapest first, and no hopeless ones."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from muster.engine.model.ask import Ask
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Mask, Room
from muster.engine.placement.placer import Placer
from muster.engine.preemption.occupants import Occupants

FEW = 2000  # up to this many candidates are tried all at once
_PROMISING_NODES = 100  # beyond two for each seat
_MANY_SERVED, _PROMISING_AFTER_MANY = 16, 15  # so that a flood is served quickly
_LATER_NODES = 25
_SAMPLED_NODES = 5  # for a hopeless ask, only to tell what hinders it
_ROUNDING = 1.000001


class Progress(Struct):
    """How far the search for one ask has come, so that a later slice can go on with it."""

    served: int = 0  # how many asks of its queue have just had victims chosen
    batches: int = 0
    nodes: set[int] = set()  # that have been tried


class Batches(Struct):
    placer: Placer
    occupants: Occupants
    ask: Ask
    candidates: Mask
    queues: Sequence[Queue]  # of the candidates
    budgeted: bool  # whether disruption budgets count
    room: Room  # if nobody were evicted
    short_quota: Mapping[QuotaKey, int]

    def after(self, progress: Progress) -> Iterator[list[Pod]]:
        """Each is counted in `progress` before it is yielded."""
        while (pods := self._next(progress)) is not None:
            progress.batches += 1
            yield pods

    def _next(self, progress: Progress) -> list[Pod] | None:
        occupants, least = self.occupants, 2 * len(self.ask.seats)
        most = least + _PROMISING_NODES
        if not progress.batches:
            if occupants.has_amounts and self._hopeful_nodes() is None:
                most = least + _SAMPLED_NODES
            elif progress.served >= _MANY_SERVED:
                most = least + _PROMISING_AFTER_MANY
            return self._on_cheapest(self.placer.reach(self.ask.demand.shapes), most, progress)
        if (hopeful := self._hopeful_nodes()) is None:
            return None
        if len(self.ask.seats) == 1 and not self.short_quota:  # each node stands by itself
            hopeful[list(progress.nodes)] = False
            most = most if progress.batches == 1 else _LATER_NODES
            return self._on_cheapest(hopeful, most, progress) or None
        if progress.batches == 1:
            pods = self._on_cheapest(hopeful, most, progress)
            for key in self.short_quota:
                staying = (p for p in occupants.cheapest(self._counted_by(key)) if not p.leaving)
                pods += itertools.islice(staying, most)
            return list(dict.fromkeys(pods))
        return list(occupants.cheapest(self.candidates)) if progress.batches == 2 else None

    def _on_cheapest(self, suitable: Mask, most: int, progress: Progress) -> list[Pod]:
        indexes: dict[int, None] = {}
        for pod in self.occupants.cheapest(self.candidates & self.occupants.on(suitable)):
            # Otherwise the nodes that earlier asks have emptied would crowd out all others.
            if (node := pod.node) and not pod.leaving and suitable[node.index]:
                indexes[node.index] = None
                if len(indexes) >= most:
                    break
        progress.nodes.update(indexes)
        return [pod for index in indexes for pod in self.placer.nodes.pods_on(index)]

    def _hopeful_nodes(self) -> Mask | None:
        """Those that would have room for a seat if all candidates went; None if that is no help."""
        demand, occupants, size = self.ask.demand, self.occupants, len(self.placer.nodes.slots)
        for key, short in self.short_quota.items():
            freed = occupants.held(self._counted_by(key), key.resource, self.budgeted)
            if freed * _ROUNDING < short:
                return None
        hopeful, most = np.zeros(size, np.bool_), {}
        if demand.quota_only:
            return hopeful
        for name, needed in demand.total.items():
            free, terms = self.room[name], (self.candidates, name, self.budgeted)
            if (np.maximum(free, 0).sum(dtype=float) + occupants.held(*terms)) * _ROUNDING < needed:
                return None
            most[name] = (free + occupants.held_by_node(*terms, size)) * _ROUNDING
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
