"""What queues and users have used, as an average in which older use counts for ever less."""

from collections.abc import Mapping

from msgspec import Struct

from muster.api.quantity import Resources
from muster.api.usage import DAY
from muster.engine.model.clock import Clock
from muster.engine.model.counts import add_counts
from muster.engine.model.queues import Queue
from muster.engine.state.meter import Meter

# The rest of a share is present use, so each admission moves it at once and no burst outruns it.
PAST_WEIGHT = 0.8
_FORGOTTEN_AFTER = 20  # half-lives

Whose = str | bool  # a user; True for a queue and all below it; False for its own pods


class _Past(Struct, gc=False):
    half_life: float
    average: dict[str, float]
    at: float


class Pasts(Struct):
    clock: Clock
    meter: Meter
    _pasts: dict[tuple[Queue, Whose], _Past] = {}

    def before_change(self, queue: Queue, user: str, is_new: bool) -> None:
        """Call before a charge comes or goes. `is_new` unless a restart has found it."""
        accounts: list[tuple[Queue, Whose, float]] = []
        for level in queue.path:
            accounts.append((level, True, level.half_life))
            if level is queue or (level, user) in self._pasts:  # most parents have no pods to order
                accounts.append((level, user, level.users_half_life))
        if queue.children:
            accounts.append((queue, False, queue.policy.half_life))
        for level, whose, half_life in accounts:
            if half_life and (is_new or (level, whose) in self._pasts):
                self.average(level, whose, half_life)

    def blended(
        self, level: Queue, whose: Whose, half_life: float, used: Mapping[str, float]
    ) -> dict[str, float]:
        """The use that it is ordered by."""
        amounts = {n: a * PAST_WEIGHT for n, a in self.average(level, whose, half_life).items()}
        for name, amount in used.items():
            amounts[name] = amounts.get(name, 0) + amount * (1 - PAST_WEIGHT)
        return amounts

    def average(self, level: Queue, whose: Whose, half_life: float) -> Mapping[str, float]:
        past, now = self._pasts.get((level, whose)), self.clock.now
        if past is None or past.half_life != half_life:
            past = _Past(half_life, self._from_history(level, whose, half_life), now)
            self._pasts[level, whose] = past
        elif past.at < now:
            kept, average = 0.5 ** ((now - past.at) / half_life), past.average
            for name in average:
                average[name] *= kept
            for name, amount in _in_use(level, whose).items():
                average[name] = average.get(name, 0) + amount * (1 - kept)
            past.at = now
        return past.average

    def prune(self) -> None:
        now = self.clock.now
        for key, past in list(self._pasts.items()):
            if now > past.at + _FORGOTTEN_AFTER * past.half_life and not _in_use(*key):
                del self._pasts[key]

    def _from_history(self, level: Queue, whose: Whose, half_life: float) -> dict[str, float]:
        """As if use had been even within each day."""
        now, average = self.clock.now, dict[str, float]()
        if _in_use(level, whose):  # what has ended is counted already
            self.meter.settle()
        for queue in (level,) if whose is False else level.subtree():
            for day, seconds in self.meter.history(
                queue.name, whose if isinstance(whose, str) else None
            ):
                start, end = day * DAY, min((day + 1) * DAY, now)
                if start < end:
                    weight = 0.5 ** ((now - end) / half_life) - 0.5 ** ((now - start) / half_life)
                    for name, amount in seconds.items():
                        average[name] = average.get(name, 0) + amount / (end - start) * weight
        return average


def _in_use(level: Queue, whose: Whose) -> Resources:
    if isinstance(whose, str):
        return level.users[whose].used if whose in level.users else {}
    own = level.used if whose else dict(level.used)
    for child in () if whose else level.children.values():
        add_counts(own, child.used, -1)
    return own
