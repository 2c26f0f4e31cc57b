from collections import Counter

import pytest

from muster.engine.decisions import Evict, Hold, Lift, Nominate, Record
from support.manifests import pod_group

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SPARK = [
    {"name": "driver", "minMember": 1, "resources": {"cpu": "1"}},
    {"name": "executor", "minMember": 1, "resources": {"cpu": "1"}},
]


def own_term(key):
    return {"labelSelector": {"matchLabels": {"muster.dev/pod-group": "g"}}, "topologyKey": key}


def half_bind(model, **template):
    """An outside pod takes one of the two planned nodes between the lift and the binding."""
    nodes = model.nodes(2, cpu=4)
    model.namespace("outside", managed=False)
    model.scheduling = False
    model.gang("g", 2, cpu=4, **template)
    model.pod("thief", namespace="outside", gated=False, cpu=4, nodeName=nodes[0])
    model.scheduling = True
    model.settle()


def test_a_gang_is_recorded_then_nominated_then_lifted(model):
    model.nodes()
    model.gang("g", 2, cpu=1)
    steps = [type(d) for d in model.log if isinstance(d, Record | Nominate | Lift)]
    assert steps[:5] == [Record, Nominate, Nominate, Lift, Lift]
    assert model.status("g").phase == "Running"


def test_a_gang_that_fits_only_in_sum_waits_for_another_node(model):
    model.nodes(2, cpu=5)
    model.gang("g", 3, cpu=3)
    assert (len(model.gated()), model.used()) == (3, 0)
    model.nodes(cpu=5)
    assert len(model.running()) == 3


@pytest.mark.parametrize(
    ("nodes", "sizes"),
    [([8] * 4, [2, 2, 2, 2, 8, 8, 8]), ([10, 10], [4, 4, 3, 3, 3, 3]), ([6, 7], [5, 3, 3, 2])],
)
def test_mixed_sizes_are_packed_exactly(model, nodes, sizes):
    for cpu in nodes:
        model.nodes(cpu=cpu)
    model.add(pod_group("g", len(sizes)))
    model.add(*(model.gated_pod(f"g{i}", cpu=cpu, group="g") for i, cpu in enumerate(sizes)))
    assert len(model.running()) == len(sizes)


def test_a_gang_is_packed_tightly_on_its_preferred_nodes(model):
    model.nodes(2)
    fast = model.nodes(3, labels={"fast": "yes"})
    term = {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]
    }
    pods = model.gang("g", 4, cpu=2, affinity={"nodeAffinity": preferred})
    (node,) = set(map(model.node_of, pods))
    assert node in fast


def test_an_annotation_declares_a_gang_which_is_retired_after_its_pods(model):
    model.nodes()
    template = {"group": "g", "annotations": {"muster.dev/min-member": "2"}}
    model.pod("a", **template)
    assert model.why("a") == ("WaitingForMembers", "1 of 2 pods exist")
    model.pod("b", **template)
    assert model.running() == ["a", "b"]
    model.finish("a", "b")
    model.wait(61)
    assert model.objects["PodGroup"] == {}


def test_members_above_the_minimum_follow_one_by_one(model):
    model.nodes(cpu=3)
    model.add(pod_group("g", 2))
    model.pods("g", 4, cpu=1, group="g")
    assert (model.gated(), model.why("g3").reason) == (["g3"], "WaitingForNodes")


