"""Holding, prioritising and moving work."""

import copy
import json

import pytest

from muster.api import names
from muster.kube.client import ApiError
from support.manifests import pod, pod_group, queue
from support.workloads import template_of, workload

HOLD, PRIORITY = names.HOLD_ANNOTATION, names.PRIORITY_ANNOTATION
QUEUE, MOVED = names.QUEUE_LABEL, names.MOVED_TO_ANNOTATION
GATED = {"schedulingGates": [{"name": names.GATE}]}
DESTINATIONS = pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("open", ""),
        ("team", ""),  # the namespace's implicit queue
        ("absent", "queue absent does not exist"),
        ("Upper", "cannot be the name of a Queue"),
        ("closed", "queue closed does not select namespace team"),
        ("below", "queue closed (above queue below) does not select"),
        ("inner", "queue inner is parentOnly"),
        ("unreadable", "try again"),
    ],
)


@pytest.fixture(autouse=True)
def queues(webhook):
    webhook.store_queue(queue("open"))
    webhook.store_queue(queue("closed", namespaceSelector={"matchLabels": {"team": "other"}}))
    webhook.store_queue(queue("below", parent="closed"))
    webhook.store_queue(queue("inner", parentOnly=True))
    webhook.fail_queue("unreadable", ApiError(500, "down"))


def admit(webhook, manifest, old=None):
    paths = {"Job": "/mutate/jobs", "ReplicaSet": "/mutate/users"}
    path = paths.get(manifest["kind"], "/mutate/workloads")
    answer = webhook.review(path, manifest, old=old)
    if answer.allowed and manifest["kind"] != "ReplicaSet":
        assert webhook.review(path, answer.object, old=old).patch == []
        answer.warnings += webhook.review("/validate/workloads", answer.object, old=old).warnings
    return answer


def edited(stored, **metadata):
    return copy.deepcopy(stored) | {"metadata": stored["metadata"] | metadata}


def own(answer):
    return answer.object["metadata"].get("annotations", {})


@pytest.mark.parametrize(
    ("key", "value", "sound"),
    [(HOLD, value, value in ("true", "false")) for value in ("true", "false", "yes", "")]
    + [(PRIORITY, value, True) for value in ("0", "2147483647", "-2147483648")]
    + [(PRIORITY, value, False) for value in ("2147483648", "1.5", "", "1_0", "9" * 5000)],
    ids=lambda value: str(value)[:20],
)
def test_values_are_checked_on_create_and_update(webhook, key, value, sound):
    stated = {key: value}
    answers = [webhook.mutate(pod("p", annotations=stated))]
    answers += [webhook.validate(pod("p", annotations=stated), old=pod("p"))]
    for kind in ("Job", "Deployment", "StatefulSet", "ReplicaSet"):
        manifest = workload(kind, own_annotations=stated)
        answers += [admit(webhook, manifest), admit(webhook, manifest, workload(kind))]
    for answer in answers:
        assert (answer.allowed, key in answer.message) == (sound, not sound)


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
@pytest.mark.parametrize("before", [{}, {HOLD: "false", PRIORITY: "1"}])
def test_a_change_leaves_the_template_alone_and_gets_no_warning(webhook, kind, before):
    manifest = workload(kind, own_labels={QUEUE: "open"}, own_annotations=before)
    manifest["spec"]["suspend"] = True
    stored = admit(webhook, manifest).object
    answer = admit(webhook, edited(stored, annotations={HOLD: "true", PRIORITY: "5"}), stored)
    assert (answer.patch, answer.warnings) == ([], [])


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
def test_only_a_new_job_hands_them_down(webhook, kind):
    answer = admit(webhook, workload(kind, own_annotations={HOLD: "true"}))
    record = template_of(answer.object)["metadata"]["annotations"].get(names.INHERITED_ANNOTATION)
    assert json.loads(record or "{}") == ({"annotations": {HOLD: "true"}} if kind == "Job" else {})
    assert answer.warnings == []


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
def test_removing_them_cancels_the_copies(webhook, kind):
    stored = admit(webhook, workload(kind, own_annotations={HOLD: "true", PRIORITY: "5"})).object
    answer = admit(webhook, edited(stored, annotations={}), stored)
    assert own(answer) == ({} if kind == "StatefulSet" else {HOLD: "false", PRIORITY: "0"})


def test_a_daemonset_is_told_that_it_cannot_be_held(webhook):
    [warning] = admit(webhook, workload("DaemonSet", own_annotations={HOLD: "true"})).warnings
    assert "does not read the annotation muster.dev/hold on a DaemonSet" in warning


@DESTINATIONS
def test_waiting_work_moves_only_to_a_queue_that_it_may_use(webhook, target, fault):
    stored = admit(webhook, workload("Job", queue="first")).object
    job = admit(webhook, edited(stored, labels={QUEUE: target}), stored)
    for answer in (
        job,
        webhook.validate(pod("p", queue=target, **GATED), old=pod("p", **GATED)),
        webhook.validate(pod_group("g", 2, queue=target), old=pod_group("g", 2)),
    ):
        assert answer.allowed == (not fault) and fault in answer.message
    assert fault or (own(job), job.warnings) == ({MOVED: target}, [])


def test_a_gang_whose_queue_is_gone_can_still_be_held(webhook):
    old = pod_group("g", 2, queue="absent")
    assert webhook.validate(pod_group("g", 2, queue="absent", hold=True), old=old).allowed


@pytest.mark.parametrize(
    ("fields", "mend"),
    [
        ({}, "once the pod is admitted"),
        (GATED | {"labels": {names.POD_GROUP_LABEL: "g"}}, "move podgroup/g instead"),
        (GATED | {"labels": {names.RESERVATION_LABEL: "r"}}, "Reservation r"),
    ],
)
def test_a_pod_that_does_not_wait_by_itself_stays(webhook, fields, mend):
    assert (
        mend in webhook.validate(pod("p", queue="open", **fields), old=pod("p", **fields)).message
    )


@pytest.mark.parametrize("manager", ["kubectl-label", "muster", "helm", "terraform"])
@pytest.mark.parametrize(
    "status", [{"ready": 1}, {"conditions": [{"type": "Complete", "status": "True"}]}]
)
def test_a_started_job_is_not_moved_but_may_be_applied_again(webhook, manager, status):
    stored = admit(webhook, workload("Job")).object | {"status": status}
    sent = [{"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {f"f:{QUEUE}": {}}}}}]
    answer = admit(webhook, edited(stored, labels={QUEUE: "open"}, managedFields=sent), stored)
    assert answer.allowed == (manager in ("helm", "terraform")) and MOVED not in own(answer)
    assert "create the Job again" in (answer.message or answer.warnings[0])


def test_the_note_of_a_move_follows_the_label_alone(webhook):
    created = admit(webhook, workload("Job", own_annotations={MOVED: "closed"}))
    assert own(created) == {}
    moved = admit(webhook, edited(created.object, labels={QUEUE: "open"}), created.object).object
    for stated in ({}, {MOVED: "closed"}):
        assert own(admit(webhook, edited(moved, annotations=stated), moved)) == {MOVED: "open"}
    assert own(admit(webhook, edited(moved, labels={}), moved)) == {}
