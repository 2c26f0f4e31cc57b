"""Each run of a gang starts whole, whatever ended the last."""

import pytest

from model.controllers import GangOwner, gang_job
from muster.api import names
from support.manifests import pod_group, reservation

gangs_of_four = pytest.mark.parametrize(
    "marks", [{}, {"group": "g"}, {"annotations": {names.MIN_MEMBER_ANNOTATION: "4"}}]
)


def suspended(job):
    job.edit(suspend=True)
    return lambda: job.edit(suspend=False)


def failed(job):
    job.model.finish(*job.active(), phase="Failed")
    return job.sync


def deleted(job):
    job.model.delete("Pod", *job.active())
    return job.sync


def scaled_to_none(job):
    job.edit(parallelism=0)
    return lambda: job.edit(parallelism=4)


def succeeded(job):
    job.model.finish(*job.active())
    return job.sync


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("end", [suspended, failed, deleted, scaled_to_none, succeeded])
def test_the_next_run_waits_until_all_of_it_fits(model, end, explicit, restart):
    model.nodes(cpu=4)
    if explicit:
        model.add(pod_group("g", 4))
    job = gang_job(model, "job", 4, completions=8, cpu=1, **({"group": "g"} if explicit else {}))
    assert len(model.running("job")) == 4
    go_on = end(job)
    model.pod("other", cpu=2)
    if restart:
        model.restart()
    go_on()
    model.wait(2000)
    assert (model.running(), model.status(job.gang).phase) == (["other"], "Pending")
    model.finish("other")
    assert (len(model.running("job")), model.status(job.gang).runs) == (4, 2)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("end", [suspended, failed])
@gangs_of_four
def test_successes_that_were_followed_by_new_pods_do_not_count_in_the_next_run(
    model, marks, end, restart
):
    model.nodes(cpu=4)
    model.add(pod_group("g", 4))
    job = gang_job(model, "job", 4, completions=20, cpu=1, **marks)
    model.finish("job0", "job1")
    job.sync()
    go_on = end(job)
    model.pod("other", cpu=2)
    if restart:
        model.restart()
    go_on()
    assert (model.running(), model.status(job.gang).min_member) == (["other"], 4)
    model.finish("other")
    assert len(model.running("job")) == 4


@gangs_of_four
def test_successes_that_were_followed_by_new_pods_hide_no_later_loss(model, marks):
    model.nodes(4, cpu=1)
    model.add(pod_group("g", 4))
    job = gang_job(model, "job", 4, completions=20, cpu=1, **marks)
    for name in job.active():
        model.finish(name)
        job.sync()
    lost, *others = job.active()
    model.delete("Node", model.node_of(lost))
    model.delete("Pod", lost)
    job.sync()
    model.wait(2000)
    job.sync()
    assert (model.evicted(), model.running()) == (others, [])
    model.nodes(cpu=1)
    assert len(model.running()) == 4


@gangs_of_four
def test_a_second_wave_starts_whole_when_only_part_of_it_has_been_seen(model, marks):
    model.nodes(cpu=4)
    model.add(pod_group("g", 4))
    job = gang_job(model, "job", 4, completions=8, cpu=1, **marks)
    model.pod("other", cpu=2)
    model.eager = False
    model.finish(*job.active())
    job.sync()
    model.deliver(6)
    model.eager = True
    model.settle()
    assert model.running() == ["other"]
    model.finish("other")
    assert len(model.running("job")) == 4


def test_a_run_that_ends_while_the_operator_is_down_is_not_resumed_in_part(model):
    model.nodes(cpu=4)
    job = gang_job(model, "job", 4, cpu=1)
    model.eager = False
    failed(job)()
    model.pod("other", cpu=2, gated=False, nodeName=next(iter(model.objects["Node"])))
    model.restart()
    model.settle()
    assert (model.running(), len(model.gated())) == (["other"], 4)


def test_a_gang_that_is_suspended_before_it_is_bound_starts_whole_too(model):
    model.nodes(cpu=4)
    model.scheduling = False
    job = gang_job(model, "job", 4, cpu=1)
    for name in job.active():
        model.terminate(name, grace=600)
    model.nodes(cpu=2)
    job.sync()
    assert len(model.gated()) == 4


def test_two_gangs_that_are_resumed_together_do_not_deadlock(model):
    nodes = model.nodes(2, cpu=4)
    jobs = [gang_job(model, name, 4, cpu=1) for name in "ab"]
    resumptions = [suspended(job) for job in jobs]
    model.delete("Node", nodes[0])
    for resume in resumptions:
        resume()
    assert (len(model.running("a")), model.running("b")) == (4, [])


def test_a_gang_in_a_reservation_starts_whole_again(model):
    model.nodes(cpu=4)
    model.add(reservation("room", 2, cpu=1))
    job = gang_job(model, "job", 2, cpu=1, reservation="room")
    resume = suspended(job)
    model.pod("lone", cpu=1, reservation="room")
    resume()
    assert model.running() == ["lone"]
    model.finish("lone")
    assert len(model.running("job")) == 2


