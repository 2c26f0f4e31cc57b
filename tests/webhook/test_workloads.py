"""Marks on a workload itself reach its pods, and whoever applies it hears what does not count."""

import copy
import json

import pytest

from muster.api import names
from support.manifests import pod, pod_group
from support.workloads import KINDS, template_of, workload

QUEUE, PREFERRED = names.QUEUE_LABEL, names.PREFERRED_QUEUE_ANNOTATION
MINIMUM = names.MIN_MEMBER_ANNOTATION
GANG = {names.GANG_ANNOTATION: "true"}
KUEUE = "kueue.x-k8s.io/queue-name"
VOLCANO, Y = "scheduling.volcano.sh/", "yunikorn.apache.org/"
ROLLING = ("Deployment", "StatefulSet", "DaemonSet")


def admit(webhook, manifest, old=None):
    """Both calls, as the API server makes them. The answer has the warnings of both."""
    path = "/mutate/jobs" if manifest["kind"] == "Job" else "/mutate/workloads"
    answer = webhook.review(path, manifest, old=old)
    assert webhook.review(path, answer.object, old=old).patch == []
    checked = webhook.review("/validate/workloads", answer.object, old=old)
    assert checked.allowed and not checked.patch
    answer.warnings += checked.warnings
    return answer


def next_pod(webhook, stored):
    if stored["kind"] == "CronJob":
        made = {"metadata": {}} | stored["spec"]["jobTemplate"]
        stored = admit(webhook, {"apiVersion": "batch/v1", "kind": "Job", **made}).object
    kind = {"Deployment": "ReplicaSet"}.get(stored["kind"], stored["kind"])
    owner = {"apiVersion": stored["apiVersion"], "kind": kind, "name": "work", "controller": True}
    template = template_of(stored)
    metadata = template["metadata"] | {"ownerReferences": [owner]}
    answer = webhook.mutate(template | {"kind": "Pod", "metadata": metadata})
    assert answer.allowed and webhook.mutate(answer.object).patch == []
    return answer.object["metadata"]["labels"] | answer.object["metadata"].get("annotations", {})


def relabelled(stored, labels):
    return stored | {"metadata": stored["metadata"] | {"labels": labels}}


@pytest.mark.parametrize("kind", [*KINDS, "DaemonSet"])
@pytest.mark.parametrize(
    ("labels", "annotations", "key", "value"),
    [
        ({QUEUE: "vision"}, {}, QUEUE, "vision"),
        ({KUEUE: "vision"}, {}, PREFERRED, "vision"),
        ({"queue": "root.vision"}, {}, PREFERRED, "root.vision,vision"),
        ({}, {f"{Y}queue": "root.vision"}, PREFERRED, "root.vision,vision"),
        ({}, {f"{VOLCANO}queue-name": "vision"}, PREFERRED, "vision"),
        ({}, {f"{VOLCANO}group-min-member": "2"}, MINIMUM, "2"),
        ({"scheduling.x-k8s.io/pod-group": "g"}, {}, names.POD_GROUP_LABEL, "g"),
        ({}, {"gang.scheduling.koordinator.sh/name": "g"}, names.POD_GROUP_LABEL, "g"),
        ({names.POD_GROUP_LABEL: "g"}, {MINIMUM: "2"}, MINIMUM, "2"),
    ],
)
def test_a_mark_on_the_workload_reaches_its_pods(webhook, kind, labels, annotations, key, value):
    answer = admit(webhook, workload(kind, 2, own_labels=labels, own_annotations=annotations))
    assert answer.warnings == []
    assert next_pod(webhook, answer.object)[key] == value


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", ["own_annotations", "annotations"])
def test_one_annotation_makes_a_gang_that_the_operator_sizes(webhook, kind, place):
    answer = admit(webhook, workload(kind, 3, **{place: GANG}))
    marks = next_pod(webhook, answer.object)
    assert marks[names.POD_GROUP_LABEL].startswith("work-") and MINIMUM not in marks
    assert answer.warnings == []


