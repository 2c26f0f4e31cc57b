"""Guarantees are taken back through the Eviction API, with real controllers behind the victims."""

import time

import pytest

from muster.api.duration import format_time
from support.cluster import OPERATOR, condition
from support.manifests import GPU, job, pod, pod_group, pod_template, queue, reservation
from support.metrics import scrape, values
from support.rest import ApiError

WEB = {"app": "web"}
POOL = {"pool": "workers"}
SLOW = {"sandbox.muster.dev/stop-after": "1h"}
PROTECTED = {"muster.dev/preemptible": "false"}


@pytest.fixture(autouse=True)
def queues(cluster):
    cluster.create(queue("owner", guaranteed={"cpu": "4", GPU: 8}, preemption={"delay": "0s"}))
    cluster.create(queue("borrower"))


def borrow(cluster, name, cpu=1, **template):
    return cluster.start(name, cpu=cpu, queue="borrower", **template)


def deploy_web(cluster, replicas):
    template = pod_template(cpu=1, queue="borrower", labels=WEB, restartPolicy="Always")
    spec = {"replicas": replicas, "selector": {"matchLabels": WEB}, "template": template}
    header = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    cluster.create(header | {"spec": spec})
    cluster.wait_status("Deployment", "web", readyReplicas=replicas)
    return set(cluster.pod_names("app=web"))


def guard_web(cluster, keep, allowed):
    header = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    cluster.create(header | {"spec": {"minAvailable": keep, "selector": {"matchLabels": WEB}}})
    healthy = keep + allowed
    cluster.wait_status(
        "PodDisruptionBudget", "web", disruptionsAllowed=allowed, currentHealthy=healthy
    )


def preempted(cluster):
    """The message of each pod's Preempted Event, which outlives the pod."""
    events = cluster.list("Event", fields="reason=Preempted,involvedObject.kind=Pod")
    return {event["involvedObject"]["name"]: event["message"] for event in events}


def wait_preempted(cluster, count):
    cluster.eventually(lambda: len(preempted(cluster)) == count, what=f"{count} Preempted Events")
    return preempted(cluster)


def untouched(cluster):
    pods = cluster.list("Pod", fields="status.phase=Running")
    return {p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"]}


def wait_message(cluster, name, words):
    def has_words():
        message = cluster.get("Pod", name)["status"]["message"]
        assert words in message
        return message

    return cluster.eventually(has_words, what=f"pod {name} to say {words!r}")


def test_the_room_goes_to_the_asker_and_not_to_the_victims_replacement(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.patch("Queue", "owner", {"spec": {"preemption": {"delay": "5s"}}})
    cluster.wait_observed("owner")
    replicas = deploy_web(cluster, 2)
    cluster.create(pod("asker", cpu=1, queue="owner"))
    cluster.wait_reason("asker", "WaitingForNodes")
    assert untouched(cluster) == replicas

    cluster.wait_running("asker")
    ((victim, message),) = wait_preempted(cluster, 1).items()
    assert f"pod {cluster.namespace}/asker in queue owner" in message
    assert "guarantee of queue owner" in message
    told = cluster.wait_event("Pod", "asker", "Preempting")["message"]
    assert f"{cluster.namespace}/{victim} of queue borrower" in told
    (replacement,) = cluster.eventually(cluster.gated)
    cluster.wait_reason(replacement, "WaitingForNodes")
    assert untouched(cluster) == replicas - {victim} | {"asker"}


def test_a_spare_executor_goes_first_and_then_the_gangs_minimum_goes_whole(cluster):
    cluster.add_nodes(1, cpu=5)
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 3}]
    cluster.create(pod_group("etl", queue="borrower", roles=roles))
    cluster.create(pod("driver", cpu=1, group="etl", role="driver"))
    cluster.create(job("executor", 4, cpu=1, group="etl", role="executor"))
    executors = set(cluster.wait_pods("executor", 4))
    cluster.wait_running(executors)

    cluster.start("first", cpu=1, queue="owner")
    (spare,) = wait_preempted(cluster, 1)
    assert untouched(cluster) == executors - {spare} | {"driver", "first"}

    cluster.start("second", cpu=1, queue="owner")
    assert set(wait_preempted(cluster, 5)) == executors | {"driver"}
    assert "second" in cluster.wait_event("PodGroup", "etl", "Preempted")["message"]
    cluster.wait_phase("etl", "Pending", kind="PodGroup")
    cluster.wait_used("borrower", 0)
    assert untouched(cluster) == {"first", "second"}


