import pytest

from model.cluster import Model
from muster.engine.recount import recount
from support.manifests import GPU, reservation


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
    assert model.why(waiting) == (
        "WaitingForQuota",
        f"queue parent (above queue {waiting}) has 0 of 2 cpu free; this pod needs 2",
    )


def test_priority_comes_first_and_then_age(model):
    model.nodes(cpu=1)
    model.pod("first", cpu=1)
    model.pod("older", cpu=1)
    model.pod("newer", cpu=1)
    model.pod("urgent", cpu=1, priority=5)
    order = []
    while running := model.running():
        order += running
        model.finish(*running)
    assert order == ["first", "urgent", "older", "newer"]


def test_idle_guarantees_are_borrowed(model):
    model.nodes()
    model.queue("team", guaranteed={"cpu": 2})
    model.queue("idle", guaranteed={"cpu": 6})
    model.pods("p", 8, cpu=1)
    assert model.status("team", "Queue").borrowed == {"cpu": "6"}


def test_an_implicit_queue_takes_the_defaults():
    model = Model({"max": {"cpu": "2"}})
    model.nodes()
    model.pods("p", 3, cpu=1)
    assert model.gated() == ["p2"]


@pytest.mark.parametrize(
    ("queues", "reason", "words"),
    [
        ({}, "QueueNotFound", "queue q does not exist"),
        ({"q": {"parent": "up"}}, "QueueNotFound", "queue up, above queue q, does not exist"),
        ({"q": {"parent": "up"}, "up": {"parent": "q"}}, "QueueNotFound", "cycle"),
        ({"q": {"max": {"cpu": "1gi"}}}, "QueueNotFound", "not a quantity"),
        ({"q": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}, "QueueNotAllowed", "team"),
        ({"q": {"parent": "up"}, "up": {"paused": True}}, "QueuePaused", "queue up"),
        ({"q": {"max": {"cpu": "500m"}}}, "ExceedsQuota", "needs 1 cpu"),
    ],
)
def test_a_pod_that_its_queue_cannot_take_says_why_and_runs_once_mended(
    model, queues, reason, words
):
    model.nodes()
    for name, spec in queues.items():
        model.queue(name, **spec)
    model.pod("p", cpu=1, queue="q")
    model.pod("other", cpu=1)
    assert model.running() == ["other"]
    assert model.why("p").reason == reason
    assert words in model.why("p").message
    model.queue("up", parent="", paused=False)
    model.queue("q", max={}, namespaceSelector={})
    assert model.running() == ["other", "p"]


def test_another_namespaces_implicit_queue_cannot_be_named(model):
    model.nodes()
    model.namespace("other")
    model.pod("theirs", namespace="other")
    model.pod("p", queue="other")
    assert model.why("p").reason == "QueueNotFound"


def test_moving_a_queue_moves_its_usage(model):
    model.nodes()
    model.queue("old", max={"cpu": 2})
    model.queue("new", max={"cpu": 3})
    model.queue("team", parent="old")
    model.pods("p", 4, cpu=1)
    model.queue("team", parent="new")
    assert (model.used("old"), model.used("new"), model.gated()) == (0, 3, ["p3"])


def test_a_pod_that_was_never_gated_is_charged(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    model.pod("early", cpu=2, gated=False)
    model.pod("p", cpu=1)
    assert model.gated() == ["p"]


def test_a_pod_behind_another_gate_costs_nothing_and_keeps_that_gate(model):
    model.nodes()
    model.queue("team", max={"cpu": 1})
    model.pod("held", cpu=1, schedulingGates=[{"name": "example.com/hold"}])
    model.pod("p", cpu=1)
    assert (model.running(), model.why("held").reason) == (["p"], "OtherGates")


def test_gates_are_lifted_when_a_namespace_stops_being_managed(model):
    model.nodes()
    model.queue("team", paused=True)
    model.pod("p", cpu=1)
    model.namespace("team", managed=False)
    model.wait(3)
    assert (model.running(), model.used()) == (["p"], 0)


def test_a_running_pod_stays_with_the_queue_that_admitted_it(model):
    model.nodes()
    model.queue("elsewhere")
    model.pod("p", cpu=1)
    model.namespace("team", annotations={"muster.dev/queue": "elsewhere"})
    model.restart()
    assert (model.used("team"), model.used("elsewhere")) == (1, 0)


def test_guarantees_beyond_the_cluster_are_a_warning_only(model):
    model.nodes(gpu=7)
    model.queue("team", guaranteed={GPU: 4})
    model.queue("other", guaranteed={GPU: 4})
    model.pod("p", gpu=1)
    assert model.running() == ["p"]
    assert (
        "add up to 8 nvidia.com/gpu, but the nodes have 7" in model.status("team", "Queue").message
    )


def test_a_pod_that_does_not_bind_keeps_its_quota_and_gives_back_its_room(model):
    model.nodes(cpu=2)
    model.scheduling = False
    model.pods("p", 2, cpu=2)
    assert model.gated() == ["p1"]
    model.wait(121)
    assert (model.gated(), model.used()) == ([], 4)
    assert len(model.notices("NotBound")) == 1


def test_observe_mode_counts_usage_and_holds_nothing_back():
    model = Model(observe=True)
    model.nodes()
    model.queue("team", max={"cpu": 1})
    model.add(reservation("r", 2, cpu=1))
    model.gang("g", 3, cpu=1, gated=False)
    model.pod("gated-before-the-switch", cpu=1)
    model.wait(3600)
    assert (len(model.running()), model.placeholders(), model.used()) == (4, [], 4)


def test_a_recount_repairs_a_total_that_has_drifted(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    model.pod("first", cpu=1)
    model.engine.world.queues.named("team").used["cpu"] += 1000
    assert len(recount(model.engine.world)) == 1
    model.pod("second", cpu=1)
    assert (model.gated(), recount(model.engine.world)) == ([], [])


def test_pods_filed_before_the_list_is_complete_are_not_admitted_on_half_the_facts(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    running = model.pods("z", 2, cpu=1)  # a list gives these last
    waiting = model.pods("a", 7, cpu=1)
    model.restart()
    assert (sorted(model.running()), sorted(model.gated())) == (running, waiting)
    model.finish("z0")
    assert sorted(model.running()) == ["a0", "z1"]
