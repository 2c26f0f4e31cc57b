"""Where the first asks of a queue stand, and when they should start."""

import heapq
import math
from collections.abc import Iterator

from msgspec import Struct

from muster.api.duration import format_time
from muster.api.standing import NOT_IN_LINE, PROJECTED, Standing, Unknown
from muster.engine.admission.judge import Judge
from muster.engine.model import causes
from muster.engine.model.ask import LAST, Ask
from muster.engine.model.clock import Clock
from muster.engine.model.queues import Queue
from muster.engine.placement.projection import Projection
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.order import Order
from muster.engine.waiting.variants import Variants

_FIRST = 10  # lone pods beyond these get no position, since each change of one costs a write
_FRESH_FOR = 2.0
_UNKNOWN: dict[type[causes.Cause], Unknown] = {
    causes.Paused: Unknown.QUEUE_PAUSED,
    causes.TooManyApplications: Unknown.OTHER_APPLICATION,
    causes.AnotherIsStarting: Unknown.OTHER_APPLICATION,
}


class Estimates(Struct):
    clock: Clock
    choices: QueueChoices
    asks: Asks
    order: Order
    available: Available
    judge: Judge
    variants: Variants
    _known: dict[Queue, tuple[int, float, dict[Ask, Standing]]] = {}

    def of(self, ask: Ask) -> Standing:
        """Only for an ask near the front of its queue, or a group's."""
        queue, version = ask.queue, self.available.version + self.asks.order_version
        seen, fresh_until, standings = self._known.get(queue, (-1, -math.inf, {}))
        # A long queue is not worked out again for every event.
        costly = len(self.choices.naming(queue)) > PROJECTED
        if seen != version and not (costly and self.clock.now < fresh_until):
            standings = dict(self._work_out(queue))
            self._known[queue] = (version, self.clock.now + _FRESH_FOR, standings)
        return standings.get(ask, NOT_IN_LINE)

    def forget(self, queue: Queue) -> None:
        self._known.pop(queue, None)

    def in_order(self, queue: Queue, whole: bool) -> Iterator[Ask]:
        """The asks that can ever start. Without `whole`, only the first of them are right."""
        gatherings = (g for g in self.asks.gatherings.by_ask.values() if g.ask.queue is queue)
        yield from (gathering.ask for gathering in sorted(gatherings, key=lambda g: g.rank))
        heads = {line: line.head() for line in self.asks.backlog.lines(queue) if not line.closed}
        whole = whole or bool(queue.policy.order.sharing)  # there, being served sets the rest back
        lines = heads if whole else heapq.nsmallest(PROJECTED, heads, key=self.order.of_line)
        yield from self.order.in_turn(
            ask
            for line in lines
            if not self.judge.impossibility(heads[line].members, queue, heads[line].user)
            for ask in (line.asks if whole else line.first(_FIRST))
        )

    def _work_out(self, queue: Queue) -> Iterator[tuple[Ask, Standing]]:
        whole = any(line.head().owner for line in self.asks.backlog.lines(queue))
        asks = list(self.in_order(queue, whole))
        while len(asks) > _FIRST and not asks[-1].owner:
            asks.pop()
        if not asks:
            return
        gatherings, ledger = self.asks.gatherings, self.available.ledger
        rank = gatherings.by_ask[asks[0]].rank if asks[0] in gatherings.by_ask else LAST
        ahead = sorted(gatherings.on_nodes, key=lambda gathering: gathering.rank)
        others = [g.ask for g in ahead if g.ask.queue is not queue and g.rank < rank]
        variants = {ask: self.variants.possible(ask) for ask in (*others, *asks[:PROJECTED])}
        names = {name for each in variants.values() for one in each for name in one.demand.total}
        room, headroom = ledger.nodes.room(names), {key: key.free for key in queue.quotas}
        projection = Projection(self.available.placer, ledger, self.clock.now, room, headroom)

        def starts(ask: Ask) -> bool:
            if found := projection.earliest(variants[ask]):
                projection.start(*found)
            return found is not None

        paused = any(isinstance(cause, causes.Paused) for cause in self.judge.refusals(asks[0]))
        unknown = Unknown.QUEUE_PAUSED if paused else None
        unknown = unknown or (None if all(map(starts, others)) else Unknown.EARLIER_WORK)
        for position, ask in enumerate(asks, 1):
            unknown = unknown or (
                Unknown.TOO_FAR_BACK if position > PROJECTED else self._limit(ask)
            )
            if not unknown and starts(ask):
                standing = Standing(queue.name, position, format_time(math.ceil(projection.time)))
            else:
                standing = Standing(
                    queue.name, position, None, (unknown or Unknown.NO_DURATION).value
                )
                unknown = unknown or Unknown.WORK_AHEAD
            if ask.owner or position <= _FIRST:
                yield ask, standing

    def _limit(self, ask: Ask) -> Unknown | None:
        cause = next((c for c in self.judge.refusals(ask) if not c.reason.is_final), None)
        return _UNKNOWN.get(type(cause), Unknown.AT_A_LIMIT) if cause else None
