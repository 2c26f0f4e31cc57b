"""The installed chart: whom it lets do what, and which requests reach the webhook."""

import json
import re
from collections.abc import Callable, Iterator

import pytest

from muster.api import names
from support import manifests
from support.cluster import SYSTEM_NAMESPACE, Cluster
from support.helm import render
from support.manifests import Manifest
from support.rest import ApiError, Rest

MUTATING, VALIDATING = "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
GATED = [{"name": names.GATE}]
TRIPS = {"test.muster.dev/tripwire": "true"}


def test_notes_say_what_to_set_for_an_autoscaler(cluster: Cluster) -> None:
    assert "queueDefaults.whenFull=ScaleUp" in cluster.helm("get", "notes", "muster").stdout


def test_pods_meet_the_restricted_standard(cluster: Cluster) -> None:
    enforce = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = cluster.new_namespace(managed=False, labels=enforce)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        cluster.create(manifests.pod("lax"), namespace, dry_run=True)
    rendered = render()
    for name in ("muster-operator", "muster-webhook"):
        spec = rendered["Deployment", name]["spec"]["template"]["spec"]
        pod = manifests.pod(name) | {"spec": spec | {"serviceAccountName": "default"}}
        [accepted] = cluster.create(pod, namespace, dry_run=True)["spec"]["containers"]
        assert accepted["securityContext"]["readOnlyRootFilesystem"]


def may(rest: Rest, user: str, action: str, namespace: str = "") -> bool:
    """An action is "verb resource[.group][/subresource] [name]"."""
    verb, target, *name = action.split()
    qualified, _, subresource = target.partition("/")
    resource, _, group = qualified.partition(".")
    attributes = {
        "verb": verb,
        "group": group,
        "resource": resource,
        "subresource": subresource,
        "name": "".join(name),
        "namespace": namespace,
    }
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return rest.request("POST", path, review)["status"]["allowed"]


@pytest.mark.parametrize("role", ["view", "edit", "admin"])
def test_aggregated_role(cluster: Cluster, role: str) -> None:
    user = f"tenant-{role}"
    # Bound across the cluster, so that only the role itself keeps Queues out of reach.
    cluster.kubectl("create", "clusterrolebinding", user, f"--clusterrole={role}", f"--user={user}")
    kinds = ["queues.muster.dev", "podgroups.muster.dev", "reservations.muster.dev"]
    verbs = ["create", "update", "patch", "delete"]
    reads = {f"{verb} {kind}" for verb in ("get", "list", "watch") for kind in kinds}
    writes = {f"{verb} {kind}" for verb in verbs for kind in kinds[1:]}
    writes |= {f"{verb} reservations.muster.dev/scale" for verb in ("update", "patch")}
    never = {f"{verb} queues.muster.dev" for verb in verbs}
    never |= {f"{verb} {kind}/status" for verb in ("update", "patch") for kind in kinds}

    cluster.eventually(lambda: may(cluster, user, "list queues.muster.dev"))
    allowed = {action for action in reads | writes | never if may(cluster, user, action)}
    assert allowed == (reads if role == "view" else reads | writes)


CONFIGURATIONS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"


@pytest.mark.parametrize(
    ("account", "action", "namespace", "allowed"),
    [
        ("operator", "patch pods/status", "default", True),
        ("operator", "create pods/eviction", "default", True),
        ("operator", "update leases.coordination.k8s.io muster-operator", SYSTEM_NAMESPACE, True),
        ("operator", "update leases.coordination.k8s.io other", SYSTEM_NAMESPACE, False),
        ("operator", "get secrets muster-webhook-tls", SYSTEM_NAMESPACE, False),
        ("operator", "update configmaps", SYSTEM_NAMESPACE, True),
        ("operator", "list configmaps", "default", False),
        ("operator", "create pods/binding", "default", False),
        ("operator", "patch nodes", "", False),
        ("operator", "patch queues.muster.dev", "", False),
        ("webhook", "watch secrets muster-webhook-tls", SYSTEM_NAMESPACE, True),
        ("webhook", "get secrets other", SYSTEM_NAMESPACE, False),
        ("webhook", "create secrets", "default", False),
        ("webhook", f"patch {CONFIGURATIONS} muster", "", True),
        ("webhook", f"patch {CONFIGURATIONS} other", "", False),
        ("webhook", "get pods", "default", False),
    ],
)
def test_least_privilege(
    admin: Rest, account: str, action: str, namespace: str, allowed: bool
) -> None:
    user = f"system:serviceaccount:{SYSTEM_NAMESPACE}:muster-{account}"
    assert may(admin, user, action, namespace) == allowed


