import pytest

from muster.engine.decisions import Evict
from support.manifests import GPU, pod_group, reservation

PROTECTED = {"annotations": {"muster.dev/preemptible": "false"}}


@pytest.fixture(autouse=True)
def queues(model):
    model.queue("team", guaranteed={"cpu": 4, GPU: 8})
    model.queue("borrower")


def borrow(model, name, cpu=1, **template):
    model.pod(name, cpu=cpu, queue="borrower", **template)
    model.wait(1)


def reclaim(model, cpu=1, **template):
    model.pod("asker", cpu=cpu, **template)
    model.wait(32)


def budget(name, allowed, labels):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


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


def test_the_asker_is_charged_for_what_it_asks_and_not_for_its_victim(model):
    model.nodes(cpu=2)
    model.pod("own", cpu=2)
    model.nodes(cpu=8)
    borrow(model, "large", 8)
    reclaim(model, 2)
    assert (model.evicted(), model.running()) == (["large"], ["asker", "own"])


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


def test_unmanaged_pods_and_a_reservations_room_are_never_taken(model):
    model.nodes(cpu=3)
    model.namespace("outside", managed=False)
    model.pod("unmanaged", namespace="outside", gated=False, cpu=1)
    model.add(reservation("r", 2, cpu=1, queue="borrower"))
    model.pod("claimant", cpu=1, reservation="r")
    reclaim(model)
    assert (model.evicted(), len(model.placeholders()), model.gated()) == ([], 1, ["asker"])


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


def test_nothing_is_evicted_when_fragmentation_would_still_keep_the_asker_out(model):
    for index, node in enumerate(model.nodes(4, gpu=8)):
        here = {"kubernetes.io/hostname": node}
        borrow(model, f"kept{index}", 0, gpu=6, priority=9, nodeSelector=here)
        borrow(model, f"loose{index}", 0, gpu=2, nodeSelector=here)
    reclaim(model, 0, gpu=8)
    assert model.evicted() == []
    assert "fragmented" in model.why("asker").message


@pytest.mark.parametrize("restart", [False, True])
def test_the_freed_room_goes_to_the_asker_and_not_to_the_victims_replacement(model, restart):
    model.nodes(cpu=2)
    model.queue("borrower", overtakeFor="0s")
    for name in ("v0", "v1"):
        borrow(model, name, terminationGracePeriodSeconds=60)
    borrow(model, "a-replacement")
    reclaim(model, 2)
    for name in ("v0", "v1"):
        model.delete("Pod", name)
        if restart:
            model.restart()
        model.wait(5)
    assert (model.evicted(), model.running()) == (["v0", "v1"], ["asker"])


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


def test_a_refusal_midway_stops_further_evictions(model):
    model.nodes(cpu=3)
    for index in range(3):
        borrow(model, f"v{index}")
    answers = iter([None, "the budget is used up"])
    model.refuse = lambda decision: isinstance(decision, Evict) and next(answers, None)
    reclaim(model, 3)
    assert len(model.running("v")) == 2
    assert "the budget is used up" in model.notices("PreemptionStopped")[0]


def test_a_victim_with_a_dead_kubelet_is_given_up_on_and_its_room_stays_taken(model):
    model.nodes(2, cpu=1)
    borrow(model, "second")
    borrow(model, "stuck", terminationGracePeriodSeconds=10)
    reclaim(model)
    model.wait(30)
    assert model.evicted() == ["stuck"]
    model.wait(12)
    assert (model.evicted(), model.running()) == (["second", "stuck"], ["asker", "stuck"])


def test_a_lone_drivers_new_executor_does_not_take_the_freed_room(model):
    model.nodes(cpu=4)
    for app in "ab":
        borrow(model, f"{app}-driver", app=app, priority=1)
        borrow(model, f"{app}-executor", app=app, terminationGracePeriodSeconds=30)
    reclaim(model, 2)
    for app in "ab":
        model.delete("Pod", f"{app}-executor")
        borrow(model, f"{app}-again", app=app)
    assert model.running() == ["a-driver", "asker", "b-driver"]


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


def test_a_gangs_eviction_is_finished_after_a_restart(model):
    model.nodes(cpu=4)
    model.gang("g", 4, {"queue": "borrower"}, cpu=1)
    model.pod("asker", cpu=1)
    model.now += 31
    while len(model.running("g")) == 4:
        model.deliver()
        model.write(1)
    model.restart()
    assert model.running() == ["asker"]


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
