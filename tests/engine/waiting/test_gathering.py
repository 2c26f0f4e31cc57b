"""Freed room is kept for an ask that may no longer be overtaken."""

import pytest

from support.manifests import GPU


@pytest.mark.parametrize(("limit", "gpus"), [({GPU: 8}, 16), ({}, 8)])
def test_after_overtake_for_freed_room_gathers_for_the_gang(model, limit, gpus):
    model.nodes(gpu=gpus)
    model.queue("team", max=limit, overtakeFor="1m")
    model.pods("early", 4, gpu=1)
    model.gang("g", 8, gpu=1)
    model.pod("passes", gpu=1)
    model.wait(61)
    for index, name in enumerate(model.running()):
        model.pod(f"late{index}", gpu=1)
        assert model.running("late") == []
        model.finish(name)
    assert len(model.running("g")) == 8


def test_one_that_is_short_of_its_own_max_does_not_stall_other_queues(model):
    model.nodes()
    model.queue("team", max={"cpu": 4}, overtakeFor="0s")
    model.queue("other")
    model.pod("running", cpu=1)
    model.pod("blocked", cpu=4)
    model.pod("behind", cpu=1)
    model.pod("elsewhere", cpu=7, queue="other")
    assert model.running() == ["elsewhere", "running"]


def test_one_that_wants_gpus_does_not_stall_other_nodes_and_is_not_undercut(model):
    (gpu_node,) = model.nodes(cpu=16, gpu=2)
    (plain,) = model.nodes(cpu=4)
    model.queue("team", overtakeFor="0s")
    model.pod("running", cpu=1, gpu=1)
    model.pod("blocked", cpu=16, gpu=2)
    small = model.pods("small", 3, cpu=1)
    assert set(map(model.node_of, small)) == {plain}
    assert model.get("blocked")["status"]["nominatedNodeName"] == gpu_node


def test_a_higher_priority_passes_an_ask_that_gathers(model):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s")
    model.pod("running", cpu=1)
    model.pod("blocked", cpu=2)
    model.pod("urgent", cpu=1, priority=1)
    assert model.running() == ["running", "urgent"]


def test_a_lone_drivers_executor_passes_an_ask_that_waits_for_that_driver(model):
    model.nodes(cpu=4)
    model.queue("team", overtakeFor="0s")
    model.pod("driver", cpu=1, app="spark")
    model.pod("blocked", cpu=4)
    model.pod("executor", cpu=2, app="spark")
    assert model.running() == ["driver", "executor"]


def test_a_running_gangs_replacement_passes_an_ask_that_waits_for_that_gang(model):
    model.nodes(5, cpu=1)
    model.queue("team", max={"cpu": 4}, overtakeFor="0s")
    model.gang("a", 4, cpu=1)
    model.gang("b", 4, cpu=1)
    model.edit("Node", model.node_of("a0"), unschedulable=True)
    model.delete("Pod", "a0")
    model.pod("a9", cpu=1, group="a")
    assert model.running() == ["a1", "a2", "a3", "a9"]


@pytest.mark.parametrize(
    ("owner", "reason"), [("DaemonSet", "ExceedsCluster"), ("Job", "WaitingForQuota")]
)
def test_nothing_gathers_for_an_ask_that_unmanaged_pods_keep_out(model, owner, reason):
    model.nodes()
    model.namespace("system", managed=False)
    agent = model.gated_pod("agent", namespace="system", gated=False, cpu="100m")
    agent["metadata"]["ownerReferences"] = [{"kind": owner, "controller": True}]
    model.add(agent)
    model.queue("team", max={"cpu": 8}, overtakeFor="0s")
    model.pod("running", cpu=1)
    model.pod("whole-node", cpu=8)
    model.pod("small", cpu=1)
    assert (model.gated(), model.why("whole-node").reason) == (["whole-node"], reason)


def test_later_work_is_told_that_quota_is_kept_for_a_gang_and_other_queues_go_on(model):
    model.nodes(3, gpu=8)
    model.queue("team", max={GPU: 8}, overtakeFor="3s")
    model.queue("other")
    model.pod("early", gpu=1)
    members = model.gang("g", 4, gpu=2)
    model.pod("passes", gpu=1)
    model.wait(4)
    model.pod("late", gpu=1)
    model.pod("elsewhere", gpu=8, queue="other")
    assert model.running() == ["early", "elsewhere", "passes"]
    assert model.why("late").reason == "WaitingForTurn"
    assert "kept for an earlier gang" in model.why("late").message
    model.finish("early", "passes")
    assert (model.running("g"), model.gated()) == (members, ["late"])
