"""whenFull: ScaleUp. Each test plays the autoscaler, and adds Nodes for Unschedulable pods."""

from support.manifests import GPU, job, pod, pod_group, queue, reservation
from support.placeholders import PLACEHOLDER, placeholders, unschedulable, wait_demand, wait_held


def submit_gang(cluster, name, size):
    cluster.create(pod_group(name, size, queue="elastic"))
    cluster.create(job(name, size, gpu=1, group=name))
    return cluster.wait_pods(name, size)


def test_only_pods_with_quota_are_shown_for_a_pool_at_zero_nodes(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp", max={GPU: 2}))
    cluster.create(job("train", 5, gpu=1, queue="elastic"))
    cluster.wait_pods("train", 5)
    cluster.settle()
    shown = [item["metadata"]["name"] for item in wait_demand(cluster, 2)]
    assert len(cluster.gated()) == 3

    cluster.add_nodes(len(shown), gpu=1)
    cluster.wait_running(shown)
    assert not unschedulable(cluster) and len(cluster.gated()) == 3


def test_a_gang_is_shown_as_placeholders_and_starts_once_all_are_bound(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    members = submit_gang(cluster, "train", 3)
    for missing in (3, 2, 1):
        shown = wait_demand(cluster, missing)
        assert all(PLACEHOLDER in item["metadata"]["labels"] for item in shown)
        assert cluster.gated() == set(members)
        cluster.add_nodes(1, gpu=1)
    cluster.wait_running(members)
    assert not placeholders(cluster)


def test_a_reservation_offers_no_place_until_the_last_node_has_come(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    cluster.create(reservation("room", 2, gpu=1, queue="elastic"))
    cluster.create(pod("claimant", gpu=1, reservation="room"))
    wait_demand(cluster, 2)
    cluster.add_nodes(1, gpu=1)
    cluster.wait_status("Reservation", "room", phase="Reserving", reserved=1)
    assert cluster.is_gated("claimant")

    cluster.add_nodes(1, gpu=1)
    cluster.wait_running("claimant")
    wait_held(cluster, 1)


def test_of_two_gangs_that_want_the_same_nodes_only_the_earlier_holds_a_part(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    earlier = submit_gang(cluster, "earlier", 2)
    wait_demand(cluster, 2)
    later = submit_gang(cluster, "later", 2)
    cluster.add_nodes(1, gpu=1)
    cluster.settle()
    wait_demand(cluster, 1)
    assert not placeholders(cluster, "later")

    cluster.add_nodes(1, gpu=1)
    cluster.wait_running(earlier)
    cluster.add_nodes(len(wait_demand(cluster, 2)), gpu=1)
    cluster.wait_running(later)


def test_a_partial_set_is_released_at_the_scale_up_timeout(cluster):
    cluster.add_nodes(1, gpu=1)
    cluster.create(queue("elastic", whenFull="ScaleUp", scaleUpTimeout="3s"))
    members = submit_gang(cluster, "train", 2)
    wait_demand(cluster, 1)
    status = cluster.wait_status("PodGroup", "train", attempts=1)
    assert "backing off" in status["message"] and "scaleUpTimeout" in status["message"]
    wait_held(cluster, 0)
    cluster.start("other", gpu=1)
    assert cluster.gated() == set(members)
