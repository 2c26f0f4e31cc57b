"""A released version of Muster beside the working tree, and which of them a cluster runs."""

import subprocess
from pathlib import Path

import yaml

from support.cluster import OPERATOR, WEBHOOK, Cluster

WORKING_TREE = Path(__file__).parents[2]
RELEASE = "e16ea4a"


def export(commit: str, folder: Path) -> Path:
    command = ["git", "archive", commit, "charts", "crds", "operator", "webhook"]
    archive = subprocess.run(command, cwd=WORKING_TREE, capture_output=True, check=False)
    assert archive.returncode == 0, (
        f"this needs a clone with commit {commit}; in a shallow one, run `git fetch --unshallow`:\n"
        f"{archive.stderr.decode()}"
    )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def chart(tree: Path) -> str:
    return str(tree / "charts" / "muster")


def assert_chart_is_from(tree: Path, cluster: Cluster) -> None:
    """The CRDs are among the chart's templates, so this covers them."""
    values = cluster.helm("get", "values", "muster", "--output=yaml").stdout
    template = ("template", "muster", chart(tree), "--namespace=muster-system", "--no-hooks")
    rendered = cluster.sandbox.tool("helm", *template, "--values=-", stdin=values).stdout
    installed = cluster.helm("get", "manifest", "muster").stdout
    assert list(yaml.safe_load_all(installed)) == list(yaml.safe_load_all(rendered))


def deployments_running(tree: Path, cluster: Cluster) -> set[str]:
    """Those that have a process with an exported tree on its path, and that imported from it."""
    found = set()
    for deployment, package in (
        (OPERATOR, "operator/muster/controller"),
        (WEBHOOK, "webhook/muster_webhook"),
    ):
        # Git holds no bytecode, so only an import can have left it.
        imported = any((tree / package).glob("__pycache__/main.*.pyc"))
        for pod in cluster.system_pods(deployment):
            pid = cluster.sandbox.directory / "state" / "pods" / f"{pod['metadata']['uid']}.pid"
            if imported and bytes(tree) in Path("/proc", pid.read_text(), "environ").read_bytes():
                found.add(deployment)
    return found
