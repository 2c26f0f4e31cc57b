"""A replica's replacement gets what its forerunner had, ahead of the backlog, and no more."""

import pytest

from model.pods import is_terminating, key_of
from model.workloads import DaemonSet, Deployment, StatefulSet, run, run_for
from muster.engine.model.decisions import Nominate
from support.manifests import lasting

STRATEGIES = {
    "no surge": lambda model, **pod: Deployment(model, "web", 4, surge=0, unavailable=1, **pod),
    "default": lambda model, **pod: Deployment(model, "web", 4, surge=1, unavailable=1, **pod),
    "Recreate": lambda model, **pod: Deployment(model, "web", 4, surge=0, unavailable=0, **pod),
    "StatefulSet": lambda model, **pod: StatefulSet(model, "web", 4, **pod),
}


@pytest.fixture(params=["quota", "nodes"])
def four_cpus(request, model):
    model.nodes(2, cpu=2 if request.param == "nodes" else 8)
    model.queue("team", max={"cpu": 4} if request.param == "quota" else {})
    return model


def with_backlog(model, workload, **job):
    run(model, workload)
    model.pod("job", **{"cpu": 1} | job)
    assert model.gated() == ["job"]
    return workload


def leaving(workload):
    return [key_of(pod) for pod in workload.pods() if is_terminating(pod)]


def lose_one(model, workload):
    """Its controller has not noticed yet."""
    model.delete("Pod", key_of(workload.ready()[0]))


@pytest.mark.parametrize("overtake_for", ["5m", "0s"])
@pytest.mark.parametrize("grace", [0, 5])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_rollout_keeps_what_it_has_from_the_backlog(four_cpus, strategy, grace, overtake_for):
    model = four_cpus
    model.queue("team", overtakeFor=overtake_for)
    web = STRATEGIES[strategy](model, cpu=1, terminationGracePeriodSeconds=grace)
    with_backlog(model, web).update()
    run_for(model, 10, web)
    assert (len(web.ready(2)), len(web.pods())) == (4, 4)
    assert (model.gated(), model.evicted()) == (["job"], [])


def test_a_rollout_keeps_the_spare_quota_that_it_surges_with_until_it_ends(four_cpus):
    model, web = four_cpus, Deployment(four_cpus, "web", 3, cpu=1)
    run(model, web)
    web.update()
    web.reconcile()
    model.pod("job", cpu=1)
    run(model, web)
    assert (len(web.ready(2)), model.running("job"), model.evicted()) == (3, ["job"], [])


def test_the_backlog_is_told_for_whom_the_room_is_kept(four_cpus):
    lose_one(four_cpus, with_backlog(four_cpus, StatefulSet(four_cpus, "db", 4, cpu=1)))
    reason, message = four_cpus.describe("job")
    assert reason == "WaitingForTurn"
    assert "kept a short while for the replacement" in message


def test_room_is_kept_no_longer_than_the_replacement_timeout(four_cpus):
    model = four_cpus
    lose_one(model, with_backlog(model, Deployment(model, "web", 4, cpu=1)))
    model.wait(59)
    assert model.gated() == ["job"]
    model.wait(1)
    assert model.running("job")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("replicas", [3, 0, None])
def test_a_scale_down_or_a_deletion_keeps_nothing(four_cpus, strategy, replicas):
    web = with_backlog(four_cpus, STRATEGIES[strategy](four_cpus, cpu=1))
    web.replicas, web.deleted = replicas, replicas is None
    run(four_cpus, web)
    assert four_cpus.running("job")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_scale_down_that_is_heard_of_late_ends_the_keeping(four_cpus, strategy):
    web = with_backlog(four_cpus, STRATEGIES[strategy](four_cpus, cpu=1))
    four_cpus.delete("Pod", key_of(web.ready()[-1]))
    web.replicas = 3
    run(four_cpus, web)
    assert four_cpus.running("job")


def test_one_forerunner_lets_one_replica_pass(four_cpus):
    model = four_cpus
    web = with_backlog(model, Deployment(model, "web", 2, surge=0, unavailable=0, cpu=2))
    web.update(cpu=1)
    web.replicas = 4
    run(model, web)
    assert model.running("job")


