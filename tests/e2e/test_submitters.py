"""Users and control as ordinary tenants meet them, with the real kubectl and controllers."""

import json

import pytest

from muster.api import names
from support.helm import CHART
from support.manifests import pod, pod_group, pod_template, queue, reservation
from support.rest import ApiError
from support.workloads import KINDS, template_of, workload

USER, FROM = names.USER_ANNOTATION, names.USER_FROM_ANNOTATION
QUEUE, MOVED, HOLD = names.QUEUE_LABEL, names.MOVED_TO_ANNOTATION, names.HOLD_ANNOTATION
FORGED = {USER: "carol", FROM: "driver/1"}
NOWHERE = {"nodeSelector": {"example.com/pool": "none"}}
TRAINING = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "trainings.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Training", "plural": "trainings"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@pytest.fixture
def alice(cluster):
    """She, bob and the namespace's default account have the role `edit`."""
    subjects = "--user=alice", "--user=bob", f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "rolebinding", "tenants", "--clusterrole=edit", *subjects)
    wait_allowed(cluster, "alice", "reservations.muster.dev")
    return cluster.as_user("alice")


def wait_allowed(cluster, user, resource):
    ask = ("auth", "can-i", "create", resource, f"--as={user}")
    cluster.eventually(lambda: cluster.kubectl(*ask, check=False).returncode == 0)


def send(cluster, user, manifests, *command, check=True):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    return cluster.kubectl(*command, "-f", "-", f"--as={user}", stdin=text, check=check)


def marks(manifest):
    found = manifest["metadata"].get("annotations", {})
    return {key: found[key] for key in (USER, FROM) if key in found}


def pods_of(cluster, name):
    return cluster.eventually(
        lambda: [cluster.get("Pod", one) for one in cluster.pod_names(f"app={name}")]
    )


def refusal(call, *arguments, **keywords):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **keywords)
    return caught.value.message


def test_the_pods_of_every_kind_are_their_creators_whatever_it_states(cluster, alice):
    cluster.add_nodes()
    stated = FORGED | {names.INHERITED_ANNOTATION: json.dumps({"annotations": FORGED})}
    kinds = (*KINDS, "DaemonSet", "ReplicaSet", "ReplicationController")
    made = {kind: workload(kind, name=kind.lower(), annotations=stated) for kind in kinds}
    made["ReplicationController"]["apiVersion"] = "v1"
    del made["ReplicationController"]["spec"]["selector"]
    made["CronJob"]["spec"]["schedule"] = "* * * * *"
    for manifest in made.values():
        alice.create(manifest)
    # A run that it has missed starts at once.
    missed = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}
    cluster.patch("CronJob", "cronjob", missed, subresource="status")
    for kind in kinds:
        assert marks(pods_of(cluster, kind.lower())[0]) == {USER: "alice"}, kind
    assert len(cluster.list("ReplicaSet")) == 2
    cluster.delete("ReplicationController", "replicationcontroller")


@pytest.mark.parametrize("side", [(), ("--server-side",)], ids=["client", "server"])
def test_no_way_of_updating_changes_the_user_or_rolls_out(cluster, alice, side):
    kinds = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "ReplicaSet")
    plain, forged = (
        [workload(kind, name=kind.lower(), annotations=stated) for kind in kinds]
        for stated in ({}, {USER: "bob"})
    )
    send(cluster, "alice", plain, "apply", *side)

    def stored():
        found = [cluster.get(kind, kind.lower()) for kind in kinds]
        # A Deployment counts a change of kubectl's own annotation as a generation.
        return [
            (one["spec"], one["kind"] == "Deployment" or one["metadata"]["generation"])
            for one in found
        ]

    before = stored()
    diff = send(cluster, "bob", plain, "diff", *side, check=False)
    assert (diff.returncode, diff.stdout) == (0, ""), diff.stderr
    for command in (("apply",), ("apply", "--server-side", "--force-conflicts"), ("replace",)):
        for manifests in (forged, plain):
            send(cluster, "bob", manifests, *command)
            assert stored() == before, command

    cluster.kubectl("set", "image", "deployment/deployment", "*=busybox:2", "--as=bob")
    cluster.eventually(lambda: len(cluster.list("ReplicaSet")) == 3)
    cluster.kubectl("rollout", "undo", "deployment/deployment", "--as=bob")
    assert stored() == before
    change = {"spec": {"template": {"metadata": {"annotations": {USER: "bob"}}}}}
    for one in cluster.list("ReplicaSet"):
        patched = cluster.as_user("bob").patch("ReplicaSet", one["metadata"]["name"], change)
        assert marks(template_of(patched)) == {USER: "alice"}


def test_an_older_workload_has_no_user_and_cannot_be_given_one(cluster):
    cluster.namespace = cluster.new_namespace(managed=False)
    cluster.create(workload("Deployment", 0))
    cluster.kubectl("label", "namespace", cluster.namespace, f"{names.MANAGED_LABEL}=true")
    cluster.eventually(lambda: marks(cluster.create(pod("p"), dry_run=True)))
    change = {"spec": {"replicas": 1, "template": {"metadata": {"annotations": {USER: "bob"}}}}}
    assert marks(template_of(cluster.patch("Deployment", "work", change))) == {}
    assert marks(pods_of(cluster, "work")[0]) == {}


