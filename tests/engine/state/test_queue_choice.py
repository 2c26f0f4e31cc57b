"""Which queue a pod gets: implicit ones, preferred ones and those that a namespace describes."""

from model.cluster import Model
from muster.api.crds import QueueSpec
from muster.api.objects import Metadata

PREFERRED = "muster.dev/preferred-queue"


def test_an_implicit_queue_takes_the_defaults():
    model = Model({"max": {"cpu": "2"}})
    model.nodes()
    model.pods("p", 3, cpu=1)
    assert model.gated() == ["p2"]


def test_another_namespaces_implicit_queue_cannot_be_named(model):
    model.nodes()
    model.namespace("other")
    model.pod("theirs", namespace="other")
    model.pod("p", queue="other")
    assert model.why("p").reason == "QueueNotFound"


def test_gates_are_lifted_when_a_namespace_stops_being_managed(model):
    model.nodes()
    model.queue("team", paused=True)
    model.pod("p", cpu=1)
    model.namespace("team", managed=False)
    model.wait(3)
    assert (model.running(), model.used()) == (["p"], 0)


def test_the_first_preferred_queue_that_can_be_used_is_charged(model):
    model.nodes()
    model.queue("closed", namespaceSelector={"matchLabels": {"a": "b"}})
    model.queue("open")
    model.pod("p", cpu=1, annotations={PREFERRED: "missing,closed,open"})
    assert (model.used("open"), model.notices("QueueFallback")) == (1, [])


def test_an_unknown_preferred_queue_falls_back_until_it_exists(model):
    model.nodes()
    model.queue("team", max={"cpu": 1})
    model.pods("p", 2, cpu=1, annotations={PREFERRED: "emails"})
    assert (model.gated(), len(model.notices("QueueFallback"))) == (["p1"], 2)
    model.queue("emails")
    assert (model.used("team"), model.used("emails")) == (1, 1)


def test_a_namespace_can_give_its_implicit_queue_limits_and_a_parent(model):
    model.nodes()
    model.engine.set_namespace_queue("team", QueueSpec(parent="org", max={"cpu": "2"}))
    model.pods("p", 3, cpu=1)
    assert model.gated() == ["p2"]
    model.queue("org")
    assert model.used("org") == 2
    model.queue("team")
    assert model.gated() == []


def test_a_broken_namespace_limit_holds_new_pods(model):
    model.nodes()
    model.engine.set_namespace_queue("team", "the quota annotation is not JSON")
    model.pod("p")
    assert "the quota annotation is not JSON" in model.why("p").message


def test_an_alias_of_the_namespace_wins_over_a_general_one_and_over_a_name(model):
    model.nodes()
    model.namespace("other")
    model.queue("main")
    model.queue("general", aliases=[{"name": "main"}])
    model.queue("ours", aliases=[{"name": "main", "namespace": "team"}])
    model.pod("p", cpu=1, annotations={PREFERRED: "main"})
    model.pod("q", cpu=2, namespace="other", annotations={PREFERRED: "main"})
    assert [model.used(name) for name in ("ours", "general", "main")] == [1, 2, 0]


def test_an_alias_has_no_fallback_and_waiting_work_follows_its_edits(model):
    model.nodes()
    closed = {"namespaceSelector": {"matchLabels": {"a": "b"}}}
    model.queue("closed", aliases=[{"name": "root.x"}] * 2, **closed)
    model.queue("open", aliases=[{"name": "root.x"}])
    model.pod("p", cpu=1, annotations={PREFERRED: "root.x,x"})
    assert model.why("p").reason == "QueueNotAllowed"
    model.queue("closed", aliases=[], **closed)
    assert (model.used("open"), model.notices("QueueFallback")) == (1, [])


def test_a_parent_only_queue_takes_work_only_through_its_children(model):
    model.nodes()
    model.queue("org", parentOnly=True)
    model.queue("lab", parent="org")
    model.pod("p", cpu=1, queue="org")
    model.pod("q", cpu=2, queue="lab")
    assert (model.why("p").reason, model.used("org")) == ("QueueNotAllowed", 2)


def test_a_namespaces_parent_is_its_whole_path_or_else_the_end_of_it(model):
    model.nodes()
    model.engine.set_namespace_queue("team", QueueSpec(parent="org.lab"))
    model.pod("p", cpu=1)
    model.queue("lab")
    assert model.used("lab") == 1
    model.queue("org.lab")
    assert (model.used("lab"), model.used("org.lab")) == (0, 1)


def test_the_queue_of_a_pod_to_come_follows_aliases(model):
    model.queue("etl", aliases=[{"name": "main"}])
    metadata = Metadata(name="p", namespace="team", annotations={PREFERRED: "main"})
    assert model.engine.queries.queue_of(metadata) == "etl"
