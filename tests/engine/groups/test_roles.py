"""Room is held for the members that come later, by role or as a total."""

import pytest

from support.manifests import GPU, pod_group

SPARK = [
    {"name": "driver", "minMember": 1, "resources": {"cpu": "1"}},
    {"name": "executor", "minMember": 1, "resources": {"cpu": "1"}},
]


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
    (notice,) = model.notices("TimedOut")
    assert "4 of 5 pods exist" in notice
    assert (len(model.gated()), model.why("w0").reason) == (4, "WaitingForMembers")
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


def test_deleting_the_group_ends_the_hold_and_keeps_the_charge(model):
    model.nodes()
    model.queue("q")
    model.add(pod_group("g", roles=SPARK, queue="q"))
    model.pod("driver", cpu=1, group="g", role="driver")
    model.delete("PodGroup", "g")
    model.restart()
    assert (model.placeholders(), model.used("q")) == ([], 1)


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


@pytest.mark.parametrize(("executors", "cpu"), [(2, 3), (4, "1500m"), (12, "500m")])
def test_a_total_size_is_held_for_pods_of_any_size(model, executors, cpu):
    model.nodes(cpu=7)
    model.add(pod_group("g", 1, minResources={"cpu": 7}))
    model.pod("driver", cpu=1, group="g")
    model.pod("other", cpu="500m")
    model.restart()
    for index in range(executors):
        assert model.used() == 7
        model.pod(f"executor{index}", cpu=cpu, group="g")
    assert (model.gated(), model.placeholders()) == (["other"], [])


def test_a_driver_waits_until_the_total_fits_and_unclaimed_room_is_released(model):
    model.nodes(gpu=4)
    model.pod("busy", gpu=1)
    model.add(pod_group("g", 1, minResources={"cpu": 5, GPU: 4}, timeout="1m"))
    model.pod("driver", cpu=1, group="g")
    assert model.gated() == ["driver"]
    model.finish("busy")
    assert (model.running(), len(model.placeholders())) == (["driver"], 4)
    model.wait(61)
    assert (model.running(), model.placeholders()) == (["driver"], [])


def test_spare_pods_of_one_role_do_not_make_up_for_another(model):
    model.nodes()
    model.add(pod_group("g", roles=[{"name": "server"}, {"name": "worker", "minMember": 2}]))
    workers = model.pods("worker", 3, cpu=1, group="g", role="worker")
    assert (model.gated(), model.why("worker0").reason) == (workers, "WaitingForMembers")
    assert "1 of role server" in model.status("g").message
    model.pod("server", cpu=1, group="g", role="server")
    assert model.running() == ["server", *workers]
