"""How much a queue may trickle, or go on gathering for, before it is another queue's turn."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from muster.engine.admission.gather import GatheringPolicy
from muster.engine.admission.judge import Judge
from muster.engine.model.ask import OVERDUE, Ask, Rank
from muster.engine.model.group import Group
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.order import Order, Share
from muster.engine.waiting.variants import Variants

_ASKS_PER_QUEUE = 8
_MOST_ASKS = 64  # each costs a placement


class Turns(Struct):
    backlog: Backlog
    gatherings: Gatherings
    order: Order
    judge: Judge
    policy: GatheringPolicy
    variants: Variants

    def seats_in_turn(self, ask: Ask) -> int:
        """As many as plain pods of its queue would get in a row."""
        return self._in_turn(ask, len(ask.seats))

    def is_in_turn(self, ask: Ask) -> bool:
        return bool(self._in_turn(ask, 1))

    def out_of_turn_after(self, served: Gathering) -> list[Ask]:
        """Of those of its queue that gather on other nodes. Otherwise pins would gain turns.

        The earliest of all goes on, so that each is served in the end.
        """
        queue, on_nodes = served.ask.queue, self.gatherings.on_nodes
        own = [g for g in on_nodes if g.ask.queue is queue and g.rank[0] == OVERDUE]
        first = min((served, *own), key=lambda gathering: gathering.rank)
        return [g.ask for g in own if g is not first and not self.is_in_turn(g.ask)]

    def rank_for_the_rest(self, trickle: Gathering) -> Rank:
        """Ahead of any gathering that needs the held places, or each would wait for the other."""
        keys = trickle.ask.queue.quotas_of(trickle.ask.demand.total)
        rivals = filter(None, (self.gatherings.quota_rival(key, trickle.rank) for key in keys))
        overdue = (one for one in rivals if one.rank[0] == OVERDUE)
        stuck = (one for one in overdue if not self.policy.is_in_sight(one.ask, self._held()))
        return min((one.rank for one in stuck), default=trickle.rank)

    def _held(self) -> list[Pod]:
        trickling = (one.subject for one in self.gatherings.by_ask if one.partial)
        return [place for group in trickling if isinstance(group, Group) for place in group.places]

    def _in_turn(self, ask: Ask, most: int) -> int:
        rivals: dict[Queue, list[tuple[Share, Ask]]] = {}
        for other in self._others(ask.queue):
            fork = _fork(ask.queue, other.queue)
            rivals.setdefault(fork, []).append((self.order.beneath(fork, other), other))
        for fork, ranked in rivals.items():
            ranked.sort(key=lambda entry: entry[0])
            for share, other in ranked[:_MOST_ASKS]:
                if (seats := self._seats_before(ask, fork, share, most)) == most:
                    break
                if any(self._competes(one, ask) for one in self.variants.of(other)):
                    most = seats
                    break
        return most

    def _others(self, own: Queue) -> Iterator[Ask]:
        """Of two that trickle, the earlier fills first, or each could wait for the other."""
        yield from (a for a in self.gatherings.by_ask if a.queue is not own and not a.partial)
        for queue in (queue for queue in self.backlog.levels if queue is not own):
            lines = (line for line in self.backlog.lines(queue) if not line.profile.partial)
            yield from (line.head() for line in islice(lines, _ASKS_PER_QUEUE))

    def _seats_before(self, ask: Ask, fork: Queue, theirs: Share, most: int) -> int:
        def is_behind(taken: int) -> bool:
            more = {name: taken * n for name, n in ask.seats[0].shape.requests.items()}
            mine = self.order.beneath(fork, ask, more)
            return mine[:2] >= theirs[:2] if taken else mine > theirs

        return bisect_left(range(most), True, key=is_behind)

    def _competes(self, other: Ask, ask: Ask) -> bool:
        """Whether it could use what the ask takes, and can start without what is held already."""
        needs, shared = other.demand.total, set(ask.queue.quotas_of(ask.demand.total))
        keys = other.queue.quotas_of(needs)
        if any(needs[key.resource] > key.free for key in keys if key not in shared):
            return False
        if shared.isdisjoint(keys) and not self.gatherings.overlap(ask.demand, other.demand):
            return False
        return not any(self.judge.refusals(other)) and self.policy.is_in_sight(other, self._held())


def _fork(one: Queue, other: Queue) -> Queue:
    """The level at which the two compete."""
    shared = (level for level in one.path if level in other.path)
    return next(shared, one.path[-1].parent or one)
