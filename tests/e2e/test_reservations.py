"""An AllOrNothing Reservation holds room and hands it to its own pods."""

from collections import Counter

from support.manifests import job, pod, queue, reservation

PLACEHOLDER = "muster.dev/placeholder"


def test_a_reservation_holds_its_room_with_placeholders_and_lists_their_nodes(cluster):
    cluster.add_nodes(2, cpu=4)
    cluster.create(reservation("room", 3, cpu=2))
    status = cluster.wait_status("Reservation", "room", phase="Available", reserved=3)

    held = Counter(cluster.node_of(name) for name in cluster.pod_names(PLACEHOLDER))
    assert held.total() == 3
    assert {entry["name"]: entry["count"] for entry in status["nodes"]} == held

    cluster.create(pod("other", cpu=4))
    cluster.settle()
    assert cluster.is_gated("other")
    cluster.delete("Reservation", "room")
    cluster.wait_running("other")
    cluster.eventually(lambda: not cluster.pod_names(PLACEHOLDER))


def test_a_reservation_holds_nothing_until_all_of_it_fits(cluster):
    cluster.add_nodes(2, cpu=4)
    cluster.start("busy", cpu=4)
    cluster.create(reservation("room", 2, cpu=4))
    cluster.wait_reason("room", "WaitingForNodes", kind="Reservation")
    assert not cluster.pod_names(PLACEHOLDER)

    cluster.finish("busy")
    cluster.wait_status("Reservation", "room", phase="Available", reserved=2)


def test_a_reservation_and_its_pods_are_charged_once(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision", max={"cpu": "4"}))
    cluster.create(reservation("room", 3, cpu=1, queue="vision"))
    cluster.wait_phase("room", "Available", kind="Reservation")
    cluster.wait_used("vision", 3)

    cluster.create(job("train", 3, cpu=1, reservation="room"))
    cluster.wait_running(cluster.wait_pods("train", 3))
    cluster.wait_status("Reservation", "room", reserved=3, claimed=3)
    assert not cluster.pod_names(PLACEHOLDER)
    cluster.start("last", cpu=1, queue="vision")
    cluster.wait_used("vision", 4)


def test_the_room_goes_to_its_own_pods_while_an_older_outside_pod_waits_for_it(cluster):
    nodes = cluster.add_nodes(3, cpu=4)
    cluster.create(reservation("room", 3, cpu=4))
    cluster.wait_phase("room", "Available", kind="Reservation")
    outside = cluster.new_namespace(managed=False)
    cluster.create(pod("outsider", cpu=4), outside)
    cluster.wait_unschedulable("outsider", outside)

    cluster.create(job("train", 3, cpu=4, reservation="room"))
    members = cluster.wait_pods("train", 3)
    cluster.wait_running(members)
    assert {cluster.node_of(name) for name in members} == set(nodes)
    assert cluster.node_of("outsider", outside) is None