@pytest.mark.parametrize(("scheduler", "counts"), [("yunikorn", True), ("", False)])
def test_the_plain_label_queue_counts_only_for_yunikorn(webhook, scheduler, counts):
    manifest = workload("Deployment", own_labels={"queue": "emails"}, schedulerName=scheduler)
    annotations = template_of(admit(webhook, manifest).object)["metadata"]["annotations"]
    assert (names.INHERITED_ANNOTATION in annotations) == counts


@pytest.mark.parametrize("kind", KINDS)
def test_the_template_wins_and_the_user_is_told(webhook, kind):
    answer = admit(webhook, workload(kind, own_labels={QUEUE: "outer"}, queue="inner"))
    [warning] = answer.warnings
    assert "'outer'" in warning and "'inner' on its template, which wins" in warning
    assert next_pod(webhook, answer.object)[QUEUE] == "inner"


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_manifest_again_gives_the_same_object(webhook, kind):
    manifest = workload(kind, 2, own_labels={KUEUE: "a", QUEUE: "b"}, own_annotations=GANG)
    stored = admit(webhook, manifest).object
    again = admit(webhook, manifest, stored)
    assert again.object == stored and again.warnings == []


@pytest.mark.parametrize("kind", [*ROLLING, "CronJob"])
@pytest.mark.parametrize("labels", [{QUEUE: "speech"}, {}])
def test_an_edit_of_the_mark_is_honoured(webhook, kind, labels):
    stored = admit(webhook, workload(kind, own_labels={QUEUE: "vision"})).object
    answer = admit(webhook, relabelled(stored, labels), stored)
    assert next_pod(webhook, answer.object).get(QUEUE) == labels.get(QUEUE)
    assert ["rolled out" in warning for warning in answer.warnings] == [True] * (kind in ROLLING)


def test_a_mark_that_moves_to_the_template_stays_in_force(webhook):
    stored = admit(webhook, workload("Deployment", own_labels={QUEUE: "vision"})).object
    moved = workload("Deployment", queue="vision", annotations={names.USER_ANNOTATION: "alice"})
    assert admit(webhook, moved, stored).object == moved


@pytest.mark.parametrize("kind", ROLLING)
def test_an_older_workload_takes_its_marks_with_its_next_rollout_and_not_before(webhook, kind):
    older = workload(kind, own_labels={QUEUE: "vision"})
    answer = admit(webhook, relabelled(older, {QUEUE: "vision", "version": "2"}), older)
    [warning] = answer.warnings
    assert answer.patch == [] and "kubectl rollout restart" in warning

    newer = copy.deepcopy(older)
    template_of(newer)["spec"]["containers"][0]["image"] = "busybox:2"
    answer = admit(webhook, newer, older)
    assert answer.warnings == [] and next_pod(webhook, answer.object)[QUEUE] == "vision"


@pytest.mark.parametrize("labels", [{QUEUE: "vision", names.RESERVATION_LABEL: "r"}, {}])
def test_a_jobs_marks_can_change_only_before_it_starts(webhook, labels):
    stored = admit(webhook, workload("Job", own_labels={QUEUE: "vision"})).object
    answer = admit(webhook, relabelled(stored, labels), stored)
    [warning] = answer.warnings
    assert answer.patch == [] and "create the Job again" in warning

    stored["spec"]["suspend"] = True
    answer = admit(webhook, relabelled(stored, labels), stored)
    assert answer.warnings == []
    marks = next_pod(webhook, answer.object)
    assert all(marks.get(key) == labels.get(key) for key in (QUEUE, names.RESERVATION_LABEL))


