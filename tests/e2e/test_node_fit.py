"""A pod that cannot run yet stays gated and costs nothing."""

import pytest

from support.manifests import (
    container,
    daemon_set,
    node_affinity,
    pod,
    queue,
    requirement,
)
from support.storage import ZONE, claim, mounting, storage_class

CLAIM = "PersistentVolumeClaim"


@pytest.fixture(autouse=True)
def own_queue(cluster):
    """The namespace's queue has quota for one pod of 2 CPUs."""
    cluster.create(queue(cluster.namespace, max={"cpu": "2"}))
    cluster.wait_observed(cluster.namespace)


def quota_is_free(cluster, **template):
    """Whether a pod that needs the whole quota can run to its end."""
    cluster.start("behind", cpu=2, **template)
    cluster.finish("behind")
    return cluster.phase("behind") == "Succeeded"


def test_pods_that_match_no_node_cost_nothing_and_start_when_one_joins(cluster):
    cluster.add_nodes(1)
    term = {"matchExpressions": [requirement("disk", "In", "ssd")]}
    cluster.create(pod("selector", cpu=1, nodeSelector={"disk": "ssd"}))
    cluster.create(pod("affinity", cpu=1, affinity=node_affinity(term)))
    assert quota_is_free(cluster)
    for name in ("selector", "affinity"):
        cluster.wait_reason(name, "ExceedsCluster", saying="nodeSelector or node affinity")

    cluster.add_nodes(1, labels={"disk": "ssd"})
    cluster.wait_running(["selector", "affinity"])


def test_a_pod_with_no_room_costs_nothing_and_unmanaged_pods_count(cluster):
    cluster.add_nodes(1, memory="4Gi")
    outside = cluster.new_namespace(managed=False)
    cluster.start("outsider", outside, memory="3Gi")
    cluster.create(pod("large", cpu=2, memory="2Gi"))
    assert quota_is_free(cluster)
    cluster.wait_reason("large", "WaitingForNodes", saying="short of memory")

    cluster.finish("outsider", outside)
    cluster.wait_running("large")


def test_a_node_takes_no_more_than_its_pod_count(cluster):
    cluster.add_nodes(1, pods=1)
    cluster.start("first")
    cluster.create(pod("second"))
    cluster.wait_reason("second", "WaitingForNodes", saying="short of pods")

    cluster.delete("Pod", "first")
    cluster.wait_running("second")


def test_a_taint_holds_only_the_pods_that_do_not_tolerate_it(cluster):
    (node,) = cluster.add_nodes(1, taints=[{"key": "spot", "effect": "NoSchedule"}])
    cluster.create(pod("wary", cpu=2))
    assert quota_is_free(cluster, tolerations=[{"key": "spot", "operator": "Exists"}])
    assert cluster.is_gated("wary")

    cluster.patch("Node", node, {"spec": {"taints": None}})
    cluster.wait_running("wary")


