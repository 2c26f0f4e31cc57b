"""What one page is sent: the digest under its filters, with each list cut to its first rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import msgspec

from muster.api import usage
from muster.api.resource_names import is_device, stated
from muster.cli.records import READER_ROLE
from muster.cli.ui.digest import Digest
from muster.cli.ui.queues import QueueFigures, queue_row
from muster.cli.ui.work import Work

T = TypeVar("T")
Json = dict[str, Any]

_MOST_ROWS = 1000


class Choices(msgspec.Struct, frozen=True):
    """The page's query string."""

    namespace: str = ""
    queue: str = ""
    resource: str = ""
    rack: str = ""
    node: str = ""
    work: str = ""  # part of the name or the user of waiting work
    queues: int = 20
    waiting: int = 12
    gangs: int = 6
    reservations: int = 10
    running: int = 6
    starts: int = 6
    nodes: int = 64

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        """People edit addresses, so a count that is none is left at its default."""
        given: Json = {}
        for field in msgspec.structs.fields(cls):
            text = query.get(field.name, "")
            if field.type is str:
                given[field.name] = text
            elif text.isascii() and text.isdigit() and len(text) < 10 and int(text):
                given[field.name] = min(int(text), _MOST_ROWS)
        return cls(**given)


def summarise(digest: Digest, choices: Choices) -> Json:
    below = _subtree(digest.queues, choices.queue)

    def wanted(namespace: str, queue: str) -> bool:
        return choices.namespace in ("", namespace) and (not choices.queue or queue in below)

    reasons = Counter[str]()
    for (namespace, queue, reason), count in digest.reasons.items():
        if wanted(namespace, queue):
            reasons[reason] += count
    queues, (resources, resource) = _queues(digest, choices, below), _resources(digest, choices)
    gangs = [row for row in digest.gangs if wanted(row.namespace, row.queue)]
    bookings = [row for row in digest.bookings if wanted(row.namespace, row.queue)]
    running = [row for row in digest.running if wanted(row.namespace, row.queue)]
    work = [row for row in digest.waiting if wanted(row.namespace, row.queue)]
    starts = [row for row in work if row.start and row.kind != "Reservation"]
    starts.sort(key=lambda row: row.start or 0)
    text = choices.work.strip().lower()  # a phone's keyboard adds capitals and spaces
    found = [row for row in work if text in row.name or text in row.user.lower()]
    waiting = _first(found, choices.waiting, _work_row)
    waiting["rows"].sort(key=lambda row: row["queue"])
    counted = digest.nodes.in_queues(resource) if digest.nodes else resource
    only = digest.sources.snapshot.only_namespace
    nodes = digest.nodes and digest.nodes.draw(
        resource, choices.rack, choices.node, choices.nodes, wanted
    )
    return {
        "notes": [*_filter_notes(digest, choices), *_notes(digest)],
        "namespaces": [only] if only else sorted({namespace for namespace, _ in digest.uses}),
        "queueNames": sorted(digest.queues),
        "resources": resources,
        "resource": resource,
        "totals": {"running": sum(row.count for row in running), "waiting": reasons.total()},
        "queues": _first(queues, choices.queues, lambda queue: queue_row(queue, counted))
        | {"today": None if digest.sources.days is None else usage.day_of(digest.now)},
        "waiting": waiting | {"reasons": reasons.most_common()},
        "gangs": _first(gangs, choices.gangs),
        "reservations": _first(bookings, choices.reservations),
        "running": _first(running, choices.running, _work_row),
        "starts": _first(starts, choices.starts, _work_row),
        "nodes": nodes and nodes | {"most": _MOST_ROWS},
    }


def _first(rows: Sequence[T], count: int, describe: Callable[[T], object] = lambda r: r) -> Json:
    return {"rows": [describe(row) for row in rows[:count]], "total": len(rows), "most": _MOST_ROWS}


def _resources(digest: Digest, choices: Choices) -> tuple[list[str], str]:
    if digest.nodes and digest.nodes.resources:
        names, usual = digest.nodes.resources, digest.nodes.usual
    else:
        devices = {name for queue in digest.queues.values() for name in queue.usage.devices}
        names = [*sorted(devices), "cpu", "memory"]
        usual = names[0]
    names = list(map(str, names))
    return names, choices.resource if choices.resource in names else str(usual)


def _subtree(queues: dict[str, QueueFigures], top: str) -> set[str]:
    found = {top}
    for name, queue in queues.items():
        if queue.usage.parent in found:
            found.add(name)
    return found


def _queues(digest: Digest, choices: Choices, below: set[str]) -> list[QueueFigures]:
    """Those that pass the filters, and their ancestors, whose limits bind too."""
    shown = set(below)
    if choices.namespace:
        shown &= {queue for namespace, queue in digest.uses if namespace == choices.namespace}
    for name, queue in reversed(digest.queues.items()):
        if name in shown:
            shown.add(queue.usage.parent)
    return [queue for name, queue in digest.queues.items() if name in shown]


def _work_row(work: Work) -> Json:
    amounts = stated(work.amounts)
    names = sorted(amounts.keys() - {"pods"}, key=lambda name: (not is_device(name), name))
    return msgspec.structs.asdict(work) | {"amounts": {name: amounts[name] for name in names}}


def _filter_notes(digest: Digest, choices: Choices) -> Iterator[str]:
    """A mistyped address must not pass for a queue or a namespace in which nothing waits."""
    snapshot, namespace = digest.sources.snapshot, choices.namespace
    if choices.queue and choices.queue not in digest.queues:
        yield f"No queue that you can see is named {choices.queue}."
    if namespace and not snapshot.only_namespace and namespace not in dict(digest.uses):
        yield f"No managed namespace that you can see is named {namespace}."


def _notes(digest: Digest) -> list[str]:
    snapshot, notes = digest.sources.snapshot, []
    if snapshot.paused:
        notes.append("Every queue is paused, until muster resume --all.")
    if snapshot.installation.settings.observe:
        notes.append("Muster only observes: it counts use, and holds nothing back.")
    if snapshot.only_namespace:
        notes.append(f"You may see the work and users of namespace {snapshot.only_namespace} only.")
    if not digest.engine:
        cause = "You may not read the whole cluster"
        if digest.sources.surroundings is not None:
            cause = f"Past use counts in this cluster, and you lack the Role {READER_ROLE}"
        notes.append(f"{cause}, so reasons and positions are those that the operator has reported.")
    if "queues" in snapshot.denied:
        notes.append("You may not list Queues, so limits and other tenants' usage are left out.")
    if hidden := sorted(snapshot.denied & {"podgroups", "reservations"}):
        notes.append(f"You may not list {' or '.join(hidden)}.")
    return notes + [f"{problem}; its day is left out." for problem in digest.sources.damaged[:3]]