def test_a_job_keeps_what_an_earlier_release_wrote_into_its_template(webhook):
    own = {"own_labels": {KUEUE: "a"}, "own_annotations": {f"{VOLCANO}queue-name": "b"}}
    copies = GANG | {MINIMUM: "2"} | own["own_annotations"]
    stored = workload("Job", 2, **own, labels=own["own_labels"], annotations=copies)
    answer = admit(webhook, workload("Job", 2, **own, annotations=GANG), stored)
    assert answer.object == stored and answer.warnings == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("updated", [False, True])
@pytest.mark.parametrize(
    "template",
    [
        {"nodeName": "n1"},
        {"priorityClassName": "muster-placeholder-0"},
        {"annotations": {"muster.dev/flavors": "H100"}},
        {"annotations": {"muster.dev/topology-required": "rack"}},
        {"schedulingGates": [{"name": "kueue.x-k8s.io/topology"}]},
        {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
        {"queue": "Not_A_Name"},
        {"role": "worker"},
        {"labels": {"muster.dev/qeue": "a"}},
        {"labels": {"stateAware": "no"}},
        {"labels": {"kueue.x-k8s.io/priority-class": "high"}},
        {"annotations": {"muster.dev/duration": "2d"}},
        {"annotations": {f"{Y}task-groups": "{"}},
    ],
)
def test_what_a_bare_pod_is_told_is_told_of_a_template(webhook, kind, updated, template):
    bare = webhook.mutate(pod("p", **template))
    manifest = workload(kind, **template)
    answer = admit(webhook, manifest, manifest if updated else None)
    [warning] = answer.warnings
    told = bare.warnings[0] if bare.allowed else f"will be refused: {bare.message}"
    assert answer.allowed and warning.endswith(told)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"own_annotations": {QUEUE: "a"}}, "did you mean the label muster.dev/queue?"),
        ({"own_labels": GANG}, "did you mean the annotation muster.dev/gang?"),
        ({"own_labels": {"kueue.x-k8s.io/priority-class": "a"}}, "does not honour the label"),
        ({"own_labels": {QUEUE: "Not_A_Name"}}, "cannot be the name of a Queue"),
        ({"own_annotations": GANG | {MINIMUM: "5"}}, "so the gang starts with 2"),
    ],
)
def test_a_mark_on_the_workload_that_does_not_count_is_warned_about(webhook, kind, own, words):
    [warning] = admit(webhook, workload(kind, 2, **own)).warnings
    assert words in warning


def test_the_marks_of_a_job_template_count_and_are_checked(webhook):
    manifest = workload("CronJob", own_labels={QUEUE: "outer"})
    labels = {QUEUE: "inner", "muster.dev/rol": "a"}
    manifest["spec"]["jobTemplate"]["metadata"] = {"labels": labels}
    answer = admit(webhook, manifest)
    wins, misspelt = answer.warnings
    assert "which wins" in wins and "on a jobTemplate" in misspelt
    assert next_pod(webhook, answer.object)[QUEUE] == "inner"


def test_a_cronjob_whose_jobs_would_be_refused_is_warned_about(webhook):
    [warning] = admit(webhook, workload("CronJob", 0, own_annotations=GANG)).warnings
    assert warning.startswith("its Jobs will be refused") and "runs 0 pods" in warning


def test_a_gang_job_may_be_scaled_to_nothing(webhook):
    old, new = (workload("Job", pods, annotations=GANG) for pods in (2, 0))
    assert admit(webhook, new, old).allowed


def test_a_statefulset_whose_gang_could_not_start_is_warned_about(webhook):
    gang = workload("StatefulSet", 2, annotations=GANG)
    [warning] = admit(webhook, gang, workload("StatefulSet", 2)).warnings
    assert "delete its pods together" in warning
    gang["spec"]["podManagementPolicy"] = "OrderedReady"
    [warning] = admit(webhook, gang).warnings
    assert "create the StatefulSet with Parallel" in warning


