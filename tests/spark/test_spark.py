"""The real spark-submit. Pods are simulated, so a driver really runs only in client mode."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from support.cluster import Cluster
from support.manifests import queue
from support.placeholders import wait_held

PREFIX = Path(sys.prefix)
START_TIMEOUT = 80
# No executor ever reports in, so the driver keeps its pods until it is stopped.
APPLICATION = """
import signal
from pyspark import SparkContext

context = SparkContext()
signal.pause()
"""


@contextlib.contextmanager
def spark_submit(
    cluster: Cluster, folder: Path, settings: dict[str, str], *arguments: str
) -> Iterator[subprocess.Popen[bytes]]:
    kubeconfig = cluster.sandbox.kubeconfig
    server = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    settings = {
        "spark.kubernetes.namespace": cluster.namespace,
        "spark.kubernetes.container.image": "spark",
        "spark.ui.enabled": "false",
        **settings,
    }
    command = [str(PREFIX / "bin" / "spark-submit"), "--master", f"k8s://{server}"]
    for key, value in settings.items():
        command += ["--conf", f"{key}={value}"]
    # Nothing else is inherited, so that Spark can find no cluster but the sandbox.
    environment = {
        "PATH": os.pathsep.join([f"{PREFIX}/java/bin", f"{PREFIX}/bin", os.environ["PATH"]]),
        "HOME": str(folder),
        "KUBECONFIG": str(kubeconfig),
        "KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",
    }
    process = subprocess.Popen(
        [*command, *arguments],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_cluster_mode_driver_holds_room_for_its_executors(cluster: Cluster, tmp_path: Path) -> None:
    cluster.add_nodes()
    cluster.create(queue("etl", max={"cpu": "4"}))
    size = {"cpu": 1, "memory": "1408Mi"}  # Spark's 1g and its overhead
    groups = [
        {"name": "driver", "minMember": 1, "minResource": size},
        {"name": "executor", "minMember": 2, "minResource": size},
    ]
    annotation = "spark.kubernetes.driver.annotation.yunikorn.apache.org"
    settings = {
        "spark.kubernetes.scheduler.name": "yunikorn",
        "spark.kubernetes.driver.pod.name": "driver",
        "spark.kubernetes.driver.label.queue": "root.etl",
        "spark.kubernetes.submission.waitAppCompletion": "false",
        f"{annotation}/task-groups": json.dumps(groups),
        f"{annotation}/task-group-name": "driver",
    }
    arguments = ("--deploy-mode", "cluster", "--class", "example.Main", "local:///opt/main.jar")
    with spark_submit(cluster, tmp_path, settings, *arguments) as process:
        assert process.wait(START_TIMEOUT) == 0

    cluster.wait_running("driver")
    labels = cluster.get("Pod", "driver")["metadata"]["labels"]
    assert labels["muster.dev/pod-group"] == labels["spark-app-selector"]
    wait_held(cluster, 2)
    cluster.wait_used("etl", 3)
    cluster.delete("Pod", "driver")
    cluster.wait_used("etl", 0)


def test_client_mode_executors_stay_within_the_quota(cluster: Cluster, tmp_path: Path) -> None:
    cluster.add_nodes()
    quota = "yunikorn.apache.org/namespace.quota"
    # With maxApps at 1, executors run together only if they count as one application.
    limits = {quota: '{"cpu": 2}', "yunikorn.apache.org/namespace.maxApps": "1"}
    cluster.namespace = cluster.new_namespace(annotations=limits)
    (tmp_path / "main.py").write_text(APPLICATION)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.executor.instances": "3",
        "spark.kubernetes.scheduler.name": "volcano",
    }
    with spark_submit(cluster, tmp_path, settings, "main.py") as process:

        def executors() -> list[str] | None:
            if process.poll() is not None:
                raise RuntimeError(f"the driver ended with status {process.returncode}")
            names = cluster.pod_names("spark-role=executor")
            return names if len(names) == 3 else None

        names = cluster.eventually(executors, START_TIMEOUT, what="three executors")
        [waiting] = cluster.eventually(lambda: len(gated := cluster.gated()) == 1 and gated)
        cluster.wait_reason(waiting, "WaitingForQuota", saying="cpu")
        cluster.wait_running(set(names) - {waiting})

        raised = {"metadata": {"annotations": {quota: '{"cpu": 3}'}}}
        cluster.patch("Namespace", cluster.namespace, raised)
        cluster.wait_running(names)
