"""Flavors, topology and packing, on the real API server and kube-scheduler."""

from support.cluster import condition
from support.manifests import (
    GPU,
    MODEL,
    RACK,
    flavor,
    job,
    lasting,
    node_affinity,
    pod,
    pod_group,
    queue,
    requirement,
    reservation,
)
from support.placeholders import placeholders, wait_demand

INDEX = "batch.kubernetes.io/job-completion-index"


def add_flavor(cluster, name, nodes, gpu=8, **spec):
    taints = [{"key": MODEL, "effect": "NoSchedule"}] if spec.get("tolerations") else []
    made = cluster.add_nodes(nodes, cpu=32, gpu=gpu, labels={MODEL: name}, taints=taints)
    cluster.create(flavor(name, **spec))
    cluster.wait_status("Flavor", name, nodes=nodes)
    return made


def add_racks(cluster, **sizes):
    return {r: cluster.add_nodes(n, gpu=8, labels={RACK: r}) for r, n in sizes.items()}


def used_in(cluster, name):
    entries = cluster.get("Queue", name)["status"].get("flavors", ())
    return {entry["name"]: entry.get("used", {}).get(GPU, "0") for entry in entries}


def indexed(name, size, **template):
    made = job(name, size, **template)
    made["spec"]["completionMode"] = "Indexed"
    return made


def test_h100_else_a100_with_a_limit_on_each(cluster):
    tolerations = [{"key": MODEL, "operator": "Exists"}]
    (h100,), (a100,) = (
        add_flavor(cluster, "h100", 1, tolerations=tolerations),
        add_flavor(cluster, "a100", 1),
    )
    limits = [{"name": "h100", "max": {GPU: 2}}, {"name": "a100", "max": {GPU: 2}}]
    cluster.create(queue("lab", flavors=limits))
    cluster.wait_observed("lab")
    # A patch must repeat the pod's own tolerations exactly.
    own = [{"key": "a", "operator": "Equal", "value": "b"}, {"key": "c", "value": "d"}]
    assert cluster.start("first", queue="lab", gpu=2, tolerations=own) == h100
    assert cluster.start("second", queue="lab", gpu=2) == a100
    assert cluster.get("Pod", "first")["spec"]["nodeSelector"] == {MODEL: "h100"}
    cluster.create(pod("third", queue="lab", gpu=2))
    message = cluster.wait_reason("third", "WaitingForQuota", saying=f"0 of 2 {GPU} in flavor h100")
    assert f"0 of 2 {GPU} in flavor a100" in message

    cluster.restart_operator(kill=True)
    cluster.patch("Node", a100, {"metadata": {"labels": {MODEL: "h100"}}})
    cluster.eventually(lambda: used_in(cluster, "lab") == {"h100": "4", "a100": "0"})
    assert cluster.gated() == {"third"}


def test_a_driver_keeps_off_the_flavors_and_its_workers_share_one(cluster):
    (plain,) = cluster.add_nodes(1, cpu=2)
    add_flavor(cluster, "h100", 1)
    a100 = add_flavor(cluster, "a100", 2)
    roles = [{"name": "driver"}, {"name": "worker", "minMember": 2}]
    cluster.create(pod_group("train", roles=roles, flavors=["h100", "a100"]))
    own = node_affinity({"matchExpressions": [requirement("kubernetes.io/hostname", "Exists")]})
    cluster.create(pod("driver", cpu=1, group="train", role="driver", affinity=own))
    for name in ("a", "b"):
        cluster.create(pod(name, gpu=8, group="train", role="worker"))
    cluster.wait_running(["driver", "a", "b"])
    assert (cluster.node_of("driver"), {cluster.node_of("a"), cluster.node_of("b")}) == (
        plain,
        set(a100),
    )
    # kube-scheduler would choose the emptier node.
    assert cluster.start("lone", cpu=1) == plain


def test_mistakes_are_reported_and_block_nobody_else(cluster):
    (node,) = add_flavor(cluster, "h100", 1)
    cluster.create(flavor("twin", nodeSelector={MODEL: "h100"}))
    cluster.create(queue("lab", flavors=[{"name": "h200"}, {"name": "h100"}]))
    cluster.create(pod("unknown", queue="lab", annotations={"muster.dev/flavors": "h200"}))
    cluster.create(pod_group("lost", 1, queue="lab", topology={"required": "example.com/row"}))
    cluster.create(pod("lost", gpu=1, group="lost"))
    cluster.wait_reason("unknown", "ExceedsCluster", saying="no Flavor is named h200")
    cluster.wait_reason("lost", "ExceedsCluster", saying="no node has the label example.com/row")
    cluster.eventually(lambda: condition(cluster.get("Queue", "lab"), "UnknownFlavor"))
    for name in ("h100", "twin"):
        cluster.eventually(
            lambda n=name: condition(cluster.get("Flavor", n), "Ready")["reason"] == "Overlapping"
        )
    assert cluster.start("fine", queue="lab", gpu=1) == node


