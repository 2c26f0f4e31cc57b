"""What /mutate/jobs writes into a Job, and what its pods make of that."""

import json

import pytest

from muster.api import names
from support.manifests import job, pod

GANG = {"muster.dev/gang": "true"}
KUEUE = {"kueue.x-k8s.io/queue-name": "vision"}


def suspended(labels, owner=None):
    manifest = job("train", 2)
    manifest["metadata"]["labels"] = labels
    if owner:
        manifest["metadata"]["ownerReferences"] = [{"kind": owner, "controller": True}]
    manifest["spec"]["suspend"] = True
    return manifest


def pod_of(manifest, uid="u1"):
    template = manifest["spec"]["template"]
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "train",
        "uid": uid,
        "controller": True,
    }
    return template | {
        "kind": "Pod",
        "metadata": template["metadata"] | {"ownerReferences": [owner]},
    }


@pytest.mark.parametrize(
    ("labels", "owner", "stays"),
    [(KUEUE, None, False), (KUEUE, "CronJob", False), (KUEUE, "JobSet", True), ({}, None, True)],
)
def test_only_a_job_that_waits_for_kueue_is_unsuspended(webhook, labels, owner, stays):
    answer = webhook.mutate_job(suspended(labels, owner))
    assert answer.object["spec"]["suspend"] == stays
    assert (
        labels.items() <= webhook.mutate(pod_of(answer.object)).object["metadata"]["labels"].items()
    )
    assert webhook.mutate_job(answer.object).patch == []


@pytest.mark.parametrize("rest", [{}, {"metadata": {}}, {"metadata": {"finalizers": ["a/b"]}}])
def test_a_template_without_labels_gets_the_queue_and_loses_nothing(webhook, rest):
    manifest = suspended(KUEUE)
    manifest["spec"]["template"] = rest
    template = webhook.mutate_job(manifest).object["spec"]["template"]
    inherited = template["metadata"].pop("annotations")[names.INHERITED_ANNOTATION]
    assert json.loads(inherited) == {"labels": KUEUE}
    assert template["metadata"] == rest.get("metadata", {})


def test_each_run_of_a_job_is_its_own_gang(webhook):
    manifest = webhook.mutate_job(job("train", 2, annotations=GANG)).object
    pods = [webhook.mutate(pod_of(manifest, uid)).object for uid in ("u1", "u1", "u2")]
    first, second, rerun = (one["metadata"]["labels"][names.POD_GROUP_LABEL] for one in pods)
    assert first == second != rerun


def test_volcanos_annotations_on_a_job_reach_its_pods(webhook):
    manifest = job("train", 4)
    manifest["metadata"]["annotations"] = {
        "scheduling.volcano.sh/group-min-member": "3",
        "scheduling.volcano.sh/queue-name": "vision",
    }
    metadata = webhook.mutate(pod_of(webhook.mutate_job(manifest).object)).object["metadata"]
    assert metadata["labels"][names.POD_GROUP_LABEL].startswith("train-")
    assert metadata["annotations"][names.MIN_MEMBER_ANNOTATION] == "3"
    assert metadata["annotations"][names.PREFERRED_QUEUE_ANNOTATION] == "vision"


@pytest.mark.parametrize(
    ("pods", "choice", "cause"),
    [(2, "yes", "'yes'"), (0, "true", "runs 0 pods"), (10_001, "true", "runs 10001 pods")],
)
def test_a_job_that_cannot_be_a_gang_is_refused(webhook, pods, choice, cause):
    answer = webhook.mutate_job(job("train", pods, annotations={"muster.dev/gang": choice}))
    assert not answer.allowed and cause in answer.message


def test_a_bare_pod_whose_gang_has_no_size_is_refused(webhook):
    assert "has no size" in webhook.mutate(pod("p", annotations=GANG)).message
