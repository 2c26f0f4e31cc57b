"""DRA: quota by class, node fit from ResourceSlices, and devices that change hands."""

import pytest

from support.cluster import SYSTEM_NAMESPACE
from support.devices import (
    DEVICES,
    DRIVER,
    LARGE,
    claim,
    claim_spec,
    claim_template,
    device_class,
    from_template,
    resource_slice,
    sharing,
)
from support.manifests import GPU, job, pod, pod_group, pod_template, queue, reservation
from support.placeholders import unschedulable, wait_held
from support.sandbox import HAS_DRA

pytestmark = pytest.mark.skipif(not HAS_DRA, reason="it needs resource.k8s.io/v1")

ONE = from_template("one")
EXTENDED = {"gpu": 1}
SLOW_TO_STOP = {"sandbox.muster.dev/stop-after": "30s"}


def add_devices(cluster, *counts, large=0, **class_spec):
    """Nodes with CPU to spare, so that only devices are short."""
    nodes = cluster.add_nodes(len(counts), cpu=64)
    for node, count in zip(nodes, counts, strict=True):
        cluster.create(resource_slice(node, count, large))
    if not cluster.exists("DeviceClass", DRIVER):
        cluster.create(device_class(**class_spec))
        cluster.create(claim_template("one"))
    return nodes


def add_outsider(cluster, template):
    outside = cluster.new_namespace(managed=False)
    cluster.create(claim_template("one"), outside)
    cluster.create(pod("outsider", **template), outside)
    cluster.wait_unschedulable("outsider", outside)
    return outside


def fences(cluster):
    return cluster.list("Pod", SYSTEM_NAMESPACE, labels="muster.dev/fence")


def test_a_gang_of_six_on_four_devices_runs_none_until_two_more_come(cluster):
    add_devices(cluster, 4)
    cluster.create(pod_group("train", 6))
    cluster.create(job("train", 6, group="train", **ONE))
    members = cluster.wait_pods("train", 6)
    cluster.wait_reason("train", "ExceedsCluster", kind="PodGroup", saying="room for 4 of its 6")
    assert cluster.gated() == set(members)
    add_devices(cluster, 2)
    cluster.wait_running(members)


def test_quota_by_class_holds_across_a_restart_and_is_given_back(cluster):
    add_devices(cluster, 4)
    cluster.create(queue("lab", max={DEVICES: 2}))
    for name in ("first", "second"):
        cluster.start(name, queue="lab", **ONE)
    cluster.create(pod("third", queue="lab", **ONE))
    cluster.wait_reason("third", "WaitingForQuota", saying=f"0 of 2 {DEVICES} free")
    cluster.restart_operator(kill=True)
    cluster.settle()
    cluster.wait_used("lab", 2, DEVICES)
    assert cluster.gated() == {"third"}
    cluster.finish("first")
    cluster.wait_running("third")


def test_a_selector_decides_which_nodes_fit(cluster):
    add_devices(cluster, 4)
    (mixed,) = add_devices(cluster, 1, large=1)
    cluster.create(claim_template("large", claim_spec(1, LARGE)))
    assert cluster.start("first", **from_template("large")) == mixed
    cluster.create(pod("second", **from_template("large")))
    cluster.wait_reason("second", "WaitingForNodes", saying="80Gi")
    cluster.start("any", **ONE)
    assert not unschedulable(cluster)


def test_a_shared_claim_is_charged_once_and_keeps_its_pods_on_one_node(cluster):
    add_devices(cluster, 2, 2)
    cluster.create(queue("lab", max={DEVICES: 2}))
    cluster.create(claim("shared", claim_spec(2)))
    cluster.create(pod_group("train", 3, queue="lab"))
    members = ["a", "b", "c"]
    for name in members:
        cluster.create(pod(name, cpu=1, group="train", **sharing("shared")))
    cluster.wait_running(members)
    assert {cluster.start("late", queue="lab", **sharing("shared"))} == set(
        map(cluster.node_of, members)
    )
    cluster.create(pod("other", queue="lab", **ONE))
    for name in members:
        cluster.finish(name)
    cluster.wait_used("lab", 0, "cpu")
    cluster.wait_used("lab", 2, DEVICES)
    assert cluster.gated() == {"other"}
    cluster.finish("late")
    cluster.wait_running("other")