def test_a_cordoned_node_is_no_room(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    cluster.settle()
    cluster.create(pod("p", cpu=2))
    cluster.wait_reason("p", "WaitingForNodes", saying="cordoned")

    cluster.patch("Node", node, {"spec": {"unschedulable": False}})
    cluster.wait_running("p")


def test_a_pod_waits_for_its_host_port(cluster):
    def listening(protocol):
        port = {"containerPort": 80, "hostPort": 8080, "protocol": protocol}
        return [container("main", ports=[port])]

    cluster.add_nodes(1)
    cluster.start("first", containers=listening("TCP"))
    cluster.create(pod("second", containers=listening("TCP")))
    cluster.start("udp", containers=listening("UDP"))
    cluster.wait_reason("second", "WaitingForNodes", saying="host port")

    cluster.finish("first")
    cluster.wait_running("second")


def test_a_pod_costs_nothing_until_its_claim_exists_and_is_bound(cluster):
    cluster.add_nodes(1)
    cluster.create(pod("p", cpu=2, volumes=mounting("data")))
    cluster.wait_reason("p", "WaitingForVolume", saying="data does not exist")

    cluster.create(storage_class("eager", "Immediate"))
    cluster.create(claim("data", storage="eager"))
    cluster.wait_reason("p", "WaitingForVolume", saying="not bound")
    assert quota_is_free(cluster)

    volume = cluster.add_volume(storage_class="eager")
    cluster.patch(CLAIM, "data", {"spec": {"volumeName": volume}})
    cluster.wait_bound("data")
    cluster.wait_running("p")


def test_a_pod_costs_nothing_while_its_claim_is_being_deleted(cluster):
    cluster.add_nodes(1)
    cluster.add_bound_claim("data")
    cluster.start("user", volumes=mounting("data"))
    cluster.delete(CLAIM, "data")
    cluster.settle()
    cluster.create(pod("p", cpu=2, volumes=mounting("data")))
    cluster.wait_reason("p", "WaitingForVolume", saying="being deleted")
    assert quota_is_free(cluster)


def test_a_claim_that_waits_for_its_first_consumer_does_not_hold_the_pod(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.create(storage_class("lazy", "WaitForFirstConsumer"))
    cluster.add_volume(storage_class="lazy")
    cluster.create(claim("data", storage="lazy"))
    assert cluster.start("p", cpu=2, volumes=mounting("data")) == node


def test_a_pod_waits_for_a_node_that_reaches_its_volume(cluster):
    cluster.add_nodes(1, labels={ZONE: "a"})
    cluster.add_bound_claim("data", zone="b")
    cluster.create(pod("p", cpu=2, volumes=mounting("data")))
    cluster.wait_reason("p", "ExceedsCluster", saying="reach its volumes")

    (near,) = cluster.add_nodes(1, labels={ZONE: "b"})
    cluster.wait_running("p")
    assert cluster.node_of("p") == near


def test_an_unmanaged_pod_is_room_only_for_a_pod_that_would_preempt_it(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.add_priority_class("filler", -5)
    cluster.add_priority_class("polite", 100, preemptionPolicy="Never")
    outside = cluster.new_namespace(managed=False)
    cluster.start("filler", outside, cpu=2, priorityClassName="filler")
    cluster.create(pod("equal", cpu=2, priorityClassName="filler"))
    cluster.create(pod("polite", cpu=2, priorityClassName="polite"))
    cluster.settle()
    assert cluster.gated() == {"equal", "polite"}

    cluster.delete("Pod", "polite")
    cluster.start("higher", cpu=2)
    assert not cluster.exists("Pod", "filler", outside)


def test_a_managed_pod_of_lower_priority_is_not_room(cluster):
    cluster.add_nodes(1, memory="4Gi")
    cluster.add_priority_class("urgent", 100)
    cluster.start("low", memory="4Gi")
    cluster.create(pod("high", memory="4Gi", priorityClassName="urgent"))
    cluster.wait_reason("high", "WaitingForNodes")
    assert cluster.phase("low") == "Running"


def test_daemonset_pods_wait_for_quota_but_not_for_room(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.create(daemon_set("agent", cpu=1, memory="2Gi"))
    cluster.eventually(lambda: len(cluster.pod_names()) == 3)
    cluster.wait_used(cluster.namespace, 2)
    cluster.settle()
    (last,) = cluster.gated()
    cluster.wait_reason(last, "WaitingForQuota", saying="0 of 2 cpu free")


def test_a_lifted_pod_that_does_not_bind_keeps_its_quota_and_gives_back_its_room(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(queue("other"))
    cluster.create(pod("stuck", cpu=2, schedulerName="absent"))
    cluster.eventually(lambda: not cluster.is_gated("stuck"))
    cluster.create(pod("next", cpu=2, queue="other"))
    cluster.wait_reason("next", "WaitingForNodes")

    event = cluster.wait_event("Pod", "stuck", "NotBound")
    assert event["type"] == "Warning"
    cluster.wait_running("next")
    cluster.create(pod("sibling", cpu=1))
    cluster.wait_reason("sibling", "WaitingForQuota", saying="0 of 2 cpu free")
