"""What waiting pods and their queues are told."""

import pytest

from support.manifests import GPU

TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("queues", "reason", "words"),
    [
        ({}, "QueueNotFound", "queue q does not exist"),
        ({"q": {"parent": "up"}}, "QueueNotFound", "queue up, above queue q, does not exist"),
        ({"q": {"parent": "up"}, "up": {"parent": "q"}}, "QueueNotFound", "cycle"),
        ({"q": {"max": {"cpu": "1gi"}}}, "QueueNotFound", "not a quantity"),
        ({"q": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}, "QueueNotAllowed", "team"),
        ({"q": {"parent": "up"}, "up": {"paused": True}}, "QueuePaused", "queue up"),
        ({"q": {"max": {"cpu": "500m"}}}, "ExceedsQuota", "needs 1 cpu"),
    ],
)
def test_a_pod_that_its_queue_cannot_take_says_why_and_runs_once_mended(
    model, queues, reason, words
):
    model.nodes()
    for name, spec in queues.items():
        model.queue(name, **spec)
    model.pod("p", cpu=1, queue="q")
    model.pod("other", cpu=1)
    assert model.running() == ["other"]
    assert model.why("p").reason == reason
    assert words in model.why("p").message
    model.queue("up", parent="", paused=False)
    model.queue("q", max={}, namespaceSelector={})
    assert model.running() == ["other", "p"]


def test_guarantees_beyond_the_cluster_are_a_warning_only(model):
    model.nodes(gpu=7)
    model.queue("team", guaranteed={GPU: 4})
    model.queue("other", guaranteed={GPU: 4})
    model.pod("p", gpu=1)
    assert model.running() == ["p"]
    assert (
        "add up to 8 nvidia.com/gpu, but the nodes have 7" in model.status("team", "Queue").message
    )


def test_a_cordon_is_a_wait_and_not_a_verdict(model):
    (node,) = model.nodes()
    model.edit("Node", node, unschedulable=True)
    model.pod("p")
    assert model.why("p").reason == "WaitingForNodes"
    model.edit("Node", node, unschedulable=False)
    assert model.running() == ["p"]


def test_the_reason_counts_the_nodes_that_each_cause_rules_out(model):
    model.nodes(2)
    model.nodes(labels={"pool": "a"}, taints=[TAINT])
    model.nodes(2, cpu=4, labels={"pool": "a"})
    model.pods("fill", 2, cpu=3, nodeSelector={"pool": "a"})
    model.pod("p", cpu=2, nodeSelector={"pool": "a"})
    assert model.why("p").message == (
        "no room for this pod: of 5 nodes, 2 not matching its nodeSelector or node affinity; "
        "1 tainted or cordoned; 2 short of cpu (a pod needs 2, the best of them has 1 free); the "
        "2 cpu free in all are fragmented across nodes. If the cluster has an autoscaler, set "
        "whenFull: ScaleUp on queue team"
    )


@pytest.mark.parametrize(("resource", "amount"), [("memory", "1Gi"), (GPU, "1"), ("pods", "1")])
def test_the_reason_gives_the_numbers_of_whichever_resource_is_used_up(model, resource, amount):
    model.nodes(gpu=8)
    model.queue("team", max={resource: amount})
    model.pods("p", 2, memory="1Gi", gpu=1)
    assert (model.running(), model.why("p1").reason) == (["p0"], "WaitingForQuota")
    assert f"0 of {amount} {resource} free" in model.why("p1").message


def test_a_max_of_zero_is_a_verdict_and_only_on_pods_that_ask_for_that_resource(model):
    model.nodes(gpu=8)
    model.queue("team", max={GPU: 0})
    model.pod("gpu", gpu=1)
    model.pod("cpu", cpu=8)
    assert (model.running(), model.why("gpu").reason) == (["cpu"], "ExceedsQuota")
    assert "the max of queue team is 0" in model.why("gpu").message


@pytest.mark.parametrize(
    ("size", "reason"), [({"cpu": 2}, "WaitingForNodes"), ({"gpu": 1}, "ExceedsCluster")]
)
def test_a_pod_that_an_autoscaler_could_help_is_told_of_the_setting(model, size, reason):
    model.nodes(cpu=2)
    model.pod("busy", cpu=2)
    model.pod("p", **size)
    assert (model.gated(), model.placeholders(), model.why("p").reason) == (["p"], [], reason)
    assert "whenFull: ScaleUp" in model.why("p").message
