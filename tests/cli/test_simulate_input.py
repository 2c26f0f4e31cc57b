"""The simulator's readers, on files as people save them and on broken ones."""

import json

import pytest
from typer.testing import CliRunner

from muster.cli.main import app
from muster.cli.simulate.trace import read_trace
from support.manifests import job, node, pod, pod_group, queue, reservation

NODE = json.dumps(node("n", {"cpu": "4"})) + "\n---\n"
CSV = "name,submit,runtime,pods,cpu\nété,0,5400,2,0.5\n"
SWF = "1 0 -1 10 2 -1 -1 -1 -1 -1 1 -1 -1 -1 0 -1 -1 -1\n"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(manifests=NODE, *options, **traces):
        (tmp_path / "c.yaml").write_text(manifests)
        for suffix, text in traces.items():
            (tmp_path / f"t.{suffix}").write_text(text)
            options = (*options, f"--trace=t.{suffix}")
        result = CliRunner().invoke(app, ["simulate", "-f", "c.yaml", *options])
        assert result.exit_code == 1
        [line] = result.output.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    "data",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r").encode(),
        CSV.replace(",", "\t").encode("utf-16"),
        "sep=;\nName;Submit;Run time;Pods;CPU;;\n;;;;;;\nété;0;1:30:00;2;0,5;;\n".encode(),
        'Jobs of May\n\n"cpu", pods, run_time, submit, name\n0.5, 2.0, 1h30m, 0, été'.encode(),
    ],
    ids=["plain", "windows", "old mac", "unicode text", "spreadsheet", "typed"],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    [row] = read_trace(tmp_path / "t.csv").rows
    assert row[1:7] == ("été", 0, 5400, 5400, 2, (("cpu", "0.5"),))


def test_a_legacy_code_page_changes_no_figure(tmp_path):
    (tmp_path / "t.csv").write_bytes(CSV.encode("cp1252"))
    assert read_trace(tmp_path / "t.csv").rows[0][2:6] == (0, 5400, 5400, 2)


def test_swf_jobs_that_never_ran_are_counted_and_left_out(tmp_path):
    text = SWF + SWF.replace(" 10 ", " -1 ") + "3 7 -1 10 -1 -1 -1 4 60\n"
    (tmp_path / "t.swf").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    trace = read_trace(tmp_path / "t.swf")
    assert [row[1:6] for row in trace.rows] == [("1", 0, 10, 10, 2), ("3", 7, 10, 60, 4)]
    assert trace.warnings[0].endswith("left out: 1")


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        ("swf", SWF + "2 5 -1\n", "t.swf, line 2: an SWF job has 18 fields, and this line has 3"),
        ("swf", SWF.replace(" 10 ", " nan "), "line 1: field 4 (run time): 'nan' is not a length"),
        ("swf", SWF.replace(" 2 ", " 10001 "), "field 5 (processors): a gang has from 1 to 10,000"),
        ("swf", SWF.replace(" 2 ", " 10000 ") * 501, "line 501: over the limit of 5,000,000 pods"),
        ("swf", "; only this\n", "t.swf holds no jobs"),
        ("csv", "a,b\n1,2\n", "t.csv, line 1: no header names the columns submit and runtime"),
        ("csv", CSV + "b,0,,1,1\n", "t.csv, line 3: runtime is empty"),
        ("csv", CSV + "b,-5,1,1,1\n", "line 3: submit: '-5' is not between 0 and 100 years"),
        ("csv", CSV + "b,0,1,1.5,1\n", "line 3: pods: '1.5' is not a whole number"),
        ("csv", CSV + "b,0,1,1,lots\n", "line 3: cpu: 'lots' is not a quantity"),
        ("csv", CSV + "b,0,5,400,1,1\n", "line 3: this row has 6 cells, and the header 5"),
        ("csv", CSV + 'b,0,"5,400",1,1\n', "line 3: runtime: '5,400' is not a length of time"),
        ("csv", CSV + "Total,0,5400,2,0.5\n", "line 3: this looks like a row of totals"),
        ("swf", "\x1f\x8b\x08\x00\x00", "t.swf is not text; unpack it"),
        ("csv", "submit;runtime\n0;5.400\n", "line 2: runtime: '5.400' is ambiguous"),
        ("csv", "submit,runtime,queue\n0,1,x\n", "line 2: the manifests have no Queue named x"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_named_by_file_line_and_cause(refusal, suffix, text, expected):
    assert expected in refusal(**{suffix: text})


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (queue("q", max={"cpu": "4 cores"}), "Queue q: cpu: '4 cores' is not a quantity"),
        (queue("q", maximum={}), "Queue q: spec.maximum is not one of its fields"),
        (queue("q", ordering="Lifo"), "Invalid enum value 'Lifo' - at `$.spec.ordering`"),
        (pod("p", annotations={"muster.dev/duration": "2d"}), "Pod p: '2d' is not a duration"),
        (pod("p", priorityClassName="x"), "Pod p: the manifests have no PriorityClass named x"),
        (pod_group("g", 10_001), "PodGroup g: minMember is 10001; it must be from 1 to 10,000"),
        (reservation("r", startTime="Monday"), "Reservation r: 'Monday' is not a time"),
        (node("bare", {}), "Node bare: it has no status.allocatable"),
        ({"kind": "Pod"}, "this Pod has no metadata.name"),
        ({"kind": "queue"}, "the kind 'queue' is written Queue"),
        ({"metadata": {}}, "this object has no kind"),
    ],
)
def test_a_bad_manifest_is_named_by_file_line_and_cause(refusal, manifest, expected):
    assert f"c.yaml, line 3: {expected}" in refusal(NODE + json.dumps(manifest))


def test_what_cannot_be_simulated_is_refused(refusal):
    two_queues = NODE + json.dumps(queue("a")) + "\n---\n" + json.dumps(queue("b"))
    assert "choose one with --queue" in refusal(two_queues, swf=SWF)
    assert "no Queue named c" in refusal(two_queues, "--queue=c", swf=SWF)
    assert "c.yaml holds no objects" in refusal("")
    assert "have no Node" in refusal(json.dumps(queue("a")))
    assert "c.yaml, line 3: not valid YAML" in refusal(NODE + "a: b: c")
    assert "nested more than 100 deep" in refusal("- " * 100_000)
    assert "limit of 5,000,000 pods" in refusal(NODE + json.dumps(job("j", 10**9)))
    assert "cannot read gone.swf" in refusal(NODE, "--trace=gone.swf")
    assert "end plot.doc in .png" in refusal(NODE, "--plot=plot.doc")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifests_as_powershell_saves_them(encoding):
    others = "kind: Service\n---\nkind: Job\napiVersion: batch.volcano.sh/v1alpha1\n---\n"
    data = (NODE + others + json.dumps(pod("p"))).replace("\n", "\r\n").encode(encoding)
    result = CliRunner().invoke(app, ["simulate", "-f", "-", "-o", "json"], input=data)
    assert json.loads(result.stdout)["started"] == 1
    assert "not simulated: Job.batch.volcano.sh, Service" in result.stderr
