"""Who may take room from whom."""

import pytest

from muster.engine.model.decisions import Evict
from support.borrowing import borrow, reclaim
from support.manifests import GPU, reservation


def test_a_guarantee_is_taken_back_after_the_delay_and_both_sides_are_told(model):
    model.nodes(cpu=1)
    borrow(model, "victim")
    model.pod("asker", cpu=1)
    model.wait(29)
    assert model.evicted() == []
    model.wait(3)
    assert model.running() == ["asker"]
    (eviction,) = (decision for decision in model.log if isinstance(decision, Evict))
    assert "pod team/asker in queue team: it fits within the guarantee" in eviction.message
    assert "team/victim of queue borrower" in model.notices("Preempting")[0]


@pytest.mark.parametrize(
    ("team", "borrower", "victim", "asker"),
    [
        ({"guaranteed": {"cpu": 1}}, {}, {}, {}),
        ({"guaranteed": {"memory": "1Gi"}}, {}, {}, {}),
        ({"preemption": {"policy": "Never"}}, {}, {}, {}),
        ({"preemption": {"fence": True}}, {}, {}, {}),
        ({"paused": True}, {}, {}, {}),
        ({}, {"guaranteed": {"cpu": 2}}, {}, {}),
        ({}, {}, {"priority": 1}, {}),
        ({}, {}, {"annotations": {"muster.dev/daemon": "true"}}, {}),
        ({}, {}, {}, {"preemptionPolicy": "Never"}),
    ],
)
def test_nothing_is_evicted_without_the_right_to(model, team, borrower, victim, asker):
    model.nodes(cpu=2)
    model.queue("team", **team)
    model.queue("borrower", **borrower)
    borrow(model, "victim", 2, **victim)
    reclaim(model, 2, **asker)
    assert (model.evicted(), model.gated()) == ([], ["asker"])


def test_unmanaged_pods_and_claimed_places_are_not_taken(model):
    model.nodes(cpu=3)
    model.namespace("outside", managed=False)
    model.pod("unmanaged", namespace="outside", gated=False, cpu=1)
    model.add(reservation("r", 2, cpu=1, queue="borrower"))
    model.pods("claimant", 2, cpu=1, reservation="r")
    reclaim(model)
    assert (model.evicted(), model.gated()) == ([], ["asker"])


def test_an_ancestors_guarantee_reaches_only_outside_that_ancestor(model):
    model.nodes(cpu=2)
    model.queue("org", guaranteed={"cpu": 2})
    model.queue("team", parent="org", guaranteed={})
    model.queue("sibling", parent="org")
    borrow(model, "outsider")
    model.pod("insider", cpu=1, queue="sibling")
    reclaim(model)
    assert model.evicted() == ["outsider"]


@pytest.mark.parametrize(("policy", "evicted"), [("Reclaim", []), ("ReclaimAndPriority", ["low"])])
def test_priority_takes_from_its_own_queue_only_if_asked_to(model, policy, evicted):
    model.nodes()
    model.queue("team", max={"cpu": 4}, preemption={"policy": policy})
    model.pod("low", cpu=2)
    model.pod("equal", cpu=2, priority=5)
    reclaim(model, 2, priority=5)
    assert model.evicted() == evicted


def test_work_that_a_guarantee_covers_is_safe_in_what_the_guarantee_does_not_list(model):
    model.nodes(cpu=2, gpu=8)
    model.queue("team", guaranteed={GPU: 4})
    model.queue("borrower", guaranteed={GPU: 4})
    borrow(model, "covered", 2, gpu=1)
    reclaim(model, 2, gpu=1)
    assert model.evicted() == []


def test_victims_are_evicted_only_for_applications_that_can_start(model):
    model.nodes(cpu=3)
    model.queue("team", maxRunningApplications=1)
    for index in range(3):
        borrow(model, f"v{index}", terminationGracePeriodSeconds=30)
    model.pods("asker", 3, cpu=1)
    model.wait(35)
    model.pod("tiny")
    model.delete("Pod", *model.evicted())
    assert (len(model.evicted()), model.running("asker"), model.gated("tiny")) == (
        1,
        ["asker0"],
        ["tiny"],
    )


def test_a_guarantee_of_cpu_neither_shields_nor_claims_gpus(model):
    model.nodes(gpu=8)
    model.queue("borrower", guaranteed={"cpu": 16})
    borrow(model, "victim", gpu=8)
    reclaim(model, gpu=1)
    borrow(model, "again", gpu=8)
    model.wait(60)
    assert (model.evicted(), model.running()) == (["victim"], ["asker"])


def test_evicting_is_no_way_past_earlier_work_that_may_no_longer_be_overtaken(model):
    model.nodes()
    model.queue("team", overtakeFor="0s")
    borrow(model, "victim", 8)
    model.pod("beyond-the-guarantee", cpu=8)
    reclaim(model)
    assert model.evicted() == []
