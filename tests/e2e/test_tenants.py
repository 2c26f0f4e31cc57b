"""What a ServiceAccount with only `edit` in its own namespace can and cannot do."""

import pytest

from support.accounts import add_account, grant, write_kubeconfig
from support.cluster import GATE, condition, has_gate
from support.manifests import (
    daemon_set,
    job,
    pod,
    pod_group,
    pod_template,
    queue,
    reservation,
)
from support.placeholders import PLACEHOLDER, placeholders, wait_held
from support.rest import ApiError, Rest


@pytest.fixture
def tenant(cluster, tmp_path):
    """Its namespace has a queue of the same name with a max of 2 CPUs, on a node of 8."""
    cluster.add_nodes(1)
    cluster.create(queue(cluster.namespace, max={"cpu": "2"}))
    user = {"token": add_account(cluster, "tenant", "edit")}
    tenant = Rest(write_kubeconfig(cluster, tmp_path / "config", user), cluster.namespace)
    cluster.eventually(lambda: allowed(tenant, "pods", "create"))
    return tenant


def allowed(tenant, resource, verb, subresource=""):
    asked = {"resource": resource, "subresource": subresource, "verb": verb}
    review = {"spec": {"resourceAttributes": asked | {"namespace": tenant.namespace}}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return tenant.request("POST", path, review)["status"]["allowed"]


def refusal(action, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        action(*arguments, **options)
    return caught.value.message


def test_another_teams_queue_and_reservation_are_out_of_reach(cluster, tenant):
    theirs = cluster.new_namespace(labels={"team": "other"})
    selector = {"matchLabels": {"team": "other"}}
    cluster.create(queue(theirs, namespaceSelector=selector))
    cluster.create(queue("their-child", parent=theirs))
    cluster.create(reservation("launch", 1, cpu=1), theirs)
    cluster.wait_phase("launch", "Available", theirs, kind="Reservation")

    tenant.create(pod("by-label", cpu=1, queue=theirs))
    tenant.create(pod("by-child", cpu=1, queue="their-child"))
    tenant.create(pod_group("train", 1, queue=theirs))
    tenant.create(pod("by-group", cpu=1, group="train"))
    tenant.create(reservation("mine", 1, cpu=1, queue=theirs))
    tenant.create(pod("claimant", cpu=1, reservation="launch"))
    for name in ("by-label", "by-child", "by-group"):
        cluster.wait_reason(name, "QueueNotAllowed")
    cluster.wait_reason("mine", "QueueNotAllowed", kind="Reservation")
    cluster.wait_reason("claimant", "WaitingForReservation")
    assert placeholders(cluster) == []
    cluster.wait_used(theirs, 1)

    joined = {"metadata": {"labels": {"team": "other"}}}
    assert "forbidden" in refusal(tenant.patch, "Namespace", tenant.namespace, joined)
    assert "forbidden" in refusal(tenant.patch, "Queue", tenant.namespace, {"spec": {"max": None}})
    assert "forbidden" in refusal(tenant.create, pod("inside", reservation="launch"), theirs)


def test_the_gate_cannot_be_passed(cluster, tenant):
    (node,) = cluster.list("Node", labels="!sandbox.muster.dev/system")
    node = node["metadata"]["name"]
    marks = {"muster.dev/admitted-queue": "elsewhere", "muster.dev/daemon": "true"}
    created = tenant.create(pod("large", cpu=4, annotations=marks, schedulingGates=[]))
    assert has_gate(created)
    assert not marks.keys() & created["metadata"].get("annotations", {}).keys()

    assert GATE in refusal(tenant.patch, "Pod", "large", {"spec": {"schedulingGates": None}})
    assert "nodeName" in refusal(tenant.create, pod("bound", cpu=4, nodeName=node))
    binding = {"metadata": {"name": "large"}, "target": {"name": node}}
    path = f"{tenant.path('Pod', 'large')}/binding"
    assert "forbidden" in refusal(tenant.request, "POST", path, binding)

    # A controller with wider rights does not do it for the tenant either.
    tenant.create(job("bound", cpu=4, nodeName=node))
    assert "nodeName" in cluster.wait_event("Job", "bound", "FailedCreate")["message"]
    cluster.wait_reason("large", "ExceedsQuota")
    assert cluster.pod_names() == ["large"]


def test_relabelling_and_status_writes_do_not_shed_a_charge(cluster, tenant):
    tenant.create(pod_group("train", 1))
    tenant.create(reservation("launch", 1, cpu=4))
    tenant.create(pod("running", cpu=2))
    cluster.wait_running("running")

    for key in ("queue", "pod-group", "reservation", "placeholder"):
        patch = {"metadata": {"labels": {f"muster.dev/{key}": "other"}}}
        assert f"muster.dev/{key}" in refusal(tenant.patch, "Pod", "running", patch)
    patch = {"metadata": {"annotations": {"muster.dev/admitted-queue": "other"}}}
    assert "admitted-queue" in refusal(tenant.patch, "Pod", "running", patch)
    for kind, name, phase in (
        ("Pod", "running", "Succeeded"),
        ("PodGroup", "train", "Running"),
        ("Reservation", "launch", "Available"),
    ):
        patch = {"status": {"phase": phase}}
        assert "forbidden" in refusal(tenant.patch, kind, name, patch, subresource="status")
        assert tenant.patch(kind, name, patch).get("status", {}).get("phase") != phase

    tenant.create(pod("next", cpu=1))
    cluster.wait_reason("next", "WaitingForQuota")
    cluster.wait_used(tenant.namespace, 2)


def test_a_daemon_set_is_charged_and_waits_for_quota(cluster, tenant):
    cluster.add_nodes(1)
    tenant.create(daemon_set("agent", cpu=2))
    cluster.eventually(lambda: len(cluster.pod_names()) == 2 and len(cluster.gated()) == 1)
    (waiting,) = cluster.gated()
    cluster.wait_reason(waiting, "WaitingForQuota")
    cluster.wait_used(tenant.namespace, 2)
    assert cluster.gated() == {waiting}


def test_a_resize_is_charged_and_cannot_pass_a_max(cluster, tenant):
    # Whether `edit` includes it depends on the version of Kubernetes.
    rule = {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": [rule]}
    cluster.create(role | {"metadata": {"name": "resize"}})
    grant(cluster, "tenant", "resize", tenant.namespace)
    cluster.eventually(lambda: allowed(tenant, "pods", "patch", "resize"))
    cluster.create(queue("above", max={"cpu": "1750m"}))
    cluster.patch("Queue", tenant.namespace, {"spec": {"parent": "above"}})
    tenant.create(reservation("launch", 1, cpu="250m"))
    (place,) = wait_held(cluster, 1)
    tenant.create(pod("grows", cpu=1))
    cluster.wait_running("grows")
    cluster.wait_used("above", 1.25)

    def resize(name, cpu, subresource="resize"):
        path = "/spec/containers/0/resources/requests/cpu"
        patch = [{"op": "replace", "path": path, "value": cpu}]
        tenant.patch("Pod", name, patch, subresource=subresource)

    assert "Forbidden" in refusal(resize, "grows", "3", subresource="")
    if int(cluster.request("GET", "/version")["minor"]) < 33:
        return
    assert f"queue {tenant.namespace} uses 1250m of its max of 2" in refusal(resize, "grows", "3")
    assert "queue above uses 1250m of its max of 1750m" in refusal(resize, "grows", "1750m")
    assert "a placeholder has the size" in refusal(resize, place["metadata"]["name"], "1m")
    resize("grows", "1500m")
    cluster.wait_used(tenant.namespace, 1.75)
    tenant.create(pod("next", cpu="500m"))
    cluster.wait_reason("next", "WaitingForQuota")
    assert "cannot grow while it waits" in refusal(resize, "next", "1")
    resize("grows", "1")
    cluster.wait_running("next")


def test_a_placeholder_cannot_be_forged_or_cut_loose(cluster, tenant):
    tenant.create(reservation("launch", 1, cpu=2))
    (real,) = wait_held(cluster, 1)
    name, marks = real["metadata"]["name"], real["metadata"]["annotations"]

    assert PLACEHOLDER in refusal(tenant.create, pod("forged", labels={PLACEHOLDER: "true"}))
    twin = real["spec"]["priorityClassName"]
    assert twin in refusal(tenant.create, pod("forged", priorityClassName=twin))
    lookalike = pod("lookalike", cpu=2, annotations=marks)
    lookalike["metadata"]["ownerReferences"] = real["metadata"]["ownerReferences"]
    tenant.create(lookalike)
    cluster.wait_reason("lookalike", "WaitingForQuota")
    tenant.delete("Pod", "lookalike")

    # A tenant may change a pod's image, so a placeholder with no owner would be free compute.
    unlabelled = {"metadata": {"labels": {PLACEHOLDER: None}}}
    assert PLACEHOLDER in refusal(tenant.patch, "Pod", name, unlabelled)
    for_ever = {"metadata": {"annotations": {"muster.dev/kept-until": "2099-01-01T00:00:00Z"}}}
    assert "kept-until" in refusal(tenant.patch, "Pod", name, for_ever)
    tenant.patch("Pod", name, {"metadata": {"ownerReferences": None}})
    tenant.delete("Reservation", "launch")
    cluster.wait_gone("Pod", name)
    cluster.wait_used(tenant.namespace, 0)


def test_a_placeholder_runs_nothing_of_the_tenants(cluster, tenant):
    template = pod_template(
        cpu=1,
        labels={"app": "victim"},
        hostPID=True,
        serviceAccountName="tenant",
        volumes=[{"name": "host", "hostPath": {"path": "/"}}],
    )
    template["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    tenant.create(reservation("launch", template=template))
    (place,) = wait_held(cluster, 1)

    spec, (container,) = place["spec"], place["spec"]["containers"]
    assert "app" not in place["metadata"]["labels"]
    assert not {"hostPID", "volumes"} & spec.keys()
    assert spec["serviceAccountName"] == "default"
    assert "pause" in container["image"]
    assert "command" not in container
    assert "privileged" not in container["securityContext"]


def test_a_reservation_gets_no_priority_that_a_quota_denies(cluster, tenant):
    cluster.add_priority_class("urgent", 1000)
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}
    spec = {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}}
    header = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "no-urgent"}}
    cluster.create(header | {"spec": spec})
    cluster.eventually(lambda: cluster.get("ResourceQuota", "no-urgent")["status"]["hard"])
    assert "no-urgent" in refusal(tenant.create, pod("direct", priorityClassName="urgent"))

    tenant.create(reservation("launch", template=pod_template(cpu=1, priorityClassName="urgent")))
    cluster.eventually(
        lambda: "no-urgent" in condition(tenant.get("Reservation", "launch"), "Admitted")["message"]
    )
    assert placeholders(cluster) == []


def test_a_flood_and_broken_objects_do_not_delay_another_tenant(cluster, tenant):
    other = cluster.new_namespace()
    tenant.create(reservation("vast", 10_000, cpu=1, mode="Trickle"))
    tenant.create(reservation("classless", template=pod_template(priorityClassName="missing")))
    tenant.create(pod_group("empty", 10_000))
    tenant.create(pod("lost", group="empty", role="unknown", reservation="missing"))
    tenant.create(pod("huge", memory="7Ei"))
    tenant.create(job("flood", 200, cpu=1))
    cluster.eventually(lambda: len(cluster.pod_names("job-name=flood")) >= 100)

    cluster.create(pod("quiet", cpu=1), other)
    assert cluster.eventually(lambda: not cluster.is_gated("quiet", other), timeout=3)
