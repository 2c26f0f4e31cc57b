"""What a Queue allows each user, and allows over time."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from muster.api import crds
from muster.api.quantity import Resources, parse_resources


class UserLimit(NamedTuple):
    max: Resources = {}
    max_applications: int | None = None

    def unless(self, stated: crds.UserLimits) -> "UserLimit":
        """What it leaves unset stays as it is."""
        most = stated.max_running_applications
        amounts = self.max | parse_resources(stated.max)
        return UserLimit(amounts, self.max_applications if most is None else most)


class HourBudget(NamedTuple):
    period: crds.Period
    seconds: Resources  # times an amount
    borrows: bool  # when it is spent; else work waits

    @classmethod
    def of(cls, spec: crds.Budget) -> Self:
        seconds = {name: hours * 3600 for name, hours in parse_resources(spec.hours).items()}
        return cls(spec.period, seconds, spec.when_spent == "Borrow")

    def period_at(self, moment: float) -> tuple[float, float]:
        """In UTC. A week begins on Monday."""
        start = datetime.fromtimestamp(moment, UTC).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        if self.period == "Month":
            start = start.replace(day=1)
            end = (start + timedelta(days=31)).replace(day=1)
        else:
            start -= timedelta(days=start.weekday() if self.period == "Week" else 0)
            end = start + timedelta(days=7 if self.period == "Week" else 1)
        return start.timestamp(), end.timestamp()
