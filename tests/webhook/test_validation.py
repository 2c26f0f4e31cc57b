"""The guards of /validate/pods."""

import pytest

from muster.api import names
from support.manifests import pod

GATE = {"name": names.GATE}
OTHER = {"name": "example.com/other"}
ADMIN = {"user": "root", "groups": ["muster:admins"]}


def gated(*gates, **template):
    return pod("p", schedulingGates=list(gates), **template)


def test_nobody_may_add_a_gate(webhook):
    for sender in ({}, ADMIN, {"user": webhook.operator}):
        answer = webhook.validate(gated(GATE, OTHER), old=gated(GATE), **sender)
        assert not answer.allowed
        assert "gates can only be removed, and 'example.com/other' is new" in answer.message


def test_nobody_may_have_both_a_node_and_gates(webhook):
    both = gated(GATE, nodeName="n1")
    for request in ({}, {"old": gated(GATE)}, {"user": webhook.operator}):
        answer = webhook.validate(both, **request)
        assert not answer.allowed
        assert "cannot have both nodeName and scheduling gates" in answer.message


def test_anyone_may_remove_another_controllers_gate(webhook):
    assert webhook.validate(gated(GATE), old=gated(OTHER, GATE)).allowed


def test_only_the_operator_and_the_admins_may_lift_our_gate(webhook):
    assert webhook.validate(gated(), old=gated(GATE), user=webhook.operator).allowed
    assert webhook.validate(gated(), old=gated(GATE), **ADMIN).allowed
    for sender in ({}, {"groups": ["system:masters"]}, {"user": "muster:admins"}):
        answer = webhook.validate(gated(), old=gated(GATE), **sender)
        assert not answer.allowed
        assert "only Muster or the group muster:admins may lift" in answer.message


@pytest.mark.parametrize(
    ("place", "key"),
    [("labels", key) for key in names.PROTECTED_LABELS]
    + [("annotations", key) for key in names.PROTECTED_ANNOTATIONS],
)
@pytest.mark.parametrize(
    ("before", "after", "mend"),
    [("a", "b", "keep it at 'a'"), ("a", None, "keep it at 'a'"), (None, "", "leave it unset")],
)
def test_only_the_operator_changes_a_protected_mark(webhook, place, key, before, after, mend):
    old, new = (pod("p", **{place: {} if v is None else {key: v}}) for v in (before, after))
    for request in ({}, ADMIN, {"subResource": "status"}):
        answer = webhook.validate(new, old=old, **request)
        assert not answer.allowed
        assert answer.message.startswith(f"metadata.{place}[{key}]") and mend in answer.message
    assert webhook.validate(new, old=old, user=webhook.operator).allowed


def test_other_marks_may_change(webhook):
    new = gated(GATE, labels={"a": "b"}, annotations={names.PREEMPTIBLE_ANNOTATION: "false"})
    assert webhook.validate(new, old=gated(GATE)).allowed


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (gated(OTHER), "the gate muster.dev/admission is missing"),
        (gated(nodeName="n1"), "bypass the queue's quota"),
        (gated(GATE, labels={names.PLACEHOLDER_LABEL: "true"}), "only Muster creates placeholders"),
        (gated(GATE, priorityClassName="muster-placeholder-x"), "is for Muster's placeholders"),
        (gated(GATE, annotations={names.ADMITTED_QUEUE_ANNOTATION: "q"}), "only Muster writes"),
        (gated(GATE, annotations={names.DAEMON_ANNOTATION: "true"}), "only Muster writes"),
    ],
)
def test_what_a_later_webhook_did_to_a_new_pod_is_refused(webhook, manifest, words):
    answer = webhook.validate(manifest)
    assert not answer.allowed and words in answer.message


def test_a_deletion_is_never_in_question(webhook):
    assert webhook.validate(gated(GATE), operation="DELETE", object=None).allowed
