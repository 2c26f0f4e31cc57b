"""The events of one module, with how often each happens."""

from collections.abc import Callable
from typing import NamedTuple


class Event(NamedTuple):
    happen: Callable
    weight: float
    feature: str | None


class Events(list):
    def __call__(self, weight, feature=None):
        """It happens only in the histories that have drawn its feature."""

        def register(function):
            self.append(Event(function, weight, feature))
            return function

        return register
