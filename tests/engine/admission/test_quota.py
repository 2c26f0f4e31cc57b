"""Nothing is admitted past the max of its queue or of an ancestor."""

import pytest

from support.manifests import GPU


@pytest.mark.parametrize(
    ("limit", "template", "admitted"),
    [
        ({"cpu": "1"}, {"cpu": "500m"}, 2),
        ({"cpu": "500m"}, {"cpu": 1}, 0),
        ({"memory": "1Gi"}, {"memory": "500M"}, 2),
        ({"memory": "1G"}, {"memory": "512Mi"}, 1),
        ({GPU: 3}, {"gpu": 1}, 3),
        ({GPU: 0}, {"gpu": 1}, 0),
        ({GPU: 0}, {"cpu": 1}, 4),
        ({"pods": 1}, {}, 1),
    ],
)
def test_max_holds_for_any_resource_in_any_unit(model, limit, template, admitted):
    model.nodes(gpu=8)
    model.queue("team", max=limit)
    model.pods("p", 4, **template)
    assert len(model.running()) == admitted


def test_a_parents_max_holds_across_children_that_submit_at_once(model):
    model.nodes()
    model.queue("parent", max={"cpu": 2})
    for child in "ab":
        model.queue(child, parent="parent", max={"cpu": 2})
    model.add(*(model.gated_pod(name, cpu=2, queue=name) for name in "ab"))
    (waiting,) = model.gated()
    assert model.used("parent") == 2
    assert model.why(waiting) == (
        "WaitingForQuota",
        f"queue parent (above queue {waiting}) has 0 of 2 cpu free; this pod needs 2",
    )


def test_idle_guarantees_are_borrowed(model):
    model.nodes()
    model.queue("team", guaranteed={"cpu": 2})
    model.queue("idle", guaranteed={"cpu": 6})
    model.pods("p", 8, cpu=1)
    assert model.status("team", "Queue").borrowed == {"cpu": "6"}


def test_a_daemon_pod_waits_for_quota_only(model):
    model.nodes(cpu=1)
    model.queue("team", max={"cpu": 2})
    model.pods("d", 2, cpu=2, annotations={"muster.dev/daemon": "true"})
    assert (model.gated(), model.why("d1").reason) == (["d1"], "WaitingForQuota")


def test_a_grandparents_max_holds_until_it_is_raised(model):
    model.nodes()
    model.queue("company", max={"cpu": 3})
    model.queue("research", parent="company")
    model.queue("team", parent="research", max={"cpu": 10})
    model.pod("own", cpu=2, queue="company")
    model.pod("below", cpu=2)
    assert model.why("below").reason == "WaitingForQuota"
    assert "queue company" in model.why("below").message
    model.queue("company", max={"cpu": 4})
    assert model.running() == ["below", "own"]


def test_a_queue_borrows_a_siblings_idle_guarantee(model):
    model.nodes(cpu=16)
    model.queue("parent", max={"cpu": 8})
    for child in ("team", "sibling"):
        model.queue(child, parent="parent", guaranteed={"cpu": 4})
    model.pod("large", cpu=7)
    assert (model.used(), model.status("team", "Queue").borrowed) == (7, {"cpu": "3"})
