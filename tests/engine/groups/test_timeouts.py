"""What counts as a gang's timeout, and what each onTimeout action does."""

from muster.engine.model.decisions import Evict
from support.manifests import pod_group


def half_bind(model, **template):
    """An outside pod takes one of the two planned nodes between the lift and the binding."""
    nodes = model.nodes(2, cpu=4)
    model.namespace("outside", managed=False)
    model.scheduling = False
    model.gang("g", 2, cpu=4, **template)
    model.pod("thief", namespace="outside", gated=False, cpu=4, nodeName=nodes[0])
    model.scheduling = True
    model.settle()


def test_waiting_for_ones_turn_is_not_a_timeout(model):
    model.nodes(cpu=2)
    model.pod("first", cpu=2)
    model.gang("g", 2, {"timeout": "1s", "onTimeout": "Fail"}, cpu=1)
    model.wait(3600)
    assert model.status("g").phase == "Pending"
    model.finish("first")
    assert model.running() == ["g0", "g1"]


def test_requeue_rolls_back_a_half_bound_gang_and_backs_off(model):
    half_bind(model, owned=True)
    model.wait(900)
    assert (model.evicted(), model.used()) == (["g0", "g1"], 0)
    model.delete("Pod", "outside/thief")
    model.pods("again", 2, cpu=4, group="g", owned=True)
    model.restart()
    assert "backing off until" in model.why("again0").message
    model.wait(10)
    assert model.running() == ["again0", "again1"]


def test_requeue_reports_a_pod_that_nothing_would_recreate(model):
    half_bind(model)
    model.wait(900)
    assert model.evicted() == []
    assert "no controller would create it again" in model.notices("NotEvicted")[0]


def test_a_refused_rollback_is_reported_and_tried_again(model):
    half_bind(model, owned=True)
    model.edit("PodGroup", "g", timeout="1s")
    model.refuse = lambda decision: isinstance(decision, Evict) and "the budget is used up"
    model.wait(2)
    assert model.notices("EvictionRefused")
    model.refuse = lambda decision: None
    model.wait(30)
    assert model.running("g") == []


def test_release_admits_an_incomplete_gang_one_by_one(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="10s", onTimeout="Release"))
    model.pods("g", 2, group="g")
    model.wait(6)
    model.restart()
    assert model.running() == []
    model.wait(5)
    assert model.running() == ["g0", "g1"]


def test_fail_fails_the_pods_and_their_replacements_ever_more_slowly(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="10s", onTimeout="Fail"))
    made = 0
    for _ in range(600):
        if not model.gated():
            made += 1
            model.pod(f"g{made}", group="g", owned=True)
        model.wait(1)
    assert (model.status("g").phase, model.running()) == ("Failed", [])
    assert 3 < made < 10
    assert "backing off until" in model.why(f"g{made}").message


def test_a_member_that_succeeded_while_the_operator_was_down_counts(model):
    model.nodes()
    model.scheduling = False
    model.gang("g", 3, cpu=1, owned=True)
    model.eager, model.scheduling = False, True
    model.schedule()
    model.finish("g0")
    model.restart()
    model.wait(1000)
    assert (model.status("g").phase, model.evicted()) == ("Running", [])


def test_a_back_off_without_a_rollback_evicts_nothing_after_a_restart(model):
    model.nodes()
    model.add(pod_group("g", 3, timeout="5s"))
    model.pods("g", 2, group="g", gated=False, owned=True)
    model.wait(6)
    model.restart()
    assert (model.status("g").attempts, model.evicted()) == (1, [])