def test_a_released_gang_is_whole_again_in_its_next_run(model):
    model.nodes(cpu=2)
    model.add(pod_group("g", 2, timeout="10s", onTimeout="Release"))
    model.pod("alone", cpu=1, group="g")
    model.wait(11)
    model.finish("alone")
    model.pod("next", cpu=1, group="g")
    assert model.why("next") == ("WaitingForMembers", "1 of 2 pods exist")


def test_a_gang_is_pending_and_not_finished_while_its_job_will_go_on(model):
    model.nodes()
    job = gang_job(model, "job", 2, cpu=1)
    resume = suspended(job)
    assert model.status(job.gang).phase == "Pending"
    resume()
    succeeded(job)()
    assert model.status(job.gang).phase == "Finished"


@pytest.mark.parametrize("restart", [False, True])
def test_a_finished_gang_keeps_the_queue_that_its_pods_named(model, restart):
    model.nodes()
    model.queue("other")
    model.finish(*model.gang("g", 2, cpu=1, queue="other"))
    if restart:
        model.restart()
    assert (model.status("g").phase, model.status("g").queue) == ("Finished", "other")


@pytest.mark.parametrize("size", [2, 6])
def test_the_minimum_follows_a_waiting_jobs_parallelism(model, size):
    model.nodes(cpu=6)
    model.pod("other", cpu=4)
    job = gang_job(model, "job", 4, completions=6, cpu=1)
    job.edit(parallelism=size)
    assert (model.status(job.gang).min_member, len(model.running("job"))) == (size, 2 * (size == 2))


def test_a_stated_minimum_is_not_lowered_to_the_size_of_one_of_its_jobs(model):
    model.nodes()
    shared = {"group": "g", "annotations": {names.MIN_MEMBER_ANNOTATION: "4"}}
    gang_job(model, "a", 2, cpu=1, **shared)
    assert model.why("a0") == ("WaitingForMembers", "2 of 4 pods exist")
    gang_job(model, "b", 2, cpu=1, **shared)
    assert len(model.running()) == 4


def test_a_rollouts_surge_pod_starts_and_the_shrinking_gang_is_left_alone(model):
    model.nodes()
    template = {"cpu": 1, "annotations": {names.MIN_MEMBER_ANNOTATION: "3"}}
    old = GangOwner(model, "old", "ReplicaSet", template=template, replicas=3)
    new = GangOwner(model, "new", "ReplicaSet", template=template, replicas=0)
    for count in (1, 2, 3):
        new.edit(replicas=count)
        assert len(model.running("new")) == count
        old.edit(replicas=3 - count)
        model.wait(2000)
    assert (model.evicted(), model.used(), model.status(new.gang).min_member) == ([], 3, 3)


@pytest.mark.parametrize("explicit", [False, True])
def test_a_jobs_last_few_pods_need_not_make_up_the_minimum(model, explicit):
    model.nodes()
    if explicit:
        model.add(pod_group("g", 4))
    job = gang_job(model, "job", 4, completions=6, cpu=1, **({"group": "g"} if explicit else {}))
    succeeded(job)()
    assert len(model.running()) == 2


def test_a_controller_that_retries_its_one_failed_pod_needs_no_more(model):
    model.nodes()
    *good, bad = model.gang("g", 3, cpu=1, owned=True)
    model.finish(*good)
    model.finish(bad, phase="Failed")
    model.restart()
    model.pod("retry", cpu=1, group="g", owned=True)
    assert model.running() == ["retry"]


def test_members_above_the_minimum_are_not_left_behind_by_their_run(model):
    model.nodes(cpu=2)
    model.add(pod_group("g", 2))
    model.pods("g", 3, cpu=1, group="g")
    model.finish("g0", "g1")
    assert model.running() == ["g2"]


def test_a_gang_with_no_size_and_no_known_controller_says_so(model):
    model.nodes()
    model.pod("p", group="g", annotations={names.GANG_ANNOTATION: "true"})
    assert "neither muster.dev/min-member nor a Job" in model.why("p").message


def test_an_infeasible_gang_that_has_timed_out_says_until_when_it_backs_off(model):
    model.nodes()
    model.queue("team", max={"cpu": 1})
    model.gang("g", 2, {"timeout": "3s"}, cpu=1)
    model.wait(4)
    status = model.status("g")
    assert f"backing off until {status.retry_at}" in status.message


@pytest.mark.parametrize("restart", [False, True])
def test_a_replica_that_was_stopped_cleanly_has_done_no_work(model, restart):
    """A kubelet that shuts down or evicts leaves a pod Succeeded, if its containers exit with 0."""
    model.nodes(cpu=2)
    model.add(pod_group("g", 2))
    replicas = GangOwner(model, "web", "ReplicaSet", template={"group": "g", "cpu": 1}, replicas=2)
    model.eager = not restart
    model.finish("web0")
    if restart:
        model.eager = True
        model.restart()
    model.delete("Pod", "web1")
    model.pod("other", cpu=1)
    replicas.sync()
    model.wait(2000)
    assert (model.running(), model.status("g").succeeded) == (["other"], 0)
    model.finish("other")
    assert model.running() == ["web2", "web3"]
