"""What Muster tells users about pods, Queues, PodGroups and Reservations."""

import json
from concurrent.futures import ThreadPoolExecutor

from support.cluster import condition
from support.manifests import GPU, job, pod, pod_group, queue, reservation


def test_a_waiting_gang_is_told_the_numbers_until_it_starts(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.create(queue("vision", max={GPU: "8"}))
    cluster.start("busy", gpu=6, queue="vision")
    cluster.create(pod_group("train", 2, queue="vision"))
    cluster.create(job("train", 2, gpu=2, group="train"))
    members = cluster.wait_pods("train", 2)

    expected = "queue vision has 2 of 8 nvidia.com/gpu free; this gang needs 4"
    for name in members:
        assert cluster.wait_reason(name, "WaitingForQuota", saying=expected) == expected
    in_line = f"{expected}. It is number 1 in queue vision"
    said = cluster.wait_reason("train", "WaitingForQuota", kind="PodGroup", saying=in_line)
    assert said.startswith(in_line)

    cluster.finish("busy")
    status = cluster.wait_status("PodGroup", "train", phase="Running", members=2, bound=2)
    admitted = condition({"status": status}, "Admitted")
    assert (admitted["status"], admitted["observedGeneration"]) == ("True", 1)
    assert cluster.wait_event("PodGroup", "train", "Admitted")["type"] == "Normal"


def test_the_reason_shows_in_kubectl_describe_and_is_cleared_after_the_lift(cluster):
    def is_clear():
        stored = cluster.get("Pod", "p")
        return condition(stored).get("status") != "False" and not stored["status"].get("message")

    cluster.add_nodes(1)
    cluster.create(queue("vision", paused=True))
    cluster.create(pod("p", queue="vision"))
    message = cluster.wait_reason("p", "QueuePaused")
    stored = cluster.get("Pod", "p")
    assert condition(stored)["status"] == "False"
    assert condition(stored, "PodScheduled")["reason"] == "SchedulingGated"
    assert message in stored["status"]["message"]
    assert message in cluster.kubectl("describe", "pod", "p").stdout

    cluster.patch("Queue", "vision", {"spec": {"paused": False}})
    cluster.wait_running("p")
    cluster.eventually(is_clear)


def test_the_reason_follows_the_cause(cluster):
    cluster.create(pod("p", cpu=2, queue="vision"))
    cluster.wait_reason("p", "QueueNotFound")
    cluster.create(queue("vision", max={"cpu": "1"}))
    cluster.wait_reason("p", "ExceedsQuota", saying="needs 2 cpu")


def test_a_pod_that_does_not_wait_gets_no_condition(cluster):
    cluster.add_nodes(1)
    cluster.start("prompt")
    # By the time a later pod has its condition, the delay has passed for this one too.
    cluster.create(pod("later", queue="absent"))
    cluster.wait_reason("later", "QueueNotFound")
    assert not condition(cluster.get("Pod", "prompt"))


def test_a_lift_goes_before_a_backlog_of_reasons(cluster):
    def told():
        return sum(bool(condition(stored)) for stored in cluster.list("Pod"))

    count = 250
    cluster.add_nodes(1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cluster.create, [pod(f"p-{n}", queue="absent") for n in range(count)]))
    cluster.eventually(told)
    cluster.start("prompt")
    assert told() < count


def test_a_queue_reports_its_use_and_why_pods_wait(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("research"))
    cluster.create(queue("vision", parent="research", guaranteed={"cpu": "1"}, max={"cpu": "3"}))
    cluster.create(job("train", 5, cpu=1, queue="vision"))

    status = cluster.wait_status("Queue", "vision", runningPods=3, waitingPods=2)
    assert (status["used"]["cpu"], status["borrowed"]["cpu"]) == ("3", "2")
    assert [(row["reason"], row["pods"]) for row in status["waiting"]] == [("WaitingForQuota", 2)]
    assert {entry["observedGeneration"] for entry in status["conditions"]} == {1}
    cluster.wait_used("research", 3)
    row = cluster.kubectl("get", "mq", "vision", "--no-headers").stdout.split()
    assert row[:4] == ["vision", "research", "3", "2"]

    cluster.delete("Job", "train")
    status = cluster.wait_status("Queue", "vision", runningPods=0, waitingPods=0)
    assert not status.get("waiting")
    assert cluster.used("vision") == cluster.used("vision", field="borrowed") == 0


def test_a_reservation_that_can_never_fit_says_so_and_recovers(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.create(reservation("room", 2, cpu=4))
    cluster.wait_reason("room", "ExceedsCluster", kind="Reservation", saying="1 of its 2")
    assert cluster.phase("room", kind="Reservation") == "Infeasible"
    assert cluster.wait_event("Reservation", "room", "Infeasible")["type"] == "Warning"

    cluster.add_nodes(1, cpu=4)
    cluster.wait_phase("room", "Available", kind="Reservation")
    assert condition(cluster.get("Reservation", "room"), "Admitted")["status"] == "True"
    assert cluster.wait_event("Reservation", "room", "Available")["type"] == "Normal"


def test_a_pods_position_is_stored_as_data_until_it_is_lifted(cluster):
    def standing():
        return json.loads(condition(cluster.get("Pod", "next"), "muster.dev/InLine")["message"])

    cluster.add_nodes(1, cpu=1)
    cluster.start("busy", cpu=1)
    cluster.create(pod("next", cpu=1))
    expected = {"queue": cluster.namespace, "position": 1, "startUnknown": "NoDuration"}
    assert cluster.eventually(standing) == expected
    cluster.finish("busy")
    cluster.eventually(lambda: not condition(cluster.get("Pod", "next"), "muster.dev/InLine"))
