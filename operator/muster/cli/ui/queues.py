"""A row for each queue: its use against its limits, by flavor and by user, and its past."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

import msgspec

from muster.api import crds, usage
from muster.api.quantity import Resources
from muster.api.resource_names import flavored, is_device, stated, unflavored
from muster.cli.accounting.totals import Totals, unit_of
from muster.cli.membership import Membership
from muster.cli.snapshot import Snapshot
from muster.cli.usage import QueueUsage, queue_usage
from muster.engine.engine import Engine
from muster.engine.model.counts import add_counts
from muster.engine.model.overview import Overview

DAYS = 28
_MOST_USERS = 50
_MARKS = {"Implicit": "implicit", "Missing": "Missing", "Paused": "Paused", "Invalid": "Invalid"}


@dataclass
class QueueFigures:
    """All of them include its descendants."""

    usage: QueueUsage
    overcommitted: str = ""
    users: dict[str, Resources] = field(default_factory=lambda: defaultdict(dict))
    hours: dict[str, list[float]] = field(default_factory=dict)  # by resource, for each day


def queue_figures(
    snapshot: Snapshot, membership: Membership, overview: Overview, engine: Engine | None
) -> dict[str, QueueFigures]:
    """Each queue comes before its children."""
    own: dict[tuple[str, str], Resources] = defaultdict(dict)
    for holding in overview.holdings:
        if holding.queue:
            add_counts(own[holding.queue, holding.user], holding.amounts, 1)
    if engine:  # it has counted the pods, so only the tree is wanted of `queue_usage`
        snapshot = replace(snapshot, pods={}, capacity=engine.queries.capacity)
        membership = Membership(snapshot)
        membership.tree = engine.queues
    found = {row.name: QueueFigures(row) for row in queue_usage(snapshot, membership)}
    for (queue, user), amounts in own.items():
        for level in _path(found, queue):
            add_counts(level.users[user], amounts, 1)
    if engine:
        _count(found, overview, engine)
    else:
        for name, view in snapshot.queues.items():
            _take_status(found[name], view.status)
    return found


def add_past(found: dict[str, QueueFigures], days: Iterable[usage.Day], today: date) -> None:
    first = today - timedelta(DAYS - 1)
    totals = Totals(["queue"], first, (day for day in days if first <= day.day <= today))
    for resource, queues in totals.daily.items():
        for (queue,), series in queues.items():
            for level in _path(found, queue):
                hours = level.hours.setdefault(resource, [0.0] * DAYS)
                for day, amount in series.items():
                    hours[(day - first).days] += amount


def _path(found: dict[str, QueueFigures], name: str) -> Iterable[QueueFigures]:
    while level := found.get(name):
        yield level
        name = level.usage.parent


def _count(found: dict[str, QueueFigures], overview: Overview, engine: Engine) -> None:
    census = engine.blank_census()
    for name, level in found.items():
        row = level.usage
        row.used, row.reported_borrowed, row.running, row.waiting = Counter(), None, 0, Counter()
        for amounts in level.users.values():
            row.used.update(amounts)
        level.overcommitted = _overcommitment(census.status(name))
    for name, count in Counter(h.queue for h in overview.holdings if not h.is_place).items():
        for level in _path(found, name):
            level.usage.running += count
    reasons = Counter((w.queue, w.why.reason if w.why else "") for w in overview.waits if w.pod)
    for (name, reason), count in reasons.items():
        for level in _path(found, name):
            level.usage.waiting[reason] += count


def _take_status(level: QueueFigures, status: crds.QueueStatus) -> None:
    level.overcommitted = _overcommitment(status)
    level.usage.waiting = Counter({entry.reason: entry.pods for entry in status.waiting})


def _overcommitment(status: crds.QueueStatus) -> str:
    return next((c.message for c in status.conditions if c.type == "Overcommitted"), "")


def queue_row(figures: QueueFigures, resource: str) -> dict[str, Any]:
    """Its users and its past are in this resource, or in CPU if it has used none of that."""
    queue, borrowed = figures.usage, figures.usage.borrowed
    if not (queue.used.get(resource) or resource in figures.hours):
        resource = "cpu"
    shares = Counter({user: amounts.get(resource, 0) for user, amounts in figures.users.items()})
    states = (queue.source,) if queue.source == "Missing" else (queue.source, queue.state)
    return {
        "name": queue.name,
        "parent": queue.parent,
        "depth": queue.depth,
        "marks": [
            *(_MARKS[key] for key in states if key in _MARKS),
            *queue.marks,
            *(["Overcommitted"] if figures.overcommitted else []),
        ],
        "problem": queue.problem or queue.warnings,
        "overcommitted": figures.overcommitted,
        "known": queue.source != "Unknown",
        "meters": [
            {
                "resource": str(unflavored(name)),
                "flavor": getattr(name, "flavor", ""),
                "used": queue.used.get(name, 0),
                "borrowed": borrowed.get(name, 0),
                "guaranteed": queue.guaranteed.get(name, 0),
                "max": queue.max.get(name),
            }
            for name in _metered(queue, resource)
        ],
        "running": queue.running,
        "waiting": queue.waiting.total(),
        "budget": msgspec.to_builtins(queue.budget),
        "resource": resource,
        "users": (+shares).most_common(_MOST_USERS),
        "userCount": len(+shares),
        "hours": [round(hours, 2) for hours in figures.hours.get(resource, ())],
        "unit": unit_of(resource),
    }


def _metered(queue: QueueUsage, resource: str) -> list[str]:
    """What has a limit, devices, and the chosen resource; each followed by its flavors."""
    limits = queue.guaranteed | queue.max
    shown = {*stated(limits), *map(unflavored, limits), *queue.devices}
    if queue.used.get(resource) or not shown:
        shown.add(resource)
    found = []
    for name in sorted(shown, key=lambda name: (not is_device(name), name)):
        parts = (flavored(name, flavor) for flavor in queue.flavors)
        split = name == resource or is_device(name)
        found += [name, *(p for p in parts if p in limits or (split and queue.used.get(p)))]
    return found
