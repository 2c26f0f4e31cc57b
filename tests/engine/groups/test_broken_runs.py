"""A run that falls below its minimum, or never starts, meets its timeout."""

import pytest

from model.controllers import gang_job
from muster.engine.model.decisions import Evict
from support.manifests import pod_group


def lose_a_member(model, **spec):
    model.nodes(3, cpu=1)
    model.gang("g", 3, {"timeout": "5s", **spec}, cpu=1, owned=True)
    model.pod("other", cpu=1)
    model.delete("Node", model.node_of("g0"))
    model.delete("Pod", "g0")


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize(
    ("action", "running"), [("Requeue", ["other"]), ("Fail", ["other"]), ("Release", ["g1", "g2"])]
)
def test_a_run_that_cannot_be_made_whole_meets_on_timeout(model, action, running, replaced):
    lose_a_member(model, onTimeout=action)
    if replaced:
        model.pod("heir", cpu=1, group="g", owned=True)
    model.wait(3)
    model.restart()
    assert f"below its minimum of 3; {action} applies at" in model.status("g").message
    model.wait(3)
    assert model.running() == running
    assert model.notices("TimedOut") == [
        f"timed out after 5s: only 2 of 3 pods were bound. onTimeout is {action}"
    ]


def test_a_run_that_is_made_whole_in_time_goes_on(model):
    lose_a_member(model)
    model.pod("heir", cpu=1, group="g", owned=True)
    model.wait(4)
    model.nodes(cpu=1)
    model.wait(1000)
    assert (model.running(), model.status("g").stalled_since) == (["g1", "g2", "heir"], None)


def test_survivors_whose_eviction_was_refused_are_evicted_once_they_can_be(model):
    model.refuse = lambda decision: isinstance(decision, Evict) and "the budget is used up"
    lose_a_member(model)
    model.pod("heir", cpu=1, group="g", owned=True)
    model.nodes(cpu=1, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    model.wait(300)
    assert model.running() == ["g1", "g2"]
    model.refuse = lambda decision: None
    model.wait(700)
    assert model.running("g") == []


@pytest.mark.parametrize("pods_remain", [False, True])
def test_a_gang_that_is_finishing_is_left_alone(model, pods_remain):
    model.nodes()
    model.gang("g", 3, {"timeout": "5s"}, cpu=1, owned=True)
    model.finish("g0", "g1")
    if not pods_remain:
        model.delete("Pod", "g0", "g1")
    model.restart()
    model.wait(1000)
    assert (model.running(), model.notices("TimedOut")) == (["g2"], [])


def test_an_index_that_has_failed_for_good_is_no_loss(model):
    model.nodes()
    job = gang_job(model, "job", 4, cpu=1)
    model.finish("job0", "job1", "job3", phase="Failed")
    model.get("job", "Job")["status"]["failedIndexes"] = "0-1,3"
    model.edit("Job", "job")
    model.wait(2000)
    assert (model.running(), model.status(job.gang).min_member) == (["job2"], 1)


def test_executors_that_their_driver_lets_go_are_no_loss(model):
    model.nodes()
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 2, "resources": {"cpu": 1}}]
    model.add(pod_group("g", roles=roles, timeout="5s"))
    model.pod("driver", cpu=1, group="g", role="driver", owned=True)
    model.delete("Pod", *model.pods("e", 2, cpu=1, group="g", role="executor", owned=True))
    model.wait(1000)
    assert (model.running(), model.used()) == (["driver"], 1)


def test_raising_the_minimum_of_a_running_gang_evicts_nothing(model):
    model.nodes(cpu=2)
    model.gang("g", 2, {"timeout": "5s"}, cpu=1, owned=True)
    model.edit("PodGroup", "g", minMember=4)
    model.pods("more", 2, cpu=1, group="g", owned=True)
    model.restart()
    model.wait(1000)
    assert (model.running(), model.status("g").min_member) == (["g0", "g1"], 2)


def bind_without_starting(model, prefix):
    [node] = model.objects["Node"]
    for name in model.pods(prefix, 2, cpu=1, group="g", owned=True):
        model.wait(1)
        model.edit("Pod", name, nodeName=node)


def test_ready_timeout_applies_to_a_gang_that_is_bound_and_never_starts(model):
    model.nodes()
    model.scheduling = False
    model.add(pod_group("g", 2, readyTimeout="1m"))
    bind_without_starting(model, "first")
    model.wait(30)
    model.restart()
    assert (model.status("g").phase, model.evicted()) == ("Admitted", [])
    model.wait(31)
    assert (model.evicted(), model.used()) == (["first0", "first1"], 0)
    assert "2 pods were bound and did not start" in model.notices("TimedOut")[0]
    model.wait(10)
    bind_without_starting(model, "second")
    model.wait(61)
    assert model.status("g").attempts == 2


@pytest.mark.parametrize("spec", [{}, {"readyTimeout": "1m"}])
def test_no_ready_timeout_applies_if_it_is_unset_or_the_pods_start(model, spec):
    model.nodes()
    model.scheduling = False
    model.add(pod_group("g", 2, **spec))
    bind_without_starting(model, "g")
    if spec:
        model.finish("g0", "g1", phase="Running")
    model.wait(2000)
    assert (model.status("g").phase, model.evicted()) == ("Running", [])
