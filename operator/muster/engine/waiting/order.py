"""The one policy for whose turn it is: between sibling queues, and within one queue."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field

from muster.api.quantity import Resources
from muster.api.resource_names import Flavored, is_device, is_stated, unflavored
from muster.engine.model.ask import Ask
from muster.engine.model.counts import add_counts
from muster.engine.model.group import Gang
from muster.engine.model.memo import Memo
from muster.engine.model.orderings import Sharing
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.model.rights import borrowed
from muster.engine.state.applications import Applications
from muster.engine.state.nodes import Nodes
from muster.engine.state.pasts import Pasts
from muster.engine.waiting.backlog import ANYONES, Line, LineKey, Position
from muster.engine.waiting.vacancies import Vacancies

Share = tuple[int, float, int]  # 0 under its guarantee, 2 past its budget; what it has; its turn


def _oldest_first(ask: Ask) -> Position:
    return (-ask.precedence, 0, 0, ask.since, ask.subject.arrival)


def position_of(ask: Ask) -> Position:
    """It may change only when the ask turns overdue."""
    if ask.queue.policy.order.shortest_first and not ask.overdue:
        return (-ask.precedence, 1, ask.duration, ask.since, ask.subject.arrival)
    return _oldest_first(ask)


def outranks(ask: Ask, other: Ask) -> bool:
    """Of two in one queue. Where users take turns, one cannot put its work before another's."""
    if ask.demand.priority != other.demand.priority:
        return ask.demand.priority > other.demand.priority
    comparable = ask.user == other.user or ask.queue.policy.order.sharing is not Sharing.USERS
    if comparable and isinstance(ask.subject, Pod | Gang) and ask.subject.was_held:
        return seniority(ask) < seniority(other)
    return comparable and ask.precedence > other.precedence


def seniority(ask: Ask) -> Position:
    """Which of a queue's asks may evict first. Shares and durations give no such right."""
    return (-ask.demand.priority, *_oldest_first(ask))


def is_covered(ask: Ask, level: Queue) -> bool:
    """Whether it wants anything that this level is guaranteed."""
    needs, promises = ask.demand.total, level.policy.guarantees
    if not level.policy.flavors:
        return any(map(level.policy.guaranteed.get, needs))
    return any(
        (flavor is None or (ask.stated.may_use(flavor) and flavor in (ask.queue.flavors or ())))
        and any(unflavored(name) in needs for name in promise)
        and _filled(level.used, promise) < 1
        for flavor, promise in promises.items()
    )


def _sharer(ask: Ask) -> LineKey:
    match ask.queue.policy.order.sharing:
        case Sharing.USERS:
            return LineKey("", ask.user)
        case Sharing.APPLICATIONS:
            return LineKey(ask.application)
    return ANYONES


def _filled(used: Resources, promise: Resources) -> float:
    return max([used.get(name, 0) / whole for name, whole in promise.items()])


def _is_shared(name: str) -> bool:
    """Of a flavor, only the devices count by themselves."""
    return is_stated(name) or (isinstance(name, Flavored) and is_device(name.resource))


