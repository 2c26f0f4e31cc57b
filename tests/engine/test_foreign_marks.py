"""What the dialects are translated into: preferred queues, declared groups and total sizes."""

import json

import pytest

from muster.api.crds import QueueSpec
from support.manifests import GPU, pod_group

PREFERRED = "muster.dev/preferred-queue"


def test_the_first_preferred_queue_that_can_be_used_is_charged(model):
    model.nodes()
    model.queue("closed", namespaceSelector={"matchLabels": {"a": "b"}})
    model.queue("open")
    model.pod("p", cpu=1, annotations={PREFERRED: "missing,closed,open"})
    assert (model.used("open"), model.notices("QueueFallback")) == (1, [])


def test_an_unknown_preferred_queue_falls_back_until_it_exists(model):
    model.nodes()
    model.queue("team", max={"cpu": 1})
    model.pods("p", 2, cpu=1, annotations={PREFERRED: "emails"})
    assert (model.gated(), len(model.notices("QueueFallback"))) == (["p1"], 2)
    model.queue("emails")
    assert (model.used("team"), model.used("emails")) == (1, 1)


def test_a_namespace_can_give_its_implicit_queue_limits_and_a_parent(model):
    model.nodes()
    model.engine.set_namespace_queue("team", QueueSpec(parent="org", max={"cpu": "2"}))
    model.pods("p", 3, cpu=1)
    assert model.gated() == ["p2"]
    model.queue("org")
    assert model.used("org") == 2
    model.queue("team")
    assert model.gated() == []


def test_a_broken_namespace_limit_holds_new_pods(model):
    model.nodes()
    model.engine.set_namespace_queue("team", "the quota annotation is not JSON")
    model.pod("p")
    assert "the quota annotation is not JSON" in model.why("p").message


def test_one_member_can_declare_the_whole_group(model):
    model.nodes()
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 2, "resources": {"cpu": 2}}]
    spec = {"muster.dev/group-spec": json.dumps({"roles": roles})}
    model.pod("driver", cpu=1, group="g", role="driver", annotations=spec)
    assert (model.running(), model.used()) == (["driver"], 5)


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
