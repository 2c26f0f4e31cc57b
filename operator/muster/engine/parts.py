"""Builds the parts of an engine. Each lists what it reads as its fields without a default."""

from functools import cache
from inspect import signature
from typing import Any, TypeVar

from muster.engine.model.settings import Settings

T = TypeVar("T")


class Parts:
    """One of each, made when first asked for. Only the engine and its audit hold this."""

    def __init__(self, settings: Settings) -> None:
        self._built: dict[type, Any] = {Settings: settings}

    def __getitem__(self, part: type[T]) -> T:
        if part not in self._built:
            kind: type = part
            self._built[part] = part(*map(self.__getitem__, _needs(kind)))
        built: T = self._built[part]
        return built


@cache
def _needs(part: type) -> list[type]:
    # A plain container has no signature.
    fields = () if issubclass(part, list | dict) else signature(part).parameters.values()
    return [field.annotation for field in fields if field.default is field.empty]