def test_a_larger_replacement_takes_the_rest_only_if_the_backlog_has_no_use_for_it(four_cpus):
    model, web = four_cpus, StatefulSet(four_cpus, "web", 1, cpu=1)
    run(model, web)
    model.pods("other", 3, cpu=1)
    model.pod("job", cpu=1)
    beside = [
        name for name in model.running("other") if model.node_of(name) == model.node_of("web-0")
    ]
    web.update(cpu=2)
    run(model, web)
    model.finish(beside[0])
    assert (model.running("job"), model.gated()) == (["job"], ["web-0"])
    model.pod("large", cpu=2)
    model.finish("job")
    assert (model.running("web"), model.gated()) == (["web-0"], ["large"])


@pytest.mark.parametrize("change", [{"queue": "other"}, {"priority": 1}, {"cpu": 5}])
def test_nothing_is_kept_for_a_replacement_that_may_not_have_it(model, change):
    model.nodes(cpu=4)
    model.queue("team", max={"cpu": 4})
    model.queue("other", max={"cpu": 4}, paused=True)
    web = with_backlog(model, StatefulSet(model, "web", 1, cpu=4), priority=2)
    web.update(**change)
    run(model, web)
    assert (model.running(), model.gated()) == (["job"], ["web-0"])


def test_a_replacement_does_not_pass_a_max_that_was_lowered(model):
    model.nodes()
    web = Deployment(model, "web", 4, cpu=1)
    run(model, web)
    model.queue("team", max={"cpu": 3})
    lose_one(model, web)
    run(model, web)
    assert len(web.ready()) == 3


def test_a_replica_that_declared_its_end_leaves_nothing(four_cpus):
    model = four_cpus
    lose_one(model, with_backlog(model, Deployment(model, "web", 4, cpu=1, **lasting(100))))
    assert model.running("job")


def test_a_pod_that_only_names_an_owner_leaves_nothing(four_cpus):
    model = four_cpus
    for index, kind in enumerate(["ReplicaSet", "StatefulSet", "DaemonSet", "Job"]):
        pod = model.gated_pod(f"bare-{index}", cpu=1, restartPolicy="Always")
        pod["metadata"]["ownerReferences"] = [{"kind": kind, "uid": kind, "controller": True}]
        model.add(pod)
    jobs = model.pods("job", 4, cpu=1)
    model.delete("Pod", *model.running("bare"))
    assert model.running() == jobs


def test_a_vacancy_counts_towards_its_queues_share(model):
    model.nodes(cpu=5)
    model.queue("other")
    web = StatefulSet(model, "web", 3, cpu=1)
    run(model, web)
    model.pods("theirs", 3, cpu=1, queue="other")
    model.pod("mine", cpu=1)
    model.delete("Pod", *model.running("web"))
    model.finish("theirs0")
    assert model.gated() == ["mine"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("level", "guaranteed"), [("team", 4), ("team", 2), ("top", 4)])
def test_a_guarantee_gives_its_own_backlog_no_claim_on_a_replicas_room(
    four_cpus, strategy, level, guaranteed
):
    model = four_cpus
    model.queue("top")
    model.queue("team", parent="top", preemption={"delay": "0s"})
    model.queue(level, guaranteed={"cpu": guaranteed})
    web = with_backlog(model, STRATEGIES[strategy](model, cpu=1, terminationGracePeriodSeconds=5))
    web.update()
    for step in (web.reconcile, lambda: model.delete("Pod", *leaving(web))) * 12:
        step()
        model.wait(2)
    assert (len(web.active(2)), model.gated()) == (4, ["job"])


@pytest.mark.parametrize("kind", [StatefulSet, DaemonSet])
def test_a_preemptor_evicts_a_borrower_and_leaves_what_it_could_not_have_evicted(model, kind):
    model.nodes(cpu=2)
    model.queue("team", guaranteed={"cpu": 1} if kind is StatefulSet else {})
    model.queue("owner", guaranteed={"cpu": 1}, preemption={"delay": "0s"})
    model.queue("borrower")
    web = kind(model, "web", cpu=1, terminationGracePeriodSeconds=5)
    run(model, web)
    model.pod("borrowed", cpu=1, queue="borrower", terminationGracePeriodSeconds=30)
    web.update()
    run(model, web)
    model.pod("claim", cpu=1, queue="owner")
    model.wait(2)
    model.delete("Pod", *leaving(web))
    model.wait(2)
    run(model, web)
    assert (len(web.ready(2)), model.evicted()) == (1, ["borrowed"])


