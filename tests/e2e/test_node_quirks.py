"""What kubelets, admission, kube-scheduler and new nodes do that a plain cluster does not show."""

from support import storage
from support.manifests import pod, pod_group, pod_template, queue, reservation, runtime_class
from support.placeholders import wait_demand, wait_held

REJECT = "sandbox.muster.dev/reject"


def rejecting_node(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.patch("Node", node, {"metadata": {"annotations": {REJECT: "TopologyAffinityError"}}})
    return node


def test_after_a_kubelets_rejection_the_autoscaler_is_asked_for_another_node(cluster):
    bad = rejecting_node(cluster)
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    cluster.wait_observed("elastic")
    cluster.create(reservation("room", 1, cpu=1, queue="elastic"))
    message = cluster.wait_event("Reservation", "room", "RejectedByNode")["message"]
    assert f"node {bad} rejected a placeholder: TopologyAffinityError" in message
    cluster.eventually(
        lambda: "backing off" in cluster.get("Reservation", "room")["status"].get("message", "")
    )

    wait_demand(cluster, 1)
    (good,) = cluster.add_nodes(1)
    assert wait_held(cluster, 1)[0]["spec"]["nodeName"] == good


def test_a_place_has_its_runtime_classes_overhead_selector_and_tolerations(cluster):
    taint = {"key": "sandboxed", "effect": "NoSchedule"}
    cluster.add_nodes(1, cpu=16)
    (node,) = cluster.add_nodes(1, cpu=3, labels={"runtime": "kata"}, taints=[taint])
    scheduling = {"nodeSelector": {"runtime": "kata"}, "tolerations": [taint]}
    cluster.create(runtime_class("kata", {"cpu": "500m"}) | {"scheduling": scheduling})
    member = pod("member", cpu=1, reservation="room", runtimeClassName="kata")
    template = {"spec": pod_template(cpu=1, runtimeClassName="kata")["spec"]}
    cluster.create(reservation("room", 2, template=template))

    for place in wait_held(cluster, 2):
        assert place["spec"]["nodeName"] == node
        assert place["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1500m"
    cluster.create(member)
    cluster.wait_running("member")
    assert cluster.node_of("member") == node
    assert "TemplateRefused" not in {e["reason"] for e in cluster.events("Reservation", "room")}


def test_a_gang_waits_for_a_node_with_a_start_up_taint(cluster):
    taint = {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}
    (node,) = cluster.add_nodes(1, taints=[taint])
    cluster.create(pod_group("g", 1))
    cluster.create(pod("p", cpu=1, group="g"))
    cluster.wait_reason("p", "WaitingForNodes", saying="tainted")
    cluster.patch("Node", node, {"spec": {"taints": []}})
    cluster.wait_running("p")


def test_a_cleared_nomination_is_renewed_and_the_schedulers_own_is_kept(cluster):
    """No scheduler has this name, so the test can fail the pod's attempts itself."""
    (node,) = cluster.add_nodes(1)
    cluster.create(pod_group("g", 1))
    cluster.create(pod("p", cpu=1, group="g", schedulerName="played-by-the-test"))

    def nominated():
        return cluster.get("Pod", "p")["status"].get("nominatedNodeName")

    def fail_attempt(reason, nomination):
        conditions = [{"type": "PodScheduled", "status": "False", "reason": reason}]
        status = {"conditions": conditions, "nominatedNodeName": nomination}
        cluster.patch("Pod", "p", {"status": status}, subresource="status", strategic=True)

    cluster.eventually(lambda: not cluster.is_gated("p"))
    for reason in ("SchedulerError", "Unschedulable"):
        fail_attempt(reason, None)
        cluster.eventually(lambda: nominated() == node, what=f"a nomination after {reason}")
    fail_attempt("Unschedulable", "elsewhere")
    cluster.wait_event("Pod", "p", "NotBound")
    cluster.settle()
    assert nominated() == "elsewhere"


def test_zone_labels_on_volumes_are_read_as_kube_scheduler_reads_them(cluster):
    outside = cluster.new_namespace(managed=False)
    for index, (of_volume, of_node, _) in enumerate(storage.ZONE_CASES):
        here = {"case": str(index)}
        cluster.add_nodes(1, labels=of_node | here)
        for namespace in (None, outside):
            name = cluster.add_volume()
            cluster.patch("PersistentVolume", name, {"metadata": {"labels": of_volume}})
            cluster.create(storage.claim(f"c{index}", volumeName=name), namespace)
            cluster.wait_bound(f"c{index}", namespace)
            volumes = storage.mounting(f"c{index}")
            cluster.create(pod(f"p{index}", nodeSelector=here, volumes=volumes), namespace)

    for index, (*_, fits) in enumerate(storage.ZONE_CASES):
        if fits:
            cluster.wait_running(f"p{index}", namespace=outside)
            cluster.wait_running(f"p{index}")
        else:
            cluster.wait_unschedulable(f"p{index}", outside)
            cluster.wait_reason(f"p{index}", "ExceedsCluster", saying="volumes")
