"""A queue and those above it, with the limits that the operator reads for them."""

import re
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muster.api import names
from muster.api.crds import QueueSpec
from muster.api.objects import LabelSelector
from muster.api.quantity import Resources, parse_resources
from muster.api.yunikorn import parent_names, read_namespace_queue
from muster_webhook.stored import Stored

# A namespace's annotation is free text, and must not end up in a URL as it is.
_QUEUE_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,62}")


class Level(NamedTuple):
    name: str
    max: Resources
    used: Resources | None  # None if there is no Queue to report it
    namespaces: LabelSelector | None
    parent_only: bool


async def default_queue(namespace: str, stored: Stored) -> str:
    found = await stored.namespace(namespace)
    annotations = found.metadata.annotations if found else {}
    return annotations.get(names.QUEUE_ANNOTATION, "").strip() or namespace


async def levels(name: str, stored: Stored, recorded: Sequence[str] = ()) -> AsyncIterator[Level]:
    """Upwards. `recorded` is an earlier path, which leads past Queues that have been deleted."""
    defaults, seen = stored.queue_defaults, set[str]()
    former_parents = dict(zip((name, *recorded), recorded, strict=False))
    while name not in seen and _QUEUE_NAME.fullmatch(name):
        seen.add(name)
        if queue := await stored.queue(name):
            spec, used = queue.spec, parse_resources(queue.status.used)
        else:
            spec = await _namespace_spec(name, stored) or QueueSpec(parent=former_parents.get(name))
            used = None
        most = defaults.max if spec.max is None else spec.max
        selector = spec.namespace_selector or defaults.namespace_selector
        yield Level(name, parse_resources(most or {}), used, selector, spec.parent_only)
        name = (defaults.parent if spec.parent is None else spec.parent) or ""


async def _namespace_spec(name: str, stored: Stored) -> QueueSpec | None:
    found = await stored.namespace(name) if stored.namespace_queues else None
    spec = found and read_namespace_queue(found.metadata.annotations)
    if not isinstance(spec, QueueSpec):
        return None
    for parent in parent_names(spec):
        if _QUEUE_NAME.fullmatch(parent) and await stored.queue(parent):
            return replace(spec, parent=parent)
    return replace(spec, parent=None)
