"""`muster simulate` with flavors and topology, and without DRA."""

import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from muster.api import names
from muster.cli.main import app
from muster.cli.simulate.trace import read_trace
from support.manifests import (
    GPU,
    MODEL,
    RACK,
    flavor,
    job,
    node,
    pod,
    pod_group,
    pod_template,
    queue,
    reservation,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "simulate"
HEADER = "name,submit,runtime,pods,gpu,flavor,topology,preferred_topology\n"
RACKS = (("h100", "r1"), ("a100", "r2"), ("a100", "r2"), ("a100", "r3"))
FLEET = [
    flavor("h100"),
    flavor("a100"),
    *(
        node(f"n{n}", {"cpu": "8", GPU: "8"}, {MODEL: model, RACK: rack})
        for n, (model, rack) in enumerate(RACKS)
    ),
]
CLAIMS = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*items, trace=None, code=0):
        Path("c.yaml").write_text(yaml.dump_all([*items, *FLEET]))
        Path("t.csv").write_text(HEADER + (trace or ""))
        arguments = ["simulate", "-ojson", "-fc.yaml", *(["--trace=t.csv"] if trace else [])]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def starts(result):
    jobs = json.loads(result.stdout)["job_results"]
    return {job["name"].split("/")[-1]: (job["start_seconds"], *job["flavors"]) for job in jobs}


def test_a_job_takes_its_first_free_flavor_and_use_is_reported_by_flavor(run):
    result = run(trace="a,0,100,1,8,h100 a100,,\nb,0,100,1,8,h100 a100,,\nc,0,100,1,4,h100,,\n")
    assert starts(result) == {"a": (0, "h100"), "b": (0, "a100"), "c": (100, "h100")}
    report = json.loads(result.stdout)
    h100, a100 = (report["flavors"][name] for name in ("h100", "a100"))
    assert (h100["jobs"], h100["utilization_by_resource"][GPU]) == (2, 0.75)
    assert a100["queues"]["default"]["utilization_by_resource"][GPU] == pytest.approx(1 / 6)
    assert set(report["utilization_by_resource"]) == {"cpu", "pods", GPU}


@pytest.mark.parametrize(("cells", "start"), [(f"{RACK},", 100), (f",{RACK}", 10), (",", 10)])
def test_only_a_required_topology_makes_a_gang_wait_for_a_rack(run, cells, start):
    other = pod("other", gpu=8, nodeName="n1", run_for=100)
    assert starts(run(other, trace=f"g,10,50,2,8,a100,{cells}\n"))["g"] == (start, "a100")


def test_marks_on_a_job_and_a_reservations_flavor_are_heeded(run):
    marks = {
        names.GANG_ANNOTATION: "true",
        names.FLAVORS_ANNOTATION: "a100",
        names.TOPOLOGY_REQUIRED_ANNOTATION: RACK,
    }
    room = reservation("room", 2, gpu=8, flavors=["a100"], topology={"required": RACK}, ttl="1h")
    result = run(room, job("j", 2, gpu=8, run_for=60, annotations=marks))
    assert starts(result) == {"j": (3600, "a100")}


def test_a_pod_that_is_lifted_for_an_autoscaler_stays_in_its_flavor(run):
    elastic = queue("default", whenFull="ScaleUp")
    wish = {"gpu": 8, "run_for": 100, "annotations": {names.FLAVORS_ANNOTATION: "h100"}}
    result = run(elastic, pod("a", **wish), pod("b", **wish))
    assert starts(result) == {"a": (0, "h100"), "b": (100, "h100")}


def test_faults_of_flavors_are_warned_of(run):
    again = flavor("twin", nodeSelector={MODEL: "h100"})
    warnings = run(again, flavor("b200"), queue("q", flavors=[{"name": "h10"}])).stderr
    assert "are also in Flavor h100" in warnings
    assert "Flavor b200: no node has its labels" in warnings
    assert "Queue q: the manifests have no Flavor named h10" in warnings


@pytest.mark.parametrize("cell", ["h100 a100", '"h100, a100"', "h100;a100", "h100|a100|h100"])
def test_flavors_may_be_separated_in_any_usual_way(tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"submit,runtime,Flavors,Topology preferred\n0,1,{cell},r\n")
    [row] = read_trace(tmp_path / "t.csv").rows
    assert (row.flavors, row.required, row.preferred) == (("h100", "a100"), "", "r")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ("H100,,", "flavor: the manifests have no Flavor named 'H100'; they have a100, h100"),
        ("\x1b[2J,,", r"no Flavor named '\x1b[2J'"),
        (",rack,", f"topology: no Node has the label 'rack'; they have {RACK}"),
        (",,r1", "preferred_topology: no Node has the label 'r1'"),
        ("h100,a100,,", "topology: no Node has the label 'a100'"),
    ],
)
def test_a_bad_cell_is_named(run, cells, words):
    [line] = run(trace=f"j,0,1,1,1,{cells}\n", code=1).output.splitlines()
    assert line.startswith("muster: t.csv, line 2: ")
    assert words in line


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (flavor("x", nodeSelector={}), "spec.nodeSelector must have"),
        (flavor("x", nodeLabels={}), "spec.nodeLabels is not one of its fields"),
        (queue("x", flavors=[{"name": "h100", "limit": {}}]), "spec.flavors[0].limit is not"),
        (queue("x", flavors=[{"name": "h100"}] * 2), "names h100 twice"),
        (queue("x", flavors=[{"name": "h100", "max": {GPU: "many"}}]), "many"),
        (pod_group("x", 1, topology={"require": RACK}), "spec.topology.require is not"),
        (pod_group("x", 1, topology={"slices": {"size": 0, "required": RACK}}), "size must be"),
        (pod("x", annotations={names.SLICE_SIZE_ANNOTATION: "4"}), "slices need a node label"),
    ],
)
def test_a_bad_manifest_is_named(run, item, words):
    [line] = run(item, code=1).output.splitlines()
    assert line.startswith(f"muster: c.yaml, line 1: {item['kind']} x: ")
    assert words in line


@pytest.mark.parametrize(
    "item",
    [
        *(
            {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "x"}}
            for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")
        ),
        pod("x", resourceClaims=CLAIMS),
        job("x", resourceClaims=CLAIMS),
        reservation("x", 1, template=pod_template(resourceClaims=CLAIMS)),
        pod_group("g", 1, minResources={f"c{names.DEVICE_CLASS_SUFFIX}": 1}),
    ],
    ids=lambda item: item["kind"],
)
def test_dra_is_left_out_with_a_warning(run, item):
    result = run(item, pod("member", group="g" if item["kind"] == "PodGroup" else None))
    [line] = result.stderr.splitlines()
    assert "DRA is not simulated" in line
    assert item["kind"] in line
    assert {one["state"] for one in json.loads(result.stdout)["job_results"]} == {"Running"}


def test_the_example_runs_and_is_plotted(tmp_path):
    files = [f"-f{EXAMPLE / 'fleet.yaml'}", f"--trace={EXAMPLE / 'fleet.csv'}"]
    result = CliRunner().invoke(app, ["simulate", *files, f"--plot={tmp_path / 'p.svg'}"])
    assert (result.exit_code, result.stderr) == (0, "")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "finetune research at 10m in a100" in lines
    assert "h100 research 2 45.8% 91.7%" in lines
    assert f"{GPU} in use" in (tmp_path / "p.svg").read_text()
