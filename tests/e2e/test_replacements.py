"""Replacements under the real Deployment, StatefulSet and DaemonSet controllers."""

import pytest

from support.manifests import daemon_set, pod, pod_template, queue

NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
RECREATE = {"strategy": {"type": "Recreate"}}
SLOW_TO_STOP = {"sandbox.muster.dev/stop-after": "1s"}


def replicated(kind, replicas, spec=None, **template):
    labels = {"app": "web"}
    built = pod_template(cpu=1, queue="shared", labels=labels, restartPolicy="Always", **template)
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, **(spec or {})}
    metadata = {"name": "web"}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec | {"template": built},
    }


def wait_for(cluster, count, labels="app=web", namespace=None):
    """Until just so many such pods exist, and all run. Return their names."""

    def running():
        pods = cluster.list("Pod", namespace, labels=labels)
        stay = [p for p in pods if "deletionTimestamp" not in p["metadata"]]
        assert (
            [p["status"]["phase"] for p in stay] == ["Running"] * count == ["Running"] * len(pods)
        )
        return [p["metadata"]["name"] for p in pods]

    return cluster.eventually(running, what=f"{count} running pods with {labels}")


def with_backlog(cluster, workload, full="quota", **policy):
    replicas = workload["spec"]["replicas"]
    cluster.add_nodes(1, cpu=replicas if full == "nodes" else 8)
    cluster.create(queue("shared", max={"cpu": replicas} if full == "quota" else {}, **policy))
    cluster.create(workload)
    wait_for(cluster, replicas)
    cluster.create(pod("job", cpu=1, queue="shared"))
    cluster.wait_reason("job", "WaitingForQuota" if full == "quota" else "WaitingForNodes")


def roll(cluster, kind, count, namespace=None):
    change = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    cluster.patch(kind, "web", change, namespace)
    wait_for(cluster, count, "version=2", namespace)
    wait_for(cluster, count, "app=web", namespace)


def replaced(cluster):
    return cluster.list("Event", fields="reason=Replaced")


@pytest.mark.parametrize(
    ("kind", "replicas", "spec", "full"),
    [
        pytest.param("Deployment", 2, NO_SURGE, "quota", id="maxSurge 0"),
        pytest.param("Deployment", 2, NO_SURGE, "nodes", id="maxSurge 0 on a full node"),
        pytest.param("Deployment", 4, None, "quota", id="default surge"),
        pytest.param("Deployment", 2, RECREATE, "quota", id="Recreate"),
        pytest.param("StatefulSet", 2, None, "quota", id="StatefulSet"),
        pytest.param("StatefulSet", 2, None, "nodes", id="StatefulSet on a full node"),
    ],
)
def test_a_rollout_finishes_ahead_of_the_backlog(cluster, kind, replicas, spec, full):
    policy = {"overtakeFor": "0s", "guaranteed": {"cpu": replicas}}
    with_backlog(
        cluster, replicated(kind, replicas, spec, annotations=SLOW_TO_STOP), full, **policy
    )
    roll(cluster, kind, replicas)
    assert cluster.is_gated("job")
    assert not replaced(cluster)


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_deployment_with_no_quota_to_surge_rolls_one_replica_at_a_time(cluster, replicas):
    policy = {"guaranteed": {"cpu": replicas}, "preemption": {"delay": "0s"}}
    with_backlog(cluster, replicated("Deployment", replicas), **policy)
    roll(cluster, "Deployment", replicas)
    assert cluster.is_gated("job")
    cluster.eventually(lambda: len(replaced(cluster)) == replicas)


def test_a_drained_replica_keeps_its_quota(cluster):
    with_backlog(cluster, replicated("Deployment", 1))
    (old,) = wait_for(cluster, 1)
    (spare,) = cluster.add_nodes(1)
    cluster.kubectl("drain", cluster.node_of(old))
    (new,) = wait_for(cluster, 1)
    assert cluster.node_of(new) == spare
    assert cluster.is_gated("job")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_scale_down_and_a_deletion_give_the_quota_to_the_backlog(cluster, kind):
    with_backlog(cluster, replicated(kind, 2))
    cluster.create(pod("next", cpu=1, queue="shared"))
    cluster.patch(kind, "web", {"spec": {"replicas": 1}})
    cluster.wait_running("job")
    cluster.delete(kind, "web")
    cluster.wait_running("next")


@pytest.mark.parametrize("managed", [True, False])
def test_a_daemon_sets_replacement_runs_on_a_full_node(cluster, managed):
    (node,) = cluster.add_nodes(1, cpu=2)
    cluster.create(queue("shared", overtakeFor="0s"))
    namespace = cluster.new_namespace(managed=managed)
    cluster.create(daemon_set("web", cpu=1), namespace)
    (old,) = wait_for(cluster, 1, namespace=namespace)
    cluster.start("first", cpu=1, queue="shared")
    cluster.create(pod("job", cpu=1, queue="shared"))
    cluster.eventually(lambda: cluster.get("Pod", "job")["status"]["nominatedNodeName"] == node)

    cluster.delete("Pod", old, namespace)
    cluster.wait_gone("Pod", old, namespace)
    wait_for(cluster, 1, namespace=namespace)
    roll(cluster, "DaemonSet", 1, namespace)
    assert cluster.is_gated("job")
