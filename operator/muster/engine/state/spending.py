"""How much of its budget of hours each queue has spent, and when that will next matter."""

import math

from msgspec import Struct

from muster.api.usage import DAY
from muster.engine.model.allowances import HourBudget
from muster.engine.model.clock import Clock
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.state.freed import Freed
from muster.engine.state.meter import Meter, Seconds
from muster.engine.state.tightened import Tightened

WARN_AT = 0.8
_MARGIN = 0.001  # so that an alarm finds its moment passed, whatever the rounding


class _Account(Struct, eq=False):
    budget: HourBudget
    start: float
    end: float
    seconds: Seconds
    at: float


class Spending(Struct, eq=False):
    clock: Clock
    tree: QueueTree
    freed: Freed
    tightened: Tightened
    meter: Meter
    _accounts: dict[Queue, _Account] = {}
    _due: dict[Queue, None] = {}
    _tree_seen: tuple[int, int] = (-1, -1)

    def before_change(self, queue: Queue) -> None:
        """Call before a charge comes or goes."""
        for level in queue.path:
            if account := self._accounts.get(level):
                self._settle(level, account)
                self._due[level] = None

    def parts(self, level: Queue) -> dict[str, float]:
        """Of each resource's budget, the part that is spent."""
        if (account := self._accounts.get(level)) is None:
            return {}
        self._settle(level, account)
        wholes = account.budget.seconds.items()
        return {name: account.seconds[name] / whole if whole else 1.0 for name, whole in wholes}

    def review(self) -> None:
        """Call once all that runs is charged."""
        if self._tree_seen != (seen := (self.tree.version, len(self.tree.by_name))):
            self._tree_seen, budgeted = (
                seen,
                (q for q in self.tree.by_name.values() if q.policy.budget),
            )
            self._due, self._accounts = dict.fromkeys((*self._accounts, *budgeted)), {}
        due, self._due = self._due, {}
        for level in due:
            self._judge(level)

    def _judge(self, level: Queue) -> None:
        account, budget, now = self._accounts.get(level), level.policy.budget, self.clock.now
        if budget and not (account and account.start <= now < account.end):
            account = self._accounts[level] = self._from_history(level, budget)
        parts = self.parts(level)
        spent = frozenset(name for name, part in parts.items() if part >= 1)
        if spent != level.spent:
            self.tightened.budget |= not spent <= level.spent
            level.spent = spent
            self.freed.levels.add(level)
        self.tree.set_overspent(level, bool(spent and budget and budget.borrows))
        level.renews_at = account.end if account else math.inf
        moments = [level.renews_at]
        for name, part in parts.items():
            if budget and part < 1 and (rate := level.used.get(name)):
                left = ((WARN_AT if part < WARN_AT else 1) - part) * budget.seconds[name]
                moments.append(now + left / rate + _MARGIN)
        self.clock.alarm((self, level), min(moments), self._ring)

    def _ring(self, subject: tuple["Spending", Queue]) -> None:
        self._due[subject[1]] = None

    def _settle(self, level: Queue, account: _Account) -> None:
        if (passed := self.clock.now - account.at) > 0:
            account.at = self.clock.now
            for name in account.seconds:
                account.seconds[name] += level.used.get(name, 0) * passed

    def _from_history(self, level: Queue, budget: HourBudget) -> _Account:
        """Periods are whole days, so this is exact."""
        start, end = budget.period_at(self.clock.now)
        seconds = dict.fromkeys(budget.seconds, 0.0)
        self.meter.settle()
        for queue in level.subtree():
            for day, used in self.meter.history(queue.name):
                for name in seconds if start <= day * DAY < end else ():
                    seconds[name] += used.get(name, 0)
        return _Account(budget, start, end, seconds, self.clock.now)
