"""Places are handed over, kept and shaped so that kube-scheduler gives them to nobody else."""

import asyncio

import pytest

from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster_bench.cluster import Cluster as BenchCluster
from muster_bench.scenarios import handover
from muster_sandbox.directory import Directory
from support.injector import injecting
from support.manifests import GPU, container, pod, pod_group, reservation
from support.placeholders import placeholders, wait_held

SLOW_TO_STOP = {"sandbox.muster.dev/stop-after": "30s"}
GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}


def add_outsider(cluster, **template):
    outside = cluster.new_namespace(managed=False)
    cluster.create(pod("outsider", cpu=1, **template), outside)
    return outside


def stop_slowly(cluster, name):
    """Delete the pod, and let it go only once its place is guarded."""
    cluster.delete("Pod", name)
    cluster.eventually(
        lambda: any(place["status"].get("nominatedNodeName") for place in placeholders(cluster))
    )
    cluster.delete("Pod", name, grace=0)


def tolerate_gpu_nodes(created):
    if any(GPU in c["resources"].get("limits", {}) for c in created["spec"]["containers"]):
        created["spec"]["tolerations"].append({"key": GPU, "operator": "Exists"})


def add_sidecar(created):
    if all(c["name"] != "proxy" for c in created["spec"]["containers"]):
        created["spec"]["containers"].append(container("proxy", cpu=1))


def test_no_place_is_lost_under_a_stream_of_outside_pods(cluster):
    async def measure():
        async with Client(Credentials(str(cluster.sandbox.kubeconfig))) as client:
            bench = BenchCluster(client, Directory(cluster.sandbox.directory), 0)
            return await handover.run(bench, 48, nodes_per_kind=1, stop_after="3s")

    lost, reported, handovers, *_ = (figure.value for figure in asyncio.run(measure()))
    assert (lost, reported, handovers) == (0, 0, 48)


def test_the_place_of_a_stopping_pod_goes_back_to_its_reservation(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.create(reservation("room", 1, cpu=1))
    cluster.start("member", cpu=1, reservation="room", annotations=SLOW_TO_STOP)
    outside = add_outsider(cluster)
    cluster.wait_unschedulable("outsider", outside)
    stop_slowly(cluster, "member")
    wait_held(cluster, 1)
    cluster.wait_status("Reservation", "room", phase="Available", reserved=1, claimed=0)
    assert cluster.node_of("outsider", outside) is None


def test_no_placeholder_is_refused_when_neighbours_stop_one_after_another(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(reservation("room", 2, cpu=1))
    for name in ("quick", "slow"):
        cluster.start(name, cpu=1, reservation="room", annotations=SLOW_TO_STOP)
    for name in ("quick", "slow"):
        cluster.delete("Pod", name)
    cluster.eventually(
        lambda: sum("nominatedNodeName" in place["status"] for place in placeholders(cluster)) == 2
    )
    for name in ("quick", "slow"):
        cluster.delete("Pod", name, grace=0)
        cluster.settle()
    wait_held(cluster, 2)
    assert not cluster.list("Event", fields="reason=FailedScheduling")


def test_the_place_of_a_stopping_member_goes_to_its_replacement(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(pod_group("train", 2))
    for name in ("first", "second"):
        cluster.create(pod(name, cpu=1, group="train", annotations=SLOW_TO_STOP))
    cluster.wait_phase("train", "Running", kind="PodGroup")
    outside = add_outsider(cluster)
    cluster.wait_unschedulable("outsider", outside)
    stop_slowly(cluster, "first")
    cluster.start("third", cpu=1, group="train")
    assert cluster.node_of("outsider", outside) is None


def test_a_place_that_a_higher_priority_takes_is_reported_and_replaced(cluster):
    (node,) = cluster.add_nodes(1, cpu=1)
    cluster.add_priority_class("urgent", 1000)
    cluster.create(reservation("room", 1, cpu=1))
    cluster.wait_phase("room", "Available", kind="Reservation")
    outside = add_outsider(cluster, priorityClassName="urgent")
    cluster.wait_running("outsider", outside)
    assert node in cluster.wait_event("Reservation", "room", "PlaceLost")["message"]
    cluster.wait_status("Reservation", "room", phase="Reserving", reserved=0)
    cluster.add_nodes(1, cpu=1)
    cluster.wait_status("Reservation", "room", phase="Available", reserved=1)


@pytest.mark.parametrize("holder", ["Reservation", "PodGroup"])
def test_a_place_has_the_toleration_that_another_webhook_gives_its_pod(cluster, holder):
    cluster.add_nodes(1, gpu=1, taints=[GPU_TAINT])
    cluster.add_nodes(1)
    with injecting(cluster, tolerate_gpu_nodes):
        if holder == "Reservation":
            cluster.create(reservation("room", 1, gpu=1))
            marks = {"reservation": "room"}
        else:
            roles = [{"name": "driver"}, {"name": "executor", "resources": {GPU: 1}}]
            cluster.create(pod_group("room", roles=roles))
            cluster.start("driver", group="room", role="driver")
            marks = {"group": "room", "role": "executor"}
        wait_held(cluster, 1)
        cluster.start("member", gpu=1, **marks)
    assert "Infeasible" not in {event["reason"] for event in cluster.events(holder, "room")}


def test_a_place_counts_an_injected_sidecar_once(cluster):
    cluster.add_nodes(1, cpu=4)
    with injecting(cluster, add_sidecar):
        cluster.create(reservation("room", 2, cpu=1))
        cluster.wait_status("Reservation", "room", phase="Available", reserved=2)
        cluster.start("member", cpu=1, reservation="room")


def test_a_template_that_no_pod_could_have_is_reported_and_taken_as_written(cluster):
    cluster.add_nodes(1)
    manifest = reservation("room", 1, cpu=1)
    manifest["spec"]["template"]["spec"]["serviceAccountName"] = "not-yet"
    cluster.create(manifest)
    assert "not-yet" in cluster.wait_event("Reservation", "room", "TemplateRefused")["message"]
    cluster.wait_phase("room", "Available", kind="Reservation")
