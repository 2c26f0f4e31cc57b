"""No edit gets work past the order or a limit."""

import pytest

from muster.api import names
from support.manifests import pod_group, reservation, resources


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


@pytest.mark.parametrize("restart", [False, True])
def test_a_run_keeps_its_queue_when_its_oldest_member_goes(model, restart):
    model.nodes(cpu=8)
    model.queue("large")
    model.queue("small", max={"cpu": 2})
    role = {"name": "worker", "minMember": 6, "resources": resources(1)}
    model.add(pod_group("g", None, roles=[role]))
    member = {"cpu": 1, "group": "g", "role": "worker"}
    model.pod("first", queue="large", **member)
    model.pod("second", queue="small", **member)
    model.delete("Pod", "first")
    if restart:
        model.restart()
    model.pods("later", 5, queue="small", **member)
    assert (len(model.running()), model.used("large"), model.used("small")) == (6, 6, 0)


def test_places_are_asked_for_anew_when_the_namespace_gets_another_queue(model):
    model.nodes(cpu=8)
    model.queue("small", max={"cpu": 1})
    model.add(reservation("r", 4, cpu=1))
    model.namespace("team", annotations={names.QUEUE_ANNOTATION: "small"})
    model.pods("member", 4, cpu=1, reservation="r")
    assert (model.running(), model.status("r", "Reservation").phase) == ([], "Infeasible")
    model.queue("small", max={"cpu": 4})
    assert (len(model.running()), model.used("team"), model.used("small")) == (4, 0, 4)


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


def test_a_run_keeps_a_queue_whose_name_is_an_alias_of_another(model):
    model.nodes(cpu=8)
    model.queue("main")
    model.queue("other", aliases=[{"name": "main"}])
    model.add(pod_group("g", 2))
    model.pods("first", 2, cpu=1, group="g", queue="main")
    model.pod("later", cpu=1, group="g", queue="main")
    assert (model.used("main"), model.used("other")) == (3, 0)
    assert model.status("g", "PodGroup").queue == "main"
