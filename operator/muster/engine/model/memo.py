"""Answers that stand for as long as the facts behind them do."""

from typing import Generic, TypeVar

from msgspec import Struct

K = TypeVar("K")
V = TypeVar("V")
_MOST_ANSWERS = 100_000


class Memo(Struct, Generic[K, V]):
    _version: object = None
    _answers: dict[K, V] = {}

    def at(self, version: object) -> dict[K, V]:
        """`version` comes from the owner of the facts. A new one drops all answers."""
        if version != self._version or len(self._answers) > _MOST_ANSWERS:
            self._version, self._answers = version, {}
        return self._answers
