"""Running and waiting pods, gathered into a row for each gang, Reservation, Job or lone pod."""

import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from muster.api.duration import read_time
from muster.api.names import Why
from muster.api.quantity import Resources
from muster.cli.snapshot import Snapshot
from muster.engine.model.counts import add_counts
from muster.engine.model.decisions import Ref
from muster.engine.model.overview import Holding, Wait


class Work(Struct, gc=False):
    """Times are seconds since the epoch, and None where they are not known."""

    kind: str
    namespace: str
    name: str
    queue: str
    user: str
    count: int
    amounts: Resources  # of all its pods
    start: float | None
    end: float | None


class Waiting(Work):
    created: float
    reason: str
    message: str
    position: int
    target: str  # for `muster why`


def running_work(holdings: Iterable[Holding]) -> list[Work]:
    """What ends first comes first."""
    alike: dict[tuple[Ref, str], list[Holding]] = defaultdict(list)
    for one in holdings:
        if one.queue and not one.is_place:
            alike[one.work, one.queue].append(one)
    rows = []
    for (work, queue), pods in alike.items():
        amounts = pods[0].amounts if len(pods) == 1 else _total((p.amounts, 1) for p in pods)
        span = min(pod.since for pod in pods), _finite(max(pod.until for pod in pods))
        named = (work.kind, work.namespace, work.name, queue, pods[0].user)
        rows.append(Work(*named, len(pods), amounts, *span))
    return sorted(rows, key=lambda row: (row.end or math.inf, -(row.start or 0), row.name))


def waiting_work(
    waits: Iterable[Wait], silence: tuple[str, str], snapshot: Snapshot
) -> list[Waiting]:
    """The first of every queue, then the second, and so on. `silence` stands in for no reason."""
    alike: dict[tuple[Ref, str], list[Wait]] = defaultdict(list)
    for wait in waits:
        alike[wait.work, wait.queue].append(wait)
    lines: dict[str, list[Waiting]] = defaultdict(list)
    for (_, queue), parts in alike.items():
        lines[queue].append(_row(parts, silence, snapshot))
    turns = [
        (turn, queue, row)
        for queue, line in lines.items()
        for turn, row in enumerate(sorted(line, key=_place))
    ]
    return [row for _, _, row in sorted(turns)]


def in_words(why: Why | None, silence: tuple[str, str]) -> tuple[str, str]:
    return (why.reason.value, why.message) if why else silence


def _place(row: Waiting) -> tuple[float, float, str]:
    return row.position or math.inf, row.created, row.name


def _row(parts: list[Wait], silence: tuple[str, str], snapshot: Snapshot) -> Waiting:
    first, work = parts[0], parts[0].work
    amounts, count = first.amounts, first.count
    if len(parts) > 1 or count > 1:
        first = min(parts, key=lambda one: (one.position or math.inf, not one.why, one.since))
        amounts, count = _total((p.amounts, p.count) for p in parts), sum(p.count for p in parts)
    start = read_time(first.start, 0) if first.start else None
    end = start and _finite(start + max(part.duration for part in parts))
    return Waiting(
        *(work.kind, work.namespace, work.name, first.queue, first.user, count, amounts),
        *(start, end, first.since, *in_words(first.why, silence), first.position),
        _target(first, snapshot),
    )


def _target(wait: Wait, snapshot: Snapshot) -> str:
    """What to ask about. A gang that runs has no answer for a member that waits by itself."""
    kind, key = wait.work.kind, wait.work.key
    gang = snapshot.pod_groups.get(key) if kind == "PodGroup" else None
    job = kind == "Job" and key in snapshot.jobs
    if job or not wait.pod or (gang and gang.status.phase != "Running"):
        return f"{kind.lower()}/{key}"
    return f"pod/{wait.work.namespace}/{wait.pod}"


def _total(parts: Iterable[tuple[Resources, int]]) -> Resources:
    total: Resources = {}
    for amounts, count in parts:
        add_counts(total, amounts, count)
    return total


def _finite(moment: float) -> float | None:
    return moment if moment < math.inf else None
