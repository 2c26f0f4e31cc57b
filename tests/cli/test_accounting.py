"""`muster usage`, over records that stand in for the cluster's."""

import csv
import io
import json
from datetime import date

import msgspec
import pytest
from typer.testing import CliRunner

from muster.api import usage
from muster.api.duration import parse_time
from muster.cli.accounting import command
from muster.cli.accounting.view import as_text
from muster.cli.main import app
from support.manifests import GPU


def record(day, *rows):
    until = parse_time(f"2027-01-{day:02}T12:00:00Z")
    stored = usage.encode(usage.Day(date(2027, 1, day), until, rows))
    return msgspec.convert(stored, usage.Record)


RECORDS = [
    record(
        4,
        usage.Row("vision", "ada", "h100", {GPU: 8, "memory": 2**31}, {GPU: 1}, {GPU: 2}),
        usage.Row("speech", "", "", {"cpu": 3}),
    ),
    record(
        6, usage.Row("vision", "bob", "h100", {GPU: 4}), usage.Row("speech", "ada", "", {GPU: 1})
    ),
]


@pytest.fixture
def run(monkeypatch):
    def run(*arguments, records=RECORDS, code=0):
        monkeypatch.setattr(command, "with_client", lambda *_: records)
        result = CliRunner().invoke(app, ["usage", "--since=2027-01-01", *arguments])
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("queue", {"speech": 1, "vision": 12}),
        ("user", {"ada": 9, "bob": 4}),
        ("flavor", {"": 1, "h100": 12}),
        ("day", {"2027-01-04": 8, "2027-01-06": 5}),
    ],
)
def test_hours_are_summed(run, by, expected):
    items = json.loads(run("--by", by, "-ojson").stdout)["items"]
    assert {one[by]: one["hours"] for one in items if one["resource"] == GPU} == expected


def test_the_table_shows_unclaimed_and_preempted_apart(run):
    lines = [" ".join(line.split()) for line in run("--by=queue", "--by=user").stdout.splitlines()]
    assert lines[0] == "QUEUE USER RESOURCE HOURS UNCLAIMED PREEMPTED"
    assert {
        f"vision ada {GPU} 8.00 1.00 2.00",
        "vision ada memory[GiB] 2.00 - -",
        "speech (none) cpu 3.00 - -",
        f"(all) - {GPU} 13.00 1.00 2.00",
    } <= set(lines)


def test_since_takes_a_date_or_a_span(run):
    assert "cpu" not in run("--since=2027-01-05").stdout
    assert "no use is recorded since 2027-02-01" in run("--since=2027-02-01").stderr
    assert "neither a date" in run("--since=01/02/2027", code=2).stderr
    now = parse_time("2027-01-15T08:00:00Z")
    days = [str(command.first_day(span, now)) for span in ("9h", "7d", "2w", "999999w")]
    assert days == ["2027-01-14", "2027-01-08", "2027-01-01", "1970-01-01"]


def test_a_damaged_or_copied_record_is_named_and_the_rest_counts(run):
    broken = msgspec.structs.replace(record(5), binary_data={"usage.json.gz": "AAAA"})
    copy = msgspec.structs.replace(RECORDS[0], metadata=record(7).metadata)
    result = run("-ojson", records=[broken, copy, *RECORDS])
    assert json.loads(result.stdout)["items"] == json.loads(run("-ojson").stdout)["items"]
    first, second = result.stderr.splitlines()
    assert "muster-usage-v1-2027-01-05 is damaged" in first
    assert "muster-usage-v1-2027-01-07 is misnamed" in second


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@a", " =1", "\t=1", "007", "true", "mar-1"])
def test_a_name_stays_text_in_a_spreadsheet(run, name):
    records = [record(4, usage.Row("q", name, "", {"cpu": 1}))]
    [row] = csv.DictReader(io.StringIO(run("--by=user", "-ocsv", records=records).stdout))
    assert (row["user"][0], row["hours"]) == ("'", "1.0")


def test_plain_names_are_left_alone_and_no_separator_starts_a_formula():
    plain = ["ada@example.com", "system:serviceaccount:a:b", usage.OTHERS, "", "marketing"]
    assert list(map(as_text, plain)) == plain
    assert as_text("a;=1+1") == "a;'=1+1"


def test_names_act_on_neither_the_terminal_nor_the_plot(run, tmp_path):
    users = ["\x1b[2J[red]$x^$", *(f"_user-{n}" for n in range(11))]
    rows = (usage.Row("q", user, "", {GPU: 20 - n, "cpu": 1}) for n, user in enumerate(users))
    records = [record(4, *rows)]
    for output in ("text", "csv", "json", "yaml"):
        assert "\x1b" not in run("--by=user", "-o", output, records=records).stdout
    run("--by=user", f"--plot={tmp_path / 'p.svg'}", records=records)
    drawn = (tmp_path / "p.svg").read_text()
    assert all(words in drawn for words in (f"{GPU} hours", "_user-0", "the rest"))
    assert "end" in run(f"--plot={tmp_path / 'p.txt'}", code=1).stderr
