"""What `apps`, `why`, `queues`, `doctor` and the page say of users, holds, draining and budgets."""

import asyncio

import msgspec
import pytest

from model.cluster import Model
from model.commands import page, plain, snapshot_of, why
from model.machinery import NAMESPACE
from muster.api import names
from muster.cli import replay
from muster.cli.apps import view as apps_view
from muster.cli.apps.summary import applications
from muster.cli.doctor.stops import check_stops
from muster.cli.queues import view as queues_view
from muster.cli.usage import queue_usage

HELD = {names.HOLD_ANNOTATION: "true"}


def by(user, **template):
    marks = {names.USER_ANNOTATION: user, names.DURATION_ANNOTATION: "3h"}
    return {"annotations": marks, **template}


@pytest.fixture
def model():
    model = Model()
    model.nodes(1, cpu=4)
    return model


def reported(model):
    """With the Queue statuses that the operator would have written."""
    census = model.engine.census()
    for name, stored in model.objects["Queue"].items():
        stored["status"] = msgspec.to_builtins(census.status(name))
    return snapshot_of(model)


def test_apps_names_a_gang_by_its_job_and_drops_a_tag_that_all_share(model):
    model.pod("first", **by("ada", cpu=4))
    for name in model.gang("train", 2, **by("bob", cpu=2)):
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j"}
        model.get(name)["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    model.report()
    found = applications(snapshot_of(model), model.now)
    header, *rows = plain(apps_view.draw(found, model.now, namespaces=False, wide=False)).split(
        "\n"
    )
    assert header.split()[-5:] == ["REASON", "USER", "POSITION", "REQUESTS", "START"]
    assert rows[0].split()[-4:] == ["ada", "-", "cpu=4", "0s-ago"]
    assert [rows[1].split()[0], *rows[1].split()[-4:]] == ["job/j", "bob", "1", "cpu=4", "in-3h"]
    assert (found[1].id, bool(found[1].tags)) == ("podgroup/train", True)
    model.pod("driver", app="spark")
    mixed = applications(snapshot_of(model), model.now)
    assert "TAGS" in plain(apps_view.draw(mixed, model.now, namespaces=False, wide=False))


def test_why_says_what_to_resume(model):
    model.pod("lone", annotations=HELD)
    [member] = model.gang("train", 1, {"hold": True})
    for name, holder in (("lone", "pod/lone"), (member, "podgroup/train")):
        answer = why(model, name)
        assert (answer.reason, answer.needs_a_change) == ("Held", True)
        assert f"`muster resume {holder} -n {NAMESPACE}`" in answer.advice[0]


def test_why_names_the_limit_of_a_user(model):
    model.queue(NAMESPACE, perUser={"max": {"cpu": 2}})
    for name, cpu in (("first", 2), ("second", 1), ("large", 3)):
        model.pod(name, **by("ada", cpu=cpu))
    more = f"have a higher max.cpu given to ada in spec.users of queue {NAMESPACE}."
    assert why(model, "large").advice == [f"Request less, or {more}"]
    assert why(model, "second").advice[0].startswith("Wait for other work of ada to end")
    assert why(model, "second").advice[0].endswith(more)
    # It stands outside the line, so it is neither first nor too far back.
    assert (why(model, "second").position, why(model, "second").start_unknown) == (None, "")


def test_a_spent_budget_shows_everywhere(model):
    model.queue(NAMESPACE, budget={"period": "Month", "hours": {"cpu": 1}})
    model.pod("first", cpu=2)
    model.wait(3600)
    model.finish("first")
    model.pod("second", cpu=1)
    answer = why(model, "second")
    assert (answer.reason, answer.needs_a_change) == ("BudgetSpent", False)
    assert answer.advice[0].startswith(
        f"Wait until {answer.causes[0].renews_at}, have budget.hours"
    )
    snapshot = reported(model)
    [row] = queue_usage(snapshot)
    drawn = plain(queues_view.draw([row], wide=False))
    assert "Ready,BudgetSpent" in drawn
    assert f"of 1 cpu hours spent in this month; it renews at {row.budget.renews_at}" in drawn
    assert page(snapshot, model.now)["queues"]["rows"][0]["marks"] == ["BudgetSpent"]
    assert [one.check for one in check_stops(snapshot) if one.result == "warning"] == ["budgets"]


def test_no_replay_where_the_past_counts_and_is_hidden(model, monkeypatch):
    async def forbidden(*_):
        return None

    monkeypatch.setattr(replay, "read_records", forbidden)
    model.queue("lab", fairShare={"halfLife": "1h"})
    model.queue("vision", parent="lab")
    for name, possible in (("vision", False), (NAMESPACE, True)):
        assert asyncio.run(replay.read_past(None, snapshot_of(model), name, model.now)) is possible


def test_draining_shows_below_the_queue_that_drains(model):
    model.queue("lab")
    model.queue("vision", parent="lab")
    model.pod("old", queue="vision")
    model.edit("Queue", "lab", draining=True)
    model.wait(5)
    model.pod("new", queue="vision")

    def marks():
        return {row.name: row.marks for row in queue_usage(reported(model))}

    assert marks() == {"lab": ["Draining"], "vision": ["Draining"], NAMESPACE: []}
    assert "`muster move`" in why(model, "new").advice[0]
    model.finish("old")
    assert marks()["lab"] == ["Drained"]
    assert "lab is drained" in check_stops(reported(model))[1].message


def test_the_pause_of_every_queue_shows(model):
    model.namespace("muster-system", managed=False, annotations={names.PAUSED_ANNOTATION: "true"})
    model.pod("new")
    assert why(model, "new").advice == ["Ask an administrator to run `muster resume --all`."]
    [row] = queue_usage(snapshot_of(model))
    assert (row.state, row.all_paused) == ("Paused", True)
    assert check_stops(snapshot_of(model))[0].result == "warning"
