"""Versions of a table, of which none is a copy. Reading one costs its distance from the last."""

from collections.abc import Hashable
from typing import Any

from msgspec import Struct


class _Shared(Struct):
    at: "Version | None" = None
    table: dict[Hashable, Any] = {}


class Version:
    __slots__ = ("_changes", "_depth", "_parent", "_shared")

    def __init__(
        self, parent: "Version | None" = None, changes: dict[Hashable, Any] | None = None
    ) -> None:
        self._parent = parent
        self._changes = changes or {}  # while they are in the table: the values they replaced
        self._depth: int = parent._depth + 1 if parent else 0
        self._shared: _Shared = parent._shared if parent else _Shared(self)

    def get(self, key: Hashable, default: Any) -> Any:
        if self._shared.at is not self:
            self._make_current()
        value = self._shared.table.get(key)
        return default if value is None else value

    def _make_current(self) -> None:
        old, self._shared.at = self._shared.at, self
        new: Version | None = self
        ahead = []
        while old and new and old is not new:
            if old._depth >= new._depth:
                old._swap()
                old = old._parent
            else:
                ahead.append(new)
                new = new._parent
        for version in reversed(ahead):
            version._swap()

    def _swap(self) -> None:
        table, changes = self._shared.table, self._changes
        for key, value in changes.items():
            changes[key], table[key] = table.get(key), value
