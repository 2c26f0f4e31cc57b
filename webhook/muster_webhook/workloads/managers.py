"""Which client sent a change. The API server has already made it the manager of the field."""

from collections.abc import Iterator
from typing import Any

from muster.api.objects import View
from muster_webhook.review import Request


class Manager(View, frozen=True):
    manager: str = ""
    operation: str = ""
    fields_v1: dict[str, dict[str, Any]] = {}


class _Managers(View, frozen=True):
    managed_fields: tuple[Manager, ...] = ()


class _Managed(View, frozen=True):
    metadata: _Managers = _Managers()


def managers_of(request: Request, *path: str) -> Iterator[Manager]:
    for entry in request.new(_Managed).metadata.managed_fields:
        node: Any = entry.fields_v1
        for step in path:
            node = node.get(f"f:{step}") if isinstance(node, dict) else None
        if node is not None:
            yield entry