def test_a_pods_and_a_reservations_user_cannot_be_forged_or_changed(cluster, alice):
    assert marks(alice.create(pod("p", annotations=FORGED, **NOWHERE))) == {USER: "alice"}
    held = reservation("r", 0)
    held["metadata"]["annotations"] = {USER: "carol"}
    assert marks(alice.create(held)) == {USER: "alice"}
    alice.create(workload("Job", **NOWHERE))
    [member] = cluster.wait_pods("work", 1)
    for value in ("carol", None):
        change = {"metadata": {"annotations": {USER: value}}}
        for kind, name in (("Pod", "p"), ("Reservation", "r")):
            assert marks(alice.patch(kind, name, change)) == {USER: "alice"}
        assert "cannot be changed" in refusal(alice.patch, "Pod", member, change)
    link = {"metadata": {"annotations": {FROM: "driver/1"}}}
    assert "leave it unset" in refusal(alice.patch, "Pod", "p", link)


def test_a_pod_is_linked_only_to_the_owner_whose_token_made_it(cluster, alice):
    uids = {name: alice.create(pod(name, **NOWHERE))["metadata"]["uid"] for name in ("a", "b")}
    bound = "--bound-object-kind=Pod", "--bound-object-name=a"
    token = cluster.kubectl("create", "token", "default", *bound).stdout.strip()
    account = {USER: f"system:serviceaccount:{cluster.namespace}:default"}
    for name, expected in (("a", account | {FROM: f"a/{uids['a']}"}), ("b", account)):
        executor = pod("executor", annotations={FROM: f"{name}/{uids[name]}"})
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uids[name]}
        executor["metadata"]["ownerReferences"] = [owner]
        options = f"--token={token}", "--dry-run=server", "--output=json"
        made = cluster.kubectl("create", "-f", "-", *options, stdin=json.dumps(executor))
        assert marks(json.loads(made.stdout)) == expected
        assert marks(alice.create(executor, dry_run=True)) == {USER: "alice"}


@pytest.fixture
def trainings(cluster):
    """A custom kind is covered, and bob stands for its operator."""

    def upgrade(accounts, kinds):
        values = {"trustedSubmitters": accounts, "customWorkloads": kinds}
        options = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
        cluster.helm("upgrade", "muster", str(CHART), "--reuse-values", *options)
        cluster.wait_rolled_out()

    cluster.create(TRAINING)
    upgrade(["bob"], [{"group": "example.com", "resource": "trainings"}])
    yield
    cluster.delete("CustomResourceDefinition", TRAINING["metadata"]["name"])
    upgrade([], [])


def test_a_custom_kinds_creator_reaches_the_pods_of_its_trusted_operator(cluster, alice, trainings):
    cluster.kubectl("create", "role", "trainings", "--verb=*", "--resource=trainings.example.com")
    cluster.kubectl("create", "rolebinding", "t", "--role=trainings", "--user=alice", "--user=bob")
    wait_allowed(cluster, "alice", "trainings.example.com")
    spec = {"head": pod_template(), "workers": [{"template": pod_template(annotations=FORGED)}]}
    manifest = {"apiVersion": "example.com/v1", "kind": "Training", "metadata": {"name": "t"}}
    manifest["spec"] = spec
    send(cluster, "alice", [manifest], "apply", "--server-side")
    stored = cluster.get("Training", "t")
    for command in (("apply", "--server-side", "--force-conflicts"), ("apply",)):
        send(cluster, "bob", [manifest], *command)
        again = cluster.get("Training", "t")
        assert (again["spec"], again["metadata"]["generation"]) == (stored["spec"], 1)
    for template in (stored["spec"]["head"], stored["spec"]["workers"][0]["template"]):
        made = pod("p") | {"metadata": template["metadata"] | {"name": "p"}}
        assert marks(cluster.as_user("bob").create(made, dry_run=True)) == {USER: "alice"}


def test_a_hold_is_checked_and_replaces_no_pod(cluster, alice):
    alice.create(pod("p", **NOWHERE))
    kinds = ("Job", "Deployment", "StatefulSet", "ReplicaSet")
    templates = {k: template_of(alice.create(workload(k, name=k.lower()))) for k in kinds}
    for kind, name in (("Pod", "p"), *((kind, kind.lower()) for kind in kinds)):
        told = cluster.kubectl("annotate", kind, name, f"{HOLD}=true", "--as=alice").stderr
        assert told == ""
        assert kind == "Pod" or template_of(cluster.get(kind, name)) == templates[kind]
        for key, value in ((HOLD, "yes"), (names.PRIORITY_ANNOTATION, "2147483648")):
            change = {"metadata": {"annotations": {key: value}}}
            assert key in refusal(alice.patch, kind, name, change)


def test_waiting_work_moves_only_to_a_queue_that_it_may_use(cluster, alice):
    cluster.create(queue("open", paused=True))
    cluster.create(queue("closed", namespaceSelector={"matchLabels": {"team": "other"}}))
    cluster.create(queue("below", parent="closed"))
    for manifest in (pod("work", **NOWHERE), workload("Job", **NOWHERE), pod_group("work", 2)):
        kind = alice.create(manifest)["kind"]

        def move(target, kind=kind):
            label = {"metadata": {"labels": {QUEUE: target}}}
            change = {"spec": {"queue": target}} if kind == "PodGroup" else label
            return alice.patch(kind, "work", change)

        assert "does not exist" in refusal(move, "absent")
        assert "queue closed (above queue below) does not select" in refusal(move, "below")
        move("open")
    forged = alice.patch("Job", "work", {"metadata": {"annotations": {MOVED: "closed"}}})
    assert forged["metadata"]["annotations"][MOVED] == "open"
    back = alice.patch("Job", "work", {"metadata": {"labels": {QUEUE: None}}})
    assert MOVED not in back["metadata"].get("annotations", {})
