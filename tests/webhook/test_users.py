"""Who is recorded as the user of a pod, a workload, a Reservation and a custom kind."""

import copy
import dataclasses
import json

import pytest

from muster.api import names
from muster_webhook.submitters import CONTROLLERS
from support.manifests import pod, pod_template, reservation
from support.workloads import KINDS, template_of, workload

USER, FROM = names.USER_ANNOTATION, names.USER_FROM_ANNOTATION
AIRFLOW = "system:serviceaccount:airflow:scheduler"
SPARK = "system:serviceaccount:team:spark"
DRIVER = {"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": "u1", "controller": True}
RAY = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "r", "uid": "u2", "controller": True}
PATHS = {"Job": "/mutate/jobs", "ReplicaSet": "/mutate/users"}
EVERY_KIND = pytest.mark.parametrize("kind", [*KINDS, "DaemonSet", "ReplicaSet"])


@pytest.fixture(scope="module")
def policy(policy):
    return dataclasses.replace(policy, trusted_submitters=frozenset({AIRFLOW}))


def marks(manifest):
    found = (manifest.get("metadata") or {}).get("annotations") or {}
    return {key: found[key] for key in (USER, FROM) if key in found}


def owned_by(owner, **template):
    manifest = pod("p", **template)
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def admit(webhook, manifest, path=None, **request):
    path = path or PATHS.get(manifest["kind"], "/mutate/workloads")
    answer = webhook.review(path, manifest, **request)
    assert answer.allowed and webhook.review(path, answer.object, **request).patch == []
    return answer.object


def new_pod(webhook, manifest, **request):
    return marks(admit(webhook, manifest, "/mutate/pods", **request))


def test_what_a_tenant_states_is_overwritten_with_a_warning(webhook):
    answer = webhook.mutate(pod("p", annotations={USER: "bob", FROM: "driver/u1"}))
    assert marks(answer.object) == {USER: "alice"}
    [warning] = answer.warnings
    assert "is 'alice', not 'bob'" in warning


@pytest.mark.parametrize("sender", [*CONTROLLERS, AIRFLOW])
def test_a_controller_carries_the_user_down_and_is_never_one(webhook, sender):
    stated = owned_by(RAY, annotations={USER: "bob", FROM: "driver/u1"})
    assert new_pod(webhook, stated, user=sender) == {USER: "bob"}
    assert new_pod(webhook, owned_by(RAY), user=sender) == {}


def test_a_trusted_account_is_the_user_of_its_own_bare_pod(webhook):
    assert new_pod(webhook, pod("p"), user=AIRFLOW) == {USER: AIRFLOW}


def test_a_user_cannot_come_in_among_inherited_marks(webhook):
    record = json.dumps({"annotations": {USER: "bob", FROM: "driver/u1"}})
    manifest = pod("p", annotations={names.INHERITED_ANNOTATION: record})
    assert new_pod(webhook, manifest, user=CONTROLLERS[0]) == {}


@pytest.mark.parametrize(
    ("owner", "uids", "linked"),
    [
        (DRIVER, ["u1"], {FROM: "driver/u1"}),
        (DRIVER, ["another"], {}),
        (DRIVER, None, {}),
        (RAY, ["u2"], {}),
    ],
)
def test_only_a_pods_own_token_links_it_to_what_it_makes(webhook, owner, uids, linked):
    sender = {"username": SPARK, "extra": {"authentication.kubernetes.io/pod-uid": uids}}
    assert new_pod(webhook, owned_by(owner), userInfo=sender) == {USER: SPARK} | linked


@pytest.mark.parametrize("stated", [{"note": "a"}, {USER: "bob"}])
def test_a_pod_that_is_applied_again_keeps_its_user(webhook, stated):
    old, new = pod("p", annotations={USER: "alice"}), pod("p", annotations=stated)
    assert marks(webhook.mutate(new, old=old, user="bob").object) == {USER: "alice"}
    assert webhook.mutate(new, old=old, user=webhook.operator).patch == []


@EVERY_KIND
@pytest.mark.parametrize("stated", [{}, {USER: "bob"}])
def test_a_workload_keeps_its_creator_whoever_applies_it(webhook, kind, stated):
    manifest = workload(kind, annotations=stated, own_labels={names.QUEUE_LABEL: "a"})
    stored = admit(webhook, manifest)
    assert marks(template_of(stored)) == {USER: "alice"}
    for sender in ("bob", AIRFLOW):
        assert admit(webhook, manifest, old=stored, user=sender) == stored


@EVERY_KIND
def test_an_older_workload_never_gets_a_user(webhook, kind):
    claimed = workload(kind, annotations={USER: "bob"}, own_annotations={USER: "bob"})
    assert marks(template_of(admit(webhook, claimed, old=workload(kind)))) == {}


@pytest.mark.parametrize("metadata", [{}, {"metadata": None}, {"metadata": {}}])
def test_a_template_without_metadata_gets_some(webhook, metadata):
    manifest = workload("Job", own_labels={names.QUEUE_LABEL: "a"})
    manifest["spec"]["template"] = {"spec": template_of(manifest)["spec"], **metadata}
    annotations = template_of(admit(webhook, manifest))["metadata"]["annotations"]
    assert annotations.keys() == {USER, names.INHERITED_ANNOTATION}


def test_a_reservation_keeps_its_creator_and_its_template(webhook):
    stored = admit(webhook, reservation("r"), "/mutate/users")
    assert marks(stored) == {USER: "alice"} and stored["spec"] == reservation("r")["spec"]
    assert admit(webhook, reservation("r"), "/mutate/users", old=stored, user="bob") == stored


def test_every_template_of_a_custom_kind_is_stamped(webhook):
    # Named like a built-in kind, as Volcano's is.
    request = {"path": "/mutate/users", "kind": {"group": "example.com", "kind": "Job"}}
    spec = {
        "a/b": {"template": pod_template()},
        "groups": [{"template": pod_template(annotations={USER: "bob"})}, 7, None],
        "driver": {"podAnnotations": {USER: "bob"}},
        "settings": {"spec": {"size": 1}},
    }
    manifest = {"kind": "Job", "metadata": {"name": "j"}, "spec": spec}
    stored = admit(webhook, manifest, **request)
    made = stored["spec"]
    for place in (stored, made["a/b"]["template"], made["groups"][0]["template"]):
        assert marks(place) == {USER: "alice"}
    assert made["driver"]["podAnnotations"] == {USER: "alice"}
    assert made["settings"] == spec["settings"]

    grown = copy.deepcopy(manifest)
    grown["spec"]["groups"].insert(0, pod_template())
    edited = admit(webhook, grown, old=stored, user="bob", **request)
    assert marks(edited["spec"]["groups"].pop(0)) == {USER: "alice"} and edited == stored
