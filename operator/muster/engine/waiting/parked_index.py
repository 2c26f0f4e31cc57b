"""Finds the parked profiles that are small enough, when a level has too many to look at each."""

from collections.abc import Callable, Iterator

import numpy as np

from muster.engine.model.ask import Profile
from muster.engine.model.room import Tally


class ParkedIndex:
    def __init__(self, parked: set[Profile]) -> None:
        self._parked = parked
        self._profiles: list[Profile] = []
        self._slots: dict[Profile, int] = {}
        self._least = Tally()
        self._live = np.zeros(0, np.bool_)
        for profile in sorted(
            parked, key=lambda profile: (-profile.demand.priority, profile.number)
        ):
            self.add(profile)

    def __len__(self) -> int:
        return len(self._profiles)

    def add(self, profile: Profile) -> None:
        slot = self._slots.setdefault(profile, len(self._profiles))
        if slot == len(self._profiles):
            self._profiles.append(profile)
            if slot == self._least.size:
                self._least.grow(2 * slot + 1)
                self._live = np.pad(self._live, (0, slot + 1))
            if not profile.inter_pod:  # any move may help those
                self._least.add(slot, profile.demand.least)
        self._live[slot] = True

    def within(self, most: Callable[[str], float], start: int) -> Iterator[tuple[int, Profile]]:
        """Those from slot `start` on that need at most `most` of each resource, oldest first."""
        mask = self._live[start:].copy()
        for name, amounts in self._least.items():
            mask &= amounts[start:] <= max(most(name), 0)
        for offset in np.flatnonzero(mask):
            slot = start + int(offset)
            if self._profiles[slot] in self._parked:
                yield slot, self._profiles[slot]
            else:
                self._live[slot] = False
