"""What one page is sent: the digest under its filters, with each list cut to its first rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec

from muster.api.requests import effective_requests
from muster.cli.ui.digest import Digest
from muster.cli.ui.room import resource_order
from muster.cli.ui.rows import Work
from muster.cli.usage import QueueUsage

T = TypeVar("T")
Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=1)]

_MOST_ROWS = 1000
_QUEUE_MARKS = {"Implicit": "implicit", "Paused": "Paused", "Invalid": "Invalid"}


class Choices(msgspec.Struct, frozen=True):
    """The page's query string."""

    namespace: str = ""
    queue: str = ""
    resource: str = ""
    queues: Count = 40
    waiting: Count = 15
    gangs: Count = 8
    reservations: Count = 8


def summarise(digest: Digest, choices: Choices) -> Json:
    below = _subtree(digest.queues, choices.queue)

    def wanted(namespace: str, queue: str) -> bool:
        return choices.namespace in ("", namespace) and (not choices.queue or queue in below)

    reasons = Counter[str]()
    for (namespace, queue, reason), count in digest.reasons.items():
        if wanted(namespace, queue):
            reasons[reason] += count
    queues = _queues(digest, choices, below)
    gangs = [row for row in digest.gangs if wanted(row.namespace, row.queue)]
    bookings = [row for row in digest.reservations if wanted(row.namespace, row.queue)]
    work = [row for row in digest.waiting if wanted(row.namespace, row.queue)]
    waiting = _first(work, choices.waiting, _work_row)
    waiting["rows"].sort(key=lambda row: row["queue"])
    limited = {str(name) for queue in queues for name in (*queue.guaranteed, *queue.max)}
    resources = (limited or {"cpu", "memory"}).union(*(queue.devices for queue in queues))
    return {
        "notes": _notes(digest),
        "namespaces": [digest.only_namespace]
        if digest.only_namespace
        else sorted({namespace for namespace, _ in digest.uses}),
        "queueNames": sorted(queue.name for queue in digest.queues),
        "totals": [
            ("Running pods", sum(n for key, n in digest.running.items() if wanted(*key))),
            ("Waiting pods", reasons.total()),
            ("Queues", len(queues)),
            ("Gangs", len(gangs)),
            ("Reservations", len(bookings)),
        ],
        "queues": _first(queues, choices.queues, _queue_row)
        | {"resources": sorted(resources, key=resource_order)},
        "waiting": waiting | {"reasons": reasons.most_common()},
        "gangs": _first(gangs, choices.gangs),
        "reservations": _first(bookings, choices.reservations),
        "nodes": digest.room and digest.room.map(choices.resource, wanted),
    }


def _first(rows: Sequence[T], count: int, describe: Callable[[T], object] = lambda r: r) -> Json:
    shown = [describe(row) for row in rows[: min(count, _MOST_ROWS)]]
    return {"rows": shown, "total": len(rows), "most": _MOST_ROWS}


def _subtree(queues: list[QueueUsage], top: str) -> set[str]:
    found = {top}
    for queue in queues:
        if queue.parent in found:
            found.add(queue.name)
    return found


def _queues(digest: Digest, choices: Choices, below: set[str]) -> list[QueueUsage]:
    """Those that pass the filters, and their ancestors, whose limits bind too."""
    shown = set(below)
    if choices.namespace:
        shown &= {queue for namespace, queue in digest.uses if namespace == choices.namespace}
    for queue in reversed(digest.queues):
        if queue.name in shown:
            shown.add(queue.parent)
    return [queue for queue in digest.queues if queue.name in shown]


def _queue_row(queue: QueueUsage) -> Json:
    return {
        "name": queue.name,
        "depth": queue.depth,
        "marks": [
            *(_QUEUE_MARKS[key] for key in (queue.source, queue.state) if key in _QUEUE_MARKS),
            *queue.marks,
        ],
        "problem": queue.problem or queue.warning,
        "known": queue.source != "Unknown",
        "used": _plain(queue.used),
        "borrowed": _plain(queue.borrowed),
        "guaranteed": _plain(queue.guaranteed),
        "max": _plain(queue.max),
        "running": queue.running,
        "waiting": queue.waiting.total(),
    }


def _plain(amounts: Mapping[str, int]) -> dict[str, int]:
    """A limit in a flavor is a column like any other, named "cpu in flavor spot"."""
    return {str(name): amount for name, amount in amounts.items()}


def _work_row(work: Work) -> Json:
    row = msgspec.structs.asdict(work)
    requests = effective_requests(spec) if (spec := row.pop("spec")) else {}
    names = sorted(requests.keys() - {"pods"}, key=resource_order)
    return row | {"requests": {name: requests[name] for name in names}}


def _notes(digest: Digest) -> list[str]:
    notes = []
    if any(queue.all_paused for queue in digest.queues):
        notes.append("Every queue is paused, until muster resume --all.")
    if digest.only_namespace:
        notes.append(f"You may see the work of namespace {digest.only_namespace} only.")
    if "queues" in digest.denied:
        notes.append("You may not list Queues, so limits and other tenants' usage are left out.")
    if hidden := sorted(digest.denied & {"podgroups", "reservations"}):
        notes.append(f"You may not list {' or '.join(hidden)}.")
    return notes
