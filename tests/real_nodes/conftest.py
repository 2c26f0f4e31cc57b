"""These tests run in the cluster of `hack/real-nodes`: two workers of 2 CPUs, and a system node."""

from pathlib import Path

import pytest

from support.sandbox import Sandbox


@pytest.fixture(scope="session")
def sandbox(pytestconfig):
    return Sandbox(Path(pytestconfig.getoption("--real-nodes")))


@pytest.fixture
def cluster(cluster):
    """Keeps what the containers wrote, since their logs go with the nodes."""
    yield cluster
    for pod in cluster.list("Pod", "*"):
        if "nodeName" in pod["spec"]:
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            log = cluster.kubectl("logs", name, f"--namespace={namespace}", check=False).stdout
            if log:
                (cluster.sandbox.directory / "logs" / f"{name}.{namespace}.log").write_text(log)
