"""Which nodes suit one pod."""

import pytest

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}


def affinity(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


@pytest.mark.parametrize(
    ("node", "template", "fits"),
    [
        ({"labels": {"a": "1"}}, {"nodeSelector": {"a": "1"}}, True),
        ({"labels": {"a": "1"}}, {"nodeSelector": {"a": "2"}}, False),
        ({}, affinity("a", "NotIn", "1"), True),
        ({}, affinity("a", "Exists"), False),
        ({"labels": {"a": "10"}}, affinity("a", "Gt", "9"), True),
        ({"labels": {"a": "x"}}, affinity("a", "Lt", "9"), False),
        ({"taints": [TAINT]}, {}, False),
        ({"taints": [TAINT]}, {"tolerations": [{"operator": "Exists"}]}, True),
        ({"taints": [TAINT]}, {"tolerations": [{"key": "dedicated", "value": "web"}]}, False),
        ({"taints": [TAINT | {"effect": "PreferNoSchedule"}]}, {}, True),
        ({}, {"gpu": 1}, False),
        ({}, {"cpu": "8001m"}, False),
        ({}, {"memory": "100Ei"}, False),
    ],
)
def test_a_pod_is_lifted_only_if_some_node_suits_it(model, node, template, fits):
    model.nodes(**node)
    model.pod("p", **template)
    assert model.gated() == ([] if fits else ["p"])
    assert fits or (model.why("p").reason, model.used(resource="pods")) == ("ExceedsCluster", 0)


def test_a_host_port_is_used_once_on_a_node(model):
    model.nodes(2)
    model.pods("p", 3, containers=[{"name": "c", "ports": [{"hostPort": 80}]}])
    assert model.gated() == ["p2"]
    assert "host port 80" in model.why("p2").message
    model.finish("p0")
    assert model.gated() == []


@pytest.mark.parametrize(
    ("template", "lifted"),
    [
        ({"priority": 0}, False),
        ({"priority": 1}, True),
        ({"priority": 1, "preemptionPolicy": "Never"}, False),
    ],
)
def test_unmanaged_pods_count_unless_the_scheduler_would_preempt_them(model, template, lifted):
    model.nodes()
    model.namespace("outside", managed=False)
    model.pod("squatter", namespace="outside", cpu=8, gated=False)
    model.pod("p", cpu=1, **template)
    assert model.gated() == ([] if lifted else ["p"])
