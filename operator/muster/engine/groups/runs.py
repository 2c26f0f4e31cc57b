"""The changes in a gang's state. Each is recorded, so that a restart finds it."""

import math

from msgspec import Struct

from muster.engine.groups.holdings import Holdings
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang
from muster.engine.model.pod import Stage
from muster.engine.state.agenda import Agenda
from muster.engine.state.outbox import Outbox
from muster.engine.waiting.asks import Asks


class Runs(Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    asks: Asks
    holdings: Holdings

    def admit(self, gang: Gang, where: str) -> None:
        gang.admitted_at, gang.stalled_since = self.clock.now, None
        gang.had_its_turn = gang.rolling_back = False
        self._record(gang)
        self.outbox.notice(gang, "Admitted", f"holding {where}")

    def has_opened(self, gang: Gang) -> bool:
        since = (gang.admitted_at or 0) - 1  # stored times have whole seconds
        lifted = (pod for pod in gang.members if pod.stage is Stage.LIFTED)
        gang.opened = gang.opened or any(pod.admitted_at >= since for pod in lifted)
        return gang.opened

    def start(self, gang: Gang) -> None:
        gang.started_at, gang.stalled_since = self.clock.now, None
        gang.attempts, gang.retry_at, gang.owed = 0, 0.0, 0
        self.asks.withdraw(gang)
        self.holdings.release(place for place in gang.places if place.kept_until == math.inf)
        self._record(gang)

    def reset(self, gang: Gang) -> None:
        """Go back to waiting for the whole minimum."""
        self.holdings.dissolve(gang)
        gang.admitted_at = gang.started_at = gang.stalled_since = None
        gang.opened, gang.owed = False, 0
        self._record(gang)

    def preempt(self, gang: Gang, message: str) -> None:
        """Its minimum is about to be evicted; the record lets a restarted operator finish that."""
        self.outbox.warn(gang, "Preempted", message)
        gang.attempts, gang.rolling_back = 0, True
        self.reset(gang)

    def _record(self, gang: Gang) -> None:
        self.outbox.record(gang)
        self.agenda.touch(gang)
