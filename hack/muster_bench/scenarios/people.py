"""What users, their limits, fair share over time and budgets cost the engine."""

from msgspec.structs import replace

from muster.api import crds, kinds, names
from muster_bench.engine import PODS, SHAPES, Rig
from muster_bench.report import Figure, ratios

_USERS = 10_000
_ROUNDS, _ENDS_IN_A_ROUND = 5, 2500
_POLICY = {
    "per_user": crds.UserLimits(max={"cpu": 16}, max_running_applications=100),
    "fair_share": crds.FairShare("168h"),
    "budget": crds.Budget("Month", {"cpu": 100_000_000}),
    "ordering": "FairUser",
}


class Peopled(Rig):
    """Each user submits to one queue, and every level has every policy."""

    def queue(self, name: str, spec: crds.QueueSpec) -> None:
        super().queue(name, replace(spec, **_POLICY))

    def annotations(self, queue: str) -> dict[str, str]:
        number = self.random.randrange(-(-_USERS // len(self.leaves)))
        return {names.USER_ANNOTATION: f"{queue}-user{number}@example.com"}


def run() -> list[Figure]:
    """The two engines take turns, so that both meet the same noise."""
    rigs = [Peopled(), Rig()]
    first = [_rate_as_nodes_arrive(rig) for rig in rigs]
    later = [_rate_as_pods_end(rig) for _ in range(_ROUNDS) for rig in rigs]
    return [*_compared("as nodes arrive", first), *_compared("as pods end", later)]


def _compared(when: str, rates: list[float]) -> list[Figure]:
    with_people, without = rates[::2], rates[1::2]
    return [
        Figure(f"admissions {when}, with 10,000 users", with_people, "/s"),
        Figure("  without", without, "/s"),
        Figure("  against that", ratios(with_people, without), "x", at_least=0.8),
    ]


def _rate_as_nodes_arrive(rig: Rig) -> float:
    """They have room for half of the backlog."""
    rig.add_backlog(PODS, SHAPES)
    rig.decide()
    rig.add_nodes(1500)
    return rig.admission_rate()


def _rate_as_pods_end(rig: Rig) -> float:
    """Time passes, some pods end, and others take their room. The ends are timed too."""
    rig.now += 10
    for index in range(_ENDS_IN_A_ROUND):
        rig.add_pod(index % SHAPES)
    rig.settle()
    rig.random.shuffle(rig.running)
    for _ in range(_ENDS_IN_A_ROUND):
        rig.engine.tell(kinds.POD, rig.running.pop(), None)
    rig.now += 1
    return rig.admission_rate()
