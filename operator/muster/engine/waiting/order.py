"""The one policy for whose turn it is: between sibling queues, and within one queue."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from muster.api import crds
from muster.api.quantity import Resources
from muster.api.resource_names import Flavored, is_device, is_stated, unflavored
from muster.engine.model.ask import Ask
from muster.engine.model.counts import add_counts
from muster.engine.model.memo import Memo
from muster.engine.model.queues import Queue, QueueTree, borrowed
from muster.engine.state.applications import Applications
from muster.engine.state.nodes import Nodes
from muster.engine.waiting.backlog import Line, Position
from muster.engine.waiting.vacancies import Vacancies

Share = tuple[int, float, int]  # 0 while under its guarantee; how much it has; its last turn


class Ordering(NamedTuple):
    """Within a queue, priority comes first, then an application's share, then `position`."""

    position: Callable[[Ask], Position]  # it may change only when the ask turns overdue
    shares_by_application: bool = False


def _oldest_first(ask: Ask) -> Position:
    return (0, 0, ask.since, ask.subject.arrival)


def _shortest_first(ask: Ask) -> Position:
    return _oldest_first(ask) if ask.overdue else (1, ask.duration, ask.since, ask.subject.arrival)


ORDERINGS: dict[crds.Ordering, Ordering] = {
    "Fifo": Ordering(_oldest_first),
    "StateAware": Ordering(_oldest_first),
    "ShortestFirst": Ordering(_shortest_first),
    "Fair": Ordering(_oldest_first, shares_by_application=True),
}


def position_of(ask: Ask) -> Position:
    return ORDERINGS[ask.queue.policy.ordering].position(ask)


def shares_by_application(queue: Queue) -> bool:
    return ORDERINGS[queue.policy.ordering].shares_by_application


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
        if guaranteed and self.nodes.flavors.by_name:
            used, guaranteed = borrowed(used, guaranteed), {}
        share = self._dominant(used, guaranteed, queue.parent or queue)
        return (1, share / queue.policy.weight, queue.turn)

    def of_own_pods(self, queue: Queue, more: Resources | None = None) -> Share:
        own = self._held_by(queue)
        add_counts(own, more or {}, 1)
        for child in queue.children.values():
            add_counts(own, self._held_by(child) if self.vacancies.by_level else child.used, -1)
        return (1, self._dominant(own, {}, queue), queue.own_turn)

    def of_line(self, line: Line) -> Position:
        """Too early, if its head has gone since it was last asked for."""
        used = self._used_by(line.application) if line.application else None
        return self._turn(line.profile.demand.priority, used, line.level.queue, line.earliest)

    def in_turn(self, asks: Iterable[Ask]) -> Iterator[Ask]:
        """Asks of one queue, as they would be served if each could start."""
        by_application: dict[str, list[Ask]] = {}
        for ask in asks:
            application = ask.application if shares_by_application(ask.queue) else ""
            by_application.setdefault(application, []).append(ask)

        def entry(line: list[Ask], used: Resources) -> tuple[Position, list[Ask], Resources]:
            ask = line[-1]
            return self._turn(ask.demand.priority, used, ask.queue, position_of(ask)), line, used

        heap = []
        for application, line in by_application.items():
            line.sort(key=lambda ask: (-ask.demand.priority, position_of(ask)), reverse=True)
            heap.append(entry(line, dict(self._used_by(application))))
        heapq.heapify(heap)
        while len(heap) > 1:
            _, line, used = heapq.heappop(heap)
            yield (ask := line.pop())
            add_counts(used, ask.demand.total if ask.application else {}, 1)
            if line:
                heapq.heappush(heap, entry(line, used))
        yield from reversed(heap[0][1]) if heap else ()

    def _turn(self, priority: int, used: Resources | None, queue: Queue, at: Position) -> Position:
        return (-priority, self._dominant(used, {}, queue) if used else 0, *at)

    def _held_by(self, queue: Queue) -> Resources:
        """A copy. Vacancies count, or a queue would gain turns by replacing its pods."""
        held = queue.used.copy()
        add_counts(held, self.vacancies.by_level.get(queue, {}), 1)
        return held

    def _used_by(self, application: str) -> Resources:
        running = self.applications.running.get(application)
        return running.used if running else {}

    def _dominant(self, used: Mapping[str, int], free_of_charge: Resources, pool: Queue) -> float:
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