class Order(Struct):
    tree: QueueTree
    nodes: Nodes
    applications: Applications
    vacancies: Vacancies
    pasts: Pasts
    _pools: Memo[Queue, Resources] = field(default_factory=Memo)  # what siblings share
    _turns: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def served(self, queue: Queue) -> None:
        """Equal shares take turns."""
        queue.own_turn = turn = next(self._turns)
        for level in queue.path:
            level.turn = turn

    def beneath(self, level: Queue, ask: Ask, more: Resources | None = None) -> Share:
        """The share by which the ask stands among the level's children, were `more` in use."""
        if ask.queue is level:
            return self.of_own_pods(level, more)
        child = next(queue for queue in ask.queue.path if queue.parent is level)
        return self.of_queue(child, is_covered(ask, child), more)

    def of_queue(self, queue: Queue, covered: bool = True, more: Resources | None = None) -> Share:
        """Queues under their guarantee first, then by weighted dominant share of what is spare."""
        guaranteed, used = queue.policy.guaranteed, queue.used
        if self.vacancies.by_level or more:
            used = self._held_by(queue)
            add_counts(used, more or {}, 1)
        if guaranteed and covered:
            parts = (_filled(used, promise) for promise in queue.policy.guarantees.values())
            if (filled := min(parts, default=1)) < 1:
                return (0, filled, queue.turn)
        counted: Mapping[str, float] = used
        if queue.counts_time and (half_life := queue.half_life):
            counted = self.pasts.blended(queue, True, half_life, used)
        if guaranteed and self.nodes.flavors.by_name:
            counted, guaranteed = (
                borrowed({n: round(a) for n, a in counted.items()}, guaranteed),
                {},
            )
        share = self._dominant(counted, guaranteed, queue.parent or queue)
        return (1 + queue.policy.goes_last, share / queue.policy.weight, queue.turn)

    def of_own_pods(self, queue: Queue, more: Resources | None = None) -> Share:
        own = self._held_by(queue)
        add_counts(own, more or {}, 1)
        for child in queue.children.values():
            add_counts(own, self._held_by(child) if self.vacancies.by_level else child.used, -1)
        half_life = queue.policy.half_life
        counted = self.pasts.blended(queue, False, half_life, own) if half_life else own
        return (1, self._dominant(counted, {}, queue), queue.own_turn)

    def of_line(self, line: Line, known: dict[LineKey, float] | None = None) -> Position:
        """Too early, if its head has gone since it was last asked for.

        `known` keeps the shares between calls for one queue, while nothing is charged.
        """
        queue, key = line.level.queue, line.key
        if (share := 0.0 if key is ANYONES else known.get(key) if known else None) is None:
            share = self._share_of(queue, key, self._used_by(queue, key))
            if known is not None:
                known[key] = share
        return (-line.profile.demand.priority, share, *line.earliest)

    def in_turn(self, asks: Iterable[Ask]) -> Iterator[Ask]:
        """Asks of one queue, as they would be served if each could start."""
        by_sharer: dict[LineKey, list[Ask]] = {}
        for ask in asks:
            by_sharer.setdefault(_sharer(ask), []).append(ask)

        def entry(line: list[Ask], used: Resources) -> tuple[Position, list[Ask], Resources]:
            ask = line[-1]
            share = self._share_of(ask.queue, _sharer(ask), used)
            return (-ask.demand.priority, share, *position_of(ask)), line, used

        heap = []
        for key, line in by_sharer.items():
            line.sort(key=lambda ask: (-ask.demand.priority, position_of(ask)), reverse=True)
            heap.append(entry(line, dict(self._used_by(line[0].queue, key))))
        heapq.heapify(heap)
        while len(heap) > 1:
            _, line, used = heapq.heappop(heap)
            yield (ask := line.pop())
            add_counts(used, {} if _sharer(ask) == ANYONES else ask.demand.total, 1)
            if line:
                heapq.heappush(heap, entry(line, used))
        yield from reversed(heap[0][1]) if heap else ()

    def _share_of(self, queue: Queue, key: LineKey, used: Resources) -> float:
        if key.user is not None and queue.counts_time and (half_life := queue.users_half_life):
            return self._dominant(self.pasts.blended(queue, key.user, half_life, used), {}, queue)
        return self._dominant(used, {}, queue) if used else 0.0

    def _held_by(self, queue: Queue) -> Resources:
        """A copy. Vacancies count, or a queue would gain turns by replacing its pods."""
        held = queue.used.copy()
        add_counts(held, self.vacancies.by_level.get(queue, {}), 1)
        return held

    def _used_by(self, queue: Queue, key: LineKey) -> Resources:
        if key.user is not None and queue.policy.order.sharing is Sharing.USERS:
            return queue.users[key.user].used if key.user in queue.users else {}
        running = self.applications.running.get(key.application)
        return running.used if running else {}

    def _dominant(self, used: Mapping[str, float], free_of_charge: Resources, pool: Queue) -> float:
        pools = self._pools.at(self.nodes.version + self.tree.version)
        if (wholes := pools.get(pool)) is None:
            wholes = pools[pool] = {
                name: n for name, n in self.nodes.total.items() if n and _is_shared(name)
            }
            for key in (key for key in pool.quotas if key.limit):
                wholes[key.resource] = min(wholes.get(key.resource, key.limit), key.limit)
        share = 0.0
        for name, amount in used.items():
            if free_of_charge:
                amount -= free_of_charge.get(name, 0)
            if name in wholes and (part := amount / wholes[name]) > share:
                share = part
        return share
