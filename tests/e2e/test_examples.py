"""Every manifest in examples/ is accepted, and its Jobs run to their end under Muster."""

from pathlib import Path

import pytest
import yaml

from support.cluster import condition

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_runs(cluster, path):
    cluster.add_nodes(4, cpu=8)  # as in a default sandbox
    applied = cluster.kubectl("apply", "--validate=strict", f"--filename={path}")
    assert not applied.stderr
    jobs = [entry for entry in yaml.safe_load_all(path.read_text()) if entry["kind"] == "Job"]
    assert jobs

    def all_complete():
        for pod in cluster.list("Pod", labels="job-name", fields="status.phase=Running"):
            cluster.finish(pod["metadata"]["name"])
        return sum(bool(condition(job, "Complete")) for job in cluster.list("Job")) == len(jobs)

    cluster.eventually(all_complete)
    for pod in cluster.list("Pod", labels="job-name"):
        assert "muster.dev/admitted-queue" in pod["metadata"]["annotations"]
