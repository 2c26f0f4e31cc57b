"""The webhook as the API server calls it, through the chart."""

import base64
import socket
import ssl

import pytest

from support.cluster import GATE, SYSTEM_NAMESPACE, has_gate
from support.manifests import job, pod, pod_group, pod_template, queue, reservation
from support.rest import ApiError

WEBHOOK = "muster-webhook"
SECRET = "muster-webhook-tls"
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
DAEMON = "muster.dev/daemon"
OTHER = {"name": "example.com/other"}
LIFT = {"spec": {"schedulingGates": None}}


def waiting(name="p", **template):
    """No node matches, so the operator leaves the gate on."""
    return pod(name, nodeSelector={"example.com/pool": "none"}, **template)


def tenant(cluster):
    """May do anything with pods in the test's namespace, so that only the webhook can refuse."""
    resources = "--resource=pods,pods/status"
    cluster.kubectl("create", "role", "pods", "--verb=get,create,update,patch", resources)
    cluster.kubectl("create", "rolebinding", "pods", "--role=pods", "--group=tenants")
    client = cluster.as_user("alice", ["tenants"])
    ask = ("auth", "can-i", "patch", "pods", "--as=alice", "--as-group=tenants")
    cluster.eventually(lambda: cluster.kubectl(*ask, check=False).returncode == 0)
    return client


def refusal(call, *arguments, **keywords):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **keywords)
    return caught.value


def test_a_new_pod_is_gated_only_in_a_managed_namespace(cluster):
    created = cluster.create(pod("p", schedulingGates=[OTHER]))
    assert created["spec"]["schedulingGates"] == [OTHER, {"name": GATE}]
    assert created["metadata"]["labels"]["stateAware"] == "false"
    untouched = cluster.create(pod("p"), cluster.new_namespace(managed=False))
    assert not has_gate(untouched) and "labels" not in untouched["metadata"]


def test_a_dry_run_shows_the_gate_and_stores_nothing(cluster):
    assert has_gate(cluster.create(pod("p"), dry_run=True))
    assert not cluster.exists("Pod", "p")


def test_bare_pods_with_a_generated_name_get_an_application_each(cluster):
    manifest = waiting() | {"metadata": {"generateName": "a" * 49 + "." + "b" * 100 + "-"}}
    first, second = (cluster.create(manifest)["metadata"]["labels"] for _ in range(2))
    assert first["applicationId"] != second["applicationId"]


def test_the_pods_of_a_job_share_an_application(cluster):
    cluster.create(job("train", 3))
    cluster.wait_pods("train", 3)
    [application] = {p["metadata"]["labels"]["applicationId"] for p in cluster.list("Pod")}
    assert application.startswith("train-")


def test_a_gate_cannot_be_added(cluster):
    cluster.create(waiting())
    added = [{"op": "add", "path": "/spec/schedulingGates/-", "value": OTHER}]
    assert "only deletion is allowed" in refusal(cluster.patch, "Pod", "p", added).message


def test_a_pod_cannot_have_both_a_node_and_gates(cluster):
    both = pod("p", nodeName="n1", schedulingGates=[OTHER])
    assert "cannot have both nodeName and scheduling gates" in refusal(cluster.create, both).message
    unmanaged = cluster.new_namespace(managed=False)
    assert "schedulingGates have been cleared" in refusal(cluster.create, both, unmanaged).message


def test_a_gated_pod_cannot_be_bound(cluster):
    cluster.create(waiting())
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "p"}}
    binding["target"] = {"kind": "Node", "name": "n1"}
    error = refusal(cluster.request, "POST", cluster.path("Pod", "p") + "/binding", binding)
    assert "non-empty .spec.schedulingGates" in error.message


def test_only_an_admin_lifts_the_gate_by_hand(cluster):
    alice = tenant(cluster)
    alice.create(waiting(schedulingGates=[OTHER]))
    alice.patch("Pod", "p", [{"op": "remove", "path": "/spec/schedulingGates/0"}])
    error = refusal(alice.patch, "Pod", "p", LIFT)
    assert error.status == 403 and "only Muster or the group muster:admins" in error.message
    assert not has_gate(
        cluster.as_user("bob", ["tenants", "muster:admins"]).patch("Pod", "p", LIFT)
    )