@pytest.fixture
def borrower(model):
    model.nodes(cpu=4)
    model.queue("owner", guaranteed={"cpu": 2}, preemption={"delay": "5s"})
    web = Deployment(
        model, "web", 4, surge=0, unavailable=1, cpu=1, terminationGracePeriodSeconds=3
    )
    run(model, web)
    model.pod("claim", cpu=2, queue="owner")
    return web


def test_a_guarantee_is_reclaimed_from_a_deployment_that_rolls_without_end(model, borrower):
    for _ in range(8):
        borrower.update()
        run_for(model, 1, borrower)
    assert model.running("claim")


def test_a_guarantee_is_reclaimed_from_vacancies_without_evictions(model, borrower):
    model.delete("Pod", *model.running("web")[:2])
    model.wait(6)
    assert (model.running("claim"), model.evicted()) == (["claim"], [])


def test_a_preempted_replica_keeps_nothing(model, borrower):
    model.pod("job", cpu=1, queue="owner")
    run_for(model, 8, borrower)
    assert len(model.evicted()) == 2
    model.finish("claim")
    assert model.running("job")


@pytest.mark.parametrize("overtake_for", ["5m", "0s"])
def test_a_drained_replica_keeps_its_quota_and_gets_the_next_room(model, overtake_for):
    model.queue("team", overtakeFor=overtake_for)
    (drained,) = model.nodes(cpu=1)
    web = Deployment(model, "web", 1, cpu=1)
    run(model, web)
    model.nodes(cpu=1)
    model.pod("first", cpu=1)
    model.queue("team", max={"cpu": 2})
    model.pod("job", cpu=1)
    model.edit("Node", drained, unschedulable=True)
    lose_one(model, web)
    run(model, web)
    model.finish("first")
    run(model, web)
    assert (len(web.ready()), model.gated()) == (1, ["job"])


def test_a_lost_nodes_vacancy_is_not_kept_on_the_node_that_follows_it(model):
    (lost,) = model.nodes(cpu=1)
    web = with_backlog(model, Deployment(model, "web", 1, cpu=1))
    lose_one(model, web)
    model.delete("Node", lost)
    model.nodes(cpu=1)
    assert model.running("job")


@pytest.fixture(params=["team", "outside"])
def agent(request, model):
    model.namespace("outside", managed=False)
    model.nodes(2, cpu=2)
    agent = DaemonSet(model, "agent", namespace=request.param, cpu=1)
    run(model, agent)
    model.pods("first", 2, cpu=1)
    return agent


@pytest.mark.parametrize("overtake_for", ["5m", "0s"])
def test_a_daemon_sets_replacement_runs_on_a_full_node(model, agent, overtake_for):
    model.queue("team", overtakeFor=overtake_for)
    model.pod("job", cpu=1)
    lose_one(model, agent)
    run(model, agent)
    agent.update()
    run(model, agent)
    assert (len(agent.ready(2)), model.gated()) == (2, ["job"])


def test_other_pods_are_steered_around_a_vacancy(model):
    (large,) = model.nodes(cpu=4)
    web = StatefulSet(model, "web", 1, cpu=4)
    run(model, web)
    model.nodes(cpu=1)
    lose_one(model, web)
    model.pod("job", cpu=1)
    run(model, web)
    assert model.node_of("web-0") == large


def test_a_daemon_sets_unbound_replacement_keeps_its_room_over_a_restart(model, agent):
    model.pod("job", cpu=1)
    model.scheduling = False
    lose_one(model, agent)
    run(model, agent)
    model.restart()
    assert model.gated() == ["job"]


def test_a_deleted_daemon_set_keeps_room_only_until_the_timeout(model, agent):
    model.pod("job", cpu=1)
    agent.delete()
    run(model, agent)
    model.wait(60)
    assert model.running("job")


def test_a_replica_that_is_still_stopping_at_a_restart_leaves_its_room(four_cpus):
    model = four_cpus
    web = with_backlog(model, STRATEGIES["no surge"](model, cpu=1, terminationGracePeriodSeconds=5))
    web.update()
    run(model, web)
    model.restart()
    run_for(model, 6, web)
    assert (len(web.ready(2)), model.gated()) == (4, ["job"])


def test_a_replacement_costs_no_nomination_when_nothing_is_contested(model):
    model.nodes()
    model.queue("team", max={"cpu": 4})
    web = with_backlog(model, STRATEGIES["no surge"](model, cpu=1))
    web.update()
    run(model, web)
    assert len(web.ready(2)) == 4
    assert not [decision for decision in model.log if isinstance(decision, Nominate)]
