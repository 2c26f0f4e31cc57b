"""A Deployment with no quota to surge with rolls one replica at a time."""

import pytest

from model.workloads import Deployment, run, run_for
from muster.api import names
from muster.engine.model.decisions import Evict
from support.borrowing import budget
from support.manifests import by


def at_its_max(model, replicas, surge=1, **template):
    model.nodes()
    model.queue("team", max={"cpu": replicas}, preemption={"delay": "5s"})
    web = Deployment(model, "web", replicas, surge=surge, cpu=1, **template)
    run(model, web)
    model.pod("job", cpu=1)
    return web


@pytest.mark.parametrize("overtake_for", ["5m", "0s"])
@pytest.mark.parametrize(("replicas", "surge"), [(1, 1), (2, 1), (3, 1), (3, 3)])
def test_it_rolls_with_one_replica_unavailable(model, replicas, surge, overtake_for):
    web = at_its_max(model, replicas, surge, terminationGracePeriodSeconds=3)
    model.queue("team", overtakeFor=overtake_for)
    web.update()
    for _ in range(8 * replicas):
        run_for(model, 1, web)
        assert len(web.ready()) >= replicas - 1
    assert (len(web.ready(2)), len(web.pods())) == (replicas, replicas)
    assert (len(model.evicted()), model.gated()) == (replicas, ["job"])


@pytest.mark.parametrize("overtake_for", ["5m", "0s"])
def test_it_rolls_at_its_users_limit_too(model, overtake_for):
    model.nodes()
    limit = {"max": {"cpu": 2}}
    model.queue("team", perUser=limit, overtakeFor=overtake_for, preemption={"delay": "5s"})
    web = Deployment(model, "web", 2, cpu=1, terminationGracePeriodSeconds=3, **by("ann"))
    run(model, web)
    model.pod("job", cpu=1, **by("ann"))
    web.update()
    run_for(model, 16, web)
    assert (len(web.ready(2)), len(web.pods()), model.gated()) == (2, 2, ["job"])


def test_nothing_is_evicted_before_the_delay(model):
    web = at_its_max(model, 1)
    web.update()
    run_for(model, 4, web)
    assert not model.evicted()
    run_for(model, 1, web)
    (eviction,) = (decision for decision in model.log if isinstance(decision, Evict))
    assert eviction.reason == "Replaced"
    assert "Deployment web has no quota to surge with in queue team" in eviction.message


def test_a_revision_that_never_turns_ready_costs_one_replica_and_can_be_left_behind(model):
    web = at_its_max(model, 3, surge=3)
    web.update(broken=True)
    run_for(model, 200, web)
    assert (len(web.ready(1)), len(model.evicted())) == (2, 1)
    web.update()
    run_for(model, 100, web)
    assert (len(web.ready(3)), model.gated()) == (3, ["job"])


def test_a_replica_that_is_not_ready_goes_first(model):
    web = at_its_max(model, 3)
    sick = web.ready()[1]
    web.broken.add(1)
    sick["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    model.edit("Pod", sick["metadata"]["name"])
    web.update()
    run_for(model, 6, web)
    assert model.evicted() == [sick["metadata"]["name"]]


def test_a_larger_replica_goes_before_the_old_one_that_is_created_again(model):
    web = at_its_max(model, 1)
    web.update(memory="1Gi")
    run_for(model, 7, web)
    assert (len(web.ready(2)), len(model.evicted()), model.gated()) == (1, 1, ["job"])


@pytest.mark.parametrize(
    ("template", "policy", "change", "words"),
    [
        ({}, "Never", {}, "preemption policy"),
        ({"preemptionPolicy": "Never"}, "Reclaim", {}, "preemption policy"),
        ({"annotations": {names.PREEMPTIBLE_ANNOTATION: "false"}}, "Reclaim", {}, "preemptible"),
        ({}, "Reclaim", {"cpu": 2}, "could not start"),
        ({}, "Reclaim", {"nodeSelector": {"no": "such"}}, "could not start"),
    ],
)
def test_a_rollout_that_is_left_stalled_says_why_once(model, template, policy, change, words):
    web = at_its_max(model, 2, **template)
    model.queue("team", preemption={"policy": policy})
    web.update(**change)
    run_for(model, 200, web)
    (notice,) = model.notices("RolloutStalled")
    assert words in notice
    assert not model.evicted()


def test_it_waits_for_a_disruption_budget(model):
    web = at_its_max(model, 1, labels={"app": "web"})
    model.add(budget("web", 0, {"app": "web"}))
    web.update()
    run_for(model, 100, web)
    assert "PodDisruptionBudget team/web" in model.notices("RolloutStalled")[0]
    assert not model.evicted()
    model.add(budget("web", 1, {"app": "web"}))
    run_for(model, 60, web)
    assert web.ready(2)


def test_a_refused_eviction_is_tried_again_after_the_replacement_timeout(model):
    web = at_its_max(model, 1)
    model.refuse = lambda write: "denied by a policy" if isinstance(write, Evict) else None
    web.update()
    run_for(model, 60, web)
    assert len(model.evicted()) == 1
    model.refuse = lambda write: None
    run_for(model, 10, web)
    assert web.ready(2)


def test_a_restart_while_the_old_replica_stops_loses_nothing(model):
    web = at_its_max(model, 2, terminationGracePeriodSeconds=30)
    web.update()
    run(model, web)
    model.wait(6)
    run(model, web)
    model.restart()
    model.wait(20)
    assert len(model.evicted()) == 1
    run_for(model, 10, web)
    assert (len(web.ready(2)), model.gated()) == (2, ["job"])


def test_a_full_cluster_is_no_reason_to_evict(model):
    model.nodes(cpu=1)
    web = Deployment(model, "web", 1, cpu=1)
    run(model, web)
    web.update()
    run_for(model, 200, web)
    assert (len(web.ready(1)), model.evicted()) == (1, [])