def test_a_gang_evicts_only_once_all_of_it_would_start(cluster):
    cluster.add_nodes(3, cpu=1)
    cluster.add_priority_class("high", 100)
    borrow(cluster, "senior", priorityClassName="high")
    borrow(cluster, "one")
    borrow(cluster, "two")
    cluster.create(pod_group("train", 3, queue="owner"))
    cluster.create(job("train", 3, cpu=1, group="train"))
    members = cluster.wait_pods("train", 3)
    wait_message(cluster, members[0], "would not be enough")
    assert untouched(cluster) == {"senior", "one", "two"}

    cluster.finish("senior")
    cluster.wait_running(members)
    assert set(wait_preempted(cluster, 2)) == {"one", "two"}
    assert "of queue borrower" in cluster.wait_event("PodGroup", "train", "Preempting")["message"]


def test_a_disruption_budget_is_reported_or_other_victims_are_picked(cluster):
    cluster.add_nodes(1, cpu=4)
    replicas = deploy_web(cluster, 3)
    borrow(cluster, "unguarded", annotations=PROTECTED)
    guard_web(cluster, keep=2, allowed=1)

    cluster.create(pod("large", cpu=3, queue="owner"))
    wait_message(cluster, "large", f"PodDisruptionBudget {cluster.namespace}/web")
    assert untouched(cluster) == replicas | {"unguarded"}

    cluster.start("smaller", cpu=2, queue="owner")
    assert "unguarded" in wait_preempted(cluster, 2)
    assert len(untouched(cluster) & replicas) == 2


