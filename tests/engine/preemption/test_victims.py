"""Which pods are evicted: no more than it takes, and none unless the asker then starts."""

import pytest

from support.borrowing import PROTECTED, borrow, budget, reclaim
from support.manifests import GPU, pod_group


def test_the_asker_is_charged_for_what_it_asks_and_not_for_its_victim(model):
    model.nodes(cpu=2)
    model.pod("own", cpu=2)
    model.nodes(cpu=8)
    borrow(model, "large", 8)
    reclaim(model, 2)
    assert (model.evicted(), model.running()) == (["large"], ["asker", "own"])
    assert (model.node_of("asker"), model.used()) == (model.node_of("large"), 4)


def test_room_that_is_already_free_counts(model):
    model.nodes(cpu=5)
    for name in ("old", "new"):
        borrow(model, name)
    reclaim(model, 4)
    assert model.evicted() == ["new"]


def test_if_only_a_parents_max_is_in_the_way_victims_come_from_any_node(model):
    model.nodes(labels={"pool": "a"})
    model.nodes(labels={"pool": "b"})
    model.queue("parent", max={"cpu": 4})
    for queue in ("team", "borrower"):
        model.queue(queue, parent="parent")
    borrow(model, "victim", 4, nodeSelector={"pool": "b"})
    reclaim(model, nodeSelector={"pool": "a"})
    assert model.running() == ["asker"]


@pytest.mark.parametrize(
    ("spared", "taken"),
    [
        (PROTECTED | {"priority": -5}, {}),
        ({"queue": "dips", "priority": -5}, {}),
        ({}, {"priority": -1}),
    ],
    ids=["marked", "guarantee", "priority"],
)
def test_victims_are_preferred_in_order(model, spared, taken):
    model.nodes(2, cpu=2)
    model.queue("dips", guaranteed={"cpu": 1})
    model.pod("taken", **{"cpu": 2, "queue": "borrower"} | taken)
    model.wait(100)
    model.pod("spared", **{"cpu": 2, "queue": "borrower"} | spared)
    reclaim(model, 2)
    assert model.evicted() == ["taken"]


def test_an_executor_goes_before_its_driver(model):
    model.nodes(cpu=3)
    for name in ("driver", "executor-old", "executor-new"):
        borrow(model, name, app="spark")
    reclaim(model, 2)
    assert model.evicted() == ["executor-new", "executor-old"]


def test_a_member_above_the_minimum_goes_before_a_lone_pod(model):
    model.nodes(cpu=4)
    model.add(pod_group("g", 2, queue="borrower"))
    model.pods("g", 3, cpu=1, group="g")
    model.wait(100)
    borrow(model, "lone")
    reclaim(model)
    assert (len(model.running("g")), model.running("lone")) == (2, ["lone"])


def test_a_gangs_minimum_goes_whole_and_comes_back_whole(model):
    model.nodes(cpu=4)
    model.gang("g", 4, {"queue": "borrower"}, cpu=1)
    reclaim(model)
    assert (model.running(), model.placeholders()) == (["asker"], [])
    model.pods("again", 4, cpu=1, group="g")
    assert model.running() == ["asker"]
    model.finish("asker")
    assert len(model.running("again")) == 4


def test_a_gang_preempts_whole_or_not_at_all(model):
    model.nodes(4, cpu=1)
    for index in range(4):
        borrow(model, f"b{index}", priority=int(index == 0))
    model.gang("g", 4, cpu=1)
    model.wait(40)
    assert model.evicted() == []
    model.finish("b0")
    model.wait(2)
    assert (model.evicted(), len(model.running("g"))) == (["b1", "b2", "b3"], 4)


@pytest.mark.parametrize("shield", [{"queue": "borrower", "priority": 9}, {"queue": "settled"}])
def test_nothing_is_evicted_when_fragmentation_would_still_keep_the_asker_out(model, shield):
    model.queue("settled", guaranteed={GPU: 24})
    for index, node in enumerate(model.nodes(4, gpu=8)):
        here = {"kubernetes.io/hostname": node}
        model.pod(f"kept{index}", gpu=6, nodeSelector=here, **shield)
        borrow(model, f"loose{index}", 0, gpu=2, nodeSelector=here)
    reclaim(model, 0, gpu=8)
    assert model.evicted() == []
    assert "fragmented" in model.why("asker").message


def test_victims_are_counted_against_their_disruption_budget(model):
    model.nodes(cpu=4)
    borrow(model, "unguarded", **PROTECTED)
    for index in range(3):
        borrow(model, f"web{index}", labels={"app": "web"})
    model.add(budget("web", 1, {"app": "web"}))
    reclaim(model, 3)
    assert model.evicted() == []
    assert "PodDisruptionBudget team/web" in model.why("asker").message
    model.pod("smaller", cpu=2)
    model.wait(32)
    assert model.evicted() == ["unguarded", "web2"]
