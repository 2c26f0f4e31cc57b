from collections import Counter

import pytest

from model.cluster import Model
from support.manifests import GPU


def shares(model):
    return Counter(name.split("-")[0] for name in model.running())


def churn(model, rounds):
    for turn in range(rounds):
        running = model.running()
        model.finish(running[turn * 7 % len(running)])
        model.wait(1)


@pytest.mark.parametrize("overtake_for", ["0s", "1h"])
def test_weights_settle_at_their_ratio(overtake_for):
    model = Model({"overtakeFor": overtake_for})
    model.nodes(2, cpu=8)
    model.queue("light", weight=1)
    model.queue("heavy", weight=3)
    model.pods("light-", 70, cpu=1, queue="light")
    model.pods("heavy-", 70, cpu=1, queue="heavy")
    seen = Counter()
    churn(model, 30)
    for _ in range(20):
        churn(model, 1)
        seen += shares(model)
    assert seen["heavy"] / seen.total() == pytest.approx(0.75, abs=0.04)


def test_queues_under_their_guarantee_come_first_at_every_level(model):
    model.queue("org", guaranteed={"cpu": 6})
    model.queue("a", parent="org", guaranteed={"cpu": 4})
    model.queue("b", parent="org", weight=100)
    model.queue("c", weight=100)
    for queue in "cba":
        model.pods(f"{queue}-", 8, cpu=1, queue=queue)
    model.nodes(cpu=6)
    assert shares(model) == {"a": 4, "b": 2}


def test_the_dominant_resource_is_what_is_shared(model):
    model.queue("cpu")
    model.queue("memory")
    model.pods("cpu-", 9, cpu=3, memory="1Gi", queue="cpu")
    model.pods("memory-", 9, cpu=1, memory="4Gi", queue="memory")
    model.nodes(cpu=9, memory="18Gi")
    assert shares(model) == {"cpu": 2, "memory": 3}


def test_a_parents_own_pods_count_as_one_more_child(model):
    model.queue("parent", guaranteed={"cpu": 8})
    model.queue("child", parent="parent")
    model.pods("parent-", 8, cpu=1, queue="parent")
    model.pods("child-", 8, cpu=1, queue="child")
    model.nodes()
    assert shares(model) == {"parent": 4, "child": 4}


@pytest.mark.parametrize(("ordering", "split"), [("Fifo", {"a": 8}), ("Fair", {"a": 4, "b": 4})])
def test_fair_shares_a_queue_between_applications(model, ordering, split):
    model.queue("team", ordering=ordering)
    for app in "ab":
        model.pods(f"{app}-", 8, cpu=1, app=app)
    model.nodes()
    assert shares(model) == split


def test_max_running_applications_holds_at_every_level_and_lets_running_ones_grow(model):
    model.nodes()
    model.queue("top", maxRunningApplications=2)
    for queue in "xy":
        model.queue(queue, parent="top")
    for app, queue in zip("abc", "xyx", strict=True):
        model.pod(f"{app}-0", app=app, queue=queue)
    model.pod("a-1", app="a", queue="x")
    assert model.gated() == ["c-0"]
    assert "maxRunningApplications is 2" in model.why("c-0").message
    model.finish("b-0")
    assert model.gated() == []


@pytest.fixture
def state_aware(model):
    model.nodes()
    model.queue("team", ordering="StateAware")
    return model


@pytest.mark.parametrize("ending", ["second pod", "timeout", "exit"])
def test_one_application_at_a_time_is_starting(state_aware, ending):
    model = state_aware
    for app in "abc":
        model.pod(f"{app}-driver", app=app)
    model.wait(200)
    model.restart()
    assert (model.running(), model.why("b-driver").reason) == (["a-driver"], "WaitingForTurn")
    if ending == "second pod":
        model.pod("a-executor", app="a")
    elif ending == "timeout":
        model.wait(101)
    else:
        model.finish("a-driver")
    assert model.gated() == ["c-driver"]


@pytest.mark.parametrize("ended", ["a-0", "a-1"])
def test_a_running_application_is_not_starting_again_after_a_restart(state_aware, ended):
    model = state_aware
    model.pod("a-0", app="a")
    model.pod("a-1", app="a")
    model.delete("Pod", ended)
    model.restart()
    model.pod("b-0", app="b")
    model.pod("a-2", app="a")
    assert model.gated() == []


def test_an_application_that_opts_out_delays_nobody_and_shows_its_tag(state_aware):
    model = state_aware
    model.pod("generated")
    model.pod("driver", app="spark")
    listed = [(a.id, a.state, a.tags) for a in model.status("team", "Queue").applications]
    assert listed == [
        ("spark", "Starting", {}),
        ("generated", "Running", {"application.stateaware.disable": "true"}),
    ]


def test_an_application_that_cannot_start_blocks_nobody(state_aware):
    state_aware.pod("huge", app="a", cpu=100)
    state_aware.pod("driver", app="b")
    assert state_aware.running() == ["driver"]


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


def test_an_idle_guarantee_of_one_resource_gives_no_head_start_in_another(model):
    model.queue("a", guaranteed={GPU: 1})
    model.queue("b", weight=3)
    for queue in "ab":
        model.pods(f"{queue}-", 8, cpu=1, queue=queue)
    model.nodes(gpu=1)
    assert shares(model) == {"a": 2, "b": 6}
