"""The recipes for JobSet and LeaderWorkerSet. The tests create pods in their controllers' order."""

import pytest

from muster.api import names
from support.foreign import JOBSET, LEADER_WORKER_SET
from support.leaders import jobset_pod, lws_pod, recipe
from support.manifests import RACK, queue
from support.placeholders import wait_held

POINTER = "docs/recipes.md#jobset-and-leaderworkerset"
PLAIN = {names.MIN_MEMBER_ANNOTATION: "3"}


def add_racks(cluster, **sizes):
    for rack, cpu in sizes.items():
        cluster.add_nodes(cpu=cpu, labels={RACK: rack})


def create(cluster, pod):
    return cluster.create(pod)["metadata"]["name"]


def rack_of(cluster, name):
    cluster.wait_running(name)
    return cluster.get("Node", cluster.node_of(name))["metadata"]["labels"][RACK]


def in_turn(cluster, leaders):
    """Their groups, with the one that waits last. PodGroups made side by side come in any order."""
    cluster.eventually(lambda: len(cluster.gated()) == 1)
    return sorted(range(len(leaders)), key=lambda group: cluster.is_gated(leaders[group]))


def follow(cluster, make, whole, group, leader):
    """Create the workers once their leader runs, and return all three when they do."""
    rack = rack_of(cluster, leader)
    workers = [create(cluster, make(whole, group, index, rack)) for index in (1, 2)]
    assert [rack_of(cluster, name) for name in workers] == [rack, rack]
    return [leader, *workers]


def test_a_jobset_starts_whole_with_a_rack_for_each_job(cluster):
    add_racks(cluster, small=2, a=3, b=8, c=3)
    first, second = recipe("JobSet", "first"), recipe("JobSet", "second")
    # Room is held even for the Job whose leader is yet to come.
    leaders = [create(cluster, jobset_pod(first, 0, 0))]
    cluster.wait_running(leaders)
    wait_held(cluster, 5)
    waiting = [create(cluster, jobset_pod(second, job, 0)) for job in (0, 1)]
    leaders.append(create(cluster, jobset_pod(first, 1, 0)))
    pods = [
        name for job in (0, 1) for name in follow(cluster, jobset_pod, first, job, leaders[job])
    ]
    wait_held(cluster, 0)
    cluster.wait_reason(waiting[0], "WaitingForNodes")
    assert cluster.gated() == set(waiting)
    for name in pods:
        cluster.finish(name)
    for job in (0, 1):
        follow(cluster, jobset_pod, second, job, waiting[job])


def test_each_exclusive_group_of_a_leader_worker_set_is_a_gang(cluster):
    add_racks(cluster, small=2, a=3, b=8)
    lws = recipe("LeaderWorkerSet")
    leaders = [create(cluster, lws_pod(lws, group, 0)) for group in range(3)]
    wait_held(cluster, 4)
    first, second, last = in_turn(cluster, leaders)
    groups = [follow(cluster, lws_pod, lws, group, leaders[group]) for group in (first, second)]
    cluster.wait_reason(leaders[last], "WaitingForNodes")
    cluster.delete("Pod", leaders[last])
    # RecreateGroupOnPodRestart
    for name in groups[0]:
        cluster.delete("Pod", name)
    for name in groups[0]:
        cluster.wait_gone("Pod", name)
    follow(cluster, lws_pod, lws, first, create(cluster, lws_pod(lws, first, 0)))


def test_leader_ready_groups_take_turns_in_a_queue_that_fits_one(cluster):
    add_racks(cluster, a=8)
    cluster.create(queue(cluster.namespace, max={"cpu": "4"}))
    cluster.wait_observed(cluster.namespace)
    lws = recipe("LeaderWorkerSet")
    del lws["metadata"]["annotations"]
    leaders = [create(cluster, lws_pod(lws, group, 0)) for group in (0, 1)]
    first, second = in_turn(cluster, leaders)
    cluster.wait_reason(leaders[second], "WaitingForQuota")
    for name in follow(cluster, lws_pod, lws, first, leaders[first]):
        cluster.delete("Pod", name)
    follow(cluster, lws_pod, lws, second, leaders[second])


@pytest.mark.parametrize(("kind", "make"), [(JOBSET, jobset_pod), (LEADER_WORKER_SET, lws_pod)])
def test_a_plain_minimum_is_pointed_to_the_recipe(cluster, kind, make):
    add_racks(cluster, a=8)
    plain = recipe(kind.kind, "plain", PLAIN)
    leader = make(plain, 0, 0)
    leader["metadata"]["labels"][names.POD_GROUP_LABEL] = "plain"
    cluster.wait_reason(create(cluster, leader), "WaitingForMembers", saying=POINTER)
    cluster.wait_reason("plain", "WaitingForMembers", kind="PodGroup", saying=POINTER)
    with kind.installed(cluster):
        cluster.create(recipe(kind.kind))
        assert cluster.warnings == []
        cluster.create(recipe(kind.kind, "plain", {names.GANG_ANNOTATION: "true"}))
        assert [POINTER in warning for warning in cluster.warnings] == [True]
