"""Proxies and exec plugins, between Muster's clients and the real API server."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from muster.kube import credentials
from muster.kube.client import Client
from muster.kube.credentials import Credentials, CredentialsError
from support.accounts import add_account, issue_token, write_kubeconfig
from support.cluster import OPERATOR, SYSTEM_NAMESPACE, Cluster
from support.command import Muster
from support.manifests import Manifest, pod, queue
from support.tunnel import Tunnel, tunnel_to

EXEC = "client.authentication.k8s.io/v1"


@pytest.fixture
def tunnel(cluster: Cluster) -> Iterator[Tunnel]:
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    with tunnel_to(config["clusters"][0]["cluster"]["server"]) as running:
        yield running


def edit_cluster(path: Path, fields: Manifest) -> None:
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"] |= fields
    path.write_text(yaml.safe_dump(config))


def test_the_command_takes_a_kubeconfigs_proxy(
    cluster: Cluster, tunnel: Tunnel, tmp_path: Path
) -> None:
    caller = Muster(cluster, tmp_path / "config")
    edit_cluster(tmp_path / "config", {"proxy-url": f"http://ada:secret@{tunnel.address}"})
    caller.run("queues")
    assert {request.split()[0] for request in tunnel.requests} == {"CONNECT"}
    assert all("Proxy-Authorization: Basic" in request for request in tunnel.requests)

    tunnel.refuses = True
    [line] = caller.run("queues", code=1).stderr.splitlines()
    assert "the proxy answered 407" in line and "secret" not in line
    edit_cluster(tmp_path / "config", {"proxy-url": f"socks5://{tunnel.address}"})
    assert "proxy-url" in caller.run("queues", code=1).stderr


def test_the_command_takes_https_proxy_except_for_loopback(
    cluster: Cluster, tunnel: Tunnel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("HTTPS_PROXY", tunnel.address)
    monkeypatch.setenv("NO_PROXY", "other.invalid")
    caller = Muster(cluster, tmp_path / "config")
    caller.run("queues")
    assert not tunnel.requests

    behind = {"server": "https://api.invalid", "tls-server-name": "127.0.0.1"}
    edit_cluster(tmp_path / "config", behind)
    caller.run("queues")
    assert {request.split()[1] for request in tunnel.requests} == {"api.invalid:443"}


def test_the_operator_works_through_a_proxy_that_never_sees_its_token(
    cluster: Cluster, tunnel: Tunnel, tmp_path: Path
) -> None:
    cluster.add_nodes()
    token = issue_token(cluster, OPERATOR, SYSTEM_NAMESPACE)
    path = write_kubeconfig(cluster, tmp_path / "config", {"token": token})
    command = [Path(sys.executable).with_name(OPERATOR), "--port=0"]
    with socket.socket() as closed, cluster.operator_stopped():
        closed.bind(("127.0.0.1", 0))  # a client that goes round the proxy is refused here
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        edit_cluster(path, {"server": server, "proxy-url": f"http://{tunnel.address}"})
        with subprocess.Popen(command, env=os.environ | {"KUBECONFIG": str(path)}) as operator:
            try:
                cluster.create(pod("first", cpu=1))
                cluster.wait_running("first", timeout=60)
                # Only kopf's watch tells of these so soon: the operator's own list is every 30 s.
                for name in ("proxied-1", "proxied-2"):
                    cluster.create(queue(name))
                    cluster.eventually(lambda name=name: cluster.get("Queue", name)["status"], 20)
            finally:
                operator.terminate()
    assert not any(token in request for request in tunnel.requests)
    cluster.settle()


def test_a_failed_exec_plugin_keeps_the_old_token(
    cluster: Cluster, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    answer, runs = tmp_path / "answer", tmp_path / "runs"
    script = 'echo >> "$0"; cat "$1"'
    plugin = {"apiVersion": EXEC, "command": "sh", "args": ["-c", script, str(runs), str(answer)]}
    path = str(write_kubeconfig(cluster, tmp_path / "config", {"exec": plugin}))
    with pytest.raises(CredentialsError, match="exec plugin"):
        Credentials(path)

    def give_token_of(account: str) -> None:
        status = {"token": add_account(cluster, account, "view")}
        credential = {"apiVersion": EXEC, "kind": "ExecCredential", "status": status}
        answer.write_text(json.dumps(credential))

    async def who(client: Client) -> str:
        review = await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return review["status"]["userInfo"]["username"].rpartition(":")[2]

    async def scenario() -> None:
        give_token_of("old")
        async with Client(Credentials(path)) as client:
            answer.unlink()
            runs.write_text("")
            assert [await who(client) for _ in range(3)] == ["old"] * 3
            assert runs.read_text() == "\n", "a failing plugin is not run for every request"
            give_token_of("new")
            client.credentials.reload()
            assert await who(client) == "new"

    monkeypatch.setattr(credentials, "_RELOAD_AFTER", 0)
    asyncio.run(scenario())
