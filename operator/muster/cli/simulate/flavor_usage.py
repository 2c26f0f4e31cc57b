"""What each queue uses in each flavor, over time."""

from collections import Counter
from collections.abc import Iterable

from muster.cli.simulate.usage import Usage
from muster.cli.simulate.work import Work
from muster.engine.engine import Engine


class FlavorUsage:
    def __init__(self, engine: Engine, flavors: Iterable[str]) -> None:
        self.of = {name: Usage() for name in sorted(flavors)}
        self._engine = engine
        self._flavor_of: dict[str, str] = {}  # by node; none is relabelled during a run
        self._changes = Counter[tuple[Work, str]]()
        self._witnesses: dict[str, str] = {}  # a pod on each node whose flavor is not known yet

    def count(self, work: Work, key: str, node: str, running: int) -> None:
        if self.of and node:
            self._changes[work, node] += running
            if running > 0 and node not in self._flavor_of:
                self._witnesses[node] = key

    def learn_flavors(self) -> None:
        """After each step. Which Flavor has a node is the engine's rule, so it is asked."""
        for name, key in self._witnesses.items():
            if (pod := self._engine.pods.get(key)) and pod.node:
                self._flavor_of[name] = pod.node.flavor.name if pod.node.flavor else ""
        self._witnesses.clear()

    def record(self, time: float) -> None:
        for (work, node), running in self._changes.items():
            if (outcome := work.outcome) and (flavor := self._flavor_of.get(node)):
                self.of[flavor].change(outcome.queue, time, work.requests, running, 0)
                if flavor not in outcome.flavors:
                    outcome.flavors += (flavor,)
        self._changes.clear()
