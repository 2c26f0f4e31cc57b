"""How the engine, which has no clock, learns that it should break off long work."""


class TimeSlice:
    """A stretch of work. This one never ends; the operator's does."""

    def is_over(self) -> bool:
        return False
