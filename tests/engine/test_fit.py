import pytest

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
ZONE_A = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}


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


def test_a_daemon_pod_waits_for_quota_only(model):
    model.nodes(cpu=1)
    model.queue("team", max={"cpu": 2})
    model.pods("d", 2, cpu=2, annotations={"muster.dev/daemon": "true"})
    assert (model.gated(), model.why("d1").reason) == (["d1"], "WaitingForQuota")


def test_a_pod_waits_for_its_claim_and_then_for_a_node_that_reaches_the_volume(model):
    model.nodes(labels={"zone": "b"})
    model.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert model.why("p") == ("WaitingForVolume", "volume claim data does not exist")
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {}}
    model.add(claim)
    assert model.why("p") == ("WaitingForVolume", "volume claim data is not bound yet")
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": [ZONE_A]}}}
    volume = {"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec}
    model.add(claim | {"spec": {"volumeName": "pv"}}, volume)
    assert "1 unable to reach its volumes" in model.why("p").message
    model.nodes(labels={"zone": "a"})
    assert model.gated() == []


def test_a_claim_that_waits_for_its_consumer_does_not_hold_the_pod(model):
    model.nodes()
    model.add(
        {
            "kind": "StorageClass",
            "metadata": {"name": "s"},
            "volumeBindingMode": "WaitForFirstConsumer",
        },
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "data"},
            "spec": {"storageClassName": "s"},
        },
    )
    model.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert model.running() == ["p"]


def test_the_schedulers_choice_for_one_pod_cannot_take_the_room_planned_for_another(model):
    model.nodes(cpu=8)
    model.nodes(cpu=2)
    model.add(model.gated_pod("small", cpu=2), model.gated_pod("large", cpu=8))
    lifted = {"small", "large"} - set(model.gated())
    assert set(model.running()) == lifted
