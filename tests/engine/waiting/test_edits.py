"""No edit gets work past the order or a limit."""

import pytest

from support.manifests import pod_group, resources


def test_a_gang_that_grows_takes_its_turn(model):
    model.nodes(8, cpu=1)
    for name in ("grower", "sibling", "third"):
        model.queue(name)
    ending = model.pods("ending", 6, cpu=1, queue="third")
    model.gang("g", 2, cpu=1, queue="grower")
    model.pods("waiting", 6, cpu=1, queue="sibling")
    model.edit("PodGroup", "g", minMember=8)
    model.pods("more", 6, cpu=1, queue="grower", group="g")
    model.finish(*ending)
    assert (model.used("grower"), model.used("sibling")) == (4, 4)


def test_a_larger_replacement_takes_its_turn(model):
    model.nodes(cpu=8)
    for name in ("grower", "sibling", "third"):
        model.queue(name)
    model.pod("ending", cpu=6, queue="third")
    model.gang("g", 2, cpu=1, queue="grower")
    model.pod("waiting", cpu=6, queue="sibling")
    model.delete("Pod", "g1")
    model.pod("larger", cpu=7, queue="grower", group="g")
    model.finish("ending")
    assert model.running() == ["g0", "waiting"]


def test_raising_the_minimum_of_a_gang_that_is_starting_gains_no_turn(model):
    model.nodes(8, cpu=1)
    for name in ("grower", "sibling", "third"):
        model.queue(name)
    ending = model.pods("ending", 6, cpu=1, queue="third")
    role = {"name": "worker", "minMember": 2, "resources": resources(1)}
    model.add(pod_group("g", None, queue="grower", roles=[role]))
    model.pod("first", cpu=1, group="g", role="worker")
    model.pods("waiting", 6, cpu=1, queue="sibling")
    model.edit("PodGroup", "g", roles=[role | {"minMember": 8}])
    model.finish(*ending)
    assert model.used("sibling") >= 4


@pytest.fixture
def family(model):
    model.nodes(cpu=16)
    model.queue("top", max={"cpu": 4})
    model.queue("middle", parent="top")
    model.queue("first", parent="middle")
    model.queue("second", parent="top")
    model.pods("a", 4, cpu=1, queue="first")
    model.pods("b", 4, cpu=1, queue="second")
    return model


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("deleted", [["first"], ["middle"], ["first", "middle"]])
def test_the_pods_of_a_deleted_queue_still_count_above_it(family, deleted, restart):
    family.delete("Queue", *deleted)
    family.prune()
    if restart:
        family.restart()
    assert (len(family.running("a")), family.running("b")) == (4, [])
    family.finish("a0")
    assert family.running("b") == ["b0"]


def test_a_moved_queue_takes_its_charges_along(family):
    family.queue("elsewhere", max={"cpu": 4})
    family.queue("first", parent="elsewhere")
    family.restart()
    assert (family.used("top"), family.used("elsewhere"), len(family.running("b"))) == (4, 4, 4)
