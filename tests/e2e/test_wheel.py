"""The wheel's commands work as the image runs them: not root, with only /tmp writable."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import urllib3
import yaml

from support import image
from support.cluster import GATE, SYSTEM_NAMESPACE, Cluster
from support.manifests import pod

WEBHOOK = "muster-webhook"
PROBE = """
import json, os, sys, muster
places = ["/", "/tmp", "/var/tmp", "/dev/shm", sys.prefix, *muster.__path__]
print(json.dumps([muster.__file__, os.getuid(), [p for p in places if os.access(p, os.W_OK)]]))
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running(command: list[str], environment: dict[str, str]) -> Iterator[None]:
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


def patch_from_webhook(cluster: Cluster, port: int) -> str:
    authority = cluster.get("Secret", f"{WEBHOOK}-tls", SYSTEM_NAMESPACE)["data"]["ca.crt"]
    request = {
        "uid": "1",
        "operation": "CREATE",
        "namespace": cluster.namespace,
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "userInfo": {"username": "someone"},
        "object": pod("new"),
    }
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    with urllib3.HTTPSConnectionPool(
        "127.0.0.1",
        port,
        ssl_context=ssl.create_default_context(cadata=base64.b64decode(authority).decode()),
        server_hostname=f"{WEBHOOK}.{SYSTEM_NAMESPACE}.svc",
        retries=False,
        timeout=10,
    ) as pool:
        try:
            answer = pool.request("POST", "/mutate/pods", json=review).json()
        except urllib3.exceptions.HTTPError as error:
            raise AssertionError(error) from error  # not yet, to `eventually`
    return base64.b64decode(answer["response"]["patch"]).decode()


def operator_kubeconfig(cluster: Cluster, path: Path) -> str:
    """Only the operator's own account may lift a gate."""
    token = cluster.sandbox.tool(
        "kubectl", "create", "token", "muster-operator", f"--namespace={SYSTEM_NAMESPACE}"
    ).stdout.strip()
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    path.write_text(yaml.safe_dump(config))
    return str(path)


def test_wheel_gates_and_lifts_when_confined(cluster: Cluster, tmp_path: Path) -> None:
    site = image.install_wheel(tmp_path)
    confined = image.confinement(site)
    environment = image.environment(site) | {"KUBECONFIG": str(cluster.sandbox.kubeconfig)}
    probe = subprocess.check_output([*confined, sys.executable, "-c", PROBE], env=environment)
    source, user, writable = json.loads(probe)
    assert Path(source).is_relative_to(site)
    # A checkout may itself be under /tmp.
    elsewhere = [path for path in writable if not Path(path).is_relative_to("/tmp")]
    assert not confined or (user, elsewhere, str(site) in writable) == (image.USER, [], False)

    def command(name: str, *arguments: str) -> list[str]:
        return [*confined, str(site / "bin" / name), "--host=127.0.0.1", *arguments]

    port = free_port()
    with running(command(WEBHOOK, f"--port={port}", f"--probe-port={free_port()}"), environment):
        assert GATE in cluster.eventually(lambda: patch_from_webhook(cluster, port), 60)

    cluster.add_nodes()
    environment["KUBECONFIG"] = operator_kubeconfig(cluster, tmp_path / "kubeconfig")
    with cluster.operator_stopped():
        cluster.create(pod("waiting", cpu=1))
        assert cluster.is_gated("waiting")
        with running(command("muster-operator", f"--port={free_port()}"), environment):
            cluster.wait_running("waiting", timeout=60)
    cluster.settle()
