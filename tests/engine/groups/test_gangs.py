"""A gang starts whole, keeps its members' places and gives its room back at the end."""

import pytest

from support.manifests import pod_group


def test_an_incomplete_gang_costs_nothing_and_starts_with_its_last_member(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    model.add(pod_group("g", 2))
    model.pod("first", cpu=1, group="g")
    assert model.why("first") == ("WaitingForMembers", "1 of 2 pods exist")
    model.pod("lone", cpu=2)
    assert model.running() == ["lone"]
    model.finish("lone")
    model.pod("second", cpu=1, group="g")
    assert model.running() == ["first", "second"]


def test_no_member_starts_until_there_is_quota_for_all(model):
    model.nodes()
    model.queue("team", max={"cpu": 3})
    model.pod("lone", cpu=1)
    members = model.gang("g", 3, cpu=1)
    assert (model.gated(), model.why("g0").reason) == (members, "WaitingForQuota")
    model.finish("lone")
    assert (model.running(), model.used()) == (members, 3)


def test_members_above_the_minimum_follow_one_by_one(model):
    model.nodes(cpu=3)
    model.add(pod_group("g", 2))
    model.pods("g", 4, cpu=1, group="g")
    assert (model.gated(), model.why("g3").reason) == (["g3"], "WaitingForNodes")


@pytest.mark.parametrize("replaced_at_once", [True, False])
def test_a_members_place_goes_to_its_replacement(model, replaced_at_once):
    model.nodes(4, cpu=1)
    model.gang("g", 4, cpu=1)
    model.pod("other", cpu=1)
    model.wait(400)
    node = model.node_of("g0")
    model.terminate("g0")
    if not replaced_at_once:
        model.delete("Pod", "g0")
        model.wait(30)
        model.restart()
    model.pod("heir", cpu=1, group="g")
    model.delete("Pod", "g0")
    assert (model.node_of("heir"), model.gated()) == (node, ["other"])


def test_a_place_is_kept_for_a_bounded_time(model):
    model.nodes(2, cpu=1)
    model.gang("g", 2, cpu=1)
    model.pod("other", cpu=1)
    model.delete("Pod", "g0")
    model.wait(59)
    assert model.gated() == ["other"]
    model.wait(2)
    assert model.gated() == []


def test_deleting_all_members_keeps_no_place(model):
    model.nodes()
    for name in model.gang("g", 3, cpu=1):
        model.delete("Pod", name)
    assert (model.placeholders(), model.used()) == ([], 0)


def test_a_finished_gang_is_asked_for_its_minimum_again(model):
    model.nodes()
    pods = model.gang("g", 3, cpu=1)
    model.finish(*pods)
    assert (model.status("g").phase, model.used()) == ("Finished", 0)
    model.delete("Pod", *pods)
    model.restart()
    model.pod("last", cpu=1, group="g")
    assert model.why("last") == ("WaitingForMembers", "1 of 3 pods exist")
