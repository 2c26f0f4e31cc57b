"""Gives a rank to each seat of a role that has none, and knows which domain each slice has."""

import itertools
from collections.abc import Sequence

from muster.api.locality import NO_RANK
from muster.engine.model.locality import Wish, natural
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.shape import Shape


class Ranking:
    def __init__(self, wish: Wish, holders: Sequence[Pod], seats: Sequence[Seat]) -> None:
        """`holders` are charged already. The seats that are no pods must each be its own object."""
        self._slices, self._homes = wish.slices, dict[int, str]()
        if not wish.keys:
            return
        self._settle(holders)
        pods = [seat for seat in seats if isinstance(seat, Pod)]
        members = [pod for pod in holders if not (isinstance(pod, Placeholder) or pod.leaving)]
        # A pod takes the rank of a place that is held for it. A new place needs one of its own.
        _number(pods, {pod.rank for pod in (*members, *pods)})
        staying = (pod for pod in (*holders, *pods) if not pod.leaving)
        _number([seat for seat in seats if not isinstance(seat, Pod)], {p.rank for p in staying})

    def in_its_slice(self, seat: Seat, shape: Shape) -> Shape:
        """The shape, pinned to the domain of the seat's slice if that has one."""
        slices, site = self._slices, shape.rules.site
        if slices is None or (value := self._homes.get(seat.rank // slices.size)) is None:
            return shape
        domains = dict(site.domains) | {slices.required: value}
        return shape.at(site._replace(domains=tuple(domains.items())))

    def _settle(self, holders: Sequence[Pod]) -> None:
        """Ranks that Muster gave are not stored, so after a restart it gives them by domain."""
        taken, slices = {pod.rank for pod in holders}, self._slices
        unranked = sorted((pod for pod in holders if pod.rank == NO_RANK), key=_address)
        if slices is None:
            _number(unranked, taken)
            return
        for pod in unmoved_first(holders, slices.required):
            if pod.rank != NO_RANK and (value := domain_of(pod, slices.required)) is not None:
                self._homes.setdefault(pod.rank // slices.size, value)
        spare: dict[str, list[int]] = {}

        def offer(number: int) -> None:
            ranks = range(number * slices.size, (number + 1) * slices.size)
            spare.setdefault(self._homes[number], []).extend(
                r for r in reversed(ranks) if r not in taken
            )

        for number in self._homes if unranked else ():
            offer(number)
        unused = (number for number in itertools.count() if number not in self._homes)
        for pod in unranked:
            if (value := domain_of(pod, slices.required)) is not None:
                while not spare.get(value):
                    self._homes[number := next(unused)] = value
                    offer(number)
                pod.rank = spare[value].pop()


def domain_of(pod: Pod, key: str) -> str | None:
    """That of its node, which may have been relabelled. Until it runs, that of its pin."""
    pinned, actual = _pin_of(pod, key), pod.node.labels.get(key) if pod.node else None
    runs = pod.node_name and not isinstance(pod, Placeholder)  # a relabelled place is lost
    return actual if pinned is None or (runs and actual is not None) else pinned


def unmoved_first(holders: Sequence[Pod], key: str) -> list[Pod]:
    """A group keeps its domain for as long as any of its pods is still in it."""
    return sorted(holders, key=lambda pod: _pin_of(pod, key) != domain_of(pod, key))


def _pin_of(pod: Pod, key: str) -> str | None:
    rules = pod.shape.rules
    pins = (*rules.site.domains, *((rule.key, rule.values[0]) for rule in rules.labels))
    return next((value for name, value in pins if name == key), None)


def _number(seats: Sequence[Seat], taken: set[int]) -> None:
    free = (rank for rank in itertools.count() if rank not in taken)
    for seat in seats:
        if seat.rank == NO_RANK:
            seat.rank = next(free)


def _address(pod: Pod) -> tuple[str | int, ...]:
    return natural(pod.node.name if pod.node else "")
