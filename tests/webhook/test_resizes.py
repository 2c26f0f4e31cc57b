"""A pod that is resized in place stays within every max above it."""

import itertools

import pytest

from muster.api import names
from muster.kube.client import ApiError
from muster_webhook import resizes
from support.manifests import pod, queue

_numbers = itertools.count()


@pytest.fixture
def family(webhook):
    """Two queues with new names, since the webhook remembers what it has allowed."""
    child = f"q{next(_numbers)}"
    parent = f"{child}-parent"
    used = {"status": {"used": {"cpu": "2"}}}
    webhook.store_queue(queue(child, parent=parent, max={"cpu": "6"}) | used)
    webhook.store_queue(queue(parent, max={"cpu": "8"}) | {"status": {"used": {"cpu": "5"}}})
    return child, parent


def resize(webhook, charged_to, cpu, name="p", status=None, was=2, request=None, **template):
    marks = {names.ADMITTED_QUEUE_ANNOTATION: charged_to} if charged_to else {}
    marks |= template.pop("annotations", {})
    old, new = (pod(name, cpu=amount, annotations=marks, **template) for amount in (was, cpu))
    old["metadata"]["uid"], old["status"] = name, status or {}
    return webhook.validate(new, old=old, subResource="resize", **request or {})


def test_the_queue_and_its_ancestors_limit_growth(webhook, family):
    child, parent = family
    above = f"needs 4 more cpu, but queue {parent} uses 5 of its max of 8"
    assert above in resize(webhook, child, 6).message
    assert f"queue {child} uses 2 of its max of 6" in resize(webhook, child, 7).message
    assert resize(webhook, child, 5).allowed


def test_a_queue_above_its_max_may_shrink_and_grow_in_what_is_not_limited(webhook):
    webhook.store_queue(queue("over", max={"pods": 1}) | {"status": {"used": {"pods": 2}}})
    assert resize(webhook, "over", 100).allowed
    webhook.fail_queue("unreadable", ApiError(503, "down"))
    assert resize(webhook, "unreadable", 1).allowed
    assert "cannot be read" in resize(webhook, "unreadable", 3).message


def test_growth_counts_before_the_status_shows_it(webhook, family):
    child, parent = family
    assert resize(webhook, child, 5, "dry", request={"dryRun": True}).allowed
    for _ in ("the write", "its retry"):
        assert resize(webhook, child, 4, "first").allowed
    assert f"{parent} uses 7 of" in resize(webhook, child, 4, "second").message
    webhook.store_queue(queue(parent, max={"cpu": "8"}) | {"status": {"used": {"cpu": "7"}}})
    assert resize(webhook, child, 3, "second").allowed


def test_growth_that_the_status_never_shows_is_forgotten(webhook, family, monkeypatch):
    monkeypatch.setattr(resizes, "STATUS_LAG", 0)
    assert all(resize(webhook, family[0], 5, name).allowed for name in "ab")


def test_an_infeasible_resize_hides_nothing_of_the_next(webhook, family):
    status = {
        "conditions": [{"type": "PodResizePending", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}],
    }
    assert "needs 7 more cpu" in resize(webhook, family[0], 9, was=100, status=status).message


def test_a_deleted_queue_does_not_free_its_pods_from_the_max_above(webhook, family):
    marks = {names.ADMITTED_UNDER_ANNOTATION: f"also-deleted,{family[1]}"}
    assert family[1] in resize(webhook, "deleted", 6, annotations=marks).message


def test_a_pod_that_was_never_gated_counts_where_it_would_have_waited(webhook, family):
    assert not resize(webhook, "", 7, queue=family[0]).allowed
    assert resize(webhook, "", 7).allowed
    webhook.store_namespace("team", {names.QUEUE_ANNOTATION: family[0]})
    assert not resize(webhook, "", 7).allowed


def test_under_a_max_whose_use_is_unknown_nothing_grows(webhook):
    assert resize(webhook, "implicit", 3).allowed
    webhook.store_namespace("implicit", {"yunikorn.apache.org/namespace.max.cpu": "4"})
    assert "have the Queue implicit created" in resize(webhook, "implicit", 3).message


def test_a_waiting_pod_only_shrinks_and_a_placeholder_stays_as_it_is(webhook):
    gated = {"schedulingGates": [{"name": names.GATE}]}
    assert resize(webhook, "", 1, **gated).allowed
    assert "cannot grow while it waits" in resize(webhook, "", 3, **gated).message
    assert not resize(webhook, "any", 1, labels={names.PLACEHOLDER_LABEL: "true"}).allowed
