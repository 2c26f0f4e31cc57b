"""Upgrade, CA rotation and removal, with work in the cluster. Each leaves Muster installed."""

import base64
import contextlib
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from support.cluster import GATE, OPERATOR, SYSTEM_NAMESPACE, WEBHOOK, Cluster, condition, has_gate
from support.manifests import Manifest, job, pod, pod_group, priority_class, queue, reservation
from support.placeholders import PLACEHOLDER, wait_held
from support.rest import ApiError

CHART = Path(__file__).parents[2] / "charts" / "muster"
SECRET = "muster-webhook-tls"
CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
ASIDE = "muster.dev/stands-aside"
OTHER_GATE = {"name": "example.com/other"}


@pytest.fixture
def values(cluster: Cluster, tmp_path: Path) -> Iterator[str]:
    """The release's values, as an option. Afterwards the release is put back as it was."""
    path = tmp_path / "values.yaml"
    path.write_text(cluster.helm("get", "values", "muster", "--output=yaml").stdout)
    yield f"--values={path}"
    cluster.helm("upgrade", "--install", "muster", str(CHART), f"--values={path}")
    cluster.wait_rolled_out()

    def gates_pods() -> bool:
        with contextlib.suppress(ApiError):
            return has_gate(cluster.create(pod("probe"), dry_run=True))
        return False

    cluster.eventually(gates_pods)
    cluster.settle()


@contextlib.contextmanager
def creating_pods(cluster: Cluster) -> Iterator[list[Manifest]]:
    """Create pods, never retrying. A refusal is raised on the way out."""
    created: list[Manifest] = []
    stop = threading.Event()

    def create() -> None:
        while not stop.wait(0.1):
            created.append(cluster.create(pod(f"stream-{len(created)}", cpu="1m")))

    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(create)
        try:
            yield created
        finally:
            stop.set()
            stream.result()


def wait_for_more(cluster: Cluster, created: list[Manifest]) -> None:
    wanted = len(created) + 5
    cluster.eventually(lambda: len(created) >= wanted, what="the stream of pods to go on")


def bundles(cluster: Cluster) -> set[str | None]:
    hooks = [hook for kind in CONFIGURATIONS for hook in cluster.get(kind, "muster")["webhooks"]]
    return {hook["clientConfig"].get("caBundle") for hook in hooks}


def is_trusted_by(bundle: str, replica: Manifest) -> bool:
    context = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
    with socket.create_connection((replica["status"]["podIP"], 8443), timeout=10) as plain:
        try:
            context.wrap_socket(plain, server_hostname=f"{WEBHOOK}.{SYSTEM_NAMESPACE}.svc").close()
        except ssl.SSLCertVerificationError:
            return False
    return True


def queue_fields(definition: Manifest) -> Manifest:
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema["properties"]["spec"]["properties"]


def next_version(folder: Path) -> Path:
    """The chart with a new image tag and a new Queue field."""
    chart = shutil.copytree(CHART, folder / "muster")
    metadata = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(yaml.safe_dump(metadata | {"appVersion": "next"}))
    definition = yaml.safe_load((chart / "definitions" / "queues.yaml").read_text())
    queue_fields(definition)["addedLater"] = {"type": "string"}
    (chart / "definitions" / "queues.yaml").write_text(yaml.safe_dump(definition))
    return chart


def system_pod_names(cluster: Cluster) -> set[str]:
    return set(cluster.pod_names(namespace=SYSTEM_NAMESPACE))


def test_upgrade_then_ca_rotation_under_a_stream_of_pods_loses_none(
    cluster: Cluster, values: str, tmp_path: Path
) -> None:
    cluster.add_nodes(1, pods=3000)
    two_webhooks = "--set=webhook.replicas=2"  # the sandbox runs one
    cluster.helm("upgrade", "muster", str(CHART), values, two_webhooks)
    cluster.wait_rolled_out()
    [bundle], old_pods = bundles(cluster), system_pod_names(cluster)
    assert bundle

    with creating_pods(cluster) as created:
        wait_for_more(cluster, created)
        cluster.helm("upgrade", "muster", str(next_version(tmp_path)), values, two_webhooks)
        cluster.wait_rolled_out()
        assert not old_pods & system_pod_names(cluster)
        assert bundles(cluster) == {bundle}
        definition = cluster.get("CustomResourceDefinition", "queues.muster.dev")
        assert "addedLater" in queue_fields(definition)

        replicas = cluster.system_pods(WEBHOOK)
        assert [is_trusted_by(bundle, replica) for replica in replicas] == [True, True]
        cluster.delete("Secret", SECRET, SYSTEM_NAMESPACE)
        cluster.eventually(lambda: not any(is_trusted_by(bundle, r) for r in replicas), 60)
        wait_for_more(cluster, created)

    assert all(map(has_gate, created))
    names = {made["metadata"]["name"] for made in created}

    def running() -> set[str]:
        return {p["metadata"]["name"] for p in cluster.list("Pod", fields="status.phase=Running")}

    cluster.eventually(lambda: running() == names, what=f"all {len(names)} pods to run")


