"""The Flavors and Queues to print, kept within what the API server and the webhook take."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muster.api import names
from muster.api.crds import FlavorSpec, QueueSpec
from muster.api.quantity import Quantity, format_resources, parse_resources
from muster.cli.importing.fields import Fields, Place
from muster.cli.inputs import InputError

MAX_QUEUES = 5_000
MAX_RESOURCES = 64
# Blocked work is passed for ever in Kueue and Volcano. A duration has no word for that.
ALWAYS = "8760h"
_MAX_ENTRIES = 1_000


class PlannedQueue(NamedTuple):
    origin: Place
    spec: QueueSpec


class PlannedFlavor(NamedTuple):
    origin: Place
    spec: FlavorSpec


class Plan:
    def __init__(self) -> None:
        self.flavors: dict[str, PlannedFlavor] = {}
        self.queues: dict[str, PlannedQueue] = {}

    def add_queue(self, name: str, origin: Place, spec: QueueSpec) -> None:
        if other := self.queues.get(name):
            raise InputError(
                f"{origin}: would be the Queue {name}, and so would {other.origin}; "
                "rename one, or import one system with --from"
            )
        if len(self.queues) == MAX_QUEUES:
            raise InputError(f"{origin}: over the limit of {MAX_QUEUES:,} queues")
        if fault := next(_faults(spec), None):
            raise InputError(f"{origin}: {fault}")
        self.queues[name] = PlannedQueue(origin, spec)

    def put_parents_first(self) -> None:
        parents = {name: queue.spec.parent for name, queue in self.queues.items()}
        paths = {name: path_to(name, parents, queue.origin) for name, queue in self.queues.items()}
        self.queues = {name: self.queues[name] for name in sorted(paths, key=paths.__getitem__)}


def path_to(name: str, parents: Mapping[str, str | None], origin: Place) -> list[str]:
    """From the top of its tree."""
    path = [name]
    while parent := parents[path[-1]]:
        if parent in path:
            raise InputError(f"{origin}: its parents form a cycle: {' -> '.join([*path, parent])}")
        if len(path) == names.MAX_QUEUE_DEPTH:
            raise InputError(f"{origin}: is deeper than the limit of {len(path)} levels")
        path.append(parent)
    return path[::-1]


def note_default(fields: Fields, key: str, name: str, spec: QueueSpec) -> None:
    """For the queue in which the other system puts work that names none."""
    if (
        spec.parent
        or spec.max
        or spec.guaranteed
        or spec.max_running_applications
        or spec.per_user
        or spec.users
    ):
        fields.note(
            key,
            "work that names no queue goes to its namespace's, outside these limits, until you run "
            f"`kubectl annotate namespace NAME {names.QUEUE_ANNOTATION}={name}`",
        )


def quantities(amounts: Mapping[str, int]) -> dict[str, Quantity]:
    return dict(format_resources(amounts))


def _faults(spec: QueueSpec) -> Iterator[str]:
    guaranteed, most, users = spec.guaranteed or {}, spec.max or {}, spec.users or ()
    limits = parse_resources(most)
    for name, amount in parse_resources(guaranteed).items():
        if amount > limits.get(name, amount):
            yield f"its guarantee of {guaranteed[name]} {name} is above its limit of {most[name]}"
    maps = [guaranteed, most, *(one.max for one in (spec.per_user, *users) if one)]
    for what, count, limit in (
        ("resources", max(map(len, maps)), MAX_RESOURCES),
        ("users", len(users), _MAX_ENTRIES),
        ("LocalQueues", len(spec.aliases), _MAX_ENTRIES),
    ):
        if count > limit:
            yield f"its Queue would have {count:,} {what}, over the limit of {limit:,}"
