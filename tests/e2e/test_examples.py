"""Every manifest in examples/ is accepted, and its Jobs run to their end under Muster."""

from pathlib import Path

import pytest
import yaml

from support.cluster import condition
from support.command import Muster, as_tenant
from support.manifests import GPU, RACK
from support.sandbox import HAS_DRA

EXAMPLES = Path(__file__).parents[2] / "examples"
NEED_A_FLEET = {"flavors", "topology", "devices"}
PLAIN = sorted(path for path in EXAMPLES.glob("*.yaml") if path.stem not in NEED_A_FLEET)
PRODUCT = "nvidia.com/gpu.product"


def apply(cluster, path):
    applied = cluster.kubectl("apply", "--validate=strict", f"--filename={path}")
    assert not applied.stderr
    jobs = [entry for entry in yaml.safe_load_all(path.read_text()) if entry["kind"] == "Job"]
    assert jobs
    return jobs


def complete(cluster, jobs):
    def all_complete():
        for pod in cluster.list("Pod", labels="job-name", fields="status.phase=Running"):
            cluster.finish(pod["metadata"]["name"])
        return sum(bool(condition(job, "Complete")) for job in cluster.list("Job")) == len(jobs)

    cluster.eventually(all_complete)
    for pod in cluster.list("Pod", labels="job-name"):
        assert "muster.dev/admitted-queue" in pod["metadata"]["annotations"]


def nodes_of(cluster, job, count):
    pods = cluster.wait_pods(job, count)
    cluster.wait_running(pods)
    return frozenset(map(cluster.node_of, pods))


@pytest.mark.parametrize("path", PLAIN, ids=lambda path: path.stem)
def test_the_example_runs(cluster, path):
    cluster.add_nodes(4, cpu=8)  # as in a default sandbox
    complete(cluster, apply(cluster, path))


def test_each_gang_of_the_flavors_example_gets_one_flavor(cluster, tmp_path):
    pools = {frozenset(cluster.add_nodes(2, gpu=8, labels={PRODUCT: p})) for p in ("H100", "A100")}
    jobs = apply(cluster, EXAMPLES / "flavors.yaml")
    assert {nodes_of(cluster, job, 2) for job in ("pretrain", "finetune")} == pools
    for caller in (Muster(cluster, tmp_path / "admin"), as_tenant(cluster, tmp_path)):
        flavors = caller.items("name", "queues")["research"]["flavors"]
        assert {one["name"]: one["used"][GPU] for one in flavors} == {"h100": "16", "a100": "16"}
    complete(cluster, jobs)


def test_the_gang_of_the_topology_example_shares_a_rack(cluster):
    cluster.add_nodes(2, labels={RACK: "small"})
    large = cluster.add_nodes(3, labels={RACK: "large"})
    jobs = apply(cluster, EXAMPLES / "topology.yaml")
    assert nodes_of(cluster, "allreduce", 3) == set(large)
    complete(cluster, jobs)


@pytest.mark.skipif(not HAS_DRA, reason="it needs resource.k8s.io/v1")
def test_the_gang_of_the_devices_example_is_charged_for_its_claims(cluster, tmp_path):
    def create(kind, name, **spec):
        header = {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}}
        cluster.create(header | {"spec": spec})

    driver, nodes = "gpu.example.com", cluster.add_nodes(2)
    create("DeviceClass", driver)
    for node in nodes:
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        devices = [{"name": "gpu-0"}, {"name": "gpu-1"}]
        create("ResourceSlice", node, driver=driver, nodeName=node, pool=pool, devices=devices)
    jobs = apply(cluster, EXAMPLES / "devices.yaml")
    assert nodes_of(cluster, "evaluate", 2) == set(nodes)
    resource = f"{driver}.deviceclass.resource.k8s.io/devices"
    cluster.wait_used("inference", 4, resource)
    shown = Muster(cluster, tmp_path / "admin").items("name", "queues")["inference"]
    assert (shown["used"][resource], shown["max"][resource]) == ("4", "4")
    complete(cluster, jobs)
