"""The sandbox itself. Pods go to an unmanaged namespace, so that Muster plays no part."""

import contextlib
import signal
from pathlib import Path

import pytest

from support import cleanup
from support.cluster import SYSTEM_NAMESPACE, Cluster, condition, has_gate
from support.manifests import job, pod
from support.rest import ApiError, Rest
from support.sandbox import HAS_DRA, WITHOUT_DRA, Sandbox
from support.waiting import eventually

RUN_FOR = "sandbox.muster.dev/run-for"
EXIT_CODE = "sandbox.muster.dev/exit-code"
START_AFTER = "sandbox.muster.dev/start-after"
STOP_AFTER = "sandbox.muster.dev/stop-after"
KUBELET = "sandbox.muster.dev/kubelet"


@pytest.fixture
def plain(cluster: Cluster) -> Cluster:
    cluster.namespace = cluster.new_namespace(managed=False)
    return cluster


def processes(*words: str) -> list[int]:
    """The processes whose command line or environment holds all these words."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            text = (entry / "cmdline").read_bytes() + (entry / "environ").read_bytes()
            if all(word.encode() in text for word in words):
                found.append(int(entry.name))
    return found


def test_default_namespace_is_managed(cluster: Cluster) -> None:
    assert has_gate(cluster.create(pod("a"), "default", dry_run=True))


def test_kubectl_and_helm_reach_the_cluster(cluster: Cluster) -> None:
    assert cluster.kubectl("get", "serviceaccounts", "-oname").stdout == "serviceaccount/default\n"
    assert "STATUS: deployed" in cluster.helm("status", "muster").stdout


def test_the_api_server_enforces_rbac(cluster: Cluster) -> None:
    with pytest.raises(ApiError, match=r'403: .* User "alice" cannot list'):
        cluster.as_user("alice", ["staff", "guests"]).list("Pod")


def test_webhook_calls_can_be_counted(plain: Cluster) -> None:
    before = plain.webhook_calls()
    plain.create(pod("a"), dry_run=True)
    assert plain.webhook_calls() == before
    plain.create(pod("a"), "default", dry_run=True)
    assert plain.webhook_calls() > before


@pytest.mark.parametrize("field", ["capacity", "allocatable"])
def test_a_bare_node_becomes_ready(plain: Cluster, field: str) -> None:
    plain.create({"kind": "Node", "metadata": {"name": "bare"}, "status": {field: {"cpu": "2"}}})
    plain.wait_node_ready("bare")
    node = plain.get("Node", "bare")
    assert node["metadata"]["labels"]["kubernetes.io/hostname"] == "bare"
    assert node["status"]["capacity"] == {"cpu": "2", "pods": "110"}
    assert node["status"]["allocatable"] == {"cpu": "2", "pods": "110"}


def test_a_job_runs_to_completion(plain: Cluster) -> None:
    plain.add_nodes(cpu=1)
    plain.create(job("work", 2, cpu=1, run_for=0.2))
    plain.eventually(lambda: condition(plain.get("Job", "work"), "Complete"))
    assert plain.get("Job", "work")["status"]["succeeded"] == 2


def test_a_pod_runs_until_it_is_finished_or_deleted(plain: Cluster) -> None:
    plain.add_nodes()
    for name in ("good", "bad", "deleted"):
        plain.create(pod(name))
    plain.finish("good")
    plain.finish("bad", failed=True)
    plain.wait_running("deleted")
    plain.delete("Pod", "deleted")
    plain.wait_gone("Pod", "deleted")
    assert plain.pod_names() == ["bad", "good"]


@pytest.mark.parametrize(("policy", "code"), [("Always", "0"), ("OnFailure", "137")])
def test_containers_restart_as_the_policy_says(plain: Cluster, policy: str, code: str) -> None:
    plain.add_nodes()
    plain.create(pod("a", restartPolicy=policy, annotations={RUN_FOR: "0s", EXIT_CODE: code}))
    plain.eventually(
        lambda: plain.get("Pod", "a")["status"]["containerStatuses"][0]["restartCount"]
    )
    assert plain.phase("a") == "Running"

    plain.patch("Pod", "a", {"metadata": {"annotations": {RUN_FOR: None}}})
    plain.eventually(lambda: condition(plain.get("Pod", "a"), "Ready")["status"] == "True")


def test_a_pod_has_its_start_time_while_it_pulls(plain: Cluster) -> None:
    plain.add_nodes()
    plain.create(pod("a", annotations={START_AFTER: "1h"}))
    plain.eventually(lambda: plain.get("Pod", "a")["status"].get("startTime"))
    assert plain.phase("a") == "Pending"

    plain.patch("Pod", "a", {"spec": {"activeDeadlineSeconds": 1}})
    plain.wait_status("Pod", "a", phase="Failed", reason="DeadlineExceeded")


def test_a_pod_that_overfills_its_node_fails(plain: Cluster) -> None:
    [node] = plain.add_nodes(cpu=2)
    plain.create(pod("first", cpu=2, nodeName=node))
    plain.create(pod("second", cpu=1, nodeName=node))
    plain.wait_phase("second", "Failed")
    assert plain.get("Pod", "second")["status"]["reason"] == "OutOfcpu"

    plain.delete("Pod", "first", grace=0)
    plain.create(pod("third", cpu=2, nodeName=node))
    plain.wait_running("third")


@pytest.mark.skipif(not HAS_DRA, reason="it needs resource.k8s.io/v1")
def test_pods_run_on_claimed_devices_and_the_clean_up_removes_them(
    plain: Cluster, admin: Rest
) -> None:
    def create(kind: str, **spec: object) -> None:
        header = {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "gpu"}}
        plain.create(header | {"spec": spec})

    before = cleanup.inventory(admin)
    before["Namespace"].remove(plain.namespace)
    [node] = plain.add_nodes()
    create("DeviceClass", extendedResourceName="nvidia.com/gpu")
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": "gpu-0"}, {"name": "gpu-1"}]
    create("ResourceSlice", driver="gpu.example.com", nodeName=node, pool=pool, devices=devices)
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    create("ResourceClaimTemplate", spec={"devices": {"requests": [request]}})
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    plain.create(pod("claims", resourceClaims=claims))
    plain.create(pod("extended", gpu=1))
    plain.wait_running(["claims", "extended"])
    assert len(plain.list("ResourceClaim")) == 2

    cleanup.restore(admin, before)
    for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim"):
        assert admin.list(kind, "*") == []


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"annotations": {RUN_FOR: "soon"}}, "InvalidAnnotation", f"{RUN_FOR}: 'soon'"),
        ({"activeDeadlineSeconds": 1}, "DeadlineExceeded", "activeDeadlineSeconds"),
    ],
)
def test_a_failed_pod_says_why(plain: Cluster, fields: dict, reason: str, words: str) -> None:
    plain.add_nodes()
    plain.create(pod("a", **fields))
    plain.wait_phase("a", "Failed")
    status = plain.get("Pod", "a")["status"]
    assert status["reason"] == reason
    assert words in status["message"]


def test_a_slow_pod_lingers_until_its_grace_period_ends(plain: Cluster) -> None:
    plain.add_nodes()
    plain.create(pod("slow", annotations={STOP_AFTER: "1h"}))
    plain.create(pod("quick"))
    plain.wait_running(["slow", "quick"])
    plain.delete("Pod", "slow", grace=600)
    plain.delete("Pod", "quick", grace=600)
    plain.wait_gone("Pod", "quick")
    assert plain.phase("slow") == "Running"

    plain.delete("Pod", "slow", grace=1)
    plain.wait_gone("Pod", "slow")


def test_a_dead_kubelet_leaves_its_pods_terminating(plain: Cluster) -> None:
    dead, alive = plain.add_nodes(2)
    plain.create(pod("stuck", nodeName=dead))
    plain.create(pod("free", nodeName=alive))
    plain.wait_running(["stuck", "free"])
    plain.patch("Node", dead, {"metadata": {"annotations": {KUBELET: "dead"}}})
    plain.eventually(lambda: condition(plain.get("Node", dead), "Ready")["status"] == "Unknown")
    plain.delete("Pod", "stuck")
    plain.delete("Pod", "free")
    plain.wait_gone("Pod", "free")
    assert plain.phase("stuck") == "Running"

    plain.patch("Node", dead, {"metadata": {"annotations": {KUBELET: None}}})
    plain.wait_gone("Pod", "stuck")


@pytest.mark.parametrize("kill", [False, True])
def test_deleting_musters_pod_replaces_its_process(cluster: Cluster, kill: bool) -> None:
    marks = ("bin/muster-operator", str(cluster.sandbox.directory))
    [old] = processes(*marks)
    cluster.restart_operator(kill)
    [new] = processes(*marks)
    assert new != old


def test_a_stopped_operator_has_no_process(cluster: Cluster) -> None:
    marks = ("bin/muster-operator", str(cluster.sandbox.directory))
    with cluster.operator_stopped():
        assert not processes(*marks)
    assert processes(*marks)


def test_the_service_follows_a_new_webhook_pod(cluster: Cluster) -> None:
    cluster.restart("muster-webhook")
    assert has_gate(cluster.create(pod("a"), dry_run=True))


def test_a_process_that_exits_is_restarted(cluster: Cluster) -> None:
    [template] = cluster.system_pods("muster-webhook")
    container = {
        "name": "main",
        "image": template["spec"]["containers"][0]["image"],
        "command": ["muster-webhook", "--no-such-$(WORD)"],
        "env": [{"name": "WORD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    }
    spec = {"nodeName": template["spec"]["nodeName"], "containers": [container]}
    cluster.create({"kind": "Pod", "metadata": {"name": "crasher"}, "spec": spec}, SYSTEM_NAMESPACE)

    def restarts() -> int:
        status = cluster.get("Pod", "crasher", SYSTEM_NAMESPACE)["status"]
        return status["containerStatuses"][0]["restartCount"]

    try:
        cluster.eventually(lambda: restarts() >= 2)
    finally:
        cluster.delete("Pod", "crasher", SYSTEM_NAMESPACE, grace=0)
    assert "--no-such-crasher" in cluster.sandbox.log_tail("crasher")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["up", "--set", "replicas"], "--set needs KEY=VALUE"),
        (["up", "--kubernetes-version", "latest"], "must look like"),
        (["up", "--previous", "no-such-tree"], "needs a source tree of Muster"),
        (["up", "--feature-gates", "A=yes"], "needs NAME=true or NAME=false"),
        (["up", "--feature-gates", "A=true,B"], "with commas between: 'B'"),
        (["up", "--feature-gates", "A=true,A=false"], "A as both true and false"),
        (["up", "--feature-gates", "NoSuchGate=true"], "unrecognized feature gate: NoSuchGate"),
        (["stop", "etcd"], "no sandbox is running"),
    ],
)
def test_bad_input_names_the_cause(tmp_path: Path, arguments: list[str], words: str) -> None:
    result = Sandbox(tmp_path).command(*arguments, check=False)
    assert result.returncode == 1
    assert words in result.stderr


def test_a_directory_with_other_files_is_left_alone(tmp_path: Path) -> None:
    (tmp_path / "kubeconfig").write_text("mine")
    assert "holds other files" in Sandbox(tmp_path).command("up", check=False).stderr
    assert (tmp_path / "kubeconfig").read_text() == "mine"


def test_a_second_sandbox_in_the_same_directory_is_refused(sandbox: Sandbox) -> None:
    assert "already running" in sandbox.command("up", check=False).stderr
    assert sandbox.kubeconfig.exists()


def test_components_restart_and_nothing_outlives_the_sandbox(tmp_path: Path) -> None:
    """This has a sandbox of its own, since an outage would slow the tests that follow."""
    sandbox = Sandbox(tmp_path / "own")
    inside = f"{sandbox.directory}/"
    with sandbox.running("--nodes", "1", "--no-scheduler") as process:
        assert not processes("bin/kube-scheduler", inside)
        rest = Rest(sandbox.kubeconfig, "kube-public")
        (node,) = (n["metadata"]["name"] for n in rest.list("Node") if not n["spec"].get("taints"))
        rest.create(pod("old", cpu=8, nodeName=node))
        eventually(lambda: rest.get("Pod", "old")["status"]["phase"] == "Running")
        rest.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "newer"}})
        sandbox.command("stop", "kube-apiserver", "--kill")
        assert not processes("bin/kube-apiserver", inside)
        # By then the kubelet backs off for seconds.
        eventually(lambda: sandbox.log_tail("kubelet").count("watch of /api/v1/pods") >= 6)
        sandbox.command("start", "kube-apiserver")

        # The kubelet learns from one long list that a pod has gone and that others need its room.
        process.send_signal(signal.SIGSTOP)
        try:
            rest = Rest(sandbox.kubeconfig, "kube-public")
            rest.delete("Pod", "old", grace=0)
            for index in range(60):
                rest.create(pod(f"new-{index}", cpu="100m", nodeName=node))
        finally:
            process.send_signal(signal.SIGCONT)
        eventually(lambda: {p["status"]["phase"] for p in rest.list("Pod")} == {"Running"})

        sandbox.command("start", "kube-scheduler")
        rest.create(pod("a", cpu=1))
        eventually(lambda: rest.get("Pod", "a")["status"]["phase"] == "Running")

        process.kill()
        eventually(lambda: not processes(inside))

    with sandbox.running("--nodes", "0", *WITHOUT_DRA) as process:
        with pytest.raises(ApiError, match="404"):
            Rest(sandbox.kubeconfig).request("GET", "/apis/resource.k8s.io/v1/resourceslices")
        assert not Rest(sandbox.kubeconfig, "kube-public").list("Pod")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert not processes(inside)
