"""Searches for cheap sets of victims, within a bounded number of steps."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from muster.engine.model.queues import QuotaKey
from muster.engine.preemption.selection import Selection
from muster.engine.preemption.victims import Cost, Unit

_STEPS_PER_SEARCH = 400  # enough to try every subset of eight units


class Contest:
    """Picks the cheapest node again and again, working out as few true costs as it can."""

    def __init__(self, estimates: list[tuple[Cost, int]], most: int) -> None:
        heapq.heapify(estimates)
        self._unseen = estimates
        self._seen: list[tuple[Cost, int]] = []
        self._left = most

    def winner(
        self, evaluate: Callable[[int], tuple[Cost, Selection] | None]
    ) -> tuple[Selection, int] | None:
        current: dict[int, Selection] = {}
        while self._unseen or self._seen:
            if self._unseen and (
                not self._seen or (self._left > 0 and self._unseen[0] < self._seen[0])
            ):
                _, index = heapq.heappop(self._unseen)
                fresh = True
            elif self._seen[0][1] in current:
                return current[self._seen[0][1]], self._seen[0][1]
            else:
                _, index = heapq.heappop(self._seen)
                fresh = False
            if found := evaluate(index):
                self._left -= fresh
                current[index] = found[1]
                heapq.heappush(self._seen, (found[0], index))
        return None


def search(
    base: Selection,
    units: Sequence[Unit],
    lacked: Collection[str],
    enough: Callable[[Selection], bool],
    helps: Callable[[Selection, Unit], bool],
) -> Iterator[Selection]:
    """Yield lawful sets that are enough, the most preferred units first."""
    steps = _STEPS_PER_SEARCH + len(units)
    stack = [(base, 0)]
    if enough(base):
        yield base
        return
    while stack and steps:
        steps -= 1
        selection, position = stack.pop()
        if position == len(units):
            continue
        stack.append((selection, position + 1))
        unit = units[position]
        if helps(selection, unit) and (larger := selection.with_unit(unit, lacked)):
            if enough(larger):
                yield larger
            else:
                stack.append((larger, position + 1))


def trim(base: Selection, selection: Selection, enough: Callable[[Selection], bool]) -> Selection:
    """Put back every unit that is not needed, the dearest first. Quadratic, so for a few."""
    own = [unit for (unit, _), _ in selection.since(base)]
    for unit in sorted(own, key=lambda unit: unit.cost, reverse=True):
        trial = base.with_all(one for one, _ in selection.since(base) if one[0] is not unit)
        if enough(trial):
            selection = trial
    return selection


def trim_by_sums(
    base: Selection, selection: Selection, surplus: dict[tuple[int, str] | QuotaKey, int]
) -> Selection:
    """As `trim`, where all that counts is the `surplus` of some quotas and of some nodes' room."""
    steps, spare = selection.since(base), set()
    for position in sorted(range(len(steps)), key=lambda p: steps[p][0][0].cost, reverse=True):
        (unit, _), pods = steps[position]
        frees = Counter[tuple[int, str] | QuotaKey]()
        for pod in pods:
            held = pod.held
            frees.update({key: held[key.resource] for key in unit.queue.quotas_of(held)})
            if pod.node:
                frees.update({(pod.node.index, name): n for name, n in held.items()})
        if all(amount <= surplus.get(key, amount) for key, amount in frees.items()):
            spare.add(position)
            surplus |= {key: surplus[key] - n for key, n in frees.items() if key in surplus}
    kept = (choice for position, (choice, _) in enumerate(steps) if position not in spare)
    return base.with_all(kept) if spare else selection
