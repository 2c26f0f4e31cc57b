"""Positions in the queue and estimated starts."""

import random

import pytest

from model.cluster import Model
from muster.api.duration import format_time
from muster.engine.model.decisions import Lift
from muster.engine.waiting.asks import Asks
from support.manifests import lasting


def test_the_first_in_a_queue_show_their_position_and_start(gathering):
    model = gathering
    model.pod("next", cpu=1, **lasting(500))
    model.gang("h", 3, cpu=1)
    model.gang("i", 4, cpu=1)
    g, h, i = map(model.status, "ghi")
    assert (g.position, g.estimated_start) == (1, format_time(model.now + 100))
    assert (h.position, h.estimated_start) == (2, format_time(model.now + 150))
    assert (i.position, i.estimated_start) == (3, None)
    assert "declares no duration" in i.message
    assert i.start_unknown == "NoDuration"


def test_only_the_first_lone_pods_get_an_estimate(model):
    model.nodes(cpu=1)
    model.pods("p", 13, cpu=1, **lasting(10))
    described = [model.describe(f"p{n}")[1] for n in (10, 11)]
    assert (
        f"number 10 in queue team; its start is estimated for {format_time(model.now + 100)}"
        in described[0]
    )
    assert "number" not in described[1]


def test_a_pod_that_turns_overdue_moves_to_the_front_of_a_shortest_first_queue(model):
    model.nodes(cpu=1)
    model.queue("team", ordering="ShortestFirst", overtakeFor="60s")
    model.pod("running", cpu=1, **lasting(1000))
    model.pod("long", cpu=1, **lasting(500))
    model.wait(30)
    model.pod("short", cpu=1, **lasting(10))
    assert [model.standing(name).position for name in ("long", "short")] == [2, 1]
    model.wait(31)
    assert [model.standing(name).position for name in ("long", "short")] == [1, 2]


def test_estimates_are_not_worked_out_again_when_turning_overdue_moves_nothing(model):
    model.nodes(cpu=1)
    model.queue("team", overtakeFor="60s")
    model.pods("p", 2, cpu=1, **lasting(1000))
    model.wait(30)
    model.pod("last", cpu=1, **lasting(1000))
    model.wait(31)
    before = model.standing("last")
    model.wait(30)
    assert model.engine.parts[Asks].of[model.engine.pods["team/last"]].overdue
    assert model.standing("last") is before


@pytest.mark.parametrize("seed", range(10))
def test_an_estimate_is_the_first_end_after_which_the_gang_fits(seed):
    rng = random.Random(seed)
    model = Model()
    model.nodes(12, cpu=4)
    seconds = {f"p{n}": rng.randint(1, 40) for n in range(48)}
    model.add(*(model.gated_pod(name, cpu=1, **lasting(end)) for name, end in seconds.items()))
    size, cpu = rng.randint(1, 12), rng.randint(2, 4)
    model.gang("g", size, cpu=cpu)

    def places(moment):
        ended = [model.get(n)["spec"]["nodeName"] for n, end in seconds.items() if end <= moment]
        return sum(ended.count(node) // cpu for node in set(ended))

    first = next(moment for moment in range(41) if places(moment) >= size)
    assert model.status("g").estimated_start == format_time(model.now + first)


@pytest.mark.parametrize("ordering", ["Fifo", "Fair", "ShortestFirst"])
def test_the_positions_shown_are_the_order_served(model, ordering):
    model.nodes(cpu=2)
    model.queue("team", ordering=ordering)
    model.pods("old", 2, cpu=1, app="big")
    waiting = {"big1": "big", "new1": "new", "new2": "new", "other": "other", "big2": "big"}
    for seconds, (name, app) in enumerate(waiting.items()):
        model.pod(name, cpu=1, app=app, **lasting(100 - seconds))
    shown = sorted(waiting, key=lambda name: model.standing(name).position)
    model.nodes(cpu=5)
    lifted = [write.pod.name for write in model.log if isinstance(write, Lift)]
    assert lifted[2:] == shown
    assert ordering != "Fair" or shown == ["new1", "other", "new2", "big1", "big2"]
