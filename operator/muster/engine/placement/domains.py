"""How much of some seats each domain of a topology could take, and so which to try first."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from muster.api.resource_names import takes_room
from muster.engine.model.room import Amounts, Indexes, Mask
from muster.engine.model.shape import Shape
from muster.engine.placement.filler import Filler
from muster.engine.placement.request import Request, by_shape

Floats = NDArray[np.float64]

_WHOLE = 1 - 1e-9


class Domains:
    """Domain 0 is the nodes without the label, and is never chosen."""

    def __init__(self, filler: Filler, request: Request, key: str) -> None:
        self._filler, self._request, self._key = filler, request, key
        self.of_node = filler.nodes.domains(key)
        self._counts: dict[Shape, int] = {}
        self._slots: dict[Shape, Amounts] = {}
        for shape, positions in by_shape(request.seats).items():
            self._counts[shape] = len(positions)
            self._slots[shape] = filler.slots(request, [request.seats[p] for p in positions[:1]])
        self.parts = self._parts(self.of_node)  # of all the seats; a bound

    def fitting(self, inner: str = "") -> Iterator[Mask]:
        """Each that might take all: the tightest first, and those with the fewest `inner` ones."""
        whole = np.flatnonzero(self.parts >= _WHOLE)
        if len(whole) > 1:
            growing = any(shape.traits.wish.growing for shape in self._counts)
            keys = [self.parts * (-1 if growing else 1), self._strangeness]
            keys += [self._inner_needed(inner)] if inner and inner != self._key else []
            keys += [self._lacking_now] if self._request.first else []
            whole = whole[np.lexsort([key[whole] for key in keys])]
        return (self.of_node == domain for domain in whole)

    def fewest(self) -> Iterator[Mask]:
        """Ever larger sets of several that might take all, the first as small as can be."""
        keys = [-self.parts, *([self._lacking_now] if self._request.first else [])]
        order = np.lexsort(keys)
        order = order[self.parts[order] > 0]
        sums = self.parts[order].cumsum()
        least, more = max(int(sums.searchsorted(_WHOLE)) + 1, 2), 0
        if least <= len(order) and not self._request.first:
            rest = order[least - 1 :]
            tightest = rest[sums[least - 2] + self.parts[rest] >= _WHOLE][-1:]
            yield self._mask(np.concatenate((order[: least - 1], tightest)))
        while least + more < len(order):
            yield self._mask(order[: least + more])
            more = 2 * more or 1

    def roomiest(self) -> Mask:
        return self._mask(np.array([self.parts.argmax()])) & (self.of_node > 0)

    def _mask(self, domains: Indexes) -> Mask:
        chosen = np.zeros(len(self.parts), np.bool_)
        chosen[domains] = True
        return chosen[self.of_node]

    def _parts(self, domains: Amounts) -> Floats:
        parts = np.min([self._part_of(shape, domains) for shape in self._counts], axis=0)
        if len(self._counts) > 1:  # they also compete with each other
            usable = np.any([slots > 0 for slots in self._slots.values()], axis=0)
            for name in filter(takes_room, self._request.room):
                if need := sum(s.requests.get(name, 0) * n for s, n in self._counts.items()):
                    room = np.maximum(self._request.room[name], 0) * usable
                    parts = np.minimum(parts, np.bincount(domains, room) / need)
        parts[0] = 0
        result: Floats = parts
        return result

    def _part_of(self, shape: Shape, domains: Amounts) -> Floats:
        slots, count, slices = self._slots[shape], self._counts[shape], shape.traits.wish.slices
        if slices and shape.is_sliced and len(self._counts) == 1 and not count % slices.size:
            domains, pairs = _pairs(domains, self._filler.nodes.domains(slices.required))
            slots = np.bincount(pairs, slots) // slices.size * slices.size
        part: Floats = np.bincount(domains, slots) / count
        return part

    def _inner_needed(self, key: str) -> Floats:
        outer, pairs = _pairs(self.of_node, self._filler.nodes.domains(key))
        parts = self._parts(pairs + 1)[1:]
        order = np.lexsort((-parts, outer))
        before = sums_before(parts[order], outer[order])
        return np.bincount(outer[order], before < _WHOLE).astype(np.float64)

    @cached_property
    def _strangeness(self) -> Floats:
        """0 for a domain that the seats' group is in already."""
        near = np.zeros(len(self.of_node), np.bool_)
        for shape in self._counts:
            for key, value in shape.traits.wish.near:
                if key == self._key:
                    near |= self._filler.nodes.labelled(key, value)
        return np.where(np.bincount(self.of_node, near) == 0, 1.0, 0.0)

    @cached_property
    def _lacking_now(self) -> Floats:
        """How much would have to come free in each, beyond the room that is to be used first."""
        first, lacking = self._request.first or {}, np.zeros(len(self.parts))
        for shape, count in self._counts.items():
            ratios = [
                first[n] / a for n, a in shape.requests.items() if n != "pods" and takes_room(n)
            ]
            now = np.clip(np.min(ratios or [first["pods"] / 1], axis=0), 0, self._slots[shape])
            missing = np.maximum(count - np.bincount(self.of_node, np.floor(now)), 0)
            # Of the nodes that have part of a slot, only as many count as there are seats missing.
            order = np.lexsort((-(now % 1), self.of_node))
            domains = self.of_node[order]
            helps = sums_before(np.ones(len(order)), domains) < missing[domains]
            missing -= np.bincount(domains, (now % 1)[order] * helps)
            lacking += missing * self._filler.size_of(shape)
        return lacking.round(12)


def sums_before(amounts: Floats, groups: Amounts) -> Floats:
    """For each, the sum of those before it in its group. Each group's entries are adjacent."""
    before = amounts.cumsum() - amounts
    starts = np.diff(groups, prepend=-1) != 0
    sums: Floats = before - before[starts][starts.cumsum() - 1]
    return sums


def _pairs(outer: Amounts, inner: Amounts) -> tuple[Amounts, Amounts]:
    """The outer domain of each pair of domains that occurs, and each node's pair."""
    width = int(inner.max()) + 1
    found, of_node = np.unique(outer * width + inner, return_inverse=True)
    return found // width, of_node
