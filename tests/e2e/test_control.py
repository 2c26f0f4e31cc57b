"""The commands that act on work, and `muster usage`, on a real cluster."""

import time
from datetime import timedelta
from pathlib import Path

import pytest

from muster.api import names, usage
from support.accounts import add_account
from support.cluster import Cluster
from support.command import Muster, as_tenant
from support.manifests import job, pod, pod_group, pod_template, queue

HOME = "muster-system"
HELD = {names.HOLD_ANNOTATION: "true"}
GANG = {names.GANG_ANNOTATION: "true"}


@pytest.fixture
def editor(cluster: Cluster, tmp_path: Path) -> Muster:
    """A tenant with the role `edit` in one namespace, and a node of 4 CPUs."""
    cluster.add_nodes(1, cpu=4)
    tenant = Muster(cluster, tmp_path / "editor", {"token": add_account(cluster, "editor", "edit")})
    cluster.eventually(lambda: tenant.run("apps"), what="the RoleBinding to take effect")
    return tenant


def test_held_work_stays_until_it_is_resumed(cluster: Cluster, editor: Muster) -> None:
    cluster.start("blocker", cpu=4)
    cluster.create(pod("lone", cpu=1))
    cluster.create(job("batch", 1, cpu=1))
    cluster.create(job("born-held", 1, cpu=1, annotations=HELD))
    cluster.create(pod_group("gang", 1))
    cluster.create(pod("member", cpu=1, group="gang"))
    [batch], [born] = cluster.wait_pods("batch", 1), cluster.wait_pods("born-held", 1)
    pods, work = ["lone", batch, "member", born], ["pod/lone", "job/batch", "podgroup/gang"]

    editor.run("hold", "pod/lone", "--dry-run")
    assert names.HOLD_ANNOTATION not in cluster.get("Pod", "lone")["metadata"]["annotations"]
    assert editor.run("hold", *work).stdout.splitlines() == [f"{one} held" for one in work]
    for name in pods:
        cluster.wait_reason(name, "Held")
    assert "muster resume job/batch" in editor.json("why", "job/batch")["advice"][0]
    assert "held by job/batch" in editor.run("resume", f"pod/{batch}", code=1).stderr
    assert "is not waiting" in editor.run("hold", "pod/blocker", code=1).stderr
    cluster.finish("blocker")
    cluster.settle()
    assert cluster.gated() == set(pods)

    editor.run("resume", *work, "job/born-held")
    cluster.wait_running(pods)
    assert names.HOLD_ANNOTATION not in cluster.get("Job", "batch")["metadata"].get(
        "annotations", {}
    )
    assert editor.run("resume", "job", "batch").stdout == "job/batch is not held\n"


def test_prioritized_work_goes_first(cluster: Cluster, editor: Muster) -> None:
    cluster.start("blocker", cpu=4)
    cluster.create(pod("early", cpu=4))
    cluster.create(job("plain", 1, cpu=4))
    cluster.create(job("ganged", 2, cpu=2, annotations=GANG))
    plain, ganged = cluster.wait_pods("plain", 1), cluster.wait_pods("ganged", 2)
    cluster.wait_reason(ganged[0], "WaitingForNodes")
    assert editor.run("prioritize", "pod/early", "-3").stdout == "pod/early has priority -3\n"
    editor.run("prioritize", "job/plain", "7")
    assert editor.run("prioritize", "job/ganged").stdout == "job/ganged has priority 8\n"

    def positions() -> dict[str, int]:
        return {name: one["position"] for name, one in editor.items("name", "apps").items()}

    cluster.eventually(lambda: (positions()["job/ganged"], positions()["job/plain"]) == (1, 2))
    assert editor.items("name", "apps")["job/plain"]["user"]
    cluster.finish("blocker")
    cluster.wait_running(ganged)
    for name in ganged:
        cluster.finish(name)
    cluster.wait_running(plain)
    assert cluster.gated() == {"early"}


def test_waiting_work_moves_only_where_it_may(
    cluster: Cluster, editor: Muster, tmp_path: Path
) -> None:
    admin = Muster(cluster, tmp_path / "admin")
    cluster.create(queue("ctl-shut", paused=True))
    cluster.create(queue("ctl-open"))
    cluster.create(queue("ctl-theirs", namespaceSelector={"matchLabels": {"team": "other"}}))
    cluster.wait_observed("ctl-theirs")
    serial = job("serial", 1, cpu="500m", queue="ctl-shut")
    serial["spec"]["completions"] = 2
    cluster.create(serial)
    labelled = job("labelled", 1, cpu="500m", queue="ctl-shut")
    labelled["metadata"]["labels"] = {names.QUEUE_LABEL: "ctl-open"}  # its template overrules it
    cluster.create(labelled)
    cluster.create(job("ganged", 2, cpu="500m", queue="ctl-shut", annotations=GANG))
    cluster.create(pod("lone", cpu="500m", queue="ctl-shut"))
    cluster.create(pod_group("gang", 1, queue="ctl-shut"))
    cluster.create(pod("member", cpu="500m", group="gang"))
    pods = [*cluster.wait_pods("serial", 1), *cluster.wait_pods("ganged", 2), "lone", "member"]
    pods += cluster.wait_pods("labelled", 1)
    for name in pods:
        cluster.wait_reason(name, "QueuePaused")
    work = ["job/serial", "job/labelled", "job/ganged", "pod/lone", "podgroup/gang"]
    for caller in (admin, editor):
        for refused, words in (("ctl-theirs", "namespaceSelector"), ("ctl-typo", "not exist")):
            lines = caller.run("move", *work, refused, code=1).stderr.splitlines()
            assert [words in line for line in lines] == [True] * len(work), lines
    assert "move podgroup/gang" in editor.run("move", "pod/member", "ctl-open", code=1).stderr

    cluster.create(queue("ctl-later", paused=True))
    cluster.eventually(lambda: editor.run("move", "job/serial", "ctl-later"))
    assert editor.items("name", "apps")["job/serial"]["queue"] == "ctl-later"
    assert "follows job/serial" in editor.run("move", f"pod/{pods[0]}", "ctl-open", code=1).stderr

    editor.run("move", *work, "ctl-open")
    cluster.wait_running(pods)
    assert "is not waiting" in editor.run("move", "podgroup/gang", "ctl-shut", code=1).stderr
    cluster.finish(pods[0])
    cluster.wait_running(set(cluster.wait_pods("serial", 2)) - {pods[0]})
    marks = [one["metadata"]["annotations"] for one in cluster.list("Pod")]
    assert {one[names.ADMITTED_QUEUE_ANNOTATION] for one in marks} == {"ctl-open"}


