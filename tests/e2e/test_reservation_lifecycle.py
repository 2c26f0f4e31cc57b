"""A Reservation from its first place to its expiry, beside Kubernetes' own policies."""

from support.cluster import condition
from support.manifests import (
    GPU,
    job,
    pod,
    pod_group,
    pod_template,
    queue,
    reservation,
)
from support.placeholders import placeholders, wait_held


def reserve(cluster, replicas, **spec):
    cluster.create(reservation("room", replicas, **spec))
    cluster.wait_phase("room", "Available", kind="Reservation")


def core(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_claims_add_no_usage_and_what_is_left_goes_only_to_a_trickle(cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.create(queue("vision", max={GPU: 4}))
    reserve(cluster, 3, gpu=1, queue="vision")
    cluster.wait_used("vision", 3, GPU)
    for name in "abc":
        cluster.start(name, gpu=1, reservation="room")

    cluster.create(reservation("whole", 2, gpu=1, queue="vision"))
    cluster.wait_reason("whole", "WaitingForQuota", kind="Reservation")
    assert cluster.used("vision", GPU) == 3 and not placeholders(cluster)
    cluster.delete("Reservation", "whole")
    cluster.create(reservation("part", 2, gpu=1, queue="vision", mode="Trickle"))
    cluster.wait_status("Reservation", "part", phase="Reserving", reserved=1)
    cluster.wait_used("vision", 4, GPU)
    cluster.start("early", gpu=1, reservation="part")


def test_a_pod_too_large_or_too_many_waits_and_a_place_returns_when_its_pod_ends(cluster):
    cluster.add_nodes(1)
    reserve(cluster, 1, cpu="500m")
    cluster.create(pod("large", cpu=1, reservation="room"))
    cluster.start("first", cpu="500m", reservation="room")
    cluster.create(pod("second", cpu="500m", reservation="room"))
    cluster.wait_reason("large", "WaitingForReservation", saying="needs 1 cpu")
    cluster.wait_reason("second", "WaitingForReservation", saying="are claimed")

    cluster.finish("first")
    cluster.finish("second")
    wait_held(cluster, 1)
    cluster.wait_status("Reservation", "room", phase="Available", reserved=1, claimed=0)
    assert cluster.is_gated("large")


def test_a_gang_inside_a_reservation_waits_for_enough_free_places(cluster):
    cluster.add_nodes(2, cpu=4)
    reserve(cluster, 3, cpu=2)
    cluster.start("lone", cpu=2, reservation="room")
    cluster.create(pod_group("train", 3))
    cluster.create(job("train", 3, cpu=2, group="train", reservation="room"))
    members = cluster.wait_pods("train", 3)
    cluster.wait_reason(members[0], "WaitingForReservation", saying="needs 3 places")
    assert cluster.gated() == set(members)

    cluster.finish("lone")
    cluster.wait_running(members)
    cluster.wait_status("Reservation", "room", reserved=3, claimed=3)


def test_kubectl_waits_for_it_and_scales_it_without_touching_claimed_places(cluster):
    cluster.add_nodes(1)
    wait = ("wait", "--for=condition=Available", "--timeout=30s", "reservation/room")
    cluster.create(reservation("room", 1, cpu=1))
    cluster.kubectl(*wait)
    cluster.start("claimant", cpu=1, reservation="room")

    cluster.kubectl("scale", "--replicas=3", "reservation/room")
    cluster.kubectl(*wait)
    assert cluster.get("Reservation", "room")["status"]["reserved"] == 3
    cluster.kubectl("scale", "--replicas=0", "reservation/room")
    wait_held(cluster, 0)
    assert cluster.phase("claimant") == "Running"


def test_expiry_and_deletion_release_only_unclaimed_room(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision", max={"cpu": 4}))
    for name, ttl in (("expiring", "2s"), ("deleted", "1h")):
        cluster.create(pod(name, cpu=1, reservation=name))
        cluster.create(reservation(name, 2, cpu=1, queue="vision", ttl=ttl))
    cluster.wait_running(["expiring", "deleted"])

    cluster.delete("Reservation", "deleted")
    cluster.wait_phase("expiring", "Expired", kind="Reservation")
    wait_held(cluster, 0)
    cluster.wait_used("vision", 2)
    assert cluster.phase("expiring") == cluster.phase("deleted") == "Running"


def test_a_deleted_placeholder_and_a_lost_node_are_replaced(cluster):
    nodes = cluster.add_nodes(2, cpu=2)
    reserve(cluster, 2, cpu=2)
    name = placeholders(cluster)[0]["metadata"]["name"]
    cluster.delete("Pod", name)
    cluster.wait_gone("Pod", name)
    wait_held(cluster, 2)

    cluster.delete("Node", nodes[0])
    status = cluster.wait_status("Reservation", "room", nodes=[{"name": nodes[1], "count": 1}])
    assert status["reserved"] == 1
    assert condition({"status": status}, "Available")["status"] == "False"
    [added] = cluster.add_nodes(1, cpu=2)
    status = cluster.wait_status("Reservation", "room", phase="Available", reserved=2)
    assert {entry["name"] for entry in status["nodes"]} == {nodes[1], added}


def test_a_placeholder_that_the_scheduler_preempts_is_replaced(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.add_priority_class("urgent", 100)
    reserve(cluster, 1, cpu=2)
    outside = cluster.new_namespace(managed=False)
    cluster.start("urgent", outside, cpu=2, priorityClassName="urgent")
    cluster.wait_status("Reservation", "room", phase="Reserving", reserved=0)

    cluster.finish("urgent", outside)
    assert cluster.wait_status("Reservation", "room", phase="Available")["reserved"] == 1


def test_a_placeholder_has_its_owners_priority_and_preempts_nothing(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.add_priority_class("urgent", 100)
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    outside = cluster.new_namespace(managed=False)
    cluster.start("humble", outside, cpu=2)
    template = pod_template(cpu=2, priorityClassName="urgent")
    cluster.create(reservation("room", queue="elastic", template=template))

    [place] = cluster.eventually(lambda: placeholders(cluster))
    cluster.wait_unschedulable(place["metadata"]["name"])
    assert (place["spec"]["priority"], place["spec"]["preemptionPolicy"]) == (100, "Never")
    assert "deletionTimestamp" not in cluster.get("Pod", "humble", outside)["metadata"]


def test_a_placeholder_passes_the_restricted_level_and_copies_only_scheduling_fields(cluster):
    cluster.add_nodes(1, labels={"disk": "ssd"})
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": level}})
    template = pod_template(
        cpu=1,
        labels={"app": "web"},
        nodeSelector={"disk": "ssd"},
        serviceAccountName="trainer",
        volumes=[{"name": "host", "hostPath": {"path": "/data"}}],
    )
    template["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    reserve(cluster, 1, template=template)

    [place] = placeholders(cluster)
    spec = place["spec"]
    assert "app" not in place["metadata"]["labels"] and "volumes" not in spec
    assert (spec["serviceAccountName"], spec["nodeSelector"]) == ("default", {"disk": "ssd"})
    assert "pause" in spec["containers"][0]["image"]


def test_a_placeholder_that_a_limit_range_refuses_shows_the_api_servers_message(cluster):
    cluster.add_nodes(1)
    cluster.create(core("LimitRange", "small", limits=[{"type": "Container", "max": {"cpu": 1}}]))
    cluster.create(reservation("room", 2, cpu=2))
    refusal = "maximum cpu usage per Container is 1"
    assert refusal in cluster.wait_event("Reservation", "room", "PlaceholderFailed")["message"]
    cluster.eventually(lambda: refusal in cluster.get("Reservation", "room")["status"]["message"])
    cluster.start("other", cpu=1)
    assert not placeholders(cluster)


def test_a_gang_whose_placeholder_is_refused_rolls_back_the_others(cluster):
    cluster.add_nodes(1)
    cluster.create(core("LimitRange", "small", limits=[{"type": "Container", "max": {"cpu": 1}}]))
    roles = [{"name": f"cpu-{cpu}", "resources": {"cpu": cpu}} for cpu in (1, 2)]
    cluster.create(pod_group("spark", roles=[{"name": "driver"}, *roles]))
    cluster.create(pod("driver", cpu=1, group="spark", role="driver"))
    cluster.eventually(lambda: "maximum cpu" in condition(cluster.get("Pod", "driver"))["message"])
    wait_held(cluster, 0)
    assert cluster.is_gated("driver")


def test_a_resource_quota_must_have_room_for_the_placeholders_and_their_pods(cluster):
    cluster.add_nodes(1)
    cluster.create(core("ResourceQuota", "budget", hard={"requests.cpu": 3}))
    cluster.wait_status("ResourceQuota", "budget", hard={"requests.cpu": "3"})
    cluster.create(reservation("room", 2, cpu=1))
    cause = "ResourceQuota budget"
    cluster.wait_reason("room", "WaitingForQuota", kind="Reservation", saying=cause)
    assert not placeholders(cluster)

    cluster.patch("ResourceQuota", "budget", {"spec": {"hard": {"requests.cpu": 4}}})
    cluster.wait_phase("room", "Available", kind="Reservation")
    cluster.create(job("train", 2, cpu=1, reservation="room"))
    cluster.wait_running(cluster.wait_pods("train", 2))


def test_a_limit_ranges_defaults_enlarge_a_place_as_they_do_its_pod(cluster):
    cluster.add_nodes(1)
    defaults = {"type": "Container", "default": {"memory": "1Gi"}}
    cluster.create(core("LimitRange", "defaults", limits=[defaults]))
    cluster.create(queue("vision"))
    reserve(cluster, 2, cpu=1, queue="vision")
    cluster.start("claimant", cpu=1, reservation="room")
    cluster.wait_used("vision", "2Gi", "memory")
    assert len(placeholders(cluster)) == 1


def test_a_limit_ranges_defaults_do_not_take_a_reservation_past_its_max(cluster):
    cluster.add_nodes(1)
    defaults = {"type": "Container", "default": {"memory": "1Gi"}}
    cluster.create(core("LimitRange", "defaults", limits=[defaults]))
    cluster.create(queue("vision", max={"memory": "1Gi"}))
    cluster.create(reservation("room", 2, cpu=1, queue="vision"))
    cluster.eventually(lambda: "memory" in cluster.get("Reservation", "room")["status"]["message"])
    assert cluster.phase("room", kind="Reservation") != "Available"
    wait_held(cluster, 0)
