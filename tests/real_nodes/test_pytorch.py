"""`torchrun` gangs of four. A node holds three of their pods, so the cluster holds six."""

from muster_real_nodes.images import TORCH
from muster_real_nodes.node import WORKERS
from support.containers import PROGRAMS, logs, running, wait_complete
from support.manifests import job, pod_group
from support.placeholders import unschedulable

SIZE = 4
PATIENCE = 240


def submit(cluster, name, *, at_first=SIZE, rendezvous_timeout=PATIENCE):
    service = {"clusterIP": "None", "publishNotReadyAddresses": True}
    service["selector"] = {"job-name": name}
    cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service}
    )
    script = (
        'echo "$PROGRAM" >/tmp/main.py; '
        f"exec torchrun --nnodes={SIZE} --node-rank=$JOB_COMPLETION_INDEX "
        f"--master-addr={name}-0.{name} --rdzv-conf=timeout={rendezvous_timeout} /tmp/main.py"
    )
    program = {"name": "PROGRAM", "value": (PROGRAMS / "all_reduce.py").read_text()}
    manifest = running(script, TORCH, env=[program])(
        job(name, SIZE, cpu="600m", group=name, subdomain=name)
    )
    manifest["spec"] |= {"completionMode": "Indexed", "backoffLimit": 0, "parallelism": at_first}
    cluster.create(pod_group(name, SIZE))
    cluster.create(manifest)


def submit_two_at_once(cluster, **options):
    """Their pods interleave, as when the Job controller works on both: three, three, one, one."""
    for name in ("first", "second"):
        submit(cluster, name, at_first=SIZE - 1, **options)
        cluster.wait_pods(name, SIZE - 1)
    for name in ("first", "second"):
        cluster.patch("Job", name, {"spec": {"parallelism": SIZE}})
        cluster.wait_pods(name, SIZE)


def assert_all_reduced(cluster, name):
    wait_complete(cluster, name, PATIENCE)
    pods = sorted(cluster.wait_pods(name, SIZE))
    for rank, pod in enumerate(pods):
        assert f"rank {rank} has the sum 10" in logs(cluster, pod)
    assert {cluster.node_of(pod) for pod in pods} == set(WORKERS)


def test_a_gang_completes_an_all_reduce_across_both_nodes(cluster):
    submit(cluster, "train")
    assert_all_reduced(cluster, "train")


def test_two_gangs_with_room_for_one_and_a_half_both_finish(cluster):
    submit_two_at_once(cluster)
    cluster.wait_reason("second", "WaitingForNodes", kind="PodGroup")
    assert len(cluster.gated("job-name=second")) == SIZE
    assert_all_reduced(cluster, "first")
    assert_all_reduced(cluster, "second")


def test_without_muster_they_hang_until_torchrun_gives_up(cluster):
    cluster.namespace = cluster.new_namespace(managed=False)
    submit_two_at_once(cluster, rendezvous_timeout=45)
    cluster.eventually(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 6)
    waiting = {pod["metadata"]["labels"]["job-name"] for pod in unschedulable(cluster)}
    assert waiting == {"first", "second"}
    leader = min(cluster.pod_names("job-name=first"))
    cluster.eventually(lambda: "3/4 clients joined" in logs(cluster, leader), PATIENCE)
    assert not cluster.list("Pod", fields="status.phase=Succeeded")
