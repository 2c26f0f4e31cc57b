"""The warning for a PodGroup or Reservation that can never fit under a max."""

import pytest

from muster.kube.client import ApiError
from support.manifests import GPU, pod_group, queue, reservation

QUEUES = (
    queue("research", max={"memory": "1Gi", GPU: 8}),
    queue("vision", parent="research", max={"cpu": 1, "memory": "2Gi", "pods": 5}),
    queue("closed", max={GPU: 0}),
    queue("unset"),
    queue("unlimited", max={}),
    queue("orphan", parent="team", max={"cpu": 1}),
    queue("hen", parent="egg", max={}),
    queue("egg", parent="hen", max={"cpu": 1}),
    queue("unreadable", max={"cpu": "much"}),
    queue("namesake", max={"cpu": 2}),
)
# The fixture's queueDefaults allow 100 of these.
LICENCE = "example.com/licence"


@pytest.fixture(autouse=True)
def stored(webhook):
    for manifest in QUEUES:
        webhook.store_queue(manifest)
    webhook.store_namespace("annotated", {"muster.dev/queue": " vision "})
    webhook.store_namespace("garbled", {"muster.dev/queue": "not a name"})


def gang(size, resources, **spec):
    return pod_group("g", roles=[{"name": "w", "minMember": size, "resources": resources}], **spec)


@pytest.mark.parametrize(
    ("manifest", "need", "limit"),
    [
        (gang(3, {"cpu": "500m"}, queue="vision"), "1500m cpu", "vision is 1;"),
        (gang(3, {"memory": "500M"}, queue="vision"), "1500M", "(above queue vision) is 1Gi"),
        (gang(3, {"memory": "1Gi"}, queue="vision"), "3Gi memory", "queue research"),
        (pod_group("g", 6, queue="vision"), "6 pods", "vision is 5"),
        (reservation("r", 3, gpu=3, queue="vision"), f"9 {GPU}", "queue research"),
        (reservation("r", 2, cpu=1, queue="vision", mode="Trickle"), "2 cpu", "vision is 1"),
        (reservation("r", 1, gpu=1, queue="closed"), f"1 {GPU}", "closed is 0"),
        (gang(101, {LICENCE: 1}, queue="unset"), f"101 {LICENCE}", "unset is 100"),
        (gang(2, {"cpu": 1}, queue="orphan"), "2 cpu", "orphan is 1"),
        (gang(2, {"cpu": 1}, queue="hen"), "2 cpu", "egg (above queue hen) is 1"),
    ],
)
def test_what_can_never_fit_is_let_in_with_the_numbers(webhook, manifest, need, limit):
    answer = webhook.validate(manifest)
    [warning] = answer.warnings
    assert answer.allowed and f"needs {need}" in warning and limit in warning


@pytest.mark.parametrize(
    "manifest",
    [
        gang(2, {"cpu": "500m", "memory": "500M"}, queue="vision"),
        pod_group("g", 5, queue="vision"),
        reservation("r", 0, gpu=1, queue="closed"),
        gang(101, {LICENCE: 1}, queue="unlimited"),
        gang(101, {LICENCE: 1}, queue="not-yet-created"),
        gang(101, {LICENCE: 1}, queue="orphan"),
        gang(2, {"cpu": 1}, queue="unreadable"),
    ],
)
def test_what_fits_or_cannot_be_judged_gets_no_warning(webhook, manifest):
    answer = webhook.validate(manifest)
    assert (answer.allowed, answer.warnings) == (True, [])


def test_roles_add_up(webhook):
    roles = [{"name": name, "resources": {"cpu": "600m"}} for name in "ab"] + [{"name": "c"}]
    [warning] = webhook.validate(pod_group("g", queue="vision", roles=roles)).warnings
    assert "needs 1200m cpu" in warning


@pytest.mark.parametrize(
    ("namespace", "limit"),
    [("annotated", "vision is 1"), ("namesake", "namesake is 2"), ("team", "team is 100")],
)
def test_without_a_queue_the_namespaces_default_is_judged(webhook, namespace, limit):
    manifest = gang(1, {"cpu": 3, LICENCE: 101})
    warning = webhook.validate(manifest, namespace=namespace).warnings[0]
    assert limit in warning and "on its pods" in warning


def test_an_annotation_that_names_no_queue_gives_no_warning(webhook):
    assert webhook.validate(gang(101, {LICENCE: 1}), namespace="garbled").warnings == []


def test_a_queue_that_cannot_be_read_does_not_hold_up_the_resource(webhook):
    webhook.fail_queue("down", ApiError(503, "ServiceUnavailable"))
    answer = webhook.validate(gang(101, {LICENCE: 1}, queue="down"))
    assert (answer.allowed, answer.warnings) == (True, [])


def test_a_gang_that_prefers_a_queue_is_not_judged_by_the_namespaces(webhook):
    manifest = gang(1, {"cpu": 3})
    manifest["metadata"]["annotations"] = {"muster.dev/preferred-queue": "root.big"}
    assert webhook.validate(manifest, namespace="namesake").warnings == []


@pytest.mark.parametrize(("path", "parent"), [("a.vision", "a.vision"), ("b.vision", "vision")])
def test_a_namespaces_parent_is_found_by_its_path_or_the_end_of_it(webhook, path, parent):
    webhook.store_queue(queue("a.vision", max={"cpu": 1}))
    webhook.store_namespace("child", {"yunikorn.apache.org/parentqueue": f"root.{path}"})
    [warning] = webhook.validate(gang(1, {"cpu": 3}), namespace="child").warnings
    assert f"queue {parent} (above queue child)" in warning
