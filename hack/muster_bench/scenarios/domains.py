"""Whether the engine admits a gang whenever a brute-force search can place it."""

from collections import Counter
from enum import Enum

from muster.api import crds
from muster_bench import brute_force, small_cases
from muster_bench.fleet import BLOCK, MODEL, QUEUE, RACK, Fleet
from muster_bench.report import Figure
from muster_bench.small_cases import Case, Rules

_KEYS = {"": "", "rack": RACK, "block": BLOCK}


class Verdict(Enum):
    FOUND = "admitted"
    NONE = "rightly kept waiting"
    MISSED = "kept waiting, though it can be placed"
    WRONG = "admitted against its rules"


def run(cases: int) -> tuple[list[Figure], str]:
    """The figures, and the smallest case of each kind of failure."""
    verdicts = [(case, judge(case)) for case in map(small_cases.generate, range(cases))]
    counts = Counter(verdict for _, verdict in verdicts)
    placeable = counts[Verdict.FOUND] + counts[Verdict.MISSED]
    share = 100 * counts[Verdict.FOUND] / max(placeable, 1)
    figures = [
        Figure(f"can be placed, of {cases:,}", [placeable], "cases"),
        Figure("  admitted", [share], "%"),
        Figure("  kept waiting", [counts[Verdict.MISSED]], "cases", at_most=0),
        Figure(Verdict.WRONG.value, [counts[Verdict.WRONG]], "cases", at_most=0),
    ]
    failures = ""
    for failure in (Verdict.MISSED, Verdict.WRONG):
        if shrunk := [shrink(case) for case, verdict in verdicts if verdict is failure]:
            failures += describe(min(shrunk, key=lambda case: len(describe(case))))
    return figures, failures


def judge(case: Case) -> Verdict:
    plan, can_be_placed = engine_plan(case), brute_force.search(case) is not None
    if not plan:
        return Verdict.MISSED if can_be_placed else Verdict.NONE
    return Verdict.FOUND if can_be_placed and brute_force.is_valid(case, plan) else Verdict.WRONG


def engine_plan(case: Case) -> list[int]:
    """The node of each member that is lifted."""
    fleet = Fleet()
    for flavor in case.flavors:
        fleet.add_flavor(flavor)
    for index, node in enumerate(case.nodes):
        labels = {BLOCK: node.block, RACK: node.rack, MODEL: node.flavor}
        fleet.add_node(f"n{index}", {k: v for k, v in labels.items() if v}, node.cpu, node.gpus)
        if node.used_cpu:
            fleet.occupy(f"n{index}", node.used_cpu, node.used_gpus)
    fleet.decide()
    roles = tuple(
        crds.Role(f"r{at}", r.members, flavors=r.rules.flavors, topology=_topology(r.rules))
        for at, r in enumerate(case.roles)
    )
    flavors, topology = case.rules.flavors, _topology(case.rules)
    fleet.declare("gang", crds.PodGroupSpec(QUEUE, 0, roles, flavors=flavors, topology=topology))
    keys = [
        fleet.add_member("gang", f"r{at}", rank, case.roles[at].cpu, case.roles[at].gpus)
        for at, rank in brute_force.members_of(case)
    ]
    nodes: dict[str, int] = {}
    while lifts := fleet.decide():
        nodes |= {lift.pod.key: int(lift.node.removeprefix("n")) for lift in lifts}
        fleet.bind(lifts)
    return [nodes[key] for key in keys if key in nodes]


def shrink(case: Case) -> Case:
    verdict = judge(case)
    while plainer := next((c for c in small_cases.simpler(case) if judge(c) is verdict), None):
        case = plainer
    return case


def describe(case: Case) -> str:
    lines = [f"This gang is {judge(case).value}:", *case.nodes, *case.roles, case.rules]
    lines += [f"brute force: {brute_force.search(case)}; engine: {engine_plan(case)}"]
    return "\n  ".join(map(str, lines)) + "\n"


def _topology(rules: Rules) -> crds.Topology | None:
    slices = crds.Slices(rules.slice_size, _KEYS[rules.slice_in]) if rules.slice_size else None
    topology = crds.Topology(_KEYS[rules.required], _KEYS[rules.preferred], slices)
    return topology if topology != crds.Topology() else None
