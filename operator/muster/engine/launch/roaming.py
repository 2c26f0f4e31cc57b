"""The pods that are lifted without a nomination and not yet bound: they may land anywhere."""

from collections import Counter, OrderedDict

from msgspec import Struct, field

from muster.engine.model.counts import add_counts
from muster.engine.model.pod import Pod
from muster.engine.model.shape import Shape


class Roaming(Struct, eq=False):
    # With their numbers in the sequence of launches, and their shapes when they were lifted.
    pods: OrderedDict[Pod, tuple[int, Shape]] = field(default_factory=OrderedDict)
    shapes: dict[Shape, int] = {}
    _fewest_options: int = 0

    def add(self, pod: Pod, options: int, number: int) -> None:
        """kube-scheduler may pick any of that many nodes for it."""
        if pod not in self.pods:
            self._fewest_options = self._fewest_with(options)
            self.pods[pod] = (number, pod.shape)
            add_counts(self.shapes, {pod.shape: 1}, 1)

    def discard(self, pod: Pod) -> None:
        if entry := self.pods.pop(pod, None):
            add_counts(self.shapes, {entry[1]: 1}, -1)

    def is_tight_for(self, shape: Shape, options: int) -> bool:
        """Whether, with one more such pod, some could take the last node of another."""
        mixed = len(self.pods) > self.shapes.get(shape, 0)
        return mixed and self._fewest_with(options) <= len(self.pods) + 1

    def requests(self) -> Counter[str]:
        total = Counter[str]()
        for shape, count in self.shapes.items():
            add_counts(total, shape.requests, count)
        return total

    def _fewest_with(self, options: int) -> int:
        return min(self._fewest_options, options) if self.pods else options