def fill(cluster: Cluster) -> None:
    """A running pod, a Reservation of two, and three pods that wait."""
    cluster.add_nodes(1, cpu=16)
    cluster.create(queue("small", max={"cpu": "1"}))
    cluster.start("running", cpu=1, queue="small")
    cluster.create(reservation("room", 2, cpu=1))
    cluster.create(pod_group("pair", 2))
    cluster.create(pod("over-quota", cpu=1, queue="small"))
    cluster.create(pod("member", cpu=1, group="pair"))
    cluster.create(pod("twice-gated", cpu=1, schedulingGates=[OTHER_GATE]))
    wait_held(cluster, 2, "room")
    cluster.wait_reason("over-quota", "WaitingForQuota")
    cluster.wait_reason("member", "WaitingForMembers")
    cluster.wait_reason("twice-gated", "OtherGates")


def release(cluster: Cluster, *options: str) -> str:
    command = [Path(sys.executable).with_name("muster"), "release", *options]
    command.append(f"--kubeconfig={cluster.sandbox.kubeconfig}")
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=120)


def test_dry_run_says_what_it_would_do_and_changes_nothing(cluster: Cluster) -> None:
    fill(cluster)

    def state() -> object:
        pods = {p["metadata"]["uid"]: (p["spec"], condition(p)) for p in cluster.list("Pod")}
        operator = cluster.get("Deployment", OPERATOR, SYSTEM_NAMESPACE)["spec"]
        return pods, operator, [cluster.list(kind) for kind in (*CONFIGURATIONS, "PriorityClass")]

    before = state()
    said = release(cluster, "--dry-run")
    assert state() == before
    assert "remove 2 webhook configurations" in said
    assert f"stop the operator, {SYSTEM_NAMESPACE}/{OPERATOR}" in said
    assert f"{GATE} from 3 pods\n    3 in {cluster.namespace}\n" in said
    assert "remove 2 placeholders" in said


def set_a_gang_aside(cluster: Cluster) -> str:
    """In a namespace of its own, a gang Job of two under a ResourceQuota of one pod."""
    namespace = cluster.new_namespace()
    header = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one"}}
    cluster.create(header | {"spec": {"hard": {"pods": 1}}}, namespace)
    cluster.eventually(lambda: cluster.get("ResourceQuota", "one", namespace)["status"]["used"])
    cluster.create(job("pair", 2, annotations={"muster.dev/gang": "true"}), namespace)
    cluster.eventually(lambda: cluster.list("PodGroup", namespace, labels=ASIDE))
    cluster.eventually(lambda: not cluster.list("Pod", namespace))
    return namespace


@pytest.mark.usefixtures("values")
def test_uninstall_leaves_no_webhook_gate_or_placeholder(cluster: Cluster) -> None:
    fill(cluster)
    [node] = {held["spec"]["nodeName"] for held in wait_held(cluster, 2, "room")}
    # Users' objects that only look like ours.
    unmanaged = cluster.new_namespace(managed=False)
    cluster.start("lookalike", unmanaged, labels={"muster.dev/placeholder": "true"})
    cluster.create(priority_class("muster-placeholder-of-a-user", 1))
    nomination = {"status": {"nominatedNodeName": node}}
    cluster.patch("Pod", "twice-gated", nomination, subresource="status")
    running = [cluster.get("Pod", "running"), cluster.get("Pod", "lookalike", unmanaged)]
    limited = set_a_gang_aside(cluster)

    cluster.helm("uninstall", "muster", "--timeout=90s")

    assert not any(cluster.exists(kind, "muster") for kind in CONFIGURATIONS)
    assert not any(map(has_gate, cluster.list("Pod", "*")))
    assert cluster.list("Pod", labels=PLACEHOLDER) == []
    assert cluster.list("PriorityClass", labels=PLACEHOLDER) == []
    assert cluster.exists("PriorityClass", "muster-placeholder-of-a-user")
    assert [cluster.get("Pod", "running"), cluster.get("Pod", "lookalike", unmanaged)] == running
    cluster.wait_running(["over-quota", "member"])
    assert cluster.list("PodGroup", limited, labels=ASIDE) == []
    assert "muster.dev/woken-at" in cluster.get("Job", "pair", limited)["metadata"]["annotations"]
    cluster.wait_running(cluster.wait_pods("pair", 1, limited), limited)
    for name in ("over-quota", "member", "twice-gated"):
        released = cluster.get("Pod", name)
        assert not condition(released)
        assert not condition(released, "muster.dev/InLine")
        assert not {"message", "nominatedNodeName"} & set(released["status"])
    assert cluster.get("Pod", "twice-gated")["spec"]["schedulingGates"] == [OTHER_GATE]
    for kind, name in (("Queue", "small"), ("PodGroup", "pair"), ("Reservation", "room")):
        assert cluster.exists(kind, name)
    assert not has_gate(cluster.create(pod("afterwards")))
    for kind in ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Job"):
        assert not cluster.exists(kind, "muster-release", SYSTEM_NAMESPACE)
    cluster.wait_gone("Secret", SECRET, SYSTEM_NAMESPACE)
    assert release(cluster).startswith("Nothing of Muster's is active")
