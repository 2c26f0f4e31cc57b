"""The tutorial and the task pages do what they say, with the commands and manifests they show."""

import re
import shlex
import urllib.request

import pytest
import yaml

from support.foreign import JOBSET, LEADER_WORKER_SET
from support.manifests import RACK, pod
from support.manual import DOCS, ROOT, Reader, blocks

TASKS = DOCS / "tasks"
PAGES = [ROOT / "README.md", DOCS / "concepts.md", DOCS / "recipes.md", *sorted(TASKS.glob("*.md"))]
# These need an image registry, Spark or another batch system.
NOT_FOLLOWED = {"install", "spark", "come-from-another-system"}
FOLLOWED = [page for page in sorted(TASKS.glob("*.md")) if page.stem not in NOT_FOLLOWED]
START, EXPORTS, *STEPS, OPEN_THE_PAGE = blocks(DOCS / "tutorial.md")


@pytest.fixture
def reader(cluster, tmp_path):
    return Reader(cluster, tmp_path, EXPORTS.text)


def test_the_tutorial(cluster, reader):
    # The fixture has done this, but for the nodes.
    assert START.text == "hack/bootstrap\n.venv/bin/muster-sandbox up\n"
    cluster.add_nodes(4, cpu=8)
    reader.follow(STEPS)
    with reader.start(f"exec {OPEN_THE_PAGE.text.strip()} --port 0") as server:
        try:
            [address] = re.findall(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            with urllib.request.urlopen(address, timeout=30) as page:
                assert "Muster" in page.read().decode()
        finally:
            server.terminate()


@pytest.mark.parametrize("page", FOLLOWED, ids=lambda page: page.stem)
def test_the_task(cluster, reader, page):
    for rack in ("r1", "r2"):
        cluster.add_nodes(2, gpu=8, labels={RACK: rack, "nvidia.com/gpu.product": "H100"})
    try:
        reader.follow(blocks(page))
    finally:
        unpaused = {"metadata": {"annotations": {"muster.dev/paused": None}}}
        cluster.patch("Namespace", "muster-system", unpaused)


def dry_run(cluster, manifest):
    manifest["metadata"].pop("namespace", None)
    options = ("--dry-run=server", "--validate=strict", "--filename=-")
    warnings = cluster.kubectl("create", *options, stdin=yaml.safe_dump(manifest)).stderr
    # A dry run stores nothing, so the Flavor of an earlier document is missing.
    assert not [line for line in warnings.splitlines() if "Flavor" not in line], manifest


def test_every_manifest_is_accepted(cluster):
    texts = [block.text for page in PAGES for block in blocks(page) if block.language == "yaml"]
    with JOBSET.installed(cluster), LEADER_WORKER_SET.installed(cluster):
        for manifest in yaml.safe_load_all("---\n".join(texts)):
            if "kind" not in manifest:  # part of a pod template
                metadata = manifest["metadata"] | {"name": "part"}
                manifest = pod("part") | {"metadata": metadata}
            dry_run(cluster, manifest)


@pytest.mark.parametrize("role", ["driver", "executor"])
def test_the_settings_for_spark_are_accepted(cluster, role):
    [command] = [block.text for block in blocks(TASKS / "spark.md") if block.language == "sh"]
    metadata = {"name": role, "labels": {}, "annotations": {}}
    for word in shlex.split(command.replace("$run", "etl-1")):
        setting = rf"spark\.kubernetes\.{role}\.(label|annotation)\.(.+?)=(.+)"
        if found := re.fullmatch(setting, word, re.DOTALL):
            metadata[f"{found[1]}s"][found[2]] = found[3]
    assert metadata["labels"]["muster.dev/role"] == role
    dry_run(cluster, pod(role) | {"metadata": metadata})
