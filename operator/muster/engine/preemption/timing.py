"""What preemption asks about time. Each moment that has not come is one at which to look again."""

import math

from msgspec import Struct

from muster.engine.model.ask import Ask
from muster.engine.model.clock import Clock
from muster.engine.model.pod import STUCK_AFTER, Placeholder, Pod
from muster.engine.preemption.victims import GRACE_AT_DEADLINE, GRACE_ON_OVERRUN
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.gatherings import Gathering


class Timing(Struct):
    clock: Clock
    ledger: Ledger
    asks: Asks
    due_at: float = math.inf  # on the clock's steady scale

    def before(self, moment: float) -> bool:
        if moment > self.clock.now:
            self.due_at = min(self.due_at, self.clock.steady(moment))
        return moment > self.clock.now

    def is_on_course(self, gathering: Gathering) -> bool:
        planned, slots = (
            zip(gathering.ask.seats, gathering.plan, strict=False),
            self.ledger.nodes.slots,
        )
        return (
            bool(gathering.victims)
            and all(slots[index].accepts(seat.shape.rules) for seat, index in planned)
            and not any(pod.is_stuck(self.clock.now) for pod in gathering.victims)
            and not (
                self.is_past_deadline(gathering.ask)
                and any(self.lingers_for(gathering.ask, pod) for pod in gathering.victims)
            )
        )

    def is_past_deadline(self, ask: Ask) -> bool:
        return self.has_waited(ask, ask.queue.deadline)

    def has_waited(self, ask: Ask, seconds: float) -> bool:
        return not self.before(self.asks.waits_since(ask) + seconds)

    def lingers_for(self, ask: Ask, pod: Pod) -> bool:
        return pod.queue is not ask.queue and self._outstays(pod, GRACE_AT_DEADLINE + 1)

    def lingers_on_lent_room(self, pod: Pod) -> bool:
        return pod.backfilled and self._outstays(pod, GRACE_ON_OVERRUN)

    def _outstays(self, pod: Pod, grace: float) -> bool:
        late = pod.deadline is not None and pod.deadline > self.clock.now + grace
        return late and not (pod.hurried or isinstance(pod, Placeholder))

    def watch_victims(self, gathering: Gathering) -> None:
        for pod in gathering.victims:
            if pod.deadline is not None:
                self.before(pod.deadline + STUCK_AFTER)