def test_a_driver_starts_only_with_its_executors_room_held(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    for app in "ab":
        model.add(pod_group(app, roles=SPARK))
    assert model.used() == 0
    for app in "ab":
        model.pod(f"{app}-driver", cpu=1, group=app, role="driver")
    assert (model.running(), len(model.placeholders("a")), model.used()) == (["a-driver"], 1, 2)
    model.restart()
    model.pod("a-executor", cpu=1, group="a", role="executor")
    assert (model.running(), model.placeholders()) == (["a-driver", "a-executor"], [])
    assert (model.used(), model.status("a").phase) == (2, "Running")


def test_an_executor_larger_than_its_role_said_trades_its_place(model):
    model.nodes()
    model.add(pod_group("g", roles=SPARK))
    model.pod("driver", cpu=1, group="g", role="driver")
    model.pod("executor", cpu=3, group="g", role="executor")
    assert (len(model.running()), model.placeholders(), model.used()) == (2, [], 4)


def test_room_that_nobody_claims_is_released_at_the_timeout(model):
    model.nodes()
    model.add(pod_group("g", roles=SPARK, timeout="1m"))
    model.pod("driver", cpu=1, group="g", role="driver", owned=True)
    model.wait(61)
    assert (model.running(), model.placeholders(), model.used()) == (["driver"], [], 1)


def test_a_role_without_resources_is_waited_for(model):
    model.nodes()
    model.add(pod_group("g", roles=[{"name": "worker", "minMember": 4}, {"name": "launcher"}]))
    model.pods("w", 4, cpu=1, group="g", role="worker")
    assert model.why("w0").message.startswith("4 of 5 pods exist; it lacks 1 of role launcher")
    model.wait(901)
    assert len(model.notices("TimedOut")) == 1
    assert "backing off until" in model.why("w0").message
    model.pod("launcher", group="g", role="launcher")
    assert len(model.running()) == 5


@pytest.mark.parametrize(
    ("limit", "size", "words"),
    [
        ({"cpu": "1"}, {"cpu": "500m"}, "needs 1500m cpu, but the max of queue up"),
        ({"memory": "1Gi"}, {"memory": "500M"}, "needs 1500M memory, but the max of queue up"),
    ],
)
def test_an_infeasible_gang_holds_nothing_and_proceeds_when_the_limit_is_raised(
    model, limit, size, words
):
    model.nodes()
    model.queue("up", max=limit)
    model.queue("team", parent="up", overtakeFor="0s")
    model.add(pod_group("g", roles=[{"name": "w", "minMember": 3, "resources": size}]))
    model.pod("g0", group="g", role="w", **size)
    model.pod("later", **size)
    assert (model.status("g").phase, model.running(), model.placeholders()) == (
        "Infeasible",
        ["later"],
        [],
    )
    assert words in model.notices("Infeasible")[0]
    model.queue("up", max={})
    assert (model.running(), len(model.placeholders())) == (["g0", "later"], 2)


def test_waiting_for_ones_turn_is_not_a_timeout(model):
    model.nodes(cpu=2)
    model.pod("first", cpu=2)
    model.gang("g", 2, {"timeout": "1s", "onTimeout": "Fail"}, cpu=1)
    model.wait(3600)
    model.finish("first")
    assert model.running() == ["g0", "g1"]


def test_requeue_rolls_back_a_half_bound_gang_and_backs_off(model):
    half_bind(model, owned=True)
    model.wait(900)
    assert (model.evicted(), model.used()) == (["g0", "g1"], 0)
    model.delete("Pod", "outside/thief")
    model.pods("again", 2, cpu=4, group="g", owned=True)
    model.restart()
    assert "backing off until" in model.why("again0").message
    model.wait(10)
    assert model.running() == ["again0", "again1"]


def test_requeue_reports_a_pod_that_nothing_would_recreate(model):
    half_bind(model)
    model.wait(900)
    assert model.evicted() == []
    assert "no controller would create it again" in model.notices("NotEvicted")[0]


def test_a_refused_rollback_is_reported_and_tried_again(model):
    half_bind(model, owned=True)
    model.edit("PodGroup", "g", timeout="1s")
    model.refuse = lambda decision: isinstance(decision, Evict) and "the budget is used up"
    model.wait(2)
    assert model.notices("EvictionRefused")
    model.refuse = lambda decision: None
    model.wait(30)
    assert model.running("g") == []


def test_release_admits_an_incomplete_gang_one_by_one(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="10s", onTimeout="Release"))
    model.pods("g", 2, group="g")
    model.wait(6)
    model.restart()
    assert model.running() == []
    model.wait(5)
    assert model.running() == ["g0", "g1"]


def test_fail_fails_the_pods_and_their_replacements_ever_more_slowly(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="10s", onTimeout="Fail"))
    made = 0
    for _ in range(600):
        if not model.gated():
            made += 1
            model.pod(f"g{made}", group="g", owned=True)
        model.wait(1)
    assert (model.status("g").phase, model.running()) == ("Failed", [])
    assert 3 < made < 10
    assert "backing off until" in model.why(f"g{made}").message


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


def test_a_started_gang_is_never_asked_for_its_minimum_again(model):
    model.nodes()
    pods = model.gang("g", 3, cpu=1)
    model.finish(*pods)
    assert (model.status("g").phase, model.used()) == ("Finished", 0)
    model.delete("Pod", *pods)
    model.restart()
    model.pod("last", cpu=1, group="g")
    assert model.running() == ["last"]


def test_deleting_the_group_ends_the_hold_and_keeps_the_charge(model):
    model.nodes()
    model.queue("q")
    model.add(pod_group("g", roles=SPARK, queue="q"))
    model.pod("driver", cpu=1, group="g", role="driver")
    model.delete("PodGroup", "g")
    model.restart()
    assert (model.placeholders(), model.used("q")) == ([], 1)


