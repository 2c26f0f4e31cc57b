"""Tolerations that compare, and the taints that a node has only while it starts."""

import pytest

from support.manifests import reservation

STARTING = [
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/gpu-driver",
    "ignore-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "readiness.k8s.io/network",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "cni.istio.io/not-ready",
]


def taints(*keys, value=""):
    return [{"key": key, "value": value, "effect": "NoSchedule"} for key in keys]


def held(model):
    return [(p["metadata"]["name"], p["spec"].get("nodeName")) for p in model.placeholders()]


@pytest.mark.parametrize(
    ("operator", "own", "value", "fits"),
    [
        ("Gt", "900", "1000", True),
        ("Gt", "900", "900", False),
        ("Gt", "-1", "0", True),
        ("Lt", "900", "90", True),
        ("Lt", "900", "900", False),
        ("Lt", "900", "1000", False),
        ("Lt", "900", "090", False),
        ("Lt", "900", "", False),
        ("Gt", "900", "high", False),
        ("Gt", "900", str(2**63), False),
    ],
)
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(model, operator, own, value, fits):
    model.nodes(taints=taints("sla", value=value))
    model.pod("p", tolerations=[{"key": "sla", "operator": operator, "value": own}])
    assert (model.running(), model.gated()) == ((["p"], []) if fits else ([], ["p"]))


@pytest.mark.parametrize("key", STARTING)
def test_work_waits_for_a_node_that_is_starting(model, key):
    (node,) = model.nodes(taints=taints(key))
    model.pod("p", cpu=1)
    model.gang("g", 2, cpu=1)
    model.add(reservation("r", 1, cpu=1))
    model.wait(600)
    assert {model.why(name).reason for name in ("p", "g0")} == {"WaitingForNodes"}
    assert model.notices("Infeasible") == model.notices("TimedOut") == []
    model.edit("Node", node, taints=[])
    assert model.running() == ["g0", "g1", "p"]
    assert model.status("r", "Reservation").phase == "Available"


def test_a_lasting_taint_on_a_starting_node_still_rules_it_out(model):
    model.nodes(taints=taints(STARTING[0], "dedicated"))
    model.pod("p")
    assert model.why("p").reason == "ExceedsCluster"


def test_a_place_outlasts_a_start_up_taint_and_is_claimed_after_it(model):
    (node,) = model.nodes()
    model.add(reservation("r", 1, cpu=1))
    before = held(model)
    for _ in range(2):
        model.edit("Node", node, taints=[])
        model.edit("Node", node, taints=taints("node.cilium.io/agent-not-ready"))
        model.wait(200)
    model.pod("p", cpu=1, reservation="r")
    assert (held(model), model.gated(), model.notices("PlaceLost")) == (before, ["p"], [])
    model.edit("Node", node, taints=[])
    assert model.running() == ["p"]


def test_a_place_leaves_a_node_that_never_finishes_starting(model):
    (node,) = model.nodes()
    model.add(reservation("r", 1, cpu=1))
    (other,) = model.nodes()
    model.edit("Node", node, taints=taints(STARTING[1]))
    model.wait(301)
    assert [name for _, name in held(model)] == [other]


def test_a_gang_that_scales_up_keeps_its_places_until_every_node_is_ready(model):
    model.queue("team", whenFull="ScaleUp")
    model.gang("g", 2, cpu=8)
    (first,) = model.nodes()
    model.edit("Node", first, taints=taints("ebs.csi.aws.com/agent-not-ready"))
    model.nodes()
    model.wait(60)
    assert (len(held(model)), model.gated()) == (2, ["g0", "g1"])
    assert f"node {first}" in model.why("g0").message
    model.edit("Node", first, taints=[])
    assert (model.running(), model.notices("PlaceholderFailed")) == (["g0", "g1"], [])


def test_a_place_is_kept_when_its_binding_is_seen_before_its_node_is_seen_ready(model):
    model.queue("team", whenFull="ScaleUp")
    model.add(reservation("r", 1, cpu=1))
    (node,) = model.nodes(taints=taints("node.kubernetes.io/not-ready"))
    model.get(node, "Node")["spec"]["taints"] = []
    model.settle()
    before = held(model)
    model.edit("Node", node)
    model.wait(10)
    assert (held(model), before[0][1], model.notices("PlaceLost")) == (before, node, [])
