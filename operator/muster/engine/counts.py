"""Totals by name, in plain dicts: a Counter is slower to read and write."""

from collections.abc import Mapping


def add_counts(totals: dict[str, int], amounts: Mapping[str, int], sign: int) -> None:
    """Add or subtract. A name whose total falls to zero is dropped."""
    if not totals and sign == 1:
        totals.update(amounts)
        return
    for name, amount in amounts.items():
        if total := totals.get(name, 0) + sign * amount:
            totals[name] = total
        else:
            totals.pop(name, None)
