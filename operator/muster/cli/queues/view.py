"""Draws the queue tree."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from muster.api import kinds
from muster.api.quantity import format_resources
from muster.api.resource_names import Flavored, by_flavor, flavored, is_device, stated, unflavored
from muster.cli.layout import amount, console, show, show_document, table, text
from muster.cli.membership import Membership
from muster.cli.options import Format
from muster.cli.snapshot import Snapshot
from muster.cli.terminal import warn
from muster.cli.usage import ALL_PAUSED, QueueUsage, queue_usage

_BAR = 16
# Within the guarantee, borrowed, guaranteed and idle, and the rest up to max.
_BLOCKS, _PLAIN = "█▓░·", "#+-."
_COLOURS = ("green", "yellow", "green", "dim")
_HEADER = ("QUEUE", "RESOURCE", "USAGE", "USED", "GUARANTEED", "MAX", "BORROWED")


def selected(snapshot: Snapshot, namespace: str) -> list[QueueUsage]:
    membership = Membership(snapshot)
    rows = queue_usage(snapshot, membership)
    if not namespace:
        return rows
    pods = (pod for pod in membership.managed_pods() if pod.metadata.namespace == namespace)
    used = {membership.namespace(namespace).queue, *map(membership.queue_of, pods)}
    wanted = {level.name for name in used for level in membership.tree.named(name).path}
    return [row for row in rows if row.name in wanted]


def warn_of_limits(snapshot: Snapshot) -> None:
    namespace = snapshot.only_namespace
    if "queues" in snapshot.denied:
        counted = f", and only pods in namespace {namespace} are counted" if namespace else ""
        warn(f"you may not list Queues, so their limits are unknown{counted}")
    elif namespace:
        warn(f"implicit queues count only the pods in namespace {namespace}, which you may read")
    claims = any(pod.spec.resource_claims for pod in snapshot.pods.values())
    if claims and not snapshot.fleet.keys() >= {kinds.NODE, *kinds.DEVICES}:
        warn("you may not list all DRA objects, so only a Queue's status counts claimed devices")


def print_queues(rows: Sequence[QueueUsage], output: Format) -> None:
    if output in (Format.JSON, Format.YAML):
        show_document({"items": [_document(row) for row in rows]}, output)
    elif rows:
        show(draw(rows, output is Format.WIDE))
    else:
        warn("no queues found; a namespace labelled muster.dev/managed=true gets one")


def draw(rows: Sequence[QueueUsage], wide: bool) -> list[Text]:
    out = console()
    fancy = out.is_terminal and out.encoding.startswith("utf")
    header = [*_HEADER, "RUNNING", "WAITING", "STATE"]
    header += ["ORDERING", "WEIGHT", "REASONS"] if wide else []
    cells: list[list[str | Text]] = []
    for row, (branch, stem) in zip(rows, _branches(rows, fancy), strict=True):
        rest: list[str | Text] = [
            str(row.running),
            text(str(row.waiting.total()), "yellow" if row.waiting else ""),
            _state(row),
        ]
        if wide:
            known = row.source != "Unknown"
            rest += [row.ordering, f"{row.weight:g}"] if known else ["?", "?"]
            rest.append(",".join(f"{k}={n}" for k, n in row.waiting.most_common()) or "-")
        name = Text.assemble(text(branch, "dim"), text(row.name, "bold"))
        for resource in _resources(row, wide):
            cells.append([name, _title(resource), *_usage(row, resource, fancy), *rest])
            name, rest = text(stem, "dim"), [""] * len(rest)
    lines = table(header, cells)
    lines += [text(line, "red") for line in dict.fromkeys(row.problem for row in rows) if line]
    lines += [text(row.warnings, "yellow") for row in rows if row.warnings]
    lines += [
        text(f"budget of queue {row.name}: {row.budget}", "yellow" if row.budget.state else "")
        for row in rows
        if row.budget
    ]
    if any(row.all_paused for row in rows):
        lines.append(text(ALL_PAUSED, "bold yellow"))
    if fancy:
        meanings = ("used within guarantee", "borrowed", "idle guarantee", "free up to max")
        legend = zip(_BLOCKS, _COLOURS, meanings, strict=True)
        keys = (Text.assemble((mark, colour), (f" {of}", "dim")) for mark, colour, of in legend)
        lines += [Text(), Text("   ").join(keys)]
    return lines


def bar(used: int, guaranteed: int, most: int | None, fancy: bool) -> Text:
    """Its whole length is the max, or without one the greater of usage and guarantee."""
    whole = max(used, guaranteed, most or 0)
    if not whole:
        return text("-")

    def cells(value: int) -> int:
        # A little is never drawn as nothing, nor nearly full as full.
        return _BAR if value >= whole else min(-(-value * _BAR // whole), _BAR - 1)

    ends = [cells(min(used, guaranteed)), cells(used), cells(max(used, guaranteed)), _BAR]
    marks = zip(_BLOCKS if fancy else _PLAIN, [0, *ends], ends, _COLOURS, strict=False)
    return Text.assemble(*((mark * (end - start), colour) for mark, start, end, colour in marks))


def _resources(row: QueueUsage, wide: bool) -> list[str]:
    """Those over all flavors, and then those of each."""
    limits = row.guaranteed | row.max
    limited, used = set(stated(limits)), stated(row.used).keys() - {"pods"}
    limits_in, used_in = by_flavor(limits), by_flavor(row.used)
    when_idle = sorted({name for own in limits_in.values() for name in own}) or ["cpu"]
    shown = sorted(limited | (used if wide or not limits else row.devices)) or [*when_idle]
    for flavor in row.flavors:
        used = used_in.get(flavor, {}).keys() - {"pods"}
        own = limits_in.get(flavor, {}).keys() | (used if wide else set(filter(is_device, used)))
        shown += [flavored(name, flavor) for name in sorted(own) or when_idle]
    return shown


def _title(resource: str) -> str:
    """One word, so that the columns stay where awk looks for them."""
    return f"{resource.resource}[{resource.flavor}]" if isinstance(resource, Flavored) else resource


def _usage(row: QueueUsage, resource: str, fancy: bool) -> list[str | Text]:
    def figure(value: int | None) -> str:
        return "-" if value is None else amount(unflavored(resource), value)

    used, guaranteed, most = row.used[resource], row.guaranteed.get(resource), row.max.get(resource)
    if row.source == "Unknown":
        return ["-", figure(used), "?", "?", "?"]
    drawn = "-" if guaranteed is None and most is None else bar(used, guaranteed or 0, most, fancy)
    return [drawn, *map(figure, (used, guaranteed, most, row.borrowed.get(resource)))]


def _state(row: QueueUsage) -> Text:
    words = row.source if row.source == "Missing" else row.state
    style = {"Invalid": "red", "Paused": "yellow"}.get(row.state, "yellow" if row.marks else "")
    implicit = ["Implicit"] if row.source == "Implicit" else []
    return text(",".join([words, *implicit, *row.marks]), style)


def _branches(rows: Sequence[QueueUsage], fancy: bool) -> Iterator[tuple[str, str]]:
    """What goes before each name, and what goes below it."""
    fork, corner, line = ("├─ ", "└─ ", "│  ") if fancy else ("|- ", "`- ", "|  ")
    last = {row.parent: row.name for row in rows}
    stems = {"": ""}
    for row in rows:
        above, is_last = stems[row.parent], last[row.parent] == row.name
        stems[row.name] = above + ("   " if is_last else line) if row.parent else ""
        branch = above + (corner if is_last else fork) if row.parent else ""
        yield branch, stems[row.name] + (line if row.name in last else "")


def _amounts(row: QueueUsage, flavor: str) -> dict[str, object]:
    """In one flavor, or without one over all."""
    fields = {
        "guaranteed": row.guaranteed,
        "max": row.max,
        "used": row.used,
        "borrowed": row.borrowed,
    }
    return {
        field: format_resources(by_flavor(amounts).get(flavor, {}) if flavor else stated(amounts))
        if field == "used" or row.source != "Unknown"
        else None
        for field, amounts in fields.items()
    }


def _document(row: QueueUsage) -> dict[str, object]:
    known = row.source != "Unknown"
    return {
        "name": row.name,
        "parent": row.parent or None,
        "source": row.source,
        "state": row.state,
        "problem": row.problem or None,
        "warning": row.warnings or None,
        "ordering": row.ordering if known else None,
        "weight": row.weight if known else None,
        **_amounts(row, ""),
        "flavors": [{"name": flavor, **_amounts(row, flavor)} for flavor in row.flavors],
        "runningPods": row.running,
        "waitingPods": row.waiting.total(),
        "waiting": dict(row.waiting),
        "partial": row.partial,
        "allPaused": row.all_paused,
        "draining": row.draining or None,
        "drainingSince": row.draining_since,
        "budget": row.budget,
    }
