"""What an administrator has set that keeps work from starting."""

from muster.cli.doctor.finding import Finding, hidden
from muster.cli.snapshot import Snapshot
from muster.cli.terminal import counted, some_of
from muster.cli.usage import ALL_PAUSED, QueueUsage, queue_usage


def check_stops(snapshot: Snapshot) -> list[Finding]:
    if "queues" in snapshot.denied:
        return [_pause(snapshot), hidden("draining", "Queues"), hidden("budgets", "Queues")]
    rows = queue_usage(snapshot)
    return [_pause(snapshot), _draining(rows), _budgets(rows)]


def _pause(snapshot: Snapshot) -> Finding:
    if snapshot.paused is None:
        return hidden("pause", f"namespace {snapshot.installation.namespace}")
    if snapshot.paused:
        return Finding("pause", "warning", ALL_PAUSED, "No work starts meanwhile.")
    return Finding("pause", "ok", "`muster pause` is off")


def _draining(rows: list[QueueUsage]) -> Finding:
    if found := [f"{row.name} is {row.draining.lower()}" for row in rows if row.draining]:
        advice = (
            "New work waits there until spec.draining is unset; muster move takes it elsewhere."
        )
        return Finding("draining", "warning", some_of(found), advice)
    return Finding("draining", "ok", "no queue is draining")


def _budgets(rows: list[QueueUsage]) -> Finding:
    budgets = {row.name: row.budget for row in rows if row.budget}
    if low := [f"{name} has {budget}" for name, budget in budgets.items() if budget.state]:
        advice = "See muster usage, and raise spec.budget.hours if the work cannot wait."
        return Finding("budgets", "warning", some_of(low), advice)
    return Finding("budgets", "ok", f"none is low, of {counted(len(budgets), 'budget')}")
