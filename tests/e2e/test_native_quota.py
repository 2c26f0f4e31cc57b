"""Gangs under a native ResourceQuota, with the real controllers and the real quota admission."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.cluster import has_gate
from support.manifests import GPU, job, pod, pod_group, pod_template
from support.rest import ApiError

ASIDE = "muster.dev/stands-aside"
GANG = {"muster.dev/gang": "true"}


@pytest.fixture(autouse=True)
def nodes(cluster):
    cluster.add_nodes(1, cpu=64, gpu=64)


def set_quota(cluster, hard):
    header = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "budget"}}
    cluster.create(header | {"spec": {"hard": hard}})
    cluster.eventually(lambda: cluster.get("ResourceQuota", "budget")["status"]["used"])


def strict_job(name, pods, **template):
    """A single pod that counts as failed fails it."""
    made = job(name, pods, cpu=1, **template)
    made["spec"] |= {"backoffLimit": 0, "suspend": False}
    return made


def replicated(kind, name, replicas):
    template = pod_template(cpu=1, group=name, labels={"app": name}, restartPolicy="Always")
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    spec |= {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def members(cluster, gang):
    pods = cluster.list("Pod", labels=f"muster.dev/pod-group={gang}")
    return [p for p in pods if p["status"]["phase"] not in ("Succeeded", "Failed")]


def wait_whole(cluster, gang, size):
    def phases():
        return [p["status"]["phase"] for p in members(cluster, gang)]

    cluster.eventually(lambda: phases() == ["Running"] * size, what=f"gang {gang} to run")


def wait_aside(cluster, gang):
    def is_aside():
        return ASIDE in cluster.get("PodGroup", gang)["metadata"]["labels"]

    cluster.eventually(lambda: is_aside() and not members(cluster, gang))


def finish(cluster, gang):
    ending = {"metadata": {"annotations": {"sandbox.muster.dev/run-for": "0s"}}}
    for member in members(cluster, gang):
        cluster.patch("Pod", member["metadata"]["name"], ending)


def deadlock(cluster, size, shares, **template):
    """Jobs whose gangs of `size` have filled the quota with these numbers of gated pods."""
    for name, share in shares.items():
        cluster.create(pod_group(name, size))
        made = strict_job(name, size, group=name, **template)
        made["spec"]["parallelism"] = share
        cluster.create(made)
    for name, share in shares.items():
        cluster.wait_pods(name, share)
    for name in shares:
        cluster.patch("Job", name, {"spec": {"parallelism": size}})


def why(cluster, subject):
    command = [Path(sys.executable).with_name("muster"), "why", subject, "-o", "json"]
    command += ["-n", cluster.namespace, f"--kubeconfig={cluster.sandbox.kubeconfig}"]
    return json.loads(subprocess.check_output(command))


def wait_complete(cluster, name, size):
    assert not cluster.wait_status("Job", name, succeeded=size).get("failed")


def test_two_gang_jobs_that_come_together_run_one_after_the_other(cluster):
    set_quota(cluster, {"requests.cpu": 8})
    for name in "ab":
        cluster.create(strict_job(name, 8, annotations=GANG, run_for=1))
    for name in "ab":
        wait_complete(cluster, name, 8)


@pytest.mark.parametrize("key", ["pods", f"requests.{GPU}"])
def test_three_gangs_that_hold_parts_of_a_quota_run_oldest_first(cluster, key):
    set_quota(cluster, {key: 4})
    deadlock(cluster, 4, {"a": 1, "b": 2, "c": 1}, gpu=1)
    wait_whole(cluster, "a", 4)
    cluster.wait_reason("c", "WaitingForQuota", kind="PodGroup", saying="gang b goes first")
    for name in "abc":
        wait_whole(cluster, name, 4)
        finish(cluster, name)
        wait_complete(cluster, name, 4)
    assert not cluster.list("PodGroup", labels=ASIDE)


def test_a_gang_keeps_its_turn_through_a_restart_and_a_second_apply(cluster):
    set_quota(cluster, {"cpu": 8})
    deadlock(cluster, 8, {"a": 3, "b": 5})
    wait_whole(cluster, "a", 8)
    wait_aside(cluster, "b")
    generation = cluster.get("Job", "b")["metadata"]["generation"]
    again = json.dumps(strict_job("b", 8, group="b"))
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=again)
    assert cluster.get("Job", "b")["metadata"]["generation"] == generation
    cluster.restart_operator()
    assert "ResourceQuota budget" in cluster.wait_reason("b", "WaitingForQuota", kind="PodGroup")
    finish(cluster, "a")
    wait_whole(cluster, "b", 8)


def test_a_job_that_is_suspended_while_it_stands_aside_stays_so_and_blocks_nobody(cluster):
    set_quota(cluster, {"cpu": 3})
    deadlock(cluster, 3, {"a": 1, "b": 1, "c": 1})
    wait_aside(cluster, "b")
    cluster.patch("Job", "b", {"spec": {"suspend": True}})
    wait_whole(cluster, "a", 3)
    finish(cluster, "a")
    wait_whole(cluster, "c", 3)
    assert cluster.get("Job", "b")["spec"]["suspend"]
    assert not cluster.list("PodGroup", labels=ASIDE)


def test_a_gang_larger_than_the_quota_says_so_and_blocks_nobody(cluster):
    set_quota(cluster, {"requests.cpu": 4})
    cluster.create(strict_job("large", 6, annotations=GANG))
    [group] = cluster.eventually(lambda: cluster.list("PodGroup"))
    name = group["metadata"]["name"]
    saying = "needs 6 requests.cpu, and ResourceQuota budget allows only 4"
    cluster.wait_reason(name, "ExceedsQuota", kind="PodGroup", saying=saying)
    wait_aside(cluster, name)

    def refusals():
        return " ".join(event["message"] for event in cluster.events("Job", "large"))

    cluster.eventually(lambda: "needs more than ResourceQuota 'budget' allows" in refusals())
    for subject in ("job/large", f"podgroup/{name}"):
        answer = why(cluster, subject)
        assert (answer["reason"], saying in answer["message"]) == ("ExceedsQuota", True)
    cluster.create(strict_job("small", 4, annotations=GANG, run_for=0))
    wait_complete(cluster, "small", 4)
    cluster.patch("ResourceQuota", "budget", {"spec": {"hard": {"requests.cpu": 6}}})
    wait_whole(cluster, name, 6)


@pytest.mark.parametrize("kinds", [("StatefulSet", "Deployment"), ("Deployment", "StatefulSet")])
def test_deployments_and_stateful_sets_take_turns(cluster, kinds):
    set_quota(cluster, {"cpu": 4})
    for name, kind in zip("ab", kinds, strict=True):
        cluster.create(pod_group(name, 4))
        cluster.create(replicated(kind, name, 2))
        cluster.eventually(lambda name=name: len(members(cluster, name)) == 2)
    for name, kind in zip("ab", kinds, strict=True):
        cluster.patch(kind, name, {"spec": {"replicas": 4}})
    wait_whole(cluster, "a", 4)
    cluster.wait_reason("b", "WaitingForQuota", kind="PodGroup", saying="services use 4")
    cluster.delete(kinds[0], "a")
    wait_whole(cluster, "b", 4)


def test_bare_pods_are_left_alone_and_name_the_quota(cluster):
    set_quota(cluster, {"cpu": 4})
    for name in "ab":
        cluster.create(pod_group(name, 4))
        for index in range(2):
            cluster.create(pod(f"{name}{index}", cpu=1, group=name))
    with pytest.raises(ApiError, match="exceeded quota"):
        cluster.create(pod("a2", cpu=1, group="a"))
    message = cluster.wait_reason("a0", "WaitingForQuota", saying="ResourceQuota budget")
    assert "held by the incomplete gang b" in message
    assert why(cluster, "pod/a0")["message"] == message
    assert sum(map(has_gate, cluster.list("Pod"))) == 4


def test_a_running_gang_replaces_a_member_under_a_full_quota(cluster):
    set_quota(cluster, {"cpu": 2})
    cluster.create(pod_group("a", 2))
    cluster.create(replicated("Deployment", "a", 2))
    wait_whole(cluster, "a", 2)
    lost = members(cluster, "a")[0]["metadata"]["name"]
    cluster.delete("Pod", lost, grace=0)
    wait_whole(cluster, "a", 2)