@pytest.mark.parametrize("writes", range(1, 12))
def test_a_gang_is_finished_first_wherever_the_operator_was_killed(model, writes):
    model.nodes(4, cpu=1)
    model.eager = False
    model.gang("g", 4, cpu=1)
    for _ in range(writes):
        model.deliver()
        model.write(1)
    model.pod("a-rival", cpu=1, priority=0)
    model.restart()
    model.settle()
    assert model.running() == ["g0", "g1", "g2", "g3"]


def test_one_worker_per_node_starts_whole_or_not_at_all(model):
    model.nodes(2)
    apart = {"podAntiAffinity": {REQUIRED: [own_term("kubernetes.io/hostname")]}}
    pods = model.gang("g", 3, cpu=1, affinity=apart)
    assert (model.running(), model.status("g").phase) == ([], "Infeasible")
    model.nodes()
    assert len(set(map(model.node_of, pods))) == 3


def test_all_in_one_zone_finds_the_zone_that_is_large_enough(model):
    model.nodes(2, cpu=2, labels={"zone": "a"})
    roomy = model.nodes(2, cpu=4, labels={"zone": "b"})
    pods = model.gang("g", 4, cpu=2, affinity={"podAffinity": {REQUIRED: [own_term("zone")]}})
    assert set(map(model.node_of, pods)) == set(roomy)


def test_a_spread_gang_is_held_by_placeholders_and_handed_over_singly(model):
    zones = {model.nodes(labels={"zone": zone})[0]: zone for zone in "abc"}
    rule = own_term("zone") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    pods = model.gang("g", 6, cpu=1, topologySpreadConstraints=[rule])
    steps = [type(d) for d in model.log if isinstance(d, Hold | Nominate | Lift)]
    assert steps == [Hold] * 6 + [Nominate, Lift] * 6
    order = [zones[d.node] for d in model.log if isinstance(d, Lift)]
    assert sorted(order[:3]) == sorted(order[3:]) == ["a", "b", "c"]
    assert set(Counter(map(model.node_of, pods)).values()) == {2}


def test_a_gang_of_five_thousand_is_lifted_whole(model):
    model.nodes(50, cpu=100)
    model.scheduling = False
    model.gang("g", 5000, cpu=1)
    assert (model.gated(), model.used()) == ([], 5000)


def test_the_next_run_under_a_declared_name_is_a_gang_again(model):
    model.nodes(cpu=2)
    template = {"cpu": 1, "group": "g", "annotations": {"muster.dev/min-member": "2"}}
    model.finish(*model.pods("first", 2, owned=True, **template))
    model.pod("other", cpu=1)
    second = [model.gated_pod(f"second{index}", **template) for index in range(2)]
    for pod in second:
        pod["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": "next", "controller": True}]
    model.add(*second)
    assert model.running() == ["other"]
    model.finish("other")
    assert model.running() == ["second0", "second1"]


def test_a_member_that_succeeded_while_the_operator_was_down_counts(model):
    model.nodes()
    model.scheduling = False
    model.gang("g", 3, cpu=1, owned=True)
    model.eager, model.scheduling = False, True
    model.schedule()
    model.finish("g0")
    model.restart()
    model.wait(1000)
    assert (model.status("g").phase, model.evicted()) == ("Running", [])


def test_a_back_off_without_a_rollback_evicts_nothing_after_a_restart(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="5s"))
    model.pods("g", 2, group="g", gated=False, owned=True)
    model.wait(6)
    model.restart()
    assert (model.status("g").attempts, model.evicted()) == (1, [])


def test_a_pod_outside_the_minimum_need_not_wait_for_the_pods_that_it_will_create(model):
    model.nodes()
    model.add(pod_group("g", roles=[{"name": "worker", "minMember": 2, "resources": {"cpu": 1}}]))
    model.pod("launcher", cpu=1, group="g")
    assert (model.running(), len(model.placeholders())) == (["launcher"], 2)


def test_room_is_not_held_for_ever_for_a_member_that_cannot_use_it(model):
    model.nodes(cpu=2)
    model.add(pod_group("g", roles=SPARK, timeout="1m"))
    model.pod("driver", cpu=1, group="g", role="driver")
    model.pod("too-large", cpu=3, group="g", role="executor")
    model.finish("driver")
    model.restart()
    model.wait(61)
    assert (model.placeholders(), model.used()) == ([], 0)


def test_a_place_released_before_it_is_created_does_not_get_lone_pods_nominated(model):
    model.nodes(2)
    members = model.gang("g", 2, cpu=1, owned=True)
    model.eager = False
    model.delete("Pod", members[0])
    model.deliver()
    assert any(isinstance(decision, Hold) for decision in model.writes)
    model.delete("PodGroup", "g")
    model.deliver()
    model.settle()

    model.log.clear()
    model.pod("lone", cpu=1)
    model.settle()
    assert [type(d) for d in model.log if isinstance(d, Nominate | Lift)] == [Lift]
