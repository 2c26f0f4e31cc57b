"""Neither trickling nor gathering on several nodes at once gains a queue turns."""

import pytest

from model.draws import HOST
from support.manifests import reservation


@pytest.fixture(params=["nodes", "quota"])
def model(request, model):
    """Two equal queues share 8 CPUs."""
    model.nodes(2 if request.param == "nodes" else 4, cpu=4)
    model.queue("top", max={"cpu": 8} if request.param == "quota" else {})
    for name in ("team", "peer"):
        model.queue(name, parent="top", overtakeFor="10s")
    return model


@pytest.mark.parametrize("first_size", [8, 1], ids=["large", "grown"])
@pytest.mark.parametrize("waited", [0, 20], ids=["fresh", "overdue"])
@pytest.mark.parametrize("at_once", [1, 7])
def test_equal_queues_end_with_equal_shares(model, first_size, waited, at_once):
    busy = model.pods("busy", 7, cpu=1, queue="peer")
    model.add(reservation("r", first_size, cpu=1, mode="Trickle"))
    model.pods("waiting", 8, cpu=1, queue="peer")
    model.edit("Reservation", "r", replicas=8)
    model.wait(waited)
    for start in range(0, 7, at_once):
        model.finish(*busy[start : start + at_once])
    assert (model.used("team"), model.used("peer")) == (4, 4)


def test_room_gathers_for_larger_work_whose_turn_it_is(model):
    busy = model.pods("busy", 4, cpu=1, queue="top")
    model.add(reservation("r", 8, cpu=1, mode="Trickle"))
    members = model.gang("g", 3, cpu=1, queue="peer")
    model.wait(20)
    for name in busy:
        model.finish(name)
    assert (model.running(), model.used("team")) == (members, 5)


@pytest.mark.parametrize(
    ("size", "spec"),
    [(6, {}), (1, {"paused": True}), (1, {"max": {"cpu": 0}})],
    ids=["needs its places", "paused", "no quota"],
)
def test_it_does_not_stand_back_for_work_that_could_not_start(model, size, spec):
    busy = model.pods("busy", 4, cpu=1, queue="top")
    model.add(reservation("r", 8, cpu=1, mode="Trickle"))
    model.queue("peer", **spec)
    model.gang("g", size, cpu=1, queue="peer")
    model.wait(20)
    for name in busy:
        model.finish(name)
    assert model.used("team") == 8


@pytest.mark.parametrize("model", ["nodes"], indirect=True)
@pytest.mark.parametrize("at_once", [1, 8])
def test_pods_that_are_pinned_to_each_node_gain_no_turns(model, at_once):
    busy = model.pods("busy", 8, cpu=1, queue="top")
    for node in model.objects["Node"]:
        model.pod(f"on-{node}", cpu=4, nodeSelector={HOST: node})
    model.wait(1)
    model.pods("waiting", 8, cpu=1, queue="peer")
    model.wait(20)
    for start in range(0, 8, at_once):
        model.finish(*busy[start : start + at_once])
    assert (model.used("team"), model.used("peer")) == (4, 4)
