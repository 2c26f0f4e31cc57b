"""How many pods each domain of a topology spread has, and which domains may take another."""

from collections import Counter

import numpy as np

from muster.engine.model.room import Amounts, Mask
from muster.engine.model.shape import Spread


class Skew:
    def __init__(
        self, spread: Spread, domains: Amounts, eligible: Mask, counts: Amounts, selected: bool
    ) -> None:
        """`counts` is for each node; `selected` says whether the pod to be placed counts too."""
        self.domains, self._counted = domains, eligible & selected
        self._allowance = spread.max_skew - selected
        self._counts = np.bincount(domains, counts * eligible)
        self._eligible = np.bincount(domains, eligible) > 0
        known = self._counts[self._eligible]
        self._known = known if len(known) >= max(1, spread.min_domains) else np.zeros(1)
        self._fixed = self._known is not known
        self._least = self._known.min()
        self._having: Counter[float] | None = None  # how many domains have each count

    def passing(self) -> Mask:
        within: Mask = self._counts[self.domains] - self._least <= self._allowance
        return within & (self.domains > 0)

    def most(self, slots: Amounts, others: int) -> Amounts:
        """For each domain, a bound on how many it can take of those that its nodes have room for.

        `others` are pods that may also come, and fill the emptiest domain.
        """
        room = np.bincount(self.domains, slots * (self.domains > 0))
        if not slots[(self.domains > 0) & ~self._counted].any():
            least = 0 if self._fixed else (self._counts + room)[self._eligible].min() + others
            room = np.clip(least + self._allowance + 1 - self._counts, 0, room)
        return room.astype(np.int64)

    def allows(self, index: int) -> bool:
        return bool(self._counts[self.domains[index]] - self._least <= self._allowance)

    def add(self, index: int) -> bool:
        """Count a pod on this node. Return whether the emptiest domain now has more."""
        if not self._counted[index]:
            return False
        before = self._counts.item(self.domains[index])
        self._counts[self.domains[index]] += 1
        if self._fixed:
            return False
        having = self._having = self._having or Counter(self._known.tolist())
        having[before] -= 1
        having[before + 1] += 1
        risen = not having[self._least]
        self._least += risen
        return risen
