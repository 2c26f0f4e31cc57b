"""What each onTimeout action does to a gang that is incomplete, infeasible or half bound."""

from support.cluster import condition
from support.manifests import job, pod, pod_group, queue
from support.placeholders import placeholders

# No scheduler has this name, so such a member is lifted and never bound.
NEVER_BOUND = {"schedulerName": "absent"}
STALLS = ("incomplete", "infeasible", "half-bound")


def stall_three_gangs(cluster, action):
    """They time out side by side. Returns the half-bound gang's one member that a Job owns."""
    cluster.add_nodes(1)
    cluster.create(queue("small", max={"cpu": "1"}))
    timing = {"timeout": "3s", "onTimeout": action}
    cluster.create(pod_group("half-bound", 3, **timing))
    owned = job("owned", cpu=1, group="half-bound")
    cluster.create(owned)
    [name] = cluster.wait_pods("owned", 1)
    # A slow exit leaves the Eviction API's mark there to be read.
    slow = {"metadata": {"annotations": {"sandbox.muster.dev/stop-after": "30s"}}}
    cluster.patch("Pod", name, slow)
    cluster.create(pod("bare", cpu=1, group="half-bound"))
    cluster.create(pod("unbound", cpu=1, group="half-bound", **NEVER_BOUND))
    cluster.create(pod_group("incomplete", 2, **timing))
    cluster.create(pod("alone", cpu=1, group="incomplete"))
    cluster.create(pod_group("infeasible", 2, queue="small", **timing))
    for member in ("large-1", "large-2"):
        cluster.create(pod(member, cpu=1, group="infeasible"))
    for gang in STALLS:
        assert (
            f"onTimeout is {action}" in cluster.wait_event("PodGroup", gang, "TimedOut")["message"]
        )
    return name


def wait_evicted(cluster, name):
    def reason():
        return condition(cluster.get("Pod", name), "DisruptionTarget")["reason"]

    assert cluster.eventually(reason) == "EvictionByEvictionAPI"


def test_requeue_evicts_what_would_be_recreated_reports_the_rest_and_backs_off(cluster):
    owned = stall_three_gangs(cluster, "Requeue")
    wait_evicted(cluster, owned)
    assert "no controller" in cluster.wait_event("Pod", "bare", "NotEvicted")["message"]
    for gang in STALLS:
        status = cluster.wait_status("PodGroup", gang, attempts=1)
        assert f"backing off until {status['retryAt']}" in status["message"]
    assert "deletionTimestamp" not in cluster.get("Pod", "bare")["metadata"]
    assert {"alone", "large-1", "large-2"} <= cluster.gated()

    cluster.create(pod("replacement", cpu=1, group="half-bound"))
    cluster.eventually(
        lambda: "backing off until" in condition(cluster.get("Pod", "replacement"))["message"]
    )
    assert cluster.is_gated("replacement")


def test_release_admits_members_one_by_one_within_their_quota(cluster):
    owned = stall_three_gangs(cluster, "Release")
    cluster.wait_running(["alone", "large-1", "bare", owned])
    cluster.wait_reason("large-2", "WaitingForQuota")
    for gang in STALLS:
        cluster.wait_status("PodGroup", gang, released=True)
    assert not any("deletionTimestamp" in item["metadata"] for item in cluster.list("Pod"))


def test_fail_ends_every_member_and_says_why(cluster):
    owned = stall_three_gangs(cluster, "Fail")
    for gang in STALLS:
        assert "timed out" in cluster.wait_status("PodGroup", gang, phase="Failed")["message"]
    for name in ("alone", "large-1", "large-2"):
        cluster.wait_phase(name, "Failed")
    wait_evicted(cluster, owned)
    for name in ("bare", "unbound"):
        cluster.wait_gone("Pod", name)


def test_pods_that_replace_those_of_a_failed_gang_wait_under_a_visible_back_off(cluster):
    cluster.add_nodes(1)
    cluster.create(pod_group("ray", 3, timeout="1s", onTimeout="Fail"))
    # Unlike a Job, a ReplicaSet has no back-off of its own.
    template = job("ray", cpu=1, group="ray", restartPolicy="Always")["spec"]["template"]
    selector = {"matchLabels": template["metadata"]["labels"]}
    spec = {"replicas": 2, "selector": selector, "template": template}
    header = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "ray"}}
    cluster.create(header | {"spec": spec})

    def backing_off():
        pending = cluster.list("Pod", fields="status.phase=Pending")
        return ["backing off until" in condition(item)["message"] for item in pending]

    cluster.eventually(lambda: backing_off() == [True, True])
    assert len(cluster.list("Pod")) == 4


def test_room_that_nobody_claims_is_released_at_the_timeout(cluster):
    cluster.add_nodes(1, cpu=4)
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 3, "resources": {"cpu": 1}}]
    cluster.create(pod_group("spark", roles=roles, timeout="2s"))
    cluster.start("driver", cpu=1, group="spark", role="driver")
    cluster.start("other", cpu=3)
    assert "3 places" in cluster.wait_event("PodGroup", "spark", "RoomReleased")["message"]
    assert cluster.phase("driver") == "Running" and not placeholders(cluster)