def test_a_lone_pod_moves_on_to_the_next_flavor_when_no_node_comes(cluster):
    for name in ("h100", "a100"):
        add_flavor(cluster, name, 0)
    listed = [{"name": "h100"}, {"name": "a100"}]
    cluster.create(queue("elastic", whenFull="ScaleUp", scaleUpTimeout="3s", flavors=listed))
    cluster.wait_observed("elastic")
    cluster.create(pod("train", queue="elastic", gpu=1))
    assert wait_demand(cluster, 1)[0]["spec"]["nodeSelector"] == {MODEL: "h100"}
    cluster.eventually(lambda: placeholders(cluster)[0]["spec"]["nodeSelector"] == {MODEL: "a100"})
    (node,) = cluster.add_nodes(1, gpu=1, labels={MODEL: "a100"})
    cluster.wait_running("train")
    assert cluster.node_of("train") == node


def test_a_kueue_job_gets_the_tightest_rack_in_rank_order_and_its_replacement_stays(cluster):
    racks = add_racks(cluster, large=4, tight=3, small=2)
    marks = {"kueue.x-k8s.io/podset-required-topology": RACK}
    cluster.create(indexed("train", 3, gpu=8, annotations=marks))
    members = cluster.wait_pods("train", 3)
    cluster.wait_running(members)
    pods = sorted(cluster.list("Pod"), key=lambda one: one["metadata"]["labels"][INDEX])
    assert [one["spec"]["nodeName"] for one in pods] == racks["tight"]
    assert all(one["spec"]["nodeSelector"] == {RACK: "tight"} for one in pods)

    cluster.restart_operator(kill=True)
    (spare,) = cluster.add_nodes(1, gpu=8, labels={RACK: "tight"})
    cluster.patch("Node", cluster.node_of(members[0]), {"spec": {"unschedulable": True}})
    cluster.delete("Pod", members[0], grace=0)
    cluster.eventually(
        lambda: spare in [one["spec"].get("nodeName") for one in cluster.list("Pod")]
    )


def test_a_gang_is_told_which_rack_will_have_room_and_starts_there(cluster):
    racks = add_racks(cluster, r1=3, r2=3)
    for rack, seconds in (("r1", 7200), ("r2", 3600)):
        cluster.start(rack, gpu=1, nodeSelector={RACK: rack}, **lasting(seconds))
    cluster.create(pod_group("train", 3, topology={"required": RACK}))
    cluster.create(job("train", 3, gpu=8, group="train"))
    saying = "no rack has more than 2 of the 3 nodes needed; rack r2 will at 20"
    cluster.wait_reason("train", "WaitingForNodes", kind="PodGroup", saying=saying)
    assert cluster.get("PodGroup", "train")["status"]["estimatedStart"]
    cluster.finish("r2")
    cluster.wait_running(members := cluster.wait_pods("train", 3))
    assert set(map(cluster.node_of, members)) == set(racks["r2"])


def test_a_reservation_holds_slices_and_gives_them_out_by_rank(cluster):
    racks = add_racks(cluster, r1=3, r2=2, r3=1)
    cluster.create(
        reservation("room", 4, gpu=8, topology={"slices": {"size": 2, "required": RACK}})
    )
    cluster.wait_status("Reservation", "room", phase="Available")
    cluster.create(
        indexed("train", 4, gpu=8, reservation="room", annotations={"muster.dev/gang": "true"})
    )
    cluster.wait_running(members := sorted(cluster.wait_pods("train", 4)))
    rack_of = {node: rack for rack, nodes in racks.items() for node in nodes}
    assert [rack_of[cluster.node_of(name)] for name in members] == ["r1", "r1", "r2", "r2"]


def test_the_autoscaler_is_asked_for_one_rack(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    cluster.create(pod_group("train", 2, queue="elastic", topology={"required": RACK}))
    cluster.create(job("train", 2, gpu=8, group="train"))
    wait_demand(cluster, 2)
    first = add_racks(cluster, r1=1)["r1"]
    wait_demand(cluster, 1)
    second = add_racks(cluster, r2=1, r1=1)["r1"]
    cluster.wait_running(members := cluster.wait_pods("train", 2))
    assert set(map(cluster.node_of, members)) == {*first, *second}


def test_small_gpu_pods_are_packed_and_others_keep_off_the_gpus_in_one_write(cluster):
    cluster.add_nodes(3, cpu=64, gpu=8, labels={MODEL: "h100"})
    (plain,) = cluster.add_nodes(1, cpu=4)
    cluster.create(job("small", 8, cpu=1, gpu=1))
    cluster.wait_running(small := cluster.wait_pods("small", 8))
    assert len(set(map(cluster.node_of, small))) == 1
    for name in ("a", "b", "c"):
        assert cluster.start(name, cpu=1) == plain
        assert "nodeAffinity" in cluster.get("Pod", name)["spec"]["affinity"]

    cluster.create(queue("spread", placement="Scheduler"))
    cluster.wait_observed("spread")
    assert len({cluster.start(name, queue="spread", cpu=8, gpu=1) for name in "xy"}) == 2
