"""Durations on the real control plane: backfill, estimates, bookings, and the simulator's word."""

import json
import time

from typer.testing import CliRunner

from muster.api.duration import format_time, parse_time
from muster.cli.main import app
from support.manifests import pod, pod_group, queue, reservation

BACKFILLED = "muster.dev/backfilled"


def lasting(name, duration, cpu=1, **template):
    annotations = {"muster.dev/duration": duration}
    return pod(name, cpu=cpu, queue="timed", annotations=annotations, **template)


def create_gang(cluster, size, duration, **template):
    cluster.create(pod_group("gang", size, queue="timed"))
    members = [f"gang-{index}" for index in range(size)]
    for name in members:
        cluster.create(lasting(name, duration, group="gang", **template))
    return members


def next_second(cluster):
    """A saved list has creation times in whole seconds, and no other trace of their order."""
    second = int(time.time())
    cluster.eventually(lambda: int(time.time()) > second)


def annotations(cluster, name):
    return cluster.get("Pod", name)["metadata"]["annotations"]


def test_the_simulator_foretells_the_order_of_admission(cluster, tmp_path):
    [node] = cluster.add_nodes(1, cpu=4)
    cluster.create(queue("timed", overtakeFor="0s", paused=True))
    cluster.wait_status("Queue", "timed", waitingPods=0)
    cluster.create(lasting("first", "60s", cpu=3, run_for=8))
    next_second(cluster)
    create_gang(cluster, 2, "10s", cpu=2, run_for=1)
    for name, duration in (("long", "5m"), ("short", "10s"), ("also-short", "10s")):
        next_second(cluster)
        cluster.create(lasting(name, duration, run_for=1))
    cluster.wait_status("Queue", "timed", waitingPods=6)

    today = cluster.kubectl("get", "nodes,queues,podgroups,pods", "--output=yaml").stdout
    assert node in today
    (tmp_path / "today.yaml").write_text(today)
    (tmp_path / "change.yaml").write_text(json.dumps(queue("timed", overtakeFor="0s")))
    files = [f"--filename={tmp_path / name}" for name in ("today.yaml", "change.yaml")]
    result = CliRunner().invoke(app, ["simulate", *files, "--output=json"])
    assert result.exit_code == 0, result.output
    foretold = [job["name"].split("/")[1] for job in json.loads(result.stdout)["job_results"]]
    assert foretold == ["first", "short", "also-short", "gang", "long"]

    cluster.patch("Queue", "timed", {"spec": {"paused": False}})
    pods = {"first": "first", "gang": "gang-0"} | {n: n for n in ("long", "short", "also-short")}
    cluster.eventually(lambda: not cluster.gated(), 40, what="every pod's lift")
    lifted = {
        job: annotations(cluster, name)["muster.dev/admitted-at"] for job, name in pods.items()
    }
    assert sorted(lifted, key=lifted.get) == foretold


def test_a_gang_shows_its_start_and_short_work_fills_the_gap_before_it(cluster):
    cluster.add_nodes(3, cpu=1)
    cluster.create(queue("timed", overtakeFor="0s"))
    cluster.create(lasting("first", "1h"))
    cluster.wait_running("first")
    members = create_gang(cluster, 3, "30m")
    ends = parse_time(cluster.get("Pod", "first")["status"]["startTime"]) + 3600
    status = cluster.wait_status("PodGroup", "gang", position=1)
    assert abs(parse_time(status["estimatedStart"]) - ends) < 30

    cluster.create(lasting("long", "2h"))
    cluster.create(lasting("short", "10m"))
    cluster.wait_running("short")
    assert annotations(cluster, "short")[BACKFILLED] == "true"
    assert cluster.gated() == {"long", *members}
    assert cluster.eventually(
        lambda: "is estimated for" in cluster.get("Pod", "long")["status"]["message"]
    )

    cluster.finish("short")
    cluster.finish("first")
    cluster.wait_running(members)
    assert cluster.gated() == {"long"}


def test_backfilled_work_that_overruns_is_evicted_once_it_alone_is_in_the_way(cluster):
    cluster.add_nodes(2, cpu=1)
    cluster.create(queue("timed", overtakeFor="0s"))
    cluster.create(lasting("first", "1h"))
    cluster.wait_running("first")
    members = create_gang(cluster, 2, "30m")
    cluster.wait_status("PodGroup", "gang", position=1)
    cluster.create(lasting("overrun", "1s"))
    cluster.wait_running("overrun")
    began = parse_time(cluster.get("Pod", "overrun")["status"]["startTime"])
    cluster.eventually(lambda: time.time() > began + 7, what="its duration and grace to pass")
    cluster.settle()
    assert "deletionTimestamp" not in cluster.get("Pod", "overrun")["metadata"]

    cluster.finish("first")
    cluster.wait_running(members)
    assert not cluster.exists("Pod", "overrun")


def test_booked_room_is_lent_until_it_is_needed_and_a_clash_is_reported_at_once(cluster):
    cluster.add_nodes(2, cpu=1)
    start = format_time(time.time() + 14)
    cluster.create(reservation("booked", 2, cpu=1, startTime=start))
    cluster.wait_status("Reservation", "booked", phase="Pending", estimatedStart=start)
    cluster.create(pod("firm", cpu=1, annotations={"muster.dev/preemptible": "false"}))
    cluster.start("borrower", cpu=1, terminationGracePeriodSeconds=1)
    assert cluster.gated() == {"firm"}
    assert cluster.pod_names("muster.dev/placeholder") == []

    cluster.create(reservation("clash", 1, cpu=1, startTime=format_time(time.time() + 3600)))
    event = cluster.wait_event("Reservation", "clash", "CannotBeHonoured")
    assert "beside 1 earlier bookings" in event["message"]
    cluster.wait_phase("clash", "Infeasible", kind="Reservation")

    status = cluster.wait_status("Reservation", "booked", phase="Available", reserved=2)
    assert status["availableAt"] <= start
    assert not cluster.exists("Pod", "borrower")
