"""Whether the pods that stay, and the seats placed so far, let a seat onto a node."""

from muster.engine.model.pod import Pod, Seat
from muster.engine.model.room import Mask
from muster.engine.placement.layout import nobody
from muster.engine.placement.placer import Placer
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.selection import Selection


class Company:
    """A seat that is only repelled gains by each eviction, so two extremes settle most tries."""

    def __init__(self, placer: Placer, departures: Departures) -> None:
        self._placer, self._going = placer, departures.pods
        self._placed: list[tuple[Seat, int]] = []
        self._extremes = (placer.layout(lambda pod: pod not in self._going), placer.layout(nobody))
        self._masks: list[Mask] = []  # for the next seat: if no victim goes, and if all pods do

    def place(self, seat: Seat, index: int) -> None:
        self._placed.append((seat, index))
        self._masks = []
        for layout in self._extremes:
            layout.place(seat, index)

    def rules_out(self, seat: Seat, index: int) -> bool:
        """Whoever goes."""
        return _is_only_repelled(seat) and not self._at_extremes(seat)[1][index]

    def allows(self, seat: Seat, index: int, selection: Selection) -> bool:
        if _is_only_repelled(seat) and self._at_extremes(seat)[0][index]:
            return True

        def stays(pod: Pod) -> bool:
            return pod not in self._going and not selection.takes(pod)

        layout = self._placer.layout(stays)
        for other, node in self._placed:
            layout.place(other, node)
        return bool(layout.allowed(seat)[index])

    def _at_extremes(self, seat: Seat) -> list[Mask]:
        self._masks = self._masks or [layout.allowed(seat) for layout in self._extremes]
        return self._masks


def _is_only_repelled(seat: Seat) -> bool:
    return not (seat.shape.traits.affinity or seat.shape.traits.spread)
