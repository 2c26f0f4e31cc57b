"""`muster simulate` with users, fair share over time, budgets and time limits."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from muster.api import names
from muster.api.duration import parse_time
from muster.cli.main import app
from muster.cli.simulate import simulation
from muster.cli.simulate.manifests import Manifests
from muster.cli.simulate.report import report_on
from muster.cli.simulate.trace import read_trace
from muster.cli.simulate.workload import Workload
from support.manifests import job, node, pod, queue

EXAMPLES = Path(__file__).parents[2] / "examples"
MONDAY = "2027-01-04T00:00:00Z"
HOUR, DAY = 3600, 86_400
HEADER = "name,queue,user,submit,runtime,pods\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(items, rows):
        Path("c.yaml").write_text(yaml.dump_all([*items, node("n", {"cpu": "4"})]))
        Path("t.csv").write_text(HEADER + "".join(",".join(map(str, r)) + "\n" for r in rows))

    return write


@pytest.fixture
def run(write):
    """Return the simulated cluster and its report."""

    def run(*items, rows=()):
        write(items, rows)
        start = parse_time(MONDAY)
        manifests = Manifests([Path("c.yaml")], start)
        workload = Workload(manifests, start, durations=True)
        if rows:
            workload.add_trace(read_trace(Path("t.csv")), None)
        cluster = simulation.run(manifests, workload, start, lambda _: None)
        return cluster, report_on(cluster, workload.works)

    return run


def column(report, name="start_seconds"):
    return {one.name.removeprefix("default/"): getattr(one, name) for one in report.job_results}


@pytest.mark.parametrize("remembers", [True, False])
def test_two_equal_teams_come_to_equal_decayed_use(run, monkeypatch, remembers):
    week, seen = 7 * DAY, {}
    rows = [(f"a{n}", "a", "", n // 4 * 6 * HOUR, 6 * HOUR, 1) for n in range(4 * 28)]
    rows += [(f"{team}-{n}", team, "", week, 6 * HOUR, 1) for team in "ab" for n in range(250)]
    settle = simulation.Cluster.settle

    def watch(cluster):
        settle(cluster)
        seen[cluster.time] = [cluster.engine.queries.past_use(q).get("cpu", 0) for q in "ab"]

    monkeypatch.setattr(simulation.Cluster, "settle", watch)
    share = {"fairShare": {"halfLife": "168h"}} if remembers else {}
    teams = [queue(name, parent="lab") for name in "ab"]
    _, report = run(queue("lab", **share), *teams, rows=rows)
    second_week = Counter(
        one.queue for one in report.job_results if week <= one.start_seconds < 2 * week
    )
    if remembers:
        assert seen[week] == pytest.approx([2000, 0])  # half of 4 CPUs, after one half-life
        assert second_week["b"] > 2 * second_week["a"]
        first, second = seen[4 * week]
        assert first == pytest.approx(second, rel=0.05)
    else:
        assert second_week["a"] == second_week["b"]


def test_the_totals_equal_a_sum_over_the_trace(run):
    draw, expected = random.Random(17), Counter()
    rows = [
        (n, draw.choice("ab"), f"u{n % 5}", n * HOUR, draw.randint(1, DAY), draw.randint(1, 3))
        for n in range(200)
    ]
    for _, team, user, _, runtime, pods in rows:
        expected[team, user] += runtime * pods / HOUR
    fair = {"ordering": "FairUser", "fairShare": {"halfLife": "24h"}}
    cluster, report = run(queue("a", **fair), queue("b", perUser={"max": {"cpu": 3}}), rows=rows)
    counted = Counter()
    for day in cluster.engine.usage.days(cluster.start + cluster.time):
        for row in day.rows:
            counted[row.queue, row.user] += row.hours["cpu"] - row.unclaimed.get("cpu", 0)
    assert counted == pytest.approx(expected)
    assert {name: one.hours["cpu"] for name, one in report.users.items()} == pytest.approx(
        {user: expected["a", user] + expected["b", user] for _, user in expected}
    )


def test_a_user_at_a_limit_holds_up_nobody_else(run):
    limits = {"perUser": {"max": {"cpu": 1}}, "users": [{"name": "ada", "max": {"cpu": 2}}]}
    rows = [("b1", "q", "bob", 0, 60, 1), ("b2", "q", "bob", 0, 60, 1), ("a", "q", "ada", 1, 60, 2)]
    _, report = run(queue("q", **limits), rows=[*rows, ("big", "q", "bob", 0, 60, 2)])
    assert column(report) == {"b1": 0, "a": 1, "b2": 60, "big": None}
    assert column(report, "reason")["big"] == "ExceedsQuota"


@pytest.mark.parametrize(("period", "days"), [("Day", 1), ("Week", 7), ("Month", 28)])
def test_the_run_lasts_until_a_spent_budget_renews(run, period, days):
    rows = [("first", "q", "", 0, 3 * HOUR, 1), ("next", "q", "", 2 * HOUR, 60, 1)]
    _, report = run(queue("q", budget={"period": period, "hours": {"cpu": 1}}), rows=rows)
    assert column(report) == {"first": 0, "next": days * DAY}


def test_a_job_ends_at_max_duration(run):
    rows = [("long", "q", "", 0, 9 * DAY, 2), ("next", "q", "", 1, 60, 4)]
    endless = job("endless", 2, cpu=1, queue="q")
    cluster, report = run(queue("q", maxDuration="72h"), endless, rows=rows)
    assert column(report, "state") == {"endless": "Evicted", "long": "Evicted", "next": "Finished"}
    assert column(report)["next"] == column(report, "end_seconds")["long"] == 3 * DAY
    assert column(report, "reason")["endless"] == "TimeLimitReached"
    assert not cluster.pods


@pytest.mark.parametrize("short", [True, False])
def test_a_short_job_goes_first(run, short):
    rows = [("a", "q", "", 0, HOUR, 4), ("b", "q", "", 1, HOUR, 4), ("test", "q", "", 2, 60, 1)]
    policy = {"shortJobs": {"upTo": "5m", "mayDelay": "5m"}} if short else {}
    _, report = run(queue("q", overtakeFor="0s", **policy), rows=rows)
    assert column(report)["test"] == (HOUR if short else 2 * HOUR)


def test_holds_and_draining_are_honoured(run):
    held, freed = job("held"), job("freed", annotations={names.HOLD_ANNOTATION: "true"})
    held["metadata"]["annotations"] = {names.HOLD_ANNOTATION: "true"}
    freed["metadata"]["annotations"] = {names.HOLD_ANNOTATION: "false"}
    _, report = run(queue("q", draining=True), held, freed, rows=[("new", "q", "", 5, 60, 1)])
    assert column(report, "reason") == {"held": "Held", "freed": "", "new": "QueueDraining"}


def test_swf_has_the_user_in_field_12(tmp_path):
    lines = (f"1 0 -1 60 1 -1 -1 -1 -1{rest}\n" for rest in (" -1 1 42 7", " -1 1 -1 7", ""))
    (tmp_path / "t.swf").write_text("".join(lines))
    assert [row.user for row in read_trace(tmp_path / "t.swf").rows] == ["42", "", ""]


def test_users_of_a_legacy_code_page_stay_apart(tmp_path):
    (tmp_path / "t.csv").write_bytes("submit,runtime,user\n0,1,rené\n0,1,renè\n".encode("cp1252"))
    assert len({row.user for row in read_trace(tmp_path / "t.csv").rows}) == 2


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"perUser": {"maximum": {}}}, "spec.perUser.maximum is not"),
        ({"users": [{"max": {"cpu": 1}}]}, "spec.users[0] has no name"),
        ({"budget": {"hour": {}}}, "spec.budget.hour is not"),
        ({"fairShare": {"halfLife": "7d"}}, "not a duration"),
        ({"maxDuration": "0s"}, "must be above 0"),
        ({"shortJobs": {"upTo": "5m"}}, "mayDelay"),
    ],
)
def test_a_bad_field_is_named(write, spec, words):
    write([queue("q", **spec), pod("p")], ())
    result = CliRunner().invoke(app, ["simulate", "-fc.yaml"], catch_exceptions=False)
    assert result.exit_code == 1
    assert words in result.stderr


def test_the_example_reports_use_by_user():
    files = [f"-f{EXAMPLES / 'simulate/cluster.yaml'}", f"-f{EXAMPLES / 'people.yaml'}"]
    command = [
        "simulate",
        *files,
        f"--trace={EXAMPLES / 'simulate/people.csv'}",
        "--queue=robotics",
    ]
    users = json.loads(CliRunner().invoke(app, [*command, "-ojson"]).stdout)["users"]
    assert users["ada@example.com"]["hours"]["cpu"] == pytest.approx(12 * 24)
    lines = [line.split() for line in CliRunner().invoke(app, command).stdout.splitlines()]
    assert [(line[1], line[-1]) for line in lines if "bob@example.com" in line] == [("2", "16.0")]
