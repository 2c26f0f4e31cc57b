"""Which pods are charged, and to which queue."""

from model.cluster import Model
from support.manifests import reservation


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


def test_a_running_pod_stays_with_the_queue_that_admitted_it(model):
    model.nodes()
    model.queue("elsewhere")
    model.pod("p", cpu=1)
    model.namespace("team", annotations={"muster.dev/queue": "elsewhere"})
    model.restart()
    assert (model.used("team"), model.used("elsewhere")) == (1, 0)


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
    model.engine.queues.named("team").used["cpu"] += 1000
    assert len(model.engine.recount()) == 1
    model.pod("second", cpu=1)
    assert (model.gated(), model.engine.recount()) == ([], [])


def test_pods_filed_before_the_list_is_complete_are_not_admitted_on_half_the_facts(model):
    model.nodes()
    model.queue("team", max={"cpu": 2})
    running = model.pods("z", 2, cpu=1)  # a list gives these last
    waiting = model.pods("a", 7, cpu=1)
    model.restart()
    assert (sorted(model.running()), sorted(model.gated())) == (running, waiting)
    model.finish("z0")
    assert sorted(model.running()) == ["a0", "z1"]