@pytest.mark.parametrize(
    ("version", "kind"), [("apps/v1", "DaemonSet"), ("batch.volcano.sh/v1alpha1", "Job")]
)
def test_a_gang_that_its_controller_cannot_size_is_warned_about_and_not_made(
    webhook, version, kind
):
    manifest = pod("p", annotations=GANG)
    owner = {"apiVersion": version, "kind": kind, "name": "a", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    answer = webhook.mutate(manifest)
    [warning] = answer.warnings
    assert answer.allowed and f"add {MINIMUM}" in warning
    assert names.POD_GROUP_LABEL not in answer.object["metadata"]["labels"]

    manifest["metadata"]["annotations"][MINIMUM] = "2"
    answer = webhook.mutate(manifest)
    assert answer.warnings == [] and answer.object["metadata"]["labels"][names.POD_GROUP_LABEL]


def test_inherited_marks_are_checked_like_any_others(webhook):
    def sent(text):
        return webhook.mutate(pod("p", annotations={names.INHERITED_ANNOTATION: text}))

    assert "is not as Muster writes it" in sent("[").message
    assert not sent(json.dumps({"labels": {names.PLACEHOLDER_LABEL: "true"}})).allowed
    daemon = sent(json.dumps({"annotations": {names.DAEMON_ANNOTATION: "true"}}))
    assert names.DAEMON_ANNOTATION not in daemon.object["metadata"]["annotations"]


def test_a_ready_timeout_must_be_a_duration(webhook):
    assert webhook.validate(pod_group("g", 2, readyTimeout="10m")).allowed
    assert "spec.readyTimeout" in webhook.validate(pod_group("g", 2, readyTimeout="2d")).message
    spec = {names.GROUP_SPEC_ANNOTATION: '{"minMember": 2, "readyTimeout": "soon"}'}
    assert "readyTimeout" in webhook.mutate(pod("p", group="g", annotations=spec)).message


def kueue_job(suspend, manager="", operation="Update"):
    manifest = workload("Job", own_labels={KUEUE: "vision"})
    manifest["spec"]["suspend"] = suspend
    fields = {"f:spec": {"f:suspend": {}}}
    entry = {"manager": manager, "operation": operation, "fieldsV1": fields}
    manifest["metadata"]["managedFields"] = [entry]
    return manifest


@pytest.mark.parametrize(
    ("came_suspended", "manager", "operation", "suspended"),
    [
        (True, "kubectl-client-side-apply", "Update", False),
        (True, "kustomize-controller", "Apply", False),
        (True, "argocd-controller", "Update", False),
        (True, "kubectl-patch", "Update", True),
        (False, "kustomize-controller", "Apply", True),
    ],
)
def test_a_kueue_job_is_suspended_on_purpose_but_not_by_its_manifest(
    webhook, came_suspended, manager, operation, suspended
):
    stored = admit(webhook, kueue_job(came_suspended)).object
    answer = admit(webhook, kueue_job(True, manager, operation), stored)
    assert answer.object["spec"]["suspend"] == suspended
    assert answer.object["metadata"].get("annotations") == stored["metadata"].get("annotations")
    [warning] = answer.warnings
    assert ("set it to false" if suspended else "use kubectl patch") in warning


def test_a_kueue_job_of_an_earlier_release_is_not_suspended_by_its_manifest(webhook):
    stored = kueue_job(False)
    applied = json.dumps(kueue_job(True), separators=(",", ":"))
    stored["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/last-applied-configuration": applied
    }
    answer = webhook.mutate_job(kueue_job(True, "kubectl-client-side-apply"), old=stored)
    assert not answer.object["spec"]["suspend"]


@pytest.mark.parametrize(
    "template",
    [{"schedulerName": "yunikorn"}, {"labels": {"applicationId": "", "stateAware": "false"}}, {}],
)
def test_a_pods_manifest_does_not_undo_what_was_made_of_it(webhook, template):
    manifest = pod("p", **template)
    stored = webhook.mutate(manifest).object
    manifest["spec"]["schedulingGates"] = stored["spec"]["schedulingGates"]
    assert webhook.mutate(manifest, old=stored).object == stored