def test_an_extended_resource_is_charged_once_and_shares_devices_with_claims(cluster):
    add_devices(cluster, 3, extendedResourceName=GPU)
    cluster.create(queue("lab", max={GPU: 8}))
    cluster.start("plain", queue="lab", gpu=2)
    cluster.start("claims", queue="lab", **ONE)
    cluster.create(pod("waits", queue="lab", gpu=1))
    cluster.wait_reason("waits", "WaitingForNodes")
    cluster.wait_used("lab", 3, GPU)
    cluster.wait_used("lab", 3, DEVICES)
    cluster.finish("claims")
    cluster.wait_running("waits")


def test_a_request_that_cannot_be_sized_is_warned_of_and_counts_in_full(cluster):
    add_devices(cluster, 4)
    cluster.create(queue("lab", max={DEVICES: 3}))
    cluster.create(claim_template("all", claim_spec(0, allocationMode="All")))
    cluster.create(pod("greedy", queue="lab", **from_template("all")))
    cluster.wait_reason("greedy", "ExceedsQuota", saying="needs 4")
    assert "allocationMode All" in cluster.wait_event("Pod", "greedy", "DevicesNotSized")["message"]


@pytest.mark.parametrize("template", [ONE, EXTENDED], ids=["template", "extended"])
def test_a_reservations_devices_go_to_its_pods_and_not_to_an_older_outsider(cluster, template):
    add_devices(cluster, 3, extendedResourceName=GPU)
    # Before 1.35, a pod that nothing but a fence has refused is retried only after 5 minutes.
    cluster.add_nodes(1)
    cluster.create(reservation("room", 3, template=pod_template(**template)))
    cluster.wait_status("Reservation", "room", phase="Available")
    outside = add_outsider(cluster, template)
    for name in ("a", "b", "c"):
        cluster.start(name, reservation="room", annotations=SLOW_TO_STOP, **template)
    cluster.eventually(lambda: not fences(cluster), what="the fences to go")

    cluster.delete("Pod", "a")
    cluster.eventually(lambda: fences(cluster), what="a fence")
    cluster.delete("Pod", "a", grace=0)
    wait_held(cluster, 1)
    cluster.wait_status("Reservation", "room", phase="Available", reserved=3, claimed=2)
    assert cluster.node_of("outsider", outside) is None
    cluster.delete("Reservation", "room")
    cluster.wait_running("outsider", outside)


def test_a_reservation_holds_a_shared_claim(cluster):
    add_devices(cluster, 1, 1)
    cluster.create(queue("lab", max={DEVICES: 1}))
    cluster.create(claim("shared"))
    template = {"cpu": 1, **sharing("shared")}
    cluster.create(reservation("room", 2, queue="lab", template=pod_template(**template)))
    cluster.wait_status("Reservation", "room", phase="Available")
    assert len({cluster.start(name, reservation="room", **template) for name in "ab"}) == 1
    cluster.wait_used("lab", 1, DEVICES)


def test_a_role_holds_devices_for_pods_that_come_later(cluster):
    add_devices(cluster, 2)
    roles = [{"name": "driver"}, {"name": "worker", "minMember": 2, "resources": {DEVICES: 1}}]
    cluster.create(pod_group("spark", roles=roles))
    cluster.start("driver", group="spark", role="driver")
    wait_held(cluster, 2)
    outside = add_outsider(cluster, ONE)
    for name in ("a", "b"):
        cluster.start(name, group="spark", role="worker", **ONE)
    assert cluster.node_of("outsider", outside) is None


def test_a_guarantee_takes_devices_back_past_an_older_outsider(cluster):
    add_devices(cluster, 2)
    cluster.create(queue("owner", guaranteed={DEVICES: 1}, preemption={"delay": "0s"}))
    for name in ("older", "newer"):
        cluster.start(name, **ONE)
    outside = add_outsider(cluster, ONE)
    cluster.start("owed", queue="owner", **ONE)
    assert cluster.exists("Pod", "older") and not cluster.exists("Pod", "newer")
    assert cluster.node_of("outsider", outside) is None


def test_a_fence_that_an_operator_has_left_is_taken_down_by_the_next(cluster):
    add_devices(cluster, 1)
    cluster.create(reservation("room", 1, template=pod_template(**ONE)))
    cluster.start(
        "a",
        reservation="room",
        annotations={"sandbox.muster.dev/stop-after": "5m"},
        terminationGracePeriodSeconds=300,
        **ONE,
    )
    cluster.delete("Pod", "a")
    cluster.eventually(lambda: fences(cluster), what="a fence")
    with cluster.operator_stopped():
        cluster.delete("Reservation", "room")
        cluster.delete("Pod", "a", grace=0)
        assert fences(cluster)
    cluster.eventually(lambda: not fences(cluster), what="the fence to go")