@pytest.fixture
def refuse_eviction(cluster):
    """Have the API server refuse to evict a pod, for a reason that Muster cannot foresee."""
    group, metadata = "admissionregistration.k8s.io/v1", {"name": cluster.namespace}
    kinds = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}

    def refuse(name):
        policy = {
            "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/eviction"]}]},
            "validations": [{"expression": f"request.name != '{name}'", "message": "not today"}],
        }
        binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
        for kind, spec in zip(kinds, (policy, binding), strict=True):
            cluster.create({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec})
        cluster.eventually(lambda: is_refused(name), what="the policy to take effect")

    def is_refused(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            cluster.request("POST", f"{cluster.path('Pod', name)}/eviction", eviction, dryRun="All")
        except ApiError as error:
            return "not today" in error.message
        return False

    yield refuse
    for kind in kinds:
        cluster.delete(kind, cluster.namespace)


def test_a_refusal_midway_stops_further_evictions_and_is_reported(cluster, refuse_eviction):
    cluster.add_nodes(1, cpu=3)
    borrow(cluster, "last", annotations=PROTECTED)
    borrow(cluster, "refused")
    borrow(cluster, "newest")
    refuse_eviction("refused")

    cluster.create(pod("asker", cpu=3, queue="owner"))
    assert "not today" in cluster.wait_event("Pod", "asker", "PreemptionStopped")["message"]
    cluster.wait_event("Pod", "refused", "EvictionRefused")
    wait_message(cluster, "asker", "Nothing is evicted")
    assert untouched(cluster) == {"refused", "last"}


def test_a_job_that_ignores_disruptions_survives_with_a_backoff_limit_of_zero(cluster):
    cluster.add_nodes(1, cpu=1)
    fragile = job("fragile", cpu=1, queue="borrower")
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    fragile["spec"] |= {"backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}}
    cluster.create(fragile)
    cluster.wait_running(cluster.wait_pods("fragile", 1))

    cluster.start("asker", cpu=1, queue="owner")
    cluster.finish("asker")
    # The Job controller backs off for ten seconds even after a failure that it ignores.
    (replacement,) = cluster.eventually(lambda: untouched(cluster))
    cluster.finish(replacement)
    assert cluster.wait_status("Job", "fragile", succeeded=1).get("failed", 0) == 0


def test_priority_takes_from_its_own_queue_unless_its_class_never_preempts(cluster):
    cluster.add_nodes(1)
    own = {"policy": "ReclaimAndPriority", "delay": "0s"}
    cluster.create(queue("team", max={"cpu": "1"}, preemption=own))
    cluster.add_priority_class("polite", 100, preemptionPolicy="Never")
    cluster.add_priority_class("urgent", 100)
    cluster.start("low", cpu=1, queue="team")
    cluster.create(pod("polite", cpu=1, queue="team", priorityClassName="polite"))
    cluster.wait_reason("polite", "WaitingForQuota")
    assert untouched(cluster) == {"low"}

    cluster.start("urgent", cpu=1, queue="team", priorityClassName="urgent")
    assert "higher priority in the same queue" in wait_preempted(cluster, 1)["low"]


def test_the_freed_room_is_the_askers_against_an_unmanaged_pod_and_across_a_restart(cluster):
    cluster.add_nodes(1, cpu=2)
    for name in ("one", "two"):
        borrow(cluster, name, annotations=SLOW, terminationGracePeriodSeconds=3600)
    outside = cluster.new_namespace(managed=False)
    cluster.create(pod("outsider", cpu=1), outside)
    cluster.wait_unschedulable("outsider", outside)
    cluster.create(pod("older", cpu=1, queue="borrower"))
    cluster.create(pod("asker", cpu=2, queue="owner"))
    wait_preempted(cluster, 2)
    disruption = condition(cluster.get("Pod", "one"), "DisruptionTarget")
    assert disruption["reason"] == "EvictionByEvictionAPI"

    with cluster.operator_stopped():
        cluster.delete("Pod", "one", grace=0)
    cluster.settle()
    assert cluster.gated() == {"older", "asker"}
    cluster.delete("Pod", "two", grace=0)
    cluster.wait_running("asker")
    assert (cluster.gated(), cluster.node_of("outsider", outside)) == ({"older"}, None)


def test_a_victim_with_a_dead_kubelet_is_given_up_on_and_its_room_stays_taken(cluster):
    cluster.add_nodes(2, cpu=1, labels=POOL)
    healthy = borrow(cluster, "second", annotations=PROTECTED)
    slow = {"sandbox.muster.dev/stop-after": "1h"}
    dead = borrow(cluster, "stuck", terminationGracePeriodSeconds=6, annotations=slow)
    # It tolerates the dead node's taints, so only the victim's staying makes it move on.
    anywhere = {"nodeSelector": POOL, "tolerations": [{"operator": "Exists"}]}
    cluster.create(pod("asker", cpu=1, queue="owner", **anywhere))
    cluster.eventually(lambda: cluster.get("Pod", "stuck")["metadata"].get("deletionTimestamp"))
    cluster.patch(
        "Node", dead, {"metadata": {"annotations": {"sandbox.muster.dev/kubelet": "dead"}}}
    )
    assert set(wait_preempted(cluster, 1)) == {"stuck"}
    wait_message(cluster, "asker", "leaving to make room")
    assert untouched(cluster) == {"second"}

    cluster.wait_running("asker", timeout=60)
    assert cluster.node_of("asker") == healthy
    assert cluster.exists("Pod", "stuck")
    cluster.wait_used("borrower", 1)


def test_no_shield_holds_a_guarantee_past_its_deadline(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.add_priority_class("high", 100)
    (guarded,) = deploy_web(cluster, 1)
    guard_web(cluster, keep=1, allowed=0)
    borrow(cluster, "senior", priorityClassName="high")
    borrow(cluster, "slow", annotations=SLOW, terminationGracePeriodSeconds=86400)
    cluster.create(reservation("room", 1, cpu=1, queue="borrower"))
    cluster.start("member", cpu=1, reservation="room")
    cluster.create(pod("asker", cpu=4, queue="owner"))
    message = wait_message(cluster, "asker", "within the guarantee of queue owner")
    for words in ("queue borrower", "priority", "Reservation", "PodDisruptionBudget", "grace"):
        assert words in message

    def waited():
        text = scrape(cluster, OPERATOR)
        return sum(values(text, "muster_queue_guaranteed_wait_seconds", queue="owner"))

    cluster.eventually(lambda: waited() > 1, what="the wait to be exported")
    assert untouched(cluster) == {guarded, "senior", "slow", "member"}

    cluster.patch("Queue", "owner", {"spec": {"preemption": {"deadline": "2s"}}})
    cluster.wait_running("asker")
    assert untouched(cluster) == {"asker"}
    cluster.eventually(lambda: waited() == 0, what="the wait to end")


def test_borrowed_places_that_nobody_has_claimed_are_reclaimed_with_no_deadline(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.create(reservation("idle", 4, cpu=1, queue="borrower", ttl="8760h"))
    cluster.wait_status("Reservation", "idle", phase="Available")
    cluster.start("asker", cpu=3, queue="owner")
    assert "asker" in cluster.wait_event("Reservation", "idle", "Preempted")["message"]
    cluster.wait_status("Reservation", "idle", reserved=1)

    cluster.finish("asker")
    cluster.wait_status("Reservation", "idle", phase="Available", reserved=4)


def test_a_booking_with_no_guarantee_evicts_no_guaranteed_work(cluster):
    cluster.add_nodes(2, cpu=2)
    start = time.time() + 6
    cluster.create(reservation("all", 2, cpu=2, queue="borrower", startTime=format_time(start)))
    cluster.wait_status("Reservation", "all", estimatedStart=format_time(start))
    for name in ("one", "two"):
        cluster.start(name, cpu=2, queue="owner", terminationGracePeriodSeconds=1)
    cluster.eventually(lambda: time.time() > start + 1, what="the booking to fall due")
    cluster.settle()
    assert untouched(cluster) == {"one", "two"}
    assert cluster.used("borrower") == 0
