"""What a real kubelet does to pods, and what Muster makes of it."""

import contextlib

from muster_sandbox.directory import Directory
from muster_sandbox.supervisor import Switch
from support.cluster import condition
from support.containers import SERVE, logs, on, real_job, real_pod, running, setbacks
from support.manifests import job, pod_group, queue, reservation
from support.placeholders import unschedulable, wait_held


def container_state(cluster, pod):
    return cluster.get("Pod", pod)["status"]["containerStatuses"][0]["state"]


@contextlib.contextmanager
def kubelet_stopped(cluster, node):
    switch = Switch(Directory(cluster.sandbox.directory), f"kubelet-{node}")
    switch.stop(kill=False)
    try:
        yield
    finally:
        switch.start()
        cluster.wait_node_ready(node)


def test_a_reservation_hands_its_places_over_while_outside_pods_wait(cluster):
    cluster.create(reservation("room", 8, cpu="500m"))
    cluster.wait_status("Reservation", "room", phase="Available", reserved=8)
    cluster.wait_running(place["metadata"]["name"] for place in wait_held(cluster, 8))
    outside = cluster.new_namespace(managed=False)
    for index in range(4):
        cluster.create(real_pod(f"outsider-{index}", cpu="500m"), outside)
        cluster.wait_unschedulable(f"outsider-{index}", outside)

    # From placeholders to pods, from each pod that stops to its successor, and back.
    forerunners = []
    for generation in ("first", "second", "third"):
        members = [f"{generation}-{index}" for index in range(8)]
        for index, name in enumerate(members):
            if forerunners:
                cluster.delete("Pod", forerunners[index])
            cluster.create(real_pod(name, cpu="500m", reservation="room"))
        cluster.wait_running(members, timeout=60)
        forerunners = members
    for name in forerunners:
        cluster.delete("Pod", name)
    cluster.wait_status("Reservation", "room", phase="Available", reserved=8, claimed=0)
    wait_held(cluster, 8)

    assert not [pod for pod in cluster.list("Pod", outside) if "nodeName" in pod["spec"]]
    assert not setbacks(cluster), "\n".join(setbacks(cluster))


def test_a_victim_that_ignores_sigterm_keeps_its_room_until_it_is_killed(cluster):
    cluster.create(queue("lender", guaranteed={"cpu": "2"}, preemption={"delay": "1s"}))
    cluster.create(queue("borrower"))
    stubborn = "trap 'echo not leaving' TERM; while :; do sleep 1 & wait; done"
    whole = {"cpu": 2, **on("node-1")}
    cluster.create(
        real_pod("victim", stubborn, queue="borrower", terminationGracePeriodSeconds=12, **whole)
    )
    cluster.wait_running("victim")
    outside = cluster.new_namespace(managed=False)
    cluster.create(real_pod("outsider", **whole), outside)
    cluster.create(real_pod("owner", queue="lender", **whole))

    cluster.eventually(lambda: "not leaving" in logs(cluster, "victim"))
    cluster.settle()
    assert cluster.is_gated("owner")
    assert cluster.used("borrower") == 2
    cluster.wait_running("owner", timeout=60)
    cluster.wait_used("borrower", 0)
    assert cluster.node_of("outsider", outside) is None


def test_a_gang_whose_image_cannot_be_pulled_gives_its_room_back(cluster):
    cluster.create(pod_group("typo", 2, readyTimeout="15s", onTimeout="Fail"))
    manifest = running(image="localhost/no-such-image:1")(job("typo", 2, cpu=2, group="typo"))
    manifest["spec"]["backoffLimit"] = 0
    cluster.create(manifest)
    member, _ = cluster.wait_pods("typo", 2)
    pulling = ("ErrImagePull", "ImagePullBackOff")
    cluster.eventually(lambda: container_state(cluster, member)["waiting"]["reason"] in pulling)
    cluster.create(real_pod("next", cpu=2))
    cluster.wait_reason("next", "WaitingForNodes")

    cluster.wait_phase("typo", "Failed", kind="PodGroup")
    cluster.wait_running("next")


def test_a_member_that_is_killed_for_memory_is_replaced_ahead_of_waiting_work(cluster):
    cluster.create(queue("team", max={"cpu": "2"}))
    grow = (
        f"(until [ -e /tmp/grow ]; do sleep 0.2; done) && exec python -c 'b\"x\" * 2**30'; {SERVE}"
    )
    manifest = real_job(
        "train", 2, grow, cpu=1, queue="team", annotations={"muster.dev/gang": "true"}
    )
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {
        "memory": "64Mi"
    }
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    cluster.create(manifest)
    greedy, other = cluster.wait_pods("train", 2)
    cluster.wait_running([greedy, other])
    cluster.create(real_pod("waiting", cpu=1, queue="team"))
    cluster.wait_reason("waiting", "WaitingForQuota")

    cluster.kubectl("exec", greedy, "--", "touch", "/tmp/grow")
    cluster.wait_phase(greedy, "Failed")
    assert container_state(cluster, greedy)["terminated"]["reason"] == "OOMKilled"
    (replacement,) = set(cluster.wait_pods("train", 3)) - {greedy, other}
    cluster.wait_running(replacement)
    assert cluster.is_gated("waiting")
    cluster.wait_used("team", 2)


def test_a_container_that_restarts_after_such_a_kill_keeps_its_quota(cluster):
    cluster.create(queue("team", max={"cpu": "1"}))
    grow = "exec python -c 'b\"x\" * 2**30'"
    manifest = real_pod("service", grow, cpu=1, queue="team", restartPolicy="Always")
    manifest["spec"]["containers"][0]["resources"]["limits"] = {"memory": "64Mi"}
    cluster.create(manifest)
    cluster.create(real_pod("waiting", cpu=1, queue="team"))

    def last_end():
        return cluster.get("Pod", "service")["status"]["containerStatuses"][0]["lastState"]

    assert cluster.eventually(last_end)["terminated"]["reason"] == "OOMKilled"
    cluster.settle()
    cluster.wait_reason("waiting", "WaitingForQuota")


def test_a_stopped_kubelet_costs_a_place_its_node_but_no_pod_its_quota(cluster):
    cluster.create(queue("team", max={"cpu": "4"}))
    cluster.create(reservation("room", 1, cpu=1, queue="team"))
    (place,) = wait_held(cluster, 1)
    lost = place["spec"]["nodeName"]
    cluster.create(real_pod("steady", cpu=1, queue="team", **on(lost)))
    cluster.wait_running("steady")

    with kubelet_stopped(cluster, lost):
        cluster.eventually(lambda: cluster.get("Node", lost)["spec"].get("taints"), 120)
        cluster.eventually(lambda: wait_held(cluster, 1)[0]["spec"]["nodeName"] != lost)
        cluster.wait_status("Reservation", "room", phase="Available", reserved=1)
        cluster.create(real_pod("later", cpu=1, queue="team", **on(lost)))
        cluster.eventually(lambda: condition(cluster.get("Pod", "later"))["status"] == "False")
        assert cluster.is_gated("later") and not unschedulable(cluster)
        cluster.wait_used("team", 2)

    cluster.wait_running("later")
    assert cluster.get("Pod", "steady")["status"]["containerStatuses"][0]["restartCount"] == 0
    cluster.wait_used("team", 3)
