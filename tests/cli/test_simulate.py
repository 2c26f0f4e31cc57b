"""What `muster simulate` foretells."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from muster.cli.main import app
from support.manifests import job, node, pod, pod_group, priority_class, queue, reservation

EXAMPLE = Path(__file__).parents[2] / "examples" / "simulate"
START = "2027-01-04T08:00:00Z"


def nodes(count, cpu=1):
    return [node(f"n{index}", {"cpu": str(cpu)}) for index in range(count)]


def running(manifest, since=START):
    manifest["spec"]["nodeName"] = "n0"
    return manifest | {"status": {"phase": "Running", "startTime": since}}


def swf(*jobs):
    """Each job is its submit time, run time, processors and requested time."""
    lines = (
        f"{n} {submit} -1 {runtime} {size} -1 -1 -1 {asked}{' -1' * 9}\n"
        for n, (submit, runtime, size, asked) in enumerate(jobs, 1)
    )
    return "; a comment\n" + "".join(lines)


def column(report, name):
    return {job["name"].removeprefix("default/"): job[name] for job in report["job_results"]}


@pytest.fixture
def simulate(tmp_path):
    def run(*files, trace=None, options=(), output="json"):
        arguments = ["simulate", f"--start={START}", f"--output={output}", *options]
        for index, items in enumerate(files):
            (tmp_path / f"{index}.yaml").write_text(yaml.dump({"kind": "List", "items": items}))
            arguments += ["-f", str(tmp_path / f"{index}.yaml")]
        if trace:
            (tmp_path / "trace").write_text(trace)
            arguments.append(f"--trace={tmp_path / 'trace'}")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if output == "json" else result.output

    return run


STRICT = [*nodes(4), queue("hpc", overtakeFor="0s")]


def test_the_figures_of_a_backfilled_trace(simulate):
    report = simulate(STRICT, trace=swf((0, 100, 2, -1), (10, 50, 4, -1), (20, 30, 2, -1)))
    assert column(report, "start_seconds") == {"1": 0, "2": 100, "3": 20}
    expected = {
        "jobs": 3,
        "mean_wait_seconds": 30,
        "max_wait_seconds": 90,
        "mean_bounded_slowdown": pytest.approx((1 + 140 / 50 + 1) / 3),
        "utilization": pytest.approx((200 + 200 + 60) / (4 * 150)),
        "evictions": 0,
    }
    assert {name: report[name] for name in expected} == expected
    assert {name: report["queues"]["hpc"][name] for name in expected} == expected


def test_a_job_declares_its_requested_time(simulate):
    report = simulate(STRICT, trace=swf((0, 100, 2, -1), (10, 50, 4, -1), (20, 30, 2, 500)))
    assert column(report, "start_seconds")["3"] == 150


def test_a_job_that_overruns_is_evicted_and_runs_again(simulate):
    report = simulate(STRICT, trace=swf((0, 100, 2, -1), (10, 50, 4, -1), (20, 900, 2, 30)))
    assert column(report, "evictions") == {"1": 0, "2": 0, "3": 2}
    assert column(report, "end_seconds")["3"] == column(report, "end_seconds")["2"] + 900


@pytest.mark.parametrize("seed", range(3))
def test_without_durations_a_strict_queue_is_first_come_first_served(simulate, seed):
    rng = random.Random(seed)
    jobs = [(20 * n, rng.randint(1, 200), rng.randint(1, 4), -1) for n in range(60)]
    free_at, starts = [0] * 4, []
    for submit, runtime, size, _ in jobs:
        starts.append(max(submit, free_at[size - 1], *starts[-1:]))
        free_at = sorted(free_at[size:] + [starts[-1] + runtime] * size)
    report = simulate(STRICT, trace=swf(*jobs), options=["--no-durations"])
    assert column(report, "start_seconds") == {str(n): at for n, at in enumerate(starts, 1)}


def test_a_job_that_can_never_fit_is_named_and_blocks_nobody(simulate):
    report = simulate(STRICT, trace=swf((0, 10, 5, -1), (1, 10, 4, -1)))
    assert column(report, "reason") == {"1": "ExceedsCluster", "2": ""}
    assert (report["started"], report["waiting"], report["max_wait_seconds"]) == (1, 1, 0)


def test_queue_chooses_where_a_trace_goes(simulate):
    cluster = [*nodes(2), queue("a"), queue("b", max={"cpu": 1})]
    report = simulate(cluster, trace=swf((0, 10, 1, -1), (0, 10, 1, -1)), options=["--queue=b"])
    assert (list(report["queues"]), report["max_wait_seconds"]) == (["b"], 10)


def test_a_quota_change_shows_who_would_start_wait_or_be_evicted(simulate):
    today = [
        *nodes(1, cpu=4),
        queue("a"),
        queue("b"),
        running(pod("borrower", cpu=4, queue="a")),
        pod("owner", cpu=2, queue="b"),
        pod("large", cpu=3, queue="a"),
    ]
    before = simulate(today)
    assert column(before, "state") == {
        "borrower": "Running",
        "owner": "Waiting",
        "large": "Waiting",
    }
    change = [queue("b", guaranteed={"cpu": 2})]
    after = simulate(today, change)
    assert column(after, "state") == {"borrower": "Evicted", "owner": "Running", "large": "Waiting"}
    assert column(after, "start_seconds")["owner"] == 30
    text = " ".join(simulate(today, change, output="table").split())
    assert "Would start: default/owner b at 30s" in text
    assert "Would be evicted: default/borrower a 1 pod" in text
    assert "Would still wait: default/large a WaitingFor" in text


def test_a_running_pod_has_only_the_rest_of_its_time(simulate):
    old = running(pod("old", cpu=1, run_for=3700), since="2027-01-04T07:00:00Z")
    report = simulate([*nodes(1), old, pod("new", cpu=1)])
    assert column(report, "start_seconds") == {"old": None, "new": 100}


def test_an_admitted_pod_is_not_gated_again(simulate):
    lifted = pod("lifted", cpu=1, annotations={"muster.dev/admitted-queue": "shut"})
    cluster = [*nodes(2), queue("shut", paused=True), lifted, pod("new", cpu=1, queue="shut")]
    assert column(simulate(cluster), "state") == {"lifted": "Running", "new": "Waiting"}


def test_an_unmanaged_pod_takes_room_and_is_no_job(simulate):
    outside = running(pod("dns", namespace="kube-system", cpu=1, run_for=40))
    report = simulate([*nodes(1), outside, pod("new", cpu=1)])
    assert column(report, "start_seconds") == {"new": 40}


def test_a_job_runs_its_completions_and_counts_the_pods_that_it_has(simulate):
    batch = job("batch", 2, cpu=1, run_for=10)
    batch["spec"]["completions"], batch["status"] = 7, {"succeeded": 1}
    batch["metadata"]["uid"] = "j"
    present = running(pod("batch-x", cpu=1, run_for=10))
    present["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": "j", "controller": True}]
    assert column(simulate([*nodes(4), present, batch]), "end_seconds") == {"batch": 30}


@pytest.mark.parametrize("declared", ["by its Job", "on the Job itself", "by a PodGroup"])
def test_a_gang_starts_whole(simulate, declared):
    marked = job("g", 2, cpu=1, run_for=5)
    marked["metadata"]["annotations"] = {"muster.dev/gang": "true"}
    gang = {
        "on the Job itself": [marked],
        "by its Job": [job("g", 2, cpu=1, run_for=5, annotations={"muster.dev/gang": "true"})],
        "by a PodGroup": [pod_group("g", 2), job("j", 2, cpu=1, run_for=5, group="g")],
    }[declared]
    report = simulate([*nodes(2), running(pod("old", cpu=1, run_for=20)), *gang])
    assert (column(report, "start_seconds")["g"], column(report, "end_seconds")["g"]) == (20, 25)


def test_work_of_one_age_starts_in_the_order_of_the_file(simulate):
    gang = [pod_group("g", 1), pod("member", cpu=1, run_for=5, group="g")]
    lone = [pod(name, cpu=1, run_for=5) for name in ("first", "last")]
    report = simulate([*nodes(1), lone[0], *gang, lone[1]])
    assert column(report, "start_seconds") == {"first": 0, "g": 5, "last": 10}


def test_a_priority_class_comes_first(simulate):
    pods = [pod("low", cpu=1, run_for=5), pod("high", cpu=1, run_for=5, priorityClassName="top")]
    report = simulate([*nodes(1), priority_class("top", 10), *pods])
    assert column(report, "start_seconds") == {"high": 0, "low": 5}


def test_a_reservation_keeps_its_room_until_it_expires(simulate):
    held = reservation("r", 2, cpu=1, ttl="72h")
    pods = [pod("member", cpu=1, reservation="r", run_for=10), pod("later", cpu=2)]
    report = simulate([*nodes(1, cpu=3), running(pod("old", cpu=1, run_for=1)), held, *pods])
    assert column(report, "start_seconds") == {"old": None, "member": 0, "later": 72 * 3600}


def test_a_booking_takes_back_the_room_that_it_lent(simulate):
    booked = reservation("r", 1, cpu=1, startTime="2027-01-04T09:00:00Z")
    report = simulate([*nodes(1), booked, pod("borrower", cpu=1)])
    assert column(report, "state") == {"borrower": "Evicted"}
    assert 3500 < column(report, "end_seconds")["borrower"] < 3600


def test_no_autoscaler_answers_a_scale_up(simulate):
    pods = [pod(name, cpu=1, run_for=10) for name in "abc"]
    report = simulate([*nodes(1), queue("default", whenFull="ScaleUp"), *pods, pod("big", cpu=2)])
    assert column(report, "start_seconds") == {"a": 0, "b": 10, "c": 20, "big": None}
    assert column(report, "reason")["big"] == "NotBound"


def test_names_cannot_act_on_the_terminal(simulate):
    text = simulate(nodes(1), trace="name,submit,runtime\n[red]\x1b[2J,0,1\n", output="table")
    assert "[red]\\x1b[2J" in text


def test_the_example_is_drawn(tmp_path):
    files = [f"--filename={EXAMPLE / 'cluster.yaml'}", f"--trace={EXAMPLE / 'trace.csv'}"]
    result = CliRunner().invoke(app, ["simulate", *files, f"--plot={tmp_path / 'plot.svg'}"])
    assert result.exit_code == 0, result.output
    assert result.stdout in (EXAMPLE.parents[1] / "docs/reference/simulate.md").read_text()
    drawn = (tmp_path / "plot.svg").read_text()
    assert all(words in drawn for words in ("CPUs in use", "Pods waiting", "vision", "speech"))


def test_plot_without_matplotlib_names_the_extra():
    script = "import sys; sys.modules['matplotlib'] = None; from muster.cli.main import app; app()"
    command = [sys.executable, "-c", script, "simulate", "-f", "unread.yaml", "--plot=plot.png"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "kube-muster[plot]" in result.stderr) == (1, True)