def test_cancelled_work_is_not_made_again_unnoticed(
    cluster: Cluster, editor: Muster, tmp_path: Path
) -> None:
    cluster.create(pod_group("gang", 3))
    cluster.create(job("workers", 2, cpu=8, group="gang"))
    cluster.create(pod("member", cpu=8, group="gang"))
    cluster.create(job("batch", 1, cpu=8))
    cluster.create(pod_group("served", 1))
    template = pod_template(cpu=8, group="served", labels={"app": "web"}, restartPolicy="Always")
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    header = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web"}}
    cluster.create(header | {"spec": spec})
    cluster.wait_pods("workers", 2)
    [batch] = cluster.wait_pods("batch", 1)
    web = cluster.eventually(lambda: cluster.pod_names("app=web"))

    viewer = as_tenant(cluster, tmp_path)
    assert "you may not delete job/" in viewer.run("cancel", "podgroup/gang", code=1).stderr
    assert "you may not patch job/batch" in viewer.run("hold", "job/batch", code=1).stderr
    refusal = editor.run("cancel", "podgroup/served", code=1).stderr
    assert "replicaset/web would make it again" in refusal
    editor.run("cancel", "podgroup/gang", "--dry-run")
    assert "job/batch may make it again" in editor.run("cancel", f"pod/{batch}").stderr
    done = editor.run("cancel", "job/absent", "podgroup/gang", "job/batch", code=1)
    assert done.stderr == f"muster: there is no job absent in namespace {cluster.namespace}\n"
    assert done.stdout.splitlines() == [
        "podgroup/gang cancelled, with job/workers and 1 pod",
        "job/batch cancelled",
    ]
    cluster.eventually(lambda: cluster.pod_names() == web)
    assert [one["metadata"]["name"] for one in cluster.list("PodGroup")] == ["served"]


def test_one_switch_pauses_every_queue(cluster: Cluster, editor: Muster, tmp_path: Path) -> None:
    admin = Muster(cluster, tmp_path / "admin")
    assert "forbidden" in editor.run("pause", code=1).stderr
    assert "not installed in" in admin.run("pause", "--system-namespace=default", code=1).stderr
    cluster.start("before", cpu=1)
    admin.run("pause")
    try:
        assert admin.items("check", "doctor")["pause"]["result"] == "warning"
        assert "every queue is paused" in admin.run("queues").stdout
        cluster.create(pod("after", cpu=1))
        cluster.wait_reason("after", "QueuePaused")
        assert "muster resume --all" in admin.json("why", "after")["advice"][0]
    finally:
        admin.run("resume", "--all")
    cluster.wait_running(["before", "after"])
    assert admin.items("check", "doctor")["pause"]["result"] == "ok"


def test_usage_is_for_those_with_the_role(cluster: Cluster, editor: Muster) -> None:
    assert "Role muster-usage-reader" in editor.run("usage", code=1).stderr
    rbac, today = "rbac.authorization.k8s.io", usage.day_of(time.time())
    binding = {
        "apiVersion": f"{rbac}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": cluster.namespace},
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "muster-usage-reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "editor", "namespace": cluster.namespace}],
    }
    good = usage.Day(today - timedelta(3), 0, (usage.Row("ctl-past", "ada", "", {"cpu": 6}),))
    broken = usage.encode(usage.Day(today - timedelta(2), 0)) | {"binaryData": {}}
    header = {"apiVersion": "v1", "kind": "ConfigMap"}
    made = [binding, header | usage.encode(good), header | broken]
    try:
        for manifest in made:
            cluster.create(manifest, HOME)
        shown = cluster.eventually(lambda: editor.run("usage", "--by=user", "-o", "csv"))
        assert "ada,cpu,core,6.0,0.0,0.0" in shown.stdout.splitlines()
        assert f"{broken['metadata']['name']} is damaged" in shown.stderr
        assert "ctl-past" not in editor.run("usage", "--since=1d").stdout
    finally:
        for manifest in made:
            name = manifest["metadata"]["name"]
            cluster.kubectl("delete", manifest["kind"], name, f"--namespace={HOME}", check=False)
