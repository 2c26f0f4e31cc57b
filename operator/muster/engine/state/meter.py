"""Sums resource-seconds by day, queue, user and flavor."""

import math
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from muster.api import usage
from muster.api.quantity import Resources
from muster.api.resource_names import is_stated
from muster.api.usage import DAY
from muster.engine.model.clock import Clock
from muster.engine.model.counts import add_counts
from muster.engine.model.pod import Charge, Placeholder, Pod
from muster.engine.model.settings import Settings

Seconds = dict[str, float]  # times the amount of each resource
Key = tuple[str, str, str]  # queue, user and flavor

_MOST_RESOURCES = 32  # in a row


class Sums(Struct, gc=False):
    used: Seconds = {}
    unclaimed: Seconds = {}
    preempted: Seconds = {}


class _Running(Struct, gc=False):
    used: Resources
    since: float


class Meter(Struct):
    settings: Settings
    clock: Clock
    totals: dict[tuple[str, str], Sums] = {}  # by queue and flavor, since this operator started
    changed: set[int] = set()  # the days that have gained anything since they were last taken
    started: float = math.inf  # the time of the first charge
    _counted_until: float = math.inf  # by earlier operators, if there were any
    _days: dict[int, dict[Key, Sums]] = {}
    _by_queue: dict[str, dict[str, dict[tuple[int, str], Sums]]] = {}  # the same, then by user
    _running: dict[tuple[Key, bool], _Running] = {}
    _settled_at: float = -math.inf

    def recall(self, days: Iterable[usage.Day]) -> None:
        """Call before the first step."""
        ends = []
        for day in days:
            ends.append(day.until)
            for row in day.rows:
                sums = self._sums(int(day.start // DAY), (row.queue, row.user, row.flavor))
                sums.used, sums.unclaimed, sums.preempted = map(
                    _as_seconds, (row.hours, row.unclaimed, row.preempted)
                )
        self._counted_until, self.changed = max(ends, default=math.inf), set()

    def count(self, pod: Pod, charge: Charge, queue: str, sign: int) -> None:
        now, key = (
            self.clock.now,
            ((queue, charge.user, charge.flavor), isinstance(pod, Placeholder)),
        )
        if (running := self._running.get(key)) is None:
            running = self._running[key] = _Running({}, now)
        elif running.since < now:
            self._add(*key, running.used, running.since)
            running.since = now
        add_counts(running.used, charge.requests, sign)
        if not running.used:
            del self._running[key]
        if not pod.metered:
            pod.metered, self.started = True, min(self.started, now)
            # It has run on while no operator counted.
            if self.started == now and (since := max(self._counted_until, pod.admitted_at)) < now:
                self._add(*key, charge.requests, since)

    def count_loss(self, pod: Pod) -> None:
        """Call when a victim of preemption has ended, while it is still charged."""
        if (charge := pod.charge) and charge.queue:
            key, ran = (
                (charge.queue.name, charge.user, charge.flavor),
                self.clock.now - pod.admitted_at,
            )
            for sums in (self._sums(int(self.clock.now // DAY), key), self._total(key)):
                _gain(sums.preempted, charge.requests, max(ran, 0))

    def settle(self) -> None:
        """Count all use up to now."""
        now = self.clock.now
        for key, running in self._running.items() if self._settled_at != now else ():
            if running.since < now:
                self._add(*key, running.used, running.since)
                running.since = now
        self._settled_at = now

    def history(self, queue: str, user: str | None = None) -> Iterator[tuple[int, Seconds]]:
        """What its own pods have used, by the number of the day, up to the last `settle`."""
        users = self._by_queue.get(queue, {})
        for rows in users.values() if user is None else (users.get(user, {}),):
            yield from ((day, sums.used) for (day, _), sums in rows.items())

    def days(self, now: float, only_changed: bool = False) -> list[usage.Day]:
        """The oldest first. Call right after a step at that time."""
        self.settle()
        numbers, self.changed = sorted(self.changed if only_changed else self._days), set()
        found = [
            usage.Day(usage.day_of(n * DAY), min(now, self.clock.now, (n + 1) * DAY), self._rows(n))
            for n in numbers
            if n in self._days
        ]
        self._forget_before(int(now // DAY) - self.settings.usage_days)
        return found

    def _rows(self, day: int) -> tuple[usage.Row, ...]:
        return tuple(
            usage.Row(
                *key, _as_hours(sums.used), _as_hours(sums.unclaimed), _as_hours(sums.preempted)
            )
            for key, sums in self._days[day].items()
        )

    def _add(self, key: Key, unclaimed: bool, used: Resources, since: float) -> None:
        now, total = self.clock.now, self._total(key)
        since = max(since, now - self.settings.usage_days * DAY)
        while since < now:
            day = int(since // DAY)
            until = min(now, (day + 1) * DAY)
            for sums in (self._sums(day, key), total):
                _gain(sums.used, used, until - since)
                if unclaimed:
                    _gain(sums.unclaimed, used, until - since)
            since = until

    def _total(self, key: Key) -> Sums:
        return self.totals.get((key[0], key[2])) or self.totals.setdefault((key[0], key[2]), Sums())

    def _sums(self, day: int, key: Key) -> Sums:
        self.changed.add(day)
        rows = self._days.get(day) or self._days.setdefault(day, {})
        if key not in rows and len(rows) >= usage.MOST_ROWS:
            key = (key[0], usage.OTHERS, key[2])
        if (sums := rows.get(key)) is None:
            sums = rows[key] = Sums()
            self._by_queue.setdefault(key[0], {}).setdefault(key[1], {})[day, key[2]] = sums
        return sums

    def _forget_before(self, first: int) -> None:
        for day in [day for day in self._days if day < first]:
            for queue, user, flavor in self._days.pop(day):
                users = self._by_queue[queue]
                del users[user][day, flavor]
                if not users[user]:
                    del users[user]
                if not users:
                    del self._by_queue[queue]


def _gain(sums: Seconds, used: Resources, seconds: float) -> None:
    for name, amount in used.items():
        if name in sums:
            sums[name] += amount * seconds
        elif is_stated(name) and len(sums) < _MOST_RESOURCES:
            sums[name] = amount * seconds


def _as_hours(seconds: Mapping[str, float]) -> usage.Hours:
    return {name: float(f"{amount / usage.one_hour(name):.9g}") for name, amount in seconds.items()}


def _as_seconds(hours: usage.Hours) -> Seconds:
    return {name: amount * usage.one_hour(name) for name, amount in hours.items()}