@pytest.mark.parametrize("subresource", ["", "status"])
def test_our_marks_cannot_be_changed_on_a_running_pod(cluster, subresource):
    cluster.add_nodes()
    cluster.create(pod("p", queue="held"))
    cluster.as_user("bob", ["system:masters", "muster:admins"]).patch("Pod", "p", LIFT)
    cluster.wait_running("p")
    alice = tenant(cluster)
    for place, key, value in (
        ("labels", "muster.dev/queue", None),
        ("labels", "applicationId", "another"),
        ("labels", "muster.dev/placeholder", "true"),
        ("annotations", "muster.dev/admitted-queue", "another"),
        ("annotations", DAEMON, "true"),
    ):
        change = {"metadata": {place: {key: value}}}
        error = refusal(alice.patch, "Pod", "p", change, subresource=subresource)
        assert f"metadata.{place}[{key}]: cannot be changed" in error.message


def test_a_new_pod_that_would_dodge_or_confuse_muster_is_refused(cluster):
    for template, words in (
        ({"nodeName": "n1"}, "nodeSelector kubernetes.io/hostname"),
        ({"labels": {"muster.dev/placeholder": "true"}}, "only Muster creates placeholders"),
        ({"annotations": {"muster.dev/duration": "2d"}}, "is not a duration"),
        ({"annotations": {"muster.dev/min-member": "2"}}, "add the label muster.dev/pod-group"),
    ):
        assert words in refusal(cluster.create, pod("p", **template)).message


def test_a_mirror_pod_passes_only_from_its_node(cluster):
    [node] = cluster.add_nodes()
    mirror = pod("static", nodeName=node, annotations={"kubernetes.io/config.mirror": "abc"})
    mirror["spec"]["automountServiceAccountToken"] = False
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "controller": True}
    mirror["metadata"]["ownerReferences"] = [
        owner | {"uid": cluster.get("Node", node)["metadata"]["uid"]}
    ]
    assert "spec.nodeName" in refusal(tenant(cluster).create, mirror).message
    kubelet = cluster.as_user(f"system:node:{node}", ["system:nodes", "tenants"])
    assert not has_gate(kubelet.create(mirror))


def test_only_the_daemonset_controllers_pods_are_marked_as_its(cluster):
    cluster.add_nodes()
    template = pod_template(labels={"app": "agent"}, queue="absent", restartPolicy="Always")
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    cluster.create(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}
    )
    [real] = cluster.eventually(lambda: cluster.list("Pod"))
    assert has_gate(real) and real["metadata"]["annotations"][DAEMON] == "true"

    copied = pod("copy", annotations={DAEMON: "true", "muster.dev/admitted-queue": "another"})
    copied["metadata"]["ownerReferences"] = real["metadata"]["ownerReferences"]
    created = cluster.create(copied, dry_run=True)
    assert has_gate(created) and set(created["metadata"]["annotations"]) == {"muster.dev/user"}


def test_warnings_reach_the_client(cluster):
    cluster.create(pod("p", labels={"muster.dev/qeue": "a"}), dry_run=True)
    assert any("mean the label muster.dev/queue?" in warning for warning in cluster.warnings)


def test_an_ordinary_pod_costs_one_call_in_its_whole_life(cluster):
    cluster.add_nodes()
    before = cluster.webhook_calls("muster.dev")
    cluster.create(pod("p", cpu=1, queue="absent"))
    cluster.patch("Pod", "p", {"metadata": {"labels": {"note": "routine"}}})
    # Sent as the operator, so that this test is about the webhook alone.
    operator = cluster.as_user(f"system:serviceaccount:{SYSTEM_NAMESPACE}:muster-operator")
    operator.patch("Pod", "p", LIFT)
    cluster.finish("p")
    cluster.delete("Pod", "p")
    cluster.wait_gone("Pod", "p")
    cluster.create(pod("p"), cluster.new_namespace(managed=False))
    assert cluster.webhook_calls("muster.dev") == before + 1


