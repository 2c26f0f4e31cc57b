"""The manifests, under comments that say where each came from and what is not carried."""

import sys
from collections.abc import Iterator, Sequence

import msgspec

from muster.api import kinds
from muster.cli.importing.plan import Plan
from muster.cli.layout import as_yaml
from muster.cli.terminal import printable

_HEADER = (
    "Written by `muster import`. Label each namespace muster.dev/managed=true to use it.",
    "Work that names none of these Queues goes to its namespace's queue, which has no limit",
    "unless the chart's queueDefaults gives it one. Every Queue may use the nodes in no Flavor.",
)


def show(plan: Plan, notes: Sequence[str]) -> None:
    sys.stdout.writelines(_parts(plan, notes))
    sys.stdout.flush()


def _parts(plan: Plan, notes: Sequence[str]) -> Iterator[str]:
    yield from map(_comment, _HEADER)
    yield from (_comment(f"Not carried: {note}") for note in notes)
    for kind, planned in ((kinds.FLAVOR, plan.flavors), (kinds.QUEUE, plan.queues)):
        for name, (origin, spec) in planned.items():
            head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
            yield "---\n" + _comment(f"From {origin.subject}")
            yield as_yaml(head | {"spec": msgspec.to_builtins(spec)})


def _comment(text: str) -> str:
    """With its line breaks spelt out, no text can leave the comment."""
    return f"# {printable(text)}\n"
