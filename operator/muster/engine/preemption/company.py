"""Whether the pods that stay, and the seats placed so far, let a seat onto a node."""

from collections.abc import Iterable

from muster.engine.model.pod import Pod, Seat
from muster.engine.model.room import Mask
from muster.engine.placement.placer import Placer
from muster.engine.preemption.departures import Departures


class Company:
    """One layout serves a whole plan: a try takes its victims out, and puts them back."""

    def __init__(self, placer: Placer, departures: Departures) -> None:
        gone = self._gone = set[Pod]()
        self._layout = placer.layout(lambda pod: pod not in gone and pod not in departures.pods)
        self._passing: list[Mask] | None = None  # by each rule of the next seat, if nobody goes

    def place(self, seat: Seat, index: int, victims: Iterable[Pod]) -> None:
        self._layout.place(seat, index)
        self._passing = None
        for pod in victims:
            self._gone.add(pod)
            self._layout.recount(pod, -1)

    def allows(self, seat: Seat, index: int, victims: Iterable[Pod]) -> bool:
        return all(self._verdicts(seat, index, victims))

    def rules_out(self, seat: Seat, index: int, candidates: set[Pod]) -> bool:
        """Whether some rule fails both if none of these goes and if all do."""
        extremes = (self._verdicts(seat, index, pods) for pods in ((), candidates - self._gone))
        return not all(map(any, zip(*extremes, strict=True)))

    def _verdicts(self, seat: Seat, index: int, victims: Iterable[Pod]) -> list[bool]:
        layout = self._layout
        if self._passing is None:
            self._passing = [mask for _, _, mask in layout.filters(seat)]
        taken = [pod for pod in victims if layout.recount(pod, -1)]
        passing = [mask for _, _, mask in layout.filters(seat)] if taken else self._passing
        for pod in taken:
            layout.recount(pod, 1)
        return [bool(mask[index]) for mask in passing]
