"""Observe mode labels pods, and holds nothing back."""

from dataclasses import replace

import pytest

from muster.api import names
from support.manifests import job, pod

WOULD_REFUSE = "outside observe mode, refused: "


@pytest.fixture(scope="module")
def policy(policy):
    return replace(policy, observe=True)


@pytest.mark.parametrize(
    "spec", [{}, {"schedulerName": "mine"}, {"schedulingGates": [{"name": "example.com/a"}]}]
)
def test_a_pod_is_labelled_and_keeps_its_spec(webhook, spec):
    given = pod("p", **spec)
    answer = webhook.mutate(given)
    assert answer.object["metadata"]["labels"]["applicationId"]
    assert answer.object["spec"] == given["spec"]
    checked = webhook.validate(answer.object)
    assert checked.allowed and not checked.warnings


@pytest.mark.parametrize(
    "template",
    [
        {"nodeName": "node"},
        {"queue": "Not_A_Name"},
        {"annotations": {names.MIN_MEMBER_ANNOTATION: "many"}},
        {"annotations": {"yunikorn.apache.org/task-groups": "{"}},
    ],
)
def test_what_gating_would_refuse_is_a_warning(webhook, template):
    answer = webhook.mutate(pod("p", **template))
    assert answer.allowed and answer.warnings[0].startswith(WOULD_REFUSE)
    assert answer.object["metadata"]["labels"]["applicationId"]
    assert webhook.validate(answer.object).allowed


def test_a_pod_for_an_absent_scheduler_is_not_stranded(webhook):
    answer = webhook.mutate(pod("p", schedulerName="yunikorn"))
    assert answer.object["spec"] == pod("p", schedulerName="default-scheduler")["spec"]


def test_a_job_that_waits_for_kueue_is_not_stranded(webhook):
    given = job("j")
    given["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    given["spec"]["suspend"] = True
    assert not webhook.mutate_job(given).object["spec"]["suspend"]


def test_a_job_with_a_broken_gang_is_let_in(webhook):
    answer = webhook.mutate_job(job("j", 0, annotations={"muster.dev/gang": "true"}))
    assert answer.allowed and answer.warnings[0].startswith(WOULD_REFUSE)


def test_a_pod_may_be_relabelled_and_ungated(webhook):
    old = pod("p", queue="a", schedulingGates=[{"name": names.GATE}])
    answer = webhook.validate(pod("p", queue="b"), old=old)
    assert answer.allowed and len(answer.warnings) == 2


@pytest.mark.parametrize(
    "template",
    [
        {"labels": {names.PLACEHOLDER_LABEL: "true"}},
        {"annotations": {names.ADMITTED_QUEUE_ANNOTATION: "other"}},
        {"annotations": {names.DAEMON_ANNOTATION: "true"}},
    ],
)
def test_musters_own_marks_are_still_refused(webhook, template):
    assert not webhook.validate(pod("p", **template)).allowed
    assert not webhook.validate(pod("p", **template), old=pod("p")).allowed
