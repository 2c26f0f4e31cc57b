"""What each queue uses and how many of its pods wait, over time."""

from collections import defaultdict
from typing import NamedTuple

from muster.api.quantity import Resources


class Sample(NamedTuple):
    time: float
    used: Resources
    waiting: int


class Usage:
    def __init__(self) -> None:
        self.samples: dict[str, list[Sample]] = defaultdict(lambda: [Sample(0.0, {}, 0)])

    def change(self, queue: str, time: float, each: Resources, running: int, waiting: int) -> None:
        samples = self.samples[queue]
        last = samples.pop() if samples[-1].time == time else samples[-1]
        used = last.used
        if running:
            used = used | {name: used.get(name, 0) + running * n for name, n in each.items()}
        samples.append(Sample(time, used, last.waiting + waiting))

    def busy(self, queue: str, resource: str, until: float) -> float:
        """The amount in use, times the seconds for which it was."""
        samples = self.samples[queue]
        ends = [*(sample.time for sample in samples[1:]), until]
        spans = zip(samples, ends, strict=True)
        return sum(sample.used.get(resource, 0) * (end - sample.time) for sample, end in spans)
