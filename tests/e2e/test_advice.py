"""Warnings and advice where people read them, and the kubeconfig fields that say who they are."""

import asyncio
import json
from pathlib import Path

import pytest
import yaml

from muster.kube.client import Client
from muster.kube.credentials import Credentials
from support.accounts import add_account, write_kubeconfig
from support.cluster import Cluster
from support.command import Muster, as_tenant
from support.manifests import GPU, Manifest, pod, pod_group, queue


def admin_user(cluster: Cluster) -> Manifest:
    return yaml.safe_load(cluster.sandbox.kubeconfig.read_text())["users"][0]["user"]


def test_a_paused_and_full_queue_names_both(cluster: Cluster, tmp_path: Path) -> None:
    admin, tenant = Muster(cluster, tmp_path / "admin"), as_tenant(cluster, tmp_path)
    cluster.add_nodes(1, cpu=4)
    cluster.create(queue("advice-lab"))
    cluster.create(queue("advice-team", parent="advice-lab", max={"cpu": 1}))
    cluster.start("first", cpu=1, queue="advice-team")
    cluster.patch("Queue", "advice-lab", {"spec": {"paused": True}})
    cluster.create(pod("second", cpu=1, queue="advice-team"))
    assert "0 of 1 cpu free" in cluster.wait_reason("second", "QueuePaused")
    causes = admin.json("why", "second")["causes"]
    assert [(cause["reason"], cause["queue"]) for cause in causes] == [
        ("QueuePaused", "advice-lab"),
        ("WaitingForQuota", "advice-team"),
    ]
    assert "0 of 1 cpu free" in tenant.json("why", "second")["causes"][0]["message"]
    cluster.eventually(lambda: "Paused" in cluster.kubectl("get", "mq", "advice-team").stdout)


def test_a_max_of_a_resource_that_no_node_has_is_reported(cluster: Cluster, tmp_path: Path) -> None:
    admin = Muster(cluster, tmp_path / "admin")
    cluster.add_nodes(1, cpu=4, gpu=8)
    cluster.create(queue("advice-slip", max={"nvidia.com/H100": 8}))
    cluster.start("train", gpu=2, queue="advice-slip")
    event = cluster.wait_event("Queue", "advice-slip", "UnknownResource")
    assert (event["type"], "nvidia.com/H100" in event["message"]) == ("Warning", True)
    table = " ".join(admin.run("queues").stdout.split())
    assert f"{GPU} - 2" in table
    assert event["message"] in table
    assert event["message"] in admin.items("check", "doctor")["queues"]["message"]


def test_doctor_finds_a_gang_that_stands_in_part(cluster: Cluster, tmp_path: Path) -> None:
    tenant = as_tenant(cluster, tmp_path)
    cluster.add_nodes(1, cpu=4)
    cluster.create(pod_group("train", 4))
    members = [f"member{index}" for index in range(4)]
    for name in members:
        cluster.create(pod(name, cpu=1, group="train"))
    cluster.wait_phase("train", "Running", kind="PodGroup")
    assert tenant.items("check", "doctor")["gangs"]["result"] == "ok"
    with cluster.operator_stopped():
        for name in members[2:]:
            cluster.delete("Pod", name, grace=0)
        finding = tenant.items("check", "doctor", "--strict", code=3)["gangs"]
    assert finding["message"] == f"{cluster.namespace}/train runs 2 of 4"


def test_a_kubeconfig_impersonates_as_kubectl_does(cluster: Cluster, tmp_path: Path) -> None:
    other = {
        "as": "ada@example.com",
        "as-uid": "1234",
        "as-groups": ["vision", "speech"],
        "as-user-extra": {"example.com/project": ["a", "b"]},
    }
    path = write_kubeconfig(cluster, tmp_path / "ada", admin_user(cluster) | other)

    async def who_am_i() -> Manifest:
        async with Client(Credentials(str(path))) as client:
            return await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})

    seen = asyncio.run(who_am_i())["status"]["userInfo"]
    by_kubectl = cluster.kubectl(f"--kubeconfig={path}", "auth", "whoami", "-o", "json").stdout
    assert seen == json.loads(by_kubectl)["status"]["userInfo"]
    assert (seen["username"], seen["uid"]) == (other["as"], other["as-uid"])
    assert (seen["groups"][:2], seen["extra"]) == (other["as-groups"], other["as-user-extra"])
    ada = Muster(cluster, tmp_path / "ada", admin_user(cluster) | other)
    assert 'User "ada@example.com" cannot list' in ada.run("apps", code=1).stderr

    token = add_account(cluster, "plain", "view")
    not_allowed = Muster(cluster, tmp_path / "plain", {"token": token, "as": "ada@example.com"})
    assert "cannot impersonate" in not_allowed.run("apps", code=1).stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"as-groups": ["vision"]}, "need a user"),
        ({"as": "ada", "as-groups": "vision"}, "as-groups"),
        ({"as": "ada\nlovelace"}, "control character"),
    ],
)
def test_a_faulty_impersonation_is_refused_in_one_line(
    cluster: Cluster, tmp_path: Path, fields: Manifest, words: str
) -> None:
    caller = Muster(cluster, tmp_path / "config", admin_user(cluster) | fields)
    [line] = caller.run("apps", code=1).stderr.splitlines()
    assert words in line
