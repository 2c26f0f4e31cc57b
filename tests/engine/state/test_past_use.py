"""Resource-hours, and what follows from them: fair share over time, and budgets."""

from collections import Counter

import pytest

from model.machinery import START
from muster.api import usage
from muster.api.duration import format_time
from muster.engine.model.allowances import HourBudget
from support.manifests import GPU, by, reservation

HOUR, DAY = 3600, 86_400
MIDNIGHT = (START // DAY + 1) * DAY  # START is a Friday, at 08:00


def hours(model, field="hours", resource=GPU):
    model.store_usage()
    total = Counter()
    for row in (row for day in model.usage.values() for row in day.rows):
        total[row.queue, row.user, row.flavor] += getattr(row, field).get(resource, 0)
    return {key: round(amount, 4) for key, amount in total.items() if amount}


def condition(model, kind):
    return next(one for one in model.status("team", "Queue").conditions if one.type == kind)


def test_hours_are_summed_by_day_queue_user_and_flavor(model):
    model.flavor("h100")
    model.pod("a", gpu=2, cpu="500m", **by("ann"))
    model.pod("b", gpu=1, **by("bob"))
    model.pod("waits", gpu=8, **by("cy"))
    model.wait(HOUR)
    model.finish("b")
    model.wait(19 * HOUR)
    assert hours(model) == {("team", "ann", "h100"): 40, ("team", "bob", "h100"): 1}
    assert hours(model, resource="cpu") == {("team", "ann", "h100"): 10}
    assert [sum(r.hours[GPU] for r in day.rows) for day in model.usage.values()] == [33, 8]
    assert [day.until for day in model.usage.values()] == [MIDNIGHT, model.now]


def test_unclaimed_places_count_and_losses_are_shown_apart(model):
    model.nodes(gpu=4)
    model.queue("owner", guaranteed={GPU: 4}, preemption={"delay": "0s"})
    model.add(reservation("room", 1, gpu=1, queue="owner"))
    model.pod("lent", gpu=3)
    model.wait(2 * HOUR)
    model.pod("owed", queue="owner", gpu=3)
    model.wait(HOUR)
    assert hours(model) == {("owner", "", ""): 6, ("team", "", ""): 6}
    assert hours(model, "unclaimed") == {("owner", "", ""): 3}
    assert hours(model, "preempted") == {("team", "", ""): 6}


@pytest.mark.parametrize("down", [0, 600, DAY])
def test_a_killed_operator_neither_loses_nor_repeats_the_hours_of_a_running_pod(model, down):
    model.nodes(gpu=1)
    model.pod("p", gpu=1)
    for _ in range(3):
        model.wait(HOUR)
        model.store_usage()
        model.wait(25)
        model.now += down
        model.restart()
    assert hours(model) == {("team", "", ""): round((model.now - START) / HOUR, 4)}


def test_a_day_has_a_bounded_number_of_rows(model, monkeypatch):
    monkeypatch.setattr(usage, "MOST_ROWS", 2)
    model.nodes(gpu=8)
    for name in "abcd":
        model.pod(name, gpu=1, **by(name))
    model.wait(HOUR)
    assert hours(model) == {
        ("team", "a", ""): 1,
        ("team", "b", ""): 1,
        ("team", usage.OTHERS, ""): 2,
    }


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("between", ["queues", "users"])
def test_last_weeks_use_counts_and_a_burst_does_not_outrun_it(model, between, restart):
    model.nodes(cpu=10)
    model.queue("team", fairShare={"halfLife": "168h"}, ordering="FairUser")
    for name in "ab":
        model.queue(name, parent="team")
    who = {name: {"queue": name} if between == "queues" else by(name) for name in "ab"}
    model.pod("past", cpu=1, **who["a"])
    model.wait(7 * DAY)
    model.finish("past")
    model.store_usage()
    if restart:
        model.restart()
    model.eager = False
    model.pods("a", 10, cpu=1, **who["a"])
    model.pods("b", 10, cpu=1, **who["b"])
    model.settle()
    assert (len(model.running("a")), len(model.running("b"))) == (4, 6)


def test_a_guarantee_comes_before_the_past(model):
    model.nodes(cpu=2)
    model.queue("team", fairShare={"halfLife": "168h"})
    model.queue("a", parent="team", guaranteed={"cpu": 1}, preemption={"policy": "Never"})
    model.queue("b", parent="team")
    model.pod("past", queue="a", cpu=2)
    model.wait(7 * DAY)
    model.pods("b", 2, queue="b", cpu=1)
    model.pods("a", 2, queue="a", cpu=1)
    model.finish("past")
    assert model.running() == ["a0", "b0"]


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("Day", "01-15", "01-16"), ("Week", "01-11", "01-18"), ("Month", "01-01", "02-01")],
)
def test_periods_are_of_the_calendar(period, start, end):
    found = HourBudget(period, {}, False).period_at(START)
    assert list(map(format_time, found)) == [f"2027-{day}T00:00:00Z" for day in (start, end)]


@pytest.mark.parametrize("restart", [False, True])
def test_a_budget_warns_then_stops_new_work_until_it_renews(model, restart):
    model.nodes(gpu=8)
    model.queue("team", budget={"period": "Day", "hours": {GPU: 10}})
    model.queue("child", parent="team")
    model.gang("g", 2, queue="child", gpu=1)
    model.wait(4 * HOUR - 1)
    assert condition(model, "BudgetLow").status == "False"
    model.wait(2)
    assert f"it renews at {format_time(MIDNIGHT)}" in condition(model, "BudgetLow").message
    model.store_usage()
    model.wait(HOUR)
    if restart:
        model.restart()
    assert condition(model, "BudgetSpent").status == "True"
    assert model.status("team", "Queue").budget.spent_percent == {GPU: 100}
    model.pod("late", queue="child", gpu=1)
    model.pod("plain", queue="child", cpu=1)
    model.delete("Pod", "g0")
    model.wait(120)
    model.pod("again", queue="child", group="g", gpu=1)
    assert model.running() == ["again", "g1", "plain"]
    assert (
        model.describe("late")[0] == "BudgetSpent"
        and format_time(MIDNIGHT) in model.describe("late")[1]
    )
    model.wait(MIDNIGHT - model.now)
    assert not model.gated()


def test_with_borrow_a_spent_queue_loses_its_guarantee_and_goes_last(model):
    model.nodes(gpu=3)
    budget = {"period": "Day", "hours": {GPU: 2}, "whenSpent": "Borrow"}
    model.queue("team", guaranteed={GPU: 2}, budget=budget, preemption={"delay": "0s"})
    model.queue("other")
    model.pods("own", 2, gpu=1)
    model.wait(HOUR + 1)
    model.pod("spare", gpu=1)
    model.pods("other", 4, queue="other", gpu=1)
    model.pod("next", gpu=1)
    model.finish("own0", "own1", "spare")
    model.wait(60)
    assert model.running() == ["other0", "other1", "other2"] and not model.evicted()
    model.wait(MIDNIGHT - model.now + 5)
    assert "next" in model.running()
