import pytest

from muster.api import names
from muster_bench import manifests, stream
from muster_bench.errors import BenchError
from muster_bench.scenarios import against
from muster_bench.workload import Size


def test_the_stream_is_seeded_and_offers_its_load():
    jobs = stream.generate()
    work = sum(job.gpus * job.runs_for for job in jobs)
    assert jobs == stream.generate()
    assert {job.gpus for job in jobs} == {1, 2, 4, 8}
    assert work / (stream.NODES * stream.NODE_GPUS * stream.SPAN) == pytest.approx(0.85, abs=0.01)


def test_a_pods_models_become_flavors_in_place_of_its_affinity():
    pod = manifests.flavored_pod("p", "q", Size(1000, 128, 1, ("V100_M16", "T4", "T4")))
    assert pod["metadata"]["annotations"] == {names.FLAVORS_ANNOTATION: "v100-m16,t4"}
    assert "affinity" not in pod["spec"]


def test_an_unknown_commit_is_refused():
    with pytest.raises(BenchError, match=r"cannot export no-such-commit|needs git"):
        against.export("no-such-commit")
