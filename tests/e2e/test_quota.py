"""Queues: who is charged, how much, and who goes first."""

import pytest

from support.cluster import GATE, condition
from support.injector import injecting
from support.manifests import GPU, container, pod, queue, runtime_class
from support.rest import ApiError

QUEUE = "muster.dev/queue"
OTHER = {"name": "example.com/other"}


@pytest.fixture(autouse=True)
def node(cluster):
    return cluster.add_nodes(1, cpu=16, gpu=8)[0]


def since_version(cluster, minor):
    """Whether the control plane has a feature that is on by default from 1.MINOR."""
    return int(cluster.request("GET", "/version")["minor"]) >= minor


@pytest.mark.parametrize("failed", [False, True], ids=["succeeded", "failed"])
def test_a_pod_waits_for_quota_until_another_ends(cluster, failed):
    cluster.create(queue("vision", max={"cpu": "2"}))
    cluster.start("first", cpu=2, queue="vision")
    cluster.create(pod("second", cpu=2, queue="vision"))
    cluster.settle()
    assert cluster.gated() == {"second"}

    cluster.finish("first", failed=failed)
    cluster.wait_running("second")


def test_only_selected_namespaces_may_use_a_queue(cluster):
    cluster.create(queue("vision", namespaceSelector={"matchLabels": {"team": "vision"}}))
    cluster.create(pod("p", queue="vision"))
    cluster.wait_reason("p", "QueueNotAllowed", saying=cluster.namespace)

    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {"team": "vision"}}})
    cluster.wait_running("p")


def test_pausing_a_parent_stops_new_pods_and_leaves_running_ones(cluster):
    cluster.create(queue("research"))
    cluster.create(queue("vision", parent="research"))
    cluster.start("old", queue="vision")
    cluster.patch("Queue", "research", {"spec": {"paused": True}})
    cluster.wait_observed("research")
    cluster.create(pod("new", queue="vision"))
    cluster.wait_reason("new", "QueuePaused", saying="research")
    assert cluster.phase("old") == "Running"

    cluster.patch("Queue", "research", {"spec": {"paused": False}})
    cluster.wait_running("new")


def test_pods_start_by_priority_and_then_in_order_of_arrival(cluster):
    cluster.add_priority_class("urgent", 100)
    cluster.create(queue("vision", max={"cpu": "1"}))
    running = "first"
    cluster.start(running, cpu=1, queue="vision")
    for name in ("c", "a", "b"):
        cluster.create(pod(name, cpu=1, queue="vision"))
    cluster.create(pod("urgent", cpu=1, queue="vision", priorityClassName="urgent"))
    cluster.settle()

    order = ["urgent", "c", "a", "b"]
    while order:
        cluster.finish(running)
        running = order.pop(0)
        cluster.wait_running(running)
        assert cluster.gated() == set(order)


def test_a_pod_without_a_queue_label_uses_its_namespaces_queue(cluster):
    def charged(name):
        cluster.start(name, cpu=1)
        return cluster.get("Pod", name)["metadata"]["annotations"]["muster.dev/admitted-queue"]

    assert charged("implicit") == cluster.namespace
    # A Queue of that name takes over what the implicit one was charged.
    cluster.create(queue(cluster.namespace, max={"cpu": "1"}))
    cluster.wait_used(cluster.namespace, 1)
    cluster.create(pod("named", cpu=1))
    cluster.wait_reason("named", "WaitingForQuota")

    cluster.create(queue("vision"))
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"annotations": {QUEUE: "vision"}}})
    cluster.wait_running("named")
    assert charged("annotated") == "vision"


def test_sidecars_init_containers_and_overhead_are_charged_as_the_scheduler_counts(cluster):
    cluster.create(runtime_class("heavy", {"cpu": "250m"}))
    cluster.create(queue("vision"))
    init = [container("sidecar", 1, restartPolicy="Always"), container("init", 4)]
    cluster.start("p", cpu=2, queue="vision", initContainers=init, runtimeClassName="heavy")
    cluster.wait_used("vision", "5250m")
    assert cluster.used("vision", "pods") == 1


def test_pod_level_requests_replace_the_containers_where_the_cluster_keeps_them(cluster):
    cluster.create(queue("vision"))
    manifest = pod("p", cpu=1, queue="vision", resources={"requests": {"cpu": "3"}})
    # Not strict: an API server without the feature drops the field.
    cluster.request("POST", cluster.path("Pod"), manifest)
    cluster.wait_used("vision", 3 if since_version(cluster, 34) else 1)
    assert cluster.used("vision", "pods") == 1


def test_the_charge_follows_a_resize(cluster):
    cluster.create(queue("vision", max={"cpu": "4"}))
    cluster.start("first", cpu=4, queue="vision")
    cluster.create(pod("second", cpu=3, queue="vision"))
    smaller = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "1"}]
    if since_version(cluster, 33):
        cluster.patch("Pod", "first", smaller, subresource="resize")
        cluster.wait_running("second")
    else:
        with pytest.raises(ApiError):
            cluster.patch("Pod", "first", smaller, subresource="resize")
    cluster.wait_used("vision", 4)
    assert cluster.phase("first") == "Running"


