"""Other systems' PodGroups and namespace annotations. Their CRDs arrive after the operator."""

import json
from collections.abc import Iterator

import pytest

from support.cluster import Cluster
from support.foreign import COSCHEDULING, OLD_COSCHEDULING, VOLCANO
from support.manifests import Manifest, job, pod, pod_group, queue
from support.placeholders import placeholders, wait_held
from support.rest import Rest

QUOTA = "yunikorn.apache.org/namespace.quota"


@pytest.fixture(scope="module")
def definitions(admin: Rest) -> Iterator[None]:
    with VOLCANO.installed(admin, status_subresource=False), COSCHEDULING.installed(admin):
        yield


def wait_mirror(cluster: Cluster, name: str, **fields: object) -> Manifest:
    def matching() -> Manifest:
        mirror = cluster.get("PodGroup", name)
        assert {key: mirror["spec"].get(key) for key in fields} == fields, mirror
        return mirror

    return cluster.eventually(matching, what=f"PodGroup {name} to have {fields}")


def wait_told(cluster: Cluster, foreign: Manifest, reason: str) -> str:
    fields = f"involvedObject.uid={foreign['metadata']['uid']},reason={reason}"
    return cluster.eventually(lambda: cluster.list("Event", fields=fields))[0]["message"]


def volcano_pod(name: str, group: str, task: str = "main") -> Manifest:
    marks = {"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": task}
    return pod(name, cpu=1, annotations=marks, schedulerName="volcano")


def test_mirrors_come_and_go_with_their_crds(cluster: Cluster) -> None:
    with OLD_COSCHEDULING.installed(cluster), VOLCANO.installed(cluster):
        OLD_COSCHEDULING.create(cluster, "old", minMember=2)
        VOLCANO.create(cluster, "new", minMember=3)
        assert wait_mirror(cluster, "old")["spec"]["minMember"] == 2
        cluster.eventually(lambda: VOLCANO.phase(cluster, "new") == "Inqueue")
    cluster.wait_gone("PodGroup", "old")
    cluster.wait_gone("PodGroup", "new")


@pytest.mark.usefixtures("definitions")
class TestMirrors:
    def test_coscheduling_gang_starts_whole(self, cluster: Cluster) -> None:
        cluster.add_nodes()
        member = {"cpu": 1, "labels": {"scheduling.x-k8s.io/pod-group": "train"}}
        cluster.create(pod("a", **member))
        foreign = COSCHEDULING.create(cluster, "train", minMember=2, scheduleTimeoutSeconds=1)
        [owner] = wait_mirror(cluster, "train", timeout="15m")["metadata"]["ownerReferences"]
        assert owner["uid"] == foreign["metadata"]["uid"]
        cluster.wait_status("PodGroup", "train", members=1)
        assert cluster.is_gated("a")
        cluster.create(pod("b", **member))
        cluster.wait_running(["a", "b"])
        COSCHEDULING.edit(cluster, "train", scheduleTimeoutSeconds=3600)
        wait_mirror(cluster, "train", timeout="1h")

    def test_volcano_tasks_and_phases(self, cluster: Cluster) -> None:
        cluster.add_nodes()
        tasks = {"master": 1, "worker": 1}
        VOLCANO.create(cluster, "job", minMember=2, minTaskMember=tasks, queue="default")
        cluster.eventually(lambda: VOLCANO.phase(cluster, "job") == "Inqueue")
        for name in ("w1", "w2"):
            cluster.create(volcano_pod(name, "job", "worker"))
        status = cluster.wait_status("PodGroup", "job", members=2, queue=cluster.namespace)
        assert "master" in status["message"]
        cluster.create(volcano_pod("m", "job", "master"))
        cluster.eventually(lambda: VOLCANO.phase(cluster, "job") == "Running")
        for name in ("m", "w1", "w2"):
            cluster.finish(name)
        cluster.eventually(lambda: VOLCANO.phase(cluster, "job") == "Completed")

    def test_min_resources_holds_room_for_later_pods(self, cluster: Cluster) -> None:
        cluster.add_nodes()
        cluster.create(queue("etl", max={"cpu": "4"}))
        VOLCANO.create(cluster, "app", minMember=1, minResources={"cpu": 3}, queue="etl")
        cluster.create(volcano_pod("driver", "app"))
        cluster.wait_running("driver")
        cluster.wait_used("etl", 3)
        cluster.create(pod("other", cpu=2, queue="etl"))
        cluster.wait_reason("other", "WaitingForQuota")
        for name in ("e1", "e2"):
            cluster.create(volcano_pod(name, "app"))
        cluster.wait_running(["e1", "e2"])
        wait_held(cluster, 0)
        assert cluster.is_gated("other")

    def test_mirror_follows_its_original(self, cluster: Cluster) -> None:
        cluster.create(queue("later"))
        VOLCANO.create(cluster, "job", minMember=2, minResources={"cpu": "2", "memory": "1Gi"})
        first = wait_mirror(cluster, "job", minMember=2)
        VOLCANO.edit(cluster, "job", minTaskMember={"a": 2}, minResources={"memory": None})
        roles = [{"name": "a", "minMember": 2}]
        wait_mirror(cluster, "job", minMember=None, roles=roles, minResources={"cpu": "2"})
        VOLCANO.edit(cluster, "job", queue="later")
        cluster.wait_status("PodGroup", "job", queue="later")
        cluster.delete("PodGroup", "job")
        assert wait_mirror(cluster, "job")["metadata"]["uid"] != first["metadata"]["uid"]
        VOLCANO.delete(cluster, "job")
        VOLCANO.create(cluster, "job", minMember=5)
        wait_mirror(cluster, "job", minMember=5)
        VOLCANO.delete(cluster, "job")
        cluster.wait_gone("PodGroup", "job")

    def test_long_name_still_joins_its_pods(self, cluster: Cluster) -> None:
        cluster.add_nodes()
        name = "nightly-" * 10 + "run"
        VOLCANO.create(cluster, name, minMember=1)
        group = cluster.create(volcano_pod("a", name))["metadata"]["labels"]["muster.dev/pod-group"]
        cluster.wait_running("a")
        assert wait_mirror(cluster, group)["metadata"]["ownerReferences"][0]["name"] == name

    def test_users_own_group_is_left_alone(self, cluster: Cluster) -> None:
        cluster.create(pod_group("job", 7))
        foreign = VOLCANO.create(cluster, "job", minMember=2)
        assert "exists already" in wait_told(cluster, foreign, "NotMirrored")
        assert VOLCANO.phase(cluster, "job") == "Inqueue"
        assert cluster.get("PodGroup", "job")["spec"]["minMember"] == 7
        cluster.delete("PodGroup", "job")
        wait_mirror(cluster, "job", minMember=2)

    def test_only_managed_namespaces_are_written_to(self, cluster: Cluster) -> None:
        other = cluster.new_namespace(managed=False)
        VOLCANO.create(cluster, "job", other, minMember=2)
        VOLCANO.create(cluster, "newer", minMember=2)
        cluster.eventually(lambda: VOLCANO.phase(cluster, "newer"))
        assert not cluster.exists("PodGroup", "job", other)
        assert VOLCANO.phase(cluster, "job", other) is None
        cluster.patch("Namespace", other, {"metadata": {"labels": {"muster.dev/managed": "true"}}})
        cluster.eventually(lambda: VOLCANO.phase(cluster, "job", other) == "Inqueue")

    def test_events_say_what_is_wrong(self, cluster: Cluster) -> None:
        broken = VOLCANO.create(cluster, "broken", minResources={"memory": "8GB"})
        huge = COSCHEDULING.create(cluster, "huge", minMember=20_000)
        partly = VOLCANO.create(cluster, "partly", networkTopology={"mode": "hard"})
        assert "memory: '8GB' is not a quantity" in wait_told(cluster, broken, "Invalid")
        assert "10000" in wait_told(cluster, huge, "Invalid")
        assert "networkTopology" in wait_told(cluster, partly, "NotHonoured")
        VOLCANO.edit(cluster, "broken", minResources={"memory": "8G"})
        wait_mirror(cluster, "broken", minResources={"memory": "8G"})

    def test_restart_keeps_the_mirror(self, cluster: Cluster) -> None:
        VOLCANO.create(cluster, "job", minMember=2)
        before = wait_mirror(cluster, "job")["metadata"]["uid"]
        with cluster.operator_stopped():
            VOLCANO.edit(cluster, "job", minMember=3)
        assert wait_mirror(cluster, "job", minMember=3)["metadata"]["uid"] == before


