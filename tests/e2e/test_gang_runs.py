"""A gang's runs under the real Job, CronJob, Deployment and StatefulSet controllers."""

import pytest

from support.cluster import condition, has_gate
from support.manifests import job, pod, pod_group, pod_template

GANG = {"annotations": {"muster.dev/gang": "true"}}


def replicated(kind, replicas, **template):
    built = pod_template(labels={"app": "app"}, restartPolicy="Always", **template)
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "app"}}, "template": built}
    if kind == "StatefulSet":
        spec |= {"serviceName": "app", "podManagementPolicy": "Parallel"}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "app"}, "spec": spec}


def members(cluster):
    pods = cluster.list("Pod", labels="muster.dev/pod-group")
    live = (p for p in pods if p["status"]["phase"] in ("Pending", "Running"))
    return [p for p in live if "deletionTimestamp" not in p["metadata"]]


def wait_members(cluster, running=0, gated=0):
    def split():
        pods = members(cluster)
        found = sum(p["status"]["phase"] == "Running" for p in pods), sum(map(has_gate, pods))
        assert (*found, len(pods)) == (running, gated, running + gated)
        return [p["metadata"]["name"] for p in pods] or True

    return cluster.eventually(split, what=f"{running} members to run and {gated} to wait")


def assert_waits_and_then_starts_whole(cluster):
    for name in wait_members(cluster, gated=4):
        cluster.wait_reason(name, "WaitingForNodes")
    cluster.finish("other")
    wait_members(cluster, running=4)


@pytest.mark.parametrize(
    ("owner", "stop", "go_on"),
    [
        (job("app", 4, cpu=1, **GANG), {"suspend": True}, {"suspend": False}),
        (replicated("Deployment", 4, cpu=1, **GANG), {"replicas": 0}, {"replicas": 4}),
        (replicated("StatefulSet", 4, cpu=1, **GANG), {"replicas": 0}, {"replicas": 4}),
    ],
    ids=["Job", "Deployment", "StatefulSet"],
)
def test_a_gang_that_was_stopped_starts_whole_again(cluster, owner, stop, go_on):
    cluster.add_nodes(1, cpu=4)
    cluster.create(owner)
    wait_members(cluster, running=4)
    cluster.patch(owner["kind"], "app", {"spec": stop})
    cluster.start("other", cpu=2)
    wait_members(cluster)
    cluster.patch(owner["kind"], "app", {"spec": go_on})
    assert_waits_and_then_starts_whole(cluster)


def test_a_job_whose_members_all_fail_queues_again_whole(cluster):
    cluster.add_nodes(1, cpu=4)
    failing = job("app", 4, cpu=1, **GANG)
    # Each index backs off by itself, which is quicker than after four failures of one Job.
    failing["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 3}
    cluster.create(failing)
    first = wait_members(cluster, running=4)
    cluster.create(pod("other", cpu=2))
    for name in first:
        cluster.finish(name, failed=True)
    cluster.wait_running("other")
    assert_waits_and_then_starts_whole(cluster)


def test_each_job_of_a_cron_job_starts_whole_under_one_pod_group(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.create(pod_group("nightly", 4))
    template = {"spec": job("app", 4, cpu=1, group="nightly")["spec"]}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": template}
    header = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "app"}}
    cluster.create(header | {"spec": spec})
    cluster.kubectl("create", "job", "monday", "--from=cronjob/app")
    for name in wait_members(cluster, running=4):
        cluster.finish(name)
    cluster.wait_status("PodGroup", "nightly", phase="Finished", runs=1)
    cluster.start("other", cpu=2)
    cluster.kubectl("create", "job", "tuesday", "--from=cronjob/app")
    assert_waits_and_then_starts_whole(cluster)
    cluster.wait_status("PodGroup", "nightly", phase="Running", runs=2)


def test_a_waiting_job_starts_when_its_parallelism_is_lowered_to_what_fits(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(job("app", 4, cpu=1, **GANG))
    cluster.wait_reason(wait_members(cluster, gated=4)[0], "ExceedsCluster")
    cluster.patch("Job", "app", {"spec": {"parallelism": 2}})
    assert len(wait_members(cluster, running=2)) == 2


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_gang_of_replicas_rolls(cluster, kind):
    cluster.add_nodes(1)
    marks = {"scheduling.volcano.sh/group-min-member": "3"}
    cluster.create(replicated(kind, 3, cpu=1, annotations=marks))
    wait_members(cluster, running=3)
    cluster.kubectl("set", "image", f"{kind}/app", "main=busybox:next")
    cluster.kubectl("rollout", "status", f"{kind}/app", "--timeout=60s")
    wait_members(cluster, running=3)
    assert {p["spec"]["containers"][0]["image"] for p in members(cluster)} == {"busybox:next"}


def test_a_run_that_loses_a_member_and_its_node_gives_its_room_back(cluster):
    cluster.add_nodes(3, cpu=1)
    cluster.create(pod_group("g", 3, timeout="2s"))
    cluster.create(job("app", 3, cpu=1, group="g"))
    lost, *_ = wait_members(cluster, running=3)
    cluster.create(pod("other", cpu=1))
    cluster.delete("Node", cluster.node_of(lost))
    cluster.delete("Pod", lost, grace=0)
    timed_out = cluster.wait_event("PodGroup", "g", "TimedOut")["message"]
    assert "only 2 of 3 pods were bound. onTimeout is Requeue" in timed_out
    cluster.wait_running("other")


def test_ready_timeout_frees_the_room_of_a_gang_whose_image_cannot_be_pulled(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.create(pod_group("g", 2, readyTimeout="2s", onTimeout="Fail"))
    never = {"sandbox.muster.dev/start-after": "1h"}
    for name in ("a", "b"):
        cluster.create(pod(name, cpu=1, group="g", annotations=never))
    cluster.eventually(lambda: cluster.node_of("a") and cluster.node_of("b"))
    cluster.start("other", cpu=2)
    status = cluster.wait_status("PodGroup", "g", phase="Failed")
    assert "were bound and did not start" in condition({"status": status}, "Admitted")["message"]