def test_quota_cannot_be_dodged_by_dropping_the_label_or_the_gate(cluster):
    cluster.create(queue("vision", max={"cpu": "2"}))
    cluster.start("running", cpu=2, queue="vision")
    cluster.create(pod("waiting", cpu=2, queue="vision"))

    with pytest.raises(ApiError, match=QUEUE):
        cluster.patch("Pod", "running", {"metadata": {"labels": {QUEUE: None}}})
    with pytest.raises(ApiError, match=GATE):
        cluster.patch("Pod", "waiting", {"spec": {"schedulingGates": None}})
    cluster.wait_used("vision", 2)
    assert cluster.is_gated("waiting")


def test_a_pod_is_not_charged_while_it_carries_another_gate(cluster):
    cluster.create(queue("vision", max={"cpu": "2"}))
    cluster.create(pod("held", cpu=2, queue="vision", schedulingGates=[OTHER]))
    cluster.start("behind", cpu=2, queue="vision")
    cluster.wait_reason("held", "OtherGates", saying=OTHER["name"])
    cluster.finish("behind")
    cluster.wait_used("vision", 0)
    assert cluster.get("Pod", "held")["spec"]["schedulingGates"] == [OTHER, {"name": GATE}]

    cluster.patch("Pod", "held", [{"op": "remove", "path": "/spec/schedulingGates/0"}])
    cluster.wait_running("held")
    cluster.wait_used("vision", 2)


def test_what_a_later_webhook_adds_is_charged(cluster):
    def inject(manifest):
        manifest["spec"]["containers"].append(container("proxy", "500m"))
        manifest["metadata"].setdefault("labels", {})[QUEUE] = "vision"

    cluster.create(queue("vision"))
    with injecting(cluster, inject):
        stored = cluster.create(pod("p", cpu=1))
    assert stored["spec"]["schedulingGates"] == [{"name": GATE}]
    cluster.wait_used("vision", "1500m")


def test_gates_are_lifted_when_a_namespace_stops_being_managed(cluster):
    cluster.create(queue("vision", max={"cpu": "0"}))
    cluster.create(pod("ours", cpu=1, queue="vision"))
    cluster.create(pod("shared", cpu=1, queue="vision", schedulingGates=[OTHER]))
    cluster.wait_reason("ours", "ExceedsQuota")

    unmanage = {"metadata": {"labels": {"muster.dev/managed": None}}}
    cluster.patch("Namespace", cluster.namespace, unmanage)
    cluster.wait_running("ours")
    cluster.eventually(lambda: not cluster.is_gated("shared"))
    assert cluster.get("Pod", "shared")["spec"]["schedulingGates"] == [OTHER]


def test_pods_that_ran_before_their_namespace_was_managed_are_charged(cluster):
    namespace = cluster.new_namespace(managed=False)
    cluster.create(queue(namespace))
    cluster.start("early", namespace, cpu=3)
    cluster.patch("Namespace", namespace, {"metadata": {"labels": {"muster.dev/managed": "true"}}})
    cluster.wait_used(namespace, 3)
    assert cluster.phase("early", namespace) == "Running"


def test_admission_goes_on_with_a_warning_when_guarantees_exceed_the_cluster(cluster, node):
    def warning():
        return condition(cluster.get("Queue", "vision"), "Overcommitted")

    for name in ("vision", "speech"):
        cluster.create(queue(name, guaranteed={GPU: "4"}))
    cluster.wait_used("vision", 0, GPU)
    assert warning().get("status") != "True"

    cluster.patch("Node", node, {"status": {"allocatable": {GPU: "7"}}}, subresource="status")
    cluster.eventually(lambda: warning()["status"] == "True")
    assert GPU in warning()["message"]
    assert cluster.start("p", gpu=4, queue="vision") == node


def test_a_restarted_operator_comes_back_with_the_same_charges(cluster):
    cluster.create(queue("vision", max={"cpu": "2"}))
    cluster.start("first", cpu=2, queue="vision")
    cluster.create(pod("second", cpu=2, queue="vision"))
    cluster.restart_operator()
    cluster.settle()
    assert cluster.gated() == {"second"}

    cluster.finish("first")
    cluster.wait_running("second")


def test_a_deleted_queues_work_counts_under_its_parent_even_after_a_restart(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("parent", max={"cpu": "2"}))
    for name in ("left", "right"):
        cluster.create(queue(name, parent="parent"))
    cluster.start("running", cpu=2, queue="left")
    cluster.create(pod("waiting", cpu=2, queue="right"))
    cluster.wait_reason("waiting", "WaitingForQuota")

    cluster.delete("Queue", "left")
    cluster.settle()
    assert cluster.gated() == {"waiting"}
    cluster.restart_operator()
    cluster.settle()
    assert cluster.gated() == {"waiting"}
    cluster.finish("running")
    cluster.wait_running("waiting")
