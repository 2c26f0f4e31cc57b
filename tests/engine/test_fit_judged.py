"""The engine's answer to whether a small gang fits, against a search of every assignment."""

import random

import pytest

from model.cluster import Model
from model.draws import BETWEEN_PODS, PLACEMENT, Draws
from model.judge import find_room
from model.pods import placements
from support.manifests import pod_group

CASES = 150


def disagreement(seed, features, mixed):
    """Offer one gang to a cluster that outside pods fill in part. None if the two agree."""
    draw, model = Draws(random.Random(seed), features), Model()
    model.namespace("outside", managed=False)
    for _ in range(draw.one(2, 3, 4)):
        model.nodes(**draw.node())
    for index in range(draw.one(0, 1, 2, 3)):
        model.pod(f"u{index}", namespace="outside", gated=False, **draw.placement("outside"))
    placed = placements(model.live())
    model.eager, size, usual = False, draw.one(1, 2, 3, 4, 5), draw.placement("g")
    model.add(pod_group("g", size))
    for index in range(size):
        model.pod(f"g{index}", group="g", **(draw.placement("g") if mixed else usual))
    room = find_room(model.objects, [model.get(f"g{index}") for index in range(size)], placed)
    model.settle()
    lifted, started = size - len(model.gated("g")), len(model.running("g"))
    if (lifted, started) == ((size, size) if room else (0, 0)):
        return None
    return f"seed {seed}: of {size}, {lifted} are lifted and {started} run; the judge found {room}"


# Unequal members with rules between pods are placed greedily, which can miss a fit.
@pytest.mark.parametrize(
    ("features", "mixed"),
    [(set(PLACEMENT), False), (set(PLACEMENT) - set(BETWEEN_PODS), True)],
    ids=["equal members", "mixed members"],
)
def test_a_gang_starts_exactly_when_some_assignment_fits(features, mixed):
    assert not [found for seed in range(CASES) if (found := disagreement(seed, features, mixed))]


def test_the_judge_finds_the_one_packing_that_works(model):
    small, large = model.nodes(cpu=5) + model.nodes(cpu=6)
    model.eager = False
    pods = [model.get(model.pod(f"p{n}", cpu=cpu)) for n, cpu in enumerate((4, 3, 3, 1))]
    assert find_room(model.objects, pods) == [small, large, large, small]
    assert find_room(model.objects, pods[:3], [(pods[3], large)]) is None
