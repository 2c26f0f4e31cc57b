"""Slices that end after so much work, whatever time that takes."""

import itertools

from muster.engine.model.time_slice import TimeSlice


def slices_of(size):
    class Counted(TimeSlice):
        def __init__(self):
            self._asked = itertools.count()

        def is_over(self):
            return next(self._asked) >= size

    return Counted
