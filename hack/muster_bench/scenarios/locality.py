"""What flavors and topology add to the engine's CPU for one large gang."""

import random
import statistics

from muster.api.crds import PodGroupSpec, Slices, Topology
from muster.engine.model.decisions import Lift
from muster_bench.engine import NODES, cpu_seconds
from muster_bench.errors import BenchError
from muster_bench.fleet import BLOCK, MODEL, QUEUE, RACK, Fleet
from muster_bench.report import Figure, ratios_between

_RACKS, _BLOCKS, _GANG, _ROUNDS = 300, 10, 1000, 7
_FLAVORS = tuple(f"model-{index}" for index in range(8))
_SLICES = Slices(8, RACK)
_ALL = Topology(BLOCK, RACK, _SLICES)
# Whether there are Flavors, and the gang's topology.
CASES: dict[str, tuple[bool, Topology | None]] = {
    "flavors": (True, None),
    "a required block": (False, Topology(required=BLOCK)),
    "a preferred rack": (False, Topology(preferred=RACK)),
    "slices of 8 in racks": (False, Topology(slices=_SLICES)),
    "block, rack and slices": (False, _ALL),
    "all together": (True, _ALL),
}


def run(crowded: bool) -> list[Figure]:
    """`crowded`: only the last flavor has room for the gang. Otherwise each has."""
    fleets = {flavored: build(flavored, crowded) for flavored in (False, True)}
    figures, plain = [], []
    for name, (flavored, topology) in CASES.items():
        baselines, costs = [gang_milliseconds(fleets[False], None)], []
        for _ in range(_ROUNDS):
            costs.append(gang_milliseconds(fleets[flavored], topology))
            baselines.append(gang_milliseconds(fleets[False], None))
        plain += baselines
        figures += [
            Figure(f"with {name}", costs, "ms"),
            Figure("  against neither", ratios_between(costs, baselines), "x", at_most=3),
        ]
    return [Figure("a gang of 1,000 with neither", [statistics.median(plain)], "ms"), *figures]


def build(flavored: bool, crowded: bool) -> Fleet:
    fleet, chance = Fleet(), random.Random(1)
    for flavor in _FLAVORS if flavored else ():
        fleet.add_flavor(flavor)
    for index in range(NODES):
        rack = index * _RACKS // NODES
        model = _FLAVORS[rack * len(_FLAVORS) // _RACKS]
        labels = {RACK: f"r{rack}", BLOCK: f"b{rack * _BLOCKS // _RACKS}", MODEL: model}
        fleet.add_node(f"n{index}", labels, 96, 8)
        if used := chance.randint(7 if crowded and model != _FLAVORS[-1] else 0, 8):
            fleet.occupy(f"n{index}", 8 * used, used)
    fleet.decide()
    return fleet


def gang_milliseconds(fleet: Fleet, topology: Topology | None) -> float:
    """From its arrival to its lifts. Each gang has a new shape, so that no cache knows it."""
    memory = fleet.random.randrange(1024, 32_768)
    name = f"gang-{memory}"
    fleet.declare(name, PodGroupSpec(QUEUE, _GANG, topology=topology))
    members = [fleet.add_member(name, "", rank, 8, 1, memory) for rank in range(_GANG)]
    lifts: list[Lift] = []
    spent = cpu_seconds(lambda: lifts.extend(fleet.decide()))
    if len(lifts) != _GANG:
        raise BenchError(f"{len(lifts)} of a gang of {_GANG} were lifted, with {topology}")
    fleet.remove(name, members)
    return 1000 * spent
