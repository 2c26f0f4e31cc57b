"""`muster queues`, `apps`, `why` and `doctor` against a real cluster, as admin and as tenant."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from muster.api import names
from muster.cli.main import app
from support.cluster import Cluster
from support.command import Muster, as_tenant
from support.manifests import GPU, MODEL, flavor, job, pod, pod_group, queue, reservation


def test_admin_and_tenant_see_usage_and_why_work_waits(cluster: Cluster, tmp_path: Path) -> None:
    admin, tenant = Muster(cluster, tmp_path / "admin"), as_tenant(cluster, tmp_path)
    cluster.add_nodes(2, cpu=4)
    other = cluster.new_namespace()
    cluster.create(queue("cli-lab", guaranteed={"cpu": 2}, max={"cpu": 4}))
    cluster.create(queue("cli-vision", parent="cli-lab"))
    hour = {"muster.dev/duration": "1h"}
    labels = {"applicationId": "train"}
    cluster.start("first", cpu=3, queue="cli-vision", labels=labels, annotations=hour)
    cluster.start("neighbour", other, cpu=1, annotations=hour)
    cluster.create(pod("second", cpu=2, queue="cli-vision"))
    cluster.create(job("third", 1, cpu=2, queue="cli-vision"))
    cluster.create(pod_group("gang", 2))
    cluster.create(pod("member", cpu=1, group="gang"))
    cluster.create(reservation("huge", 1, cpu=64))
    message = cluster.wait_reason("second", "WaitingForQuota")
    cluster.wait_reason(cluster.wait_pods("third", 1)[0], "WaitingForQuota")
    cluster.wait_reason("gang", "WaitingForMembers", kind="PodGroup")
    cluster.wait_reason("huge", "ExceedsCluster", kind="Reservation")

    queues = admin.items("name", "queues")
    lab = queues["cli-lab"]
    assert (lab["used"]["cpu"], lab["borrowed"], lab["waitingPods"]) == ("3", {"cpu": "1"}, 2)
    assert (queues[other]["source"], queues[other]["used"]["cpu"]) == ("Implicit", "1")
    assert "`- cli-vision" in admin.run("queues").stdout
    assert list(admin.items("name", "queues", "-n", other)) == [other]
    own = tenant.items("name", "queues")
    assert set(own) == {"cli-vision", cluster.namespace}
    assert (own["cli-vision"]["used"]["cpu"], own["cli-vision"]["max"]) == ("3", None)
    assert "you may not list Queues" in tenant.run("queues").stderr

    assert {one["namespace"] for one in admin.json("apps", "-A")["items"]} >= {other}
    for caller, scope in ((admin, ()), (tenant, ("-A",))):
        apps = caller.items("id", "apps", *scope)
        assert {one["namespace"] for one in apps.values()} == {cluster.namespace}
        assert (apps["train"]["queue"], apps["train"]["state"]) == ("cli-vision", "Running")

    full = admin.json("why", "pod/second")
    assert (full["source"], full["position"]) == ("replay", 1)
    assert [(one["queue"], one["free"]) for one in full["limits"]] == [("cli-lab", "1")]
    assert admin.json("why", "job/third")["ahead"][0]["name"] == f"pod/{cluster.namespace}/second"
    for caller in (admin, tenant):
        answer = caller.json("why", "second", "--exit-code", code=3)
        assert message.startswith(answer["message"])
        assert (answer["reason"], answer["position"]) == ("WaitingForQuota", 1)
        assert answer["estimatedStart"] and answer["advice"]
        assert "WaitingForQuota" in caller.run("why", "job", "third").stdout
        assert caller.json("why", "podgroup/gang")["reason"] == "WaitingForMembers"
        never = caller.json("why", "reservation/huge", "--exit-code", code=4)
        assert never["reason"] == "ExceedsCluster"
        assert "Running" in caller.run("why", "pod/first", "--exit-code").stdout
        assert caller.run("why", "pod/absent", code=1).stderr == (
            f"muster: there is no pod absent in namespace {cluster.namespace}\n"
        )
    typed = {"COMP_WORDS": f"muster why {tenant.flag} pod/se", "COMP_CWORD": "3"}
    typed["_MUSTER_COMPLETE"] = "complete_bash"
    assert CliRunner().invoke(app, env=typed, prog_name="muster").stdout == "pod/second\n"
    assert "forbidden" in tenant.run("why", "neighbour", "-n", other, code=1).stderr


def test_why_passes_on_the_schedulers_and_job_controllers_words(
    cluster: Cluster, tmp_path: Path
) -> None:
    tenant = as_tenant(cluster, tmp_path)
    cluster.add_nodes(1, cpu=1)
    cluster.create(queue("cli-elastic", whenFull="ScaleUp"))
    cluster.create(pod("large", cpu=2, queue="cli-elastic"))
    cluster.create(job("refused", 1, serviceAccountName="absent"))
    cluster.wait_unschedulable("large")
    cluster.wait_event("Job", "refused", "FailedCreate")

    lifted = tenant.json("why", "pod/large")
    assert (lifted["state"], lifted["reason"]) == ("Admitted", "Unschedulable")
    assert "Insufficient cpu" in lifted["message"]
    assert 'serviceaccount "absent" not found' in tenant.json("why", "job/refused")["message"]


def test_missing_install_and_bad_token_get_one_line(
    cluster: Cluster, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    stranger = Muster(cluster, tmp_path / "stranger", {"token": "expired"})
    [line] = stranger.run("queues", code=1).output.splitlines()
    assert line.endswith("does not accept these credentials")
    # The sandbox is shared, so ask for a version that it lacks instead of uninstalling.
    monkeypatch.setattr(names, "API_VERSION", "muster.dev/v0")
    admin = Muster(cluster, tmp_path / "admin")
    for command in (["queues"], ["apps"], ["why", "a"], ["doctor"]):
        [line] = admin.run(*command, code=1).output.splitlines()
        assert line.startswith("muster: Muster is not installed")


def test_watch_prints_each_change_until_interrupted(cluster: Cluster, tmp_path: Path) -> None:
    admin, printed = Muster(cluster, tmp_path / "admin"), tmp_path / "printed"
    # A test run that a shell put in the background hands down an ignored SIGINT.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += "from muster.cli.main import main; main()"
    command = [sys.executable, "-c", script, admin.flag, "queues", "--watch"]
    with printed.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as watcher:
        try:
            cluster.eventually(lambda: cluster.namespace in printed.read_text())
            cluster.create(queue("cli-late", paused=True))
            cluster.eventually(lambda: "cli-late" in printed.read_text())
            watcher.send_signal(signal.SIGINT)
            watcher.wait(30)
        finally:
            watcher.kill()
    assert watcher.returncode == 130, printed.read_text()
    assert "Paused" in printed.read_text()
    assert "\x1b" not in printed.read_text()
    assert "Traceback" not in printed.read_text()


def test_doctor_finds_what_will_get_in_the_way(cluster: Cluster, tmp_path: Path) -> None:
    admin, tenant = Muster(cluster, tmp_path / "admin"), as_tenant(cluster, tmp_path)
    healthy = admin.items("check", "doctor")
    for check in ("crds", "webhook", "certificate", "admission", "leader", "dialects"):
        assert healthy[check]["result"] == "ok", healthy[check]
    assert cluster.pod_names() == []

    cluster.create(pod("held", schedulingGates=[{"name": "example.com/other"}]))
    quota = {"metadata": {"name": "cap"}, "spec": {"hard": {"pods": "5"}}}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    elsewhere = cluster.new_namespace(managed=False)
    for name in ("volcano-scheduler", "cluster-autoscaler"):
        labels = {"app": name}
        spec = {"containers": [{"name": "main", "image": "busybox"}]}
        template = {"metadata": {"labels": labels}, "spec": spec}
        header = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}}
        body = {"selector": {"matchLabels": labels}, "template": template}
        cluster.create({**header, "spec": body}, elsewhere)

    found = admin.items("check", "doctor", "--strict", code=3)
    for check, words in {
        "resource-quotas": f"{cluster.namespace}/cap",
        "other-gates": "example.com/other",
        "dialects": f"{elsewhere}/volcano-scheduler",
        "autoscaler": "whenFull is Wait",
    }.items():
        assert found[check]["result"] == "warning", found[check]
        assert words in found[check]["message"]
    own = {check: one["result"] for check, one in tenant.items("check", "doctor").items()}
    assert (own["crds"], own["resource-quotas"], own["leader"]) == ("ok", "warning", "unknown")


def test_flavors_show_in_a_watch_in_why_and_in_doctor(cluster: Cluster, tmp_path: Path) -> None:
    admin, printed = Muster(cluster, tmp_path / "admin"), tmp_path / "printed"
    [node] = cluster.add_nodes(gpu=8, labels={MODEL: "h100"})
    cluster.add_nodes(gpu=8, labels={MODEL: "a100"})
    for name in ("h100", "a100", "b200"):
        cluster.create(flavor(name))
    cluster.create(queue("cli-gpus", flavors=[{"name": n} for n in ("h100", "a100", "typo")]))
    cluster.wait_observed("cli-gpus")
    wish = {"gpu": 8, "queue": "cli-gpus", "annotations": {names.FLAVORS_ANNOTATION: "h100"}}
    cluster.start("first", **wish)
    cluster.create(pod("second", **wish))
    cluster.wait_reason("second", "WaitingForNodes")
    answer = admin.json("why", "second")
    assert [(fit["flavor"], fit["left"]) for fit in answer["nodes"]] == [("h100", 0)]
    assert answer["advice"][0] == "Add a100 to its flavors: it would start there now."
    for caller in (admin, as_tenant(cluster, tmp_path)):
        found = caller.items("check", "doctor")["flavors"]
        assert found["result"] == ("warning" if caller is admin else "unknown")
        assert ("b200 selects no node" in found["message"]) == (caller is admin)

    def shows(title: str) -> bool:
        rows = (line.split() for line in printed.read_text().splitlines())
        return any(row[:3] == [title, "-", "8"] for row in rows)

    command = [Path(sys.executable).with_name("muster"), "queues", "--watch", admin.flag]
    with printed.open("w") as out, subprocess.Popen(command, stdout=out) as watcher:
        try:
            cluster.eventually(lambda: shows(f"{GPU}[h100]"))
            assert not shows(f"{GPU}[a100]")
            cluster.patch("Node", node, {"metadata": {"labels": {MODEL: "a100"}}})
            cluster.eventually(lambda: shows(f"{GPU}[a100]"))
        finally:
            watcher.kill()
