"""Totals by name, in plain dicts: a Counter is slower to read and write."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeVar

K = TypeVar("K")


def add_counts(totals: dict[K, int], amounts: Mapping[K, int], sign: int) -> None:
    """Add or subtract. A name whose total falls to zero is dropped."""
    if not totals and sign == 1:
        totals.update(amounts)
        return
    for name, amount in amounts.items():
        if total := totals.get(name, 0) + sign * amount:
            totals[name] = total
        else:
            totals.pop(name, None)


def total_of(amounts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for one in amounts:
        total.update(one)
    return total
