import pytest

from muster_bench import brute_force, small_cases
from muster_bench.scenarios import domains
from muster_bench.small_cases import Case, Node, Role, Rules

TWO_RACKS = (Node("b", "r0", "", 8, 3), Node("b", "r1", "", 8, 1))
TWO_FLAVORS = (Node("b", "r0", "x", 8, 2), Node("b", "r0", "y", 8, 1))
ONE = Role(1, 1, 1)


@pytest.mark.parametrize(
    ("case", "fits"),
    [
        (Case(TWO_RACKS, (Role(4, 1, 1),), Rules("block")), True),
        (Case(TWO_RACKS, (Role(4, 1, 1),), Rules("rack")), False),
        (Case(TWO_RACKS, (Role(4, 1, 1),), Rules(slice_size=2, slice_in="rack")), False),
        (Case(TWO_RACKS, (Role(4, 1, 1),), Rules(slice_size=3, slice_in="rack")), True),
        (Case(TWO_RACKS, (ONE, Role(3, 1, 1, Rules("rack"))), Rules()), True),
        (Case((Node("b", "", "", 8, 1),), (ONE,), Rules("rack")), False),
        (Case(TWO_FLAVORS, (Role(3, 1, 1),), Rules()), False),
        (Case(TWO_FLAVORS, (Role(2, 1, 1), ONE), Rules()), True),
        (Case(TWO_FLAVORS, (Role(2, 1, 1),), Rules(flavors=("y",))), False),
        (Case((Node("b", "r0", "x", 8, 2, 1, 1), TWO_FLAVORS[1]), (ONE, ONE), Rules()), False),
    ],
)
def test_the_search_and_the_engine_keep_to_the_rules(case, fits):
    assert (brute_force.search(case) is not None) == fits
    assert bool(domains.engine_plan(case)) == fits


def test_a_plan_that_is_partial_or_split_is_not_valid():
    case = Case(TWO_RACKS, (Role(2, 1, 1),), Rules("rack"))
    assert brute_force.is_valid(case, [0, 0])
    assert not any(brute_force.is_valid(case, plan) for plan in ([0], [0, 1], [1, 1]))


def test_a_miss_is_counted_and_shrunk(monkeypatch):
    monkeypatch.setattr(domains, "engine_plan", lambda case: [])
    figures, failures = domains.run(10)
    assert "MISSED" in figures[2].verdict
    assert (failures.count("Node("), failures.count("members=1")) == (1, 1)


def test_the_cases_are_of_both_kinds():
    fitting = sum(bool(brute_force.search(small_cases.generate(seed))) for seed in range(100))
    assert 25 < fitting < 75
