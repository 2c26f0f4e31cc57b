"""Input that is far off, deep, large or hostile gets an answer, or a refusal."""

import json

import pytest
from typer.testing import CliRunner

from muster.cli import documents
from muster.cli.main import app
from muster.cli.simulate.cluster import Cluster
from support.manifests import node, pod, pod_group, queue, reservation

TEN_YEARS = 87600 * 3600
ESCAPE = "\x1b]0;x\x07\x9b2J"


def lasting(name, duration, **options):
    return pod(name, cpu=4, annotations={"muster.dev/duration": duration}, **options)


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settle, steps = Cluster.settle, iter(range(20_000))
    monkeypatch.setattr(Cluster, "settle", lambda cluster: (next(steps), settle(cluster)))

    def run(*manifests, options=("-o", "json"), trace=None):
        texts = [m if isinstance(m, str) else json.dumps(m) for m in manifests]
        text = "\n---\n".join([json.dumps(node("n", {"cpu": "4", "a/$^$": "1"})), *texts])
        if trace:
            (tmp_path / "t.csv").write_text(trace)
            options = (*options, "--trace=t.csv")
        arguments = ["simulate", "--start=2027-01-01", "-f", "-", *options]
        # With colour, or typer would itself drop some of the codes.
        return CliRunner().invoke(app, arguments, text, catch_exceptions=False, color=True)

    return run


def starts(result):
    return {job["name"]: job["start_seconds"] for job in json.loads(result.stdout)["job_results"]}


@pytest.mark.parametrize("horizon", ["168h", "1000000h"])
def test_a_booking_in_2099_starts_on_time(simulate, horizon):
    booking = reservation("r", 1, cpu=4, startTime="2099-01-01T00:00:00Z")
    member = lasting("member", "1h", labels={"muster.dev/reservation": "r"})
    result = simulate(queue("default", bookingHorizon=horizon), booking, member)
    assert starts(result)["default/member"] == pytest.approx(26298 * 86400, abs=5)


@pytest.mark.parametrize(
    "beside", [(), (reservation("r", 1, cpu=4, startTime="2031-01-01T00:00:00Z"),)]
)
def test_work_waits_out_a_job_of_ten_years(simulate, beside):
    first = lasting("first", "87600h", nodeName="n")
    second = lasting("second", "1h", labels={"muster.dev/pod-group": "g"})
    result = simulate(first, pod_group("g", 1), second, *beside)
    assert TEN_YEARS <= starts(result)["default/g"] <= TEN_YEARS + 2 * 86400


@pytest.mark.parametrize(
    ("stop", "preemption", "start"),
    [("100s", {}, 130), ("1000h", {}, 30 + 3 * 86400), ("1000h", {"deadline": "10m"}, 601)],
)
def test_a_pod_that_stops_slowly_has_its_grace_until_the_deadline(
    simulate, stop, preemption, start
):
    marks = {"sandbox.muster.dev/stop-after": stop}
    slow = pod(
        "slow", cpu=4, nodeName="n", annotations=marks, terminationGracePeriodSeconds=3 * 86400
    )
    owner = queue("owner", guaranteed={"cpu": 4}, preemption=preemption)
    assert starts(simulate(owner, slow, pod("p", cpu=4, queue="owner")))["default/p"] == start


def test_a_run_stops_at_its_longest_span(simulate):
    result = simulate(reservation("r", 1, cpu=4, startTime="9999-01-01T00:00:00Z"), pod("p"))
    assert starts(result) == {"default/p": 0}
    assert "a run spans at most 1,000 years" in result.stderr


def test_a_chain_of_queues_runs_down_to_the_limit(simulate):
    chain = [queue("q1"), *(queue(f"q{n}", parent=f"q{n - 1}") for n in range(2, 1101))]
    work = [lasting(name, "1h", queue="q1000") for name in "ab"]
    result = simulate(*chain, *work, pod("past", queue="q1100"))
    assert starts(result) == {"default/a": 0, "default/b": 3600, "default/past": None}
    assert "deeper than the limit of 1,000 levels" in result.stdout


def test_a_trace_is_limited_in_lines_and_in_their_length(simulate):
    assert "limit of 10,000,000 lines" in simulate(trace="\n" * 10_000_001).stderr
    wide = simulate(trace="submit,runtime\n\n" + "," * 100_001)
    assert "line 3: longer than the limit of 100,000 characters" in wide.stderr


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("weight: .nan", "line 5: not valid YAML: Kubernetes takes only finite numbers, not .nan"),
        ("weight: 1.0e+999", "only finite numbers"),
        ("max: {cpu: .inf}", "only finite numbers"),
        ("weight: 0", "spec.weight must be above 0"),
        ("maxRunningApplications: -1", "must be from 0 to 2,147,483,647"),
    ],
)
def test_a_number_that_kubernetes_would_refuse_is_refused(simulate, spec, expected):
    assert expected in simulate(f"kind: Queue\nmetadata: {{name: q}}\nspec: {{{spec}}}").stderr


@pytest.mark.parametrize(("limit", "text"), [("documents", "---\n"), ("values", "- 1\n")])
def test_manifests_are_limited_in_documents_and_in_values(simulate, monkeypatch, limit, text):
    monkeypatch.setattr(documents, "LIMITS", documents.Limits(**{limit: 100}))
    assert f"the limit of 100 {limit}" in simulate(text * 100).stderr


def test_a_list_may_hold_lists(simulate):
    inner = {"kind": "PodList", "items": [pod("p")]}
    assert starts(simulate({"kind": "List", "items": [inner]})) == {"default/p": 0}


def test_aliases_do_not_multiply_without_end(simulate):
    doubling = "".join(f"\na{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(60))
    assert "aliases repeat more than" in simulate("a0: &a0 {k: v}" + doubling).stderr


@pytest.mark.parametrize("output", ["table", "json"])
def test_no_name_reaches_the_terminal_or_the_plot_raw(simulate, tmp_path, output):
    odd = pod(ESCAPE, queue=ESCAPE)
    odd["spec"]["containers"][0]["resources"] = {"requests": {"a/$^$": "1"}}
    manifests = (queue(ESCAPE), odd, pod("lost", queue=ESCAPE * 2), {"kind": ESCAPE})
    trace = f"name,submit,runtime,{ESCAPE}\n{ESCAPE},0,1,x\n"
    shown = simulate(*manifests, options=("-o", output, "--plot=p.svg"), trace=trace)
    refused = simulate(queue(ESCAPE, **{ESCAPE: 1}))
    assert (shown.exit_code, refused.exit_code) == (0, 1)
    for text in (shown.output, refused.output, (tmp_path / "p.svg").read_text()):
        assert "\\x1b" in text
        assert not set(text) & set("\x1b\x07\x9b")