def test_a_cycle_of_parents_is_refused_straight_after_its_first_half(cluster):
    cluster.create(queue("cycle-a", parent="cycle-b"))
    assert any("'cycle-b' does not exist yet" in warning for warning in cluster.warnings)
    error = refusal(cluster.create, queue("cycle-b", parent="cycle-a"))
    assert "spec.parent: cycle-b -> cycle-a -> cycle-b is a cycle" in error.message


def test_what_the_schema_cannot_see_in_a_resource_is_refused(cluster):
    role = {"name": "worker", "minMember": 1, "tolerations": [{"key": 7}]}
    for manifest, field in (
        (queue("q", guaranteed={"memory": "1Gi"}, max={"memory": "1G"}), "spec.guaranteed[memory]"),
        (queue("q", max={"memory": "1gi"}), "spec.max[memory]"),
        (pod_group("g", roles=[role]), "spec.roles[0].tolerations[0].key"),
        (reservation("r", memory="1GB"), "containers[0].resources.requests[memory]"),
    ):
        assert field in refusal(cluster.create, manifest).message


def secret_data(cluster):
    return cluster.get("Secret", SECRET, SYSTEM_NAMESPACE)["data"]


def is_published(cluster):
    hooks = [hook for kind in CONFIGURATIONS for hook in cluster.get(kind, "muster")["webhooks"]]
    bundles = {hook["clientConfig"].get("caBundle") for hook in hooks}
    return bundles == {secret_data(cluster)["ca.crt"]}


def all_serve_the_secrets_certificate(cluster):
    data = {name: base64.b64decode(text).decode() for name, text in secret_data(cluster).items()}
    context = ssl.create_default_context(cadata=data["ca.crt"])
    served = set()
    for replica in cluster.system_pods(WEBHOOK):
        plain = socket.create_connection((replica["status"]["podIP"], 8443), timeout=10)
        with context.wrap_socket(plain, server_hostname=f"{WEBHOOK}.{SYSTEM_NAMESPACE}.svc") as tls:
            served.add(tls.getpeercert(binary_form=True))
    return served == {ssl.PEM_cert_to_DER_cert(data["tls.crt"])}


def gates_pods(cluster):
    try:
        return has_gate(cluster.create(pod("probe"), dry_run=True))
    except ApiError:
        return False


def test_the_ca_is_published_and_put_back_when_it_is_removed(cluster):
    assert is_published(cluster) and all_serve_the_secrets_certificate(cluster)
    for kind in CONFIGURATIONS:
        cluster.patch(
            kind, "muster", [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
        )
    cluster.eventually(lambda: is_published(cluster) and gates_pods(cluster))


def test_deleting_the_secret_rotates_the_certificate_and_fails_no_creation(cluster):
    old, replicas = secret_data(cluster), cluster.system_pods(WEBHOOK)
    cluster.delete("Secret", SECRET, SYSTEM_NAMESPACE)

    def rotated():
        cluster.create(pod("p"), dry_run=True)  # an ApiError ends the test
        is_new = secret_data(cluster)["tls.crt"] != old["tls.crt"]
        return is_new and all_serve_the_secrets_certificate(cluster)

    cluster.eventually(rotated, 60)
    assert is_published(cluster) and gates_pods(cluster)
    assert cluster.system_pods(WEBHOOK) == replicas


def test_replicas_that_start_together_agree_on_one_certificate(cluster):
    def scale(replicas):
        cluster.patch("Deployment", WEBHOOK, {"spec": {"replicas": replicas}}, SYSTEM_NAMESPACE)

    def ready():
        return cluster.get("Deployment", WEBHOOK, SYSTEM_NAMESPACE)["status"]["readyReplicas"]

    with cluster.stopped(WEBHOOK):
        cluster.delete("Secret", SECRET, SYSTEM_NAMESPACE)
        scale(3)
        cluster.eventually(lambda: ready() == 3, 60)
        assert is_published(cluster) and all_serve_the_secrets_certificate(cluster)
        agreed = secret_data(cluster)
        assert base64.b64decode(agreed["ca.crt"]).count(b"BEGIN CERTIFICATE") == 1
    cluster.eventually(lambda: gates_pods(cluster))
    assert secret_data(cluster) == agreed
