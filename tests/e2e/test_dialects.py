"""Pods and Jobs that were written for other batch systems run unchanged."""

import json

import pytest

from support.manifests import job, pod, queue
from support.rest import ApiError

Y = "yunikorn.apache.org/"
KUEUE = "kueue.x-k8s.io/"


def task_groups(**sizes):
    groups = [
        {"name": name, "minMember": size, "minResource": {"vcore": 1}}
        for name, size in sizes.items()
    ]
    return {f"{Y}task-groups": json.dumps(groups, indent=2)}


def member(name, group, annotations=None):
    labels = {"applicationId": "etl", "queue": "root.data.spark"}
    marks = ({f"{Y}task-group-name": group} if group else {}) | (annotations or {})
    return pod(name, cpu=1, labels=labels, annotations=marks, schedulerName="yunikorn")


def test_a_yunikorn_driver_holds_room_for_executors_that_carry_no_groups(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("spark", max={"cpu": "3"}))
    cluster.create(member("driver", "driver", task_groups(driver=1, executor=2, spare=0)))
    cluster.wait_running("driver")
    cluster.wait_used("spark", 3)

    for name in ("one", "two"):
        cluster.create(member(name, "executor"))
    cluster.wait_running(["one", "two"])
    cluster.eventually(lambda: not cluster.pod_names("muster.dev/placeholder"))
    cluster.wait_used("spark", 3)


def test_a_pod_outside_the_task_groups_that_it_declares_still_starts(cluster):
    cluster.add_nodes(1)
    cluster.create(member("launcher", None, task_groups(servers=1, workers=1)))
    cluster.wait_running("launcher")
    assert len(cluster.pod_names("muster.dev/placeholder")) == 2


def oversized(style):
    policy = f"placeholderTimeoutInSeconds=1 gangSchedulingStyle={style}"
    marks = task_groups(workers=3) | {f"{Y}schedulingPolicyParameters": policy}
    return member("first", "workers", marks)


def test_a_soft_gang_that_times_out_runs_pod_by_pod(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(oversized("Soft"))
    cluster.wait_running("first")
    assert cluster.pod_names() == ["first"]


def test_a_hard_gang_that_times_out_fails(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(oversized("Hard"))
    cluster.wait_phase("etl", "Failed", kind="PodGroup")
    cluster.wait_phase("first", "Failed")
    assert cluster.node_of("first") is None


def test_kubectl_shows_refusals_and_warnings(cluster):
    with pytest.raises(ApiError, match=r"task-groups\]\[0\]: minMember is missing"):
        cluster.create(member("p", "a", {f"{Y}task-groups": '[{"name": "a"}]'}))
    manifest = json.dumps(pod("p", labels={f"{KUEUE}priority-class": "high"}))
    assert "is not honoured" in cluster.kubectl("create", "-f", "-", stdin=manifest).stderr


def test_a_suspended_kueue_job_runs_in_its_queue(cluster):
    cluster.add_nodes(1)
    cluster.create(queue("vision"))
    manifest = job("train", 2, cpu=1)
    manifest["metadata"]["labels"] = {f"{KUEUE}queue-name": "vision"}
    manifest["spec"]["suspend"] = True
    assert cluster.create(manifest)["spec"]["suspend"] is False
    cluster.wait_running(cluster.wait_pods("train", 2))
    cluster.wait_used("vision", 2)


def test_a_kueue_pod_group_waits_for_its_last_pod(cluster):
    cluster.add_nodes(1)
    marks = {
        "labels": {f"{KUEUE}pod-group-name": "pair"},
        "annotations": {f"{KUEUE}pod-group-total-count": "2"},
    }
    cluster.create(pod("first", **marks))
    cluster.wait_reason("first", "WaitingForMembers")
    assert cluster.is_gated("first")
    cluster.create(pod("second", **marks))
    cluster.wait_running(["first", "second"])


def test_an_unrelated_queue_label_falls_back_with_an_event(cluster):
    cluster.add_nodes(1)
    cluster.start("mailer", labels={"queue": "emails"})
    annotations = cluster.get("Pod", "mailer")["metadata"]["annotations"]
    assert annotations["muster.dev/admitted-queue"] == cluster.namespace
    cluster.eventually(
        lambda: any("emails" in e["message"] for e in cluster.events("Pod", "mailer"))
    )


def test_one_annotation_makes_a_gang_of_a_job(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(job("train", 3, cpu=1, annotations={"muster.dev/gang": "true"}))
    members = cluster.wait_pods("train", 3)
    cluster.wait_reason(members[0], "ExceedsCluster")
    assert cluster.gated() == set(members)
    cluster.add_nodes(1, cpu=2)
    cluster.wait_running(members)
