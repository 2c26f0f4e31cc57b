"""YuniKorn's namespace annotations, read as the spec of the namespace's implicit queue."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from muster.api.crds import QueueSpec
from muster.api.lenient import parse_resource_map
from muster.api.quantity import Quantity, parse_resources
from muster.api.resource_names import is_requestable

T = TypeVar("T")

_PREFIX = "yunikorn.apache.org/"
_QUOTA = f"{_PREFIX}namespace.quota"
_GUARANTEED = f"{_PREFIX}namespace.guaranteed"
_MAX_APPS = f"{_PREFIX}namespace.maxApps"
_PARENT = f"{_PREFIX}parentqueue"
_LEGACY = {"cpu": f"{_PREFIX}namespace.max.cpu", "memory": f"{_PREFIX}namespace.max.memory"}

_QUEUE_PATH = re.compile(r"[\w:#/@-]+(\.[\w:#/@-]+)*", re.ASCII)


def read_namespace_queue(annotations: Mapping[str, str]) -> QueueSpec | str | None:
    """Return the spec, or a text that says what is broken, or None if nothing is set."""
    given = {key.lower(): text.strip() for key, text in annotations.items() if text.strip()}

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(given[key.lower()]) if key.lower() in given else None
        except ValueError as error:
            raise ValueError(f"annotation {key}: {error}") from None

    def legacy() -> dict[str, Quantity]:
        amounts: dict[str, Quantity] = {}
        for name, key in _LEGACY.items():
            amounts |= read(key, partial(_one_resource, name)) or {}
        return amounts

    try:
        quota = read(_QUOTA, _resources)
        spec = QueueSpec(
            parent=read(_PARENT, _parent),
            guaranteed=read(_GUARANTEED, _resources) or None,
            max=(legacy() if quota is None else quota) or None,
            max_running_applications=read(_MAX_APPS, _count) or None,  # there, 0 is no limit
        )
    except ValueError as error:
        return str(error)
    return _contradiction(spec) or (None if spec == QueueSpec() else spec)


def parent_names(spec: QueueSpec) -> tuple[str, ...]:
    """Of a namespace's spec, in order: `root.a.b` is `a.b` if imported, and may be just `b`."""
    return (spec.parent, spec.parent.rpartition(".")[2]) if spec.parent else ()


def _resources(text: str) -> dict[str, Quantity]:
    try:
        decoded = json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(
            f'not valid JSON ({error}); write it as {{"cpu": "4", "memory": "8Gi"}}'
        ) from None
    amounts = parse_resource_map(decoded)
    for name in amounts:
        if not is_requestable(name):
            raise ValueError(f"{name!r} is no resource; use a name such as cpu or nvidia.com/gpu")
    return dict(amounts)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    decoded: dict[str, object] = {}
    for key, value in pairs:
        if key in decoded:
            raise ValueError(f"{key[:64]!r} is given twice; keep one")
        decoded[key] = value
    return decoded


def _one_resource(name: str, text: str) -> dict[str, str]:
    return parse_resource_map({name: text})


def _count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", text):
        raise ValueError(f"{text[:64]!r} is not a count; write a whole number, or 0 for no limit")
    return int(text)


def _parent(text: str) -> str | None:
    if not _QUEUE_PATH.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not a queue; write a name or a path such as root.a.b")
    path = text.lower().replace("_", "-")
    if path == "root":
        return None
    return path.removeprefix("root.")


def _contradiction(spec: QueueSpec) -> str:
    guaranteed, most = spec.guaranteed or {}, spec.max or {}
    limits = parse_resources(most)
    for name, amount in parse_resources(guaranteed).items():
        if amount > limits.get(name, amount):
            return (
                f"annotation {_GUARANTEED}: {guaranteed[name]} {name} is more than the quota of "
                f"{most[name]}; lower it, or raise the quota"
            )
    return ""