class Tripwire:
    """A second copy of a webhook configuration, for a release that has no Service.

    A request that it matches fails with the webhook's name, which shows exactly what the API
    server would send. It sees only objects labelled with TRIPS.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.release_namespace = cluster.new_namespace()
        self.unlabelled = cluster.new_namespace(managed=False)
        account = f"system:serviceaccount:{self.release_namespace}:muster-operator"
        self.operator = cluster.as_user(account, ["system:masters"])

    def set(self, kind: str, *settings: str) -> None:
        rendered = render(*settings, namespace=self.release_namespace)
        webhooks = rendered[kind, "muster"]["webhooks"]
        for webhook in webhooks:
            webhook.setdefault("objectSelector", {})["matchLabels"] = TRIPS
        self.cluster.create(rendered[kind, "muster"] | {"metadata": {"name": "tripwire"}})
        self.cluster.eventually(self._is_set)

    def remove(self) -> None:
        for kind in (MUTATING, VALIDATING):
            self.cluster.delete(kind, "tripwire")
        self.cluster.eventually(lambda: not self._is_set())

    def _is_set(self) -> bool:
        # In a managed namespace the real webhook gates the pod, which then passes validation.
        namespaces = self.cluster.namespace, self.unlabelled
        return any(self.on_create(namespace, marked()) for namespace in namespaces)

    def on_create(self, namespace: str, manifest: Manifest, sender: Rest | None = None) -> bool:
        rest = sender or self.cluster
        return self.trips(lambda: rest.create(manifest, namespace, dry_run=True))

    def on_patch(self, path: str, patch: Manifest, sender: Rest | None = None) -> bool:
        rest, style = sender or self.cluster, "application/merge-patch+json"
        return self.trips(lambda: rest.request("PATCH", path, patch, style, dryRun="All"))

    def trips(self, request: Callable[[], object]) -> bool:
        try:
            request()
        except ApiError as error:
            if not re.search(f"failed calling webhook .*{self.release_namespace}", error.message):
                raise
            return True
        return False


def marked(labels: Manifest | None = None, **template: object) -> Manifest:
    return manifests.pod("p", labels=TRIPS | (labels or {}), **template)


@pytest.fixture
def tripwire(cluster: Cluster) -> Iterator[Tripwire]:
    tripwire = Tripwire(cluster)
    yield tripwire
    tripwire.remove()


@pytest.mark.parametrize("manage_all", [False, True])
def test_which_namespaces_reach_the_webhook(
    cluster: Cluster, tripwire: Tripwire, manage_all: bool
) -> None:
    excluded = cluster.new_namespace()
    settings = f"manageAllNamespaces={json.dumps(manage_all)}", f"excludedNamespaces={{{excluded}}}"
    tripwire.set(MUTATING, *settings)
    cluster.kubectl("label", "namespace/kube-system", f"{names.MANAGED_LABEL}=true")
    try:
        assert tripwire.on_create(cluster.namespace, marked())
        assert tripwire.on_create(tripwire.unlabelled, marked()) == manage_all
        # All three carry the label that opts in.
        for namespace in ("kube-system", tripwire.release_namespace, excluded):
            assert not tripwire.on_create(namespace, marked()), namespace
    finally:
        cluster.kubectl("label", "namespace/kube-system", f"{names.MANAGED_LABEL}-")

    rendered = render(*settings)
    mutator, *others = rendered[MUTATING, "muster"]["webhooks"]
    for other in (*others, *rendered[VALIDATING, "muster"]["webhooks"]):
        assert other["namespaceSelector"] == mutator["namespaceSelector"]


@pytest.mark.parametrize("kind", [MUTATING, VALIDATING])
def test_placeholders_never_need_the_webhook(
    cluster: Cluster, tripwire: Tripwire, kind: str
) -> None:
    tripwire.set(kind, "manageAllNamespaces=true")
    placeholder = marked({names.PLACEHOLDER_LABEL: "true"})

    assert not tripwire.on_create(tripwire.unlabelled, placeholder, tripwire.operator)
    # From anyone else it goes straight to the validator, which refuses it.
    assert tripwire.on_create(tripwire.unlabelled, placeholder) == (kind == VALIDATING)


def test_a_nodes_mirror_pod_is_not_validated(cluster: Cluster, tripwire: Tripwire) -> None:
    tripwire.set(VALIDATING, "manageAllNamespaces=true")
    [node] = cluster.add_nodes()
    mirror = marked(annotations={"kubernetes.io/config.mirror": "x"}, nodeName=node)
    uid = cluster.get("Node", node)["metadata"]["uid"]
    mirror["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": True}
    ]
    kubelet = cluster.as_user(f"system:node:{node}", ["system:nodes", "system:masters"])
    namesake = cluster.as_user(f"system:node:{node}", ["system:masters"])

    assert not tripwire.on_create(tripwire.unlabelled, mirror, kubelet)
    assert tripwire.on_create(tripwire.unlabelled, mirror, namesake)
    assert tripwire.on_create(tripwire.unlabelled, mirror)


def test_only_suspicious_new_pods_are_validated(cluster: Cluster, tripwire: Tripwire) -> None:
    tripwire.set(VALIDATING, "manageAllNamespaces=true")
    twin = f"{names.PLACEHOLDER_CLASS_PREFIX}test"
    for name in (twin, "ordinary"):
        cluster.kubectl("create", "priorityclass", name, "--value=1")
    other = [{"name": "example.com/other"}]
    ordinary = {
        "gated": marked(schedulingGates=GATED),
        "two gates": marked(schedulingGates=other + GATED),
        "queue label": marked(schedulingGates=GATED, queue="vision", annotations={"a": "b"}),
        "priority": marked(schedulingGates=GATED, priorityClassName="ordinary"),
    }
    suspicious = {
        "no gate": marked(),
        "another's gate": marked(schedulingGates=other),
        "nodeName": marked(nodeName="node"),
        "placeholder label": marked({names.PLACEHOLDER_LABEL: ""}, schedulingGates=GATED),
        "placeholder class": marked(schedulingGates=GATED, priorityClassName=twin),
    } | {
        key: marked(schedulingGates=GATED, annotations={key: "x"})
        for key in names.OPERATOR_ANNOTATIONS
    }
    cases = ordinary | suspicious
    sent = {case for case, pod in cases.items() if tripwire.on_create(tripwire.unlabelled, pod)}
    assert sent == set(suspicious)


def test_only_updates_of_our_marks_are_validated(cluster: Cluster, tripwire: Tripwire) -> None:
    tripwire.set(VALIDATING, "manageAllNamespaces=true")
    marks = [("labels", key) for key in names.PROTECTED_LABELS]
    marks += [("annotations", key) for key in names.PROTECTED_ANNOTATIONS]
    other = [{"name": "example.com/other"}]
    bare, full = marked(), marked(schedulingGates=GATED + other)
    for field, key in marks:
        full["metadata"][field][key] = "1"
    bare["metadata"]["name"], full["metadata"]["name"] = "bare", "full"

    # The operator would lift a gate that it finds in an unmanaged namespace.
    with cluster.operator_stopped():
        for pod in (bare, full):
            tripwire.operator.create(pod, tripwire.unlabelled)
        bare_path = cluster.path("Pod", "bare", tripwire.unlabelled)
        full_path = cluster.path("Pod", "full", tripwire.unlabelled)

        for suffix in ("", "/status"):
            for field, key in marks:
                for path, value in ((bare_path, ""), (full_path, "2"), (full_path, None)):
                    patch = {"metadata": {field: {key: value}}}
                    assert tripwire.on_patch(path + suffix, patch), (path + suffix, patch)
            routine = {
                "metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}},
                "status": {"message": "routine"},
            }
            assert not tripwire.on_patch(bare_path + suffix, routine)
            assert not tripwire.on_patch(full_path + suffix, routine)

        assert not tripwire.on_patch(full_path, {"spec": {"schedulingGates": GATED}})
        for remaining in (other, None):
            lift = {"spec": {"schedulingGates": remaining}}
            assert tripwire.on_patch(full_path, lift)
            assert not tripwire.on_patch(full_path, lift, tripwire.operator)


def test_resources_are_validated_when_their_spec_is_written(
    cluster: Cluster, tripwire: Tripwire
) -> None:
    cases = [
        (manifests.queue("q"), {"paused": True}),
        (manifests.pod_group("g", 1), {"minMember": 2}),
        (manifests.reservation("r"), {"replicas": 2}),
    ]
    for manifest, _ in cases:
        manifest["metadata"]["labels"] = TRIPS
        cluster.create(manifest)
    tripwire.set(VALIDATING, "manageAllNamespaces=true")

    for manifest, change in cases:
        path = cluster.path(manifest["kind"], manifest["metadata"]["name"])
        another = manifest | {"metadata": {"name": "another", "labels": TRIPS}}
        assert tripwire.on_create(cluster.namespace, another)
        assert tripwire.on_patch(path, {"spec": change})
        assert not tripwire.on_patch(path, {"metadata": {"annotations": {"a": "b"}}})
        assert not tripwire.on_patch(f"{path}/status", {"status": {"message": "routine"}})
