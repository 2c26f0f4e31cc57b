"""`muster import` reads a real cluster, and its Queues take the work that names the old ones."""

import contextlib
from pathlib import Path

import pytest
import yaml

from muster.api import names
from support.cluster import Cluster
from support.command import Muster, as_tenant
from support.foreign import ForeignKind
from support.importing import EXAMPLES, config_map, example, run_import, volcano, yunikorn
from support.manifests import GPU, MODEL, Manifest, job, pod

LOCAL_QUEUE = "kueue.x-k8s.io/queue-name"
VOLCANO_QUEUE = ForeignKind("scheduling.volcano.sh", "v1beta1", "Queue", "Cluster")


def apply(cluster: Cluster, text: str) -> None:
    """With no warning: the webhook gives one for a parent that does not exist yet."""
    assert cluster.sandbox.tool("kubectl", "apply", "-f", "-", stdin=text).stderr == ""


def charged_to(cluster: Cluster, name: str, namespace: str | None = None) -> str:
    cluster.wait_running(name, namespace)
    annotations = cluster.get("Pod", name, namespace)["metadata"]["annotations"]
    return annotations[names.ADMITTED_QUEUE_ANNOTATION]


def store(cluster: Cluster, objects: list[Manifest]) -> None:
    for one in objects:
        namespace = one["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace else ""
        cluster.request("POST", f"/apis/{one['apiVersion']}{scope}/{one['kind'].lower()}s", one)


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_work_that_names_a_local_queue_lands_in_its_cluster_queue(
    cluster: Cluster, tmp_path: Path, version: str
) -> None:
    cluster.add_nodes(gpu=8, labels={MODEL: "A100"})
    cameras, voices = cluster.new_namespace(), cluster.new_namespace()
    text = (EXAMPLES / "kueue.yaml").read_text().replace("v1beta2", version)
    text = text.replace("cameras", cameras).replace("voices", voices)
    text = text.replace("cohortName", "cohort") if version == "v1beta1" else text
    with contextlib.ExitStack() as stack:
        for kind in ("ResourceFlavor", "Cohort", "ClusterQueue", "LocalQueue"):
            scope = "Namespaced" if kind == "LocalQueue" else "Cluster"
            stack.enter_context(
                ForeignKind("kueue.x-k8s.io", version, kind, scope).installed(cluster)
            )
        store(cluster, list(yaml.safe_load_all(text)))
        printed = Muster(cluster, tmp_path / "admin").run("import", "--strict").stdout
        refused = as_tenant(cluster, tmp_path).run("import", code=1)
    assert "leave Kueue out with --from" in refused.stderr
    assert sorted(printed.split("---")) == sorted(run_import(text).stdout.split("---"))
    assert cluster.list("Queue") == []

    apply(cluster, printed)
    for queue in ("lab", "vision", "speech"):
        cluster.wait_observed(queue)
    cluster.create(pod("p", cpu=1, gpu=1, labels={LOCAL_QUEUE: "main"}), cameras)
    suspended = job("j", cpu=1, gpu=1)
    suspended["metadata"]["labels"] = {LOCAL_QUEUE: "main"}
    suspended["spec"]["suspend"] = True
    cluster.create(suspended, voices)
    assert charged_to(cluster, "p", cameras) == "vision"
    assert charged_to(cluster, cluster.wait_pods("j", 1, voices)[0], voices) == "speech"
    cluster.wait_used("lab", 2, GPU)
    for queue in ("vision", "lab"):
        cluster.create(pod(queue, cpu=1, queue=queue))
        cluster.wait_reason(queue, "QueueNotAllowed")


def test_work_that_names_a_yunikorn_path_or_a_volcano_queue_lands_there(
    cluster: Cluster, tmp_path: Path
) -> None:
    cluster.add_nodes()
    muster, home = Muster(cluster, tmp_path / "admin"), cluster.new_namespace(managed=False)
    assert "found no queues" in muster.run("import", code=1).stderr
    cluster.create(config_map((EXAMPLES / "yunikorn.yaml").read_text()), home)
    cluster.create(config_map(yaml.dump(yunikorn({"name": "a-tenants-own"}))))
    with VOLCANO_QUEUE.installed(cluster):
        store(cluster, [*example("volcano"), volcano("1e3"), volcano("y")])
        printed = muster.run("import", "--strict", "--yunikorn-namespace", home).stdout
    assert "a-tenants-own" not in printed
    apply(cluster, printed)
    for stored in cluster.list("Queue"):
        cluster.wait_observed(stored["metadata"]["name"])
    for key, given, queue in (
        ("yunikorn.apache.org/queue", "root.research.batch", "research.batch"),
        ("yunikorn.apache.org/queue", "root.finance.batch", "finance.batch"),
        ("queue", "root.Research.Note_Books", "research.note-books"),
        ("volcano.sh/queue-name", "tuning", "tuning"),
    ):
        cluster.create(pod(queue, cpu=1, labels={key: given}))
        assert charged_to(cluster, queue) == queue