def annotate(cluster: Cluster, annotations: dict[str, str | None]) -> None:
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"annotations": annotations}})


def test_namespace_quota_limits_and_a_broken_one_holds(cluster: Cluster) -> None:
    cluster.add_nodes()
    cluster.namespace = cluster.new_namespace(annotations={QUOTA: '{"vcore": 2}'})
    cluster.start("a", cpu=2)
    cluster.create(pod("b", cpu=1))
    cluster.wait_reason("b", "WaitingForQuota")
    annotate(cluster, {QUOTA: '{"cpu": "4"'})
    message = cluster.wait_reason("b", "QueueNotFound")
    assert f"{QUOTA}: not valid JSON" in message
    annotate(cluster, {QUOTA: None})
    cluster.wait_running("b")


def test_parent_queue_counts_once_it_exists(cluster: Cluster) -> None:
    cluster.add_nodes()
    parent = {"yunikorn.apache.org/parentqueue": "root.org.research"}
    cluster.namespace = cluster.new_namespace(annotations=parent)
    cluster.start("a", cpu=2)
    cluster.create(queue("research", max={"cpu": "2"}))
    cluster.wait_used("research", 2)
    cluster.create(pod("b", cpu=1))
    cluster.wait_reason("b", "WaitingForQuota", saying="research")


def test_task_group_beyond_the_namespace_quota_is_infeasible(cluster: Cluster) -> None:
    cluster.add_nodes()
    cluster.namespace = cluster.new_namespace(annotations={QUOTA: '{"cpu": "2"}'})
    groups = [{"name": "work", "minMember": 3, "minResource": {"cpu": "1"}}]
    marks = {
        "yunikorn.apache.org/task-groups": json.dumps(groups),
        "yunikorn.apache.org/task-group-name": "work",
    }
    cluster.create(job("big", 3, cpu=1, annotations=marks, schedulerName="yunikorn"))
    [group] = cluster.eventually(lambda: cluster.list("PodGroup"))
    cluster.wait_phase(group["metadata"]["name"], "Infeasible", kind="PodGroup")
    assert placeholders(cluster) == []
