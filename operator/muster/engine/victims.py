"""Who may be evicted for an ask, and in which order they are preferred."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from muster.api.quantity import Resources
from muster.engine.asks import Ask
from muster.engine.gang import Gang
from muster.engine.holders import Holders
from muster.engine.nodes import Node
from muster.engine.planner import Planner
from muster.engine.pod import Placeholder, Pod, Stage, is_stuck
from muster.engine.queues import Queue
from muster.engine.timeline import OVERRUN_GRACE
from muster.engine.world import World

_MANY = 2000
_PROMISING_NODES = 100  # beyond two for each seat


class Cost(NamedTuple):
    """Lower is evicted first. For a set, each field is summed; priority is the highest."""

    protected: int
    dips: int  # it leaves its queue below the guarantee
    priority: int
    essential: int  # it is not a member above a gang's minimum
    first: int  # it is its application's first pod
    work: float


class Unit(NamedTuple):
    """Pods that go together: one pod, or a gang's whole minimum with its other members."""

    cost: Cost
    pods: tuple[Pod, ...]
    queue: Queue
    guards: tuple[Queue, ...]  # the levels whose guarantees shield it from this asker
    requests: Mapping[str, int]
    gang: Gang | None = None
    spare: int = 0  # for a member above the minimum: how many of its role may go


class Departures:
    """What will come free without any further eviction."""

    def __init__(self, world: World, holders: Holders, by: float = -math.inf) -> None:
        """Pods that say they will end `by` that time are not evicted either."""
        self.pods: set[Pod] = set()
        self.by_queue: dict[Queue, Counter[str]] = {}
        self._dying: dict[Queue, Counter[str]] = {}
        self.budgeted: Counter[str] = Counter()  # evictions that their budget does not show yet
        # Evicting from these would free nothing, since no kubelet there ends pods.
        self.dead_nodes = {
            pod.charge.node
            for pod in world.ledger.leaving
            if pod.charge and pod.charge.node and is_stuck(pod, world.clock.now)
        }
        unreachable = world.nodes.column("unreachable", _is_unreachable)
        self.dead_nodes.update(world.nodes.slots[index] for index in unreachable.nonzero()[0])
        timeline, now = world.ledger.timeline, world.clock.now
        in_time = timeline.ending_by(by) if by > -math.inf else []
        ending = (pod for pod in in_time if timeline.ends[pod] + OVERRUN_GRACE > now)
        for pod in world.ledger.leaving.union(ending):
            charge = pod.charge
            if charge is None or charge.queue is None:
                continue
            returns = (
                pod.deadline
                and not pod.evicted
                and not isinstance(pod, Placeholder)
                and holders.gang_of(pod)
            )
            frees = not (is_stuck(pod, world.clock.now) or returns or pod.floor)
            for level in charge.queue.path:
                self._dying.setdefault(level, Counter()).update(charge.requests)
                if frees:
                    self.by_queue.setdefault(level, Counter()).update(charge.requests)
            if frees:
                self.pods.add(pod)
            if pod.evicted and pod.deadline is None:
                self.budgeted.update(budget.key for budget in world.budgets.guarding(pod))

    def staying(self, level: Queue, name: str) -> int:
        """The usage that a queue is judged by."""
        dying = self._dying[level][name] if level in self._dying else 0
        return level.used.get(name, 0) - dying


def _is_unreachable(node: Node) -> bool:
    return any(taint.key == "node.kubernetes.io/unreachable" for taint in node.taints)


class Victims:
    def __init__(self, world: World, holders: Holders, departures: Departures, ask: Ask) -> None:
        self._world = world
        self._holders = holders
        self._departures = departures
        self._ask = ask
        self.examined = 0

    def batches(
        self, entitled_at: Queue | None, spared: Mapping[Pod, float]
    ) -> Iterator[list[Unit]]:
        """Yield those on the most promising nodes if there are many, and then all.

        `entitled_at` is the lowest level within whose guarantee the ask fits.
        """
        sources = {
            queue: (guards, highest) for queue, guards, highest in self._sources(entitled_at)
        }
        pods = [
            pod
            for queue, (_, highest) in sources.items()
            for pod in queue.charged
            if pod.shape.priority <= highest
        ]
        self.examined += len(pods)
        if len(pods) > _MANY:
            yield self._units(self._on_promising_nodes(pods), sources, spared)
        yield self._units(pods, sources, spared)

    def on_lent_room(self, spared: Mapping[Pod, float]) -> list[Unit]:
        """Backfilled pods that have overrun, and those that a booking lent its room to."""
        world, booking = self._world, self._ask.booking
        pods = [pod for pod in world.ledger.timeline.overrunning(world.clock.now) if pod.backfilled]
        if booking:
            lent = (pod for pod in world.pods.values() if pod.admitted_at >= booking[0])
            pods += [pod for pod in lent if world.notice_for(pod) < math.inf]
        pods = [pod for pod in dict.fromkeys(pods) if pod not in self._departures.pods]
        queues = {pod.charge.queue for pod in pods if pod.charge and pod.charge.queue}
        return self._units(pods, dict.fromkeys(queues, ((), 2**31)), spared)

    def _on_promising_nodes(self, pods: list[Pod]) -> list[Pod]:
        ledger, demand = self._world.ledger, self._ask.demand
        planner = Planner(ledger, ledger.nodes.capacity)
        suitable = np.any([planner.fitting(shape) for shape in demand.shapes], axis=0).tolist()
        keys = (
            [-pod.admitted_at for pod in pods],
            [pod.shape.priority for pod in pods],
            [not pod.preemptible for pod in pods],
        )
        nodes: dict[Node, None] = {}
        for position in np.lexsort(keys).tolist():
            charge = pods[position].charge
            if charge and charge.node and suitable[charge.node.index]:
                nodes[charge.node] = None
                if len(nodes) >= 2 * len(self._ask.seats) + _PROMISING_NODES:
                    break
        return [pod for node in nodes for pod in node.pods]

    def _units(
        self,
        pods: list[Pod],
        sources: Mapping[Queue, tuple[tuple[Queue, ...], int]],
        spared: Mapping[Pod, float],
    ) -> list[Unit]:
        ask, units = self._ask, []
        gangs: dict[Gang, Queue] = {}
        for pod in pods:
            queue = pod.charge.queue if pod.charge else None
            if queue is None or queue not in sources:
                continue
            gang, (guards, highest) = self._holders.gang_of(pod), sources[queue]
            if gang and gang.admitted_at is not None and not gang.patience.released:
                gangs[gang] = queue
            elif not isinstance(pod, Placeholder) and self._may_go(pod, highest, spared):
                units.append(self._unit((pod,), queue, guards))
        for gang, queue in gangs.items():
            if gang is not ask.owner and not any(pod in gang.members for pod in ask.pods[:1]):
                units += self._gang_units(gang, queue, *sources[queue], spared)
        return sorted(units, key=lambda unit: (unit.cost, -unit.pods[0].arrival))

    def _sources(self, entitled_at: Queue | None) -> Iterator[tuple[Queue, tuple[Queue, ...], int]]:
        own, priority = self._ask.queue, self._ask.demand.priority
        if own.policy.preemption == "ReclaimAndPriority":
            yield own, (), priority - 1
        if entitled_at is None:
            return
        fence = next((level for level in own.path if level.policy.fence), self._world.queues.root)
        for queue in fence.subtree():
            if queue.charged and entitled_at not in queue.path:
                guards = tuple(v for v in queue.path if v not in own.path and v.policy.guaranteed)
                if all(map(self._borrows, guards)):
                    yield queue, guards, priority

    def _borrows(self, level: Queue) -> bool:
        """A quick test for a whole queue; a Selection judges each victim."""
        covering = level.policy.covering(level.used)
        if any(self._departures.staying(level, name) > n for name, n in covering.items()):
            return True
        shapes = {pod.shape for queue in level.subtree() for pod in queue.charged}
        return not all(level.policy.covering(shape.requests) for shape in shapes)

    def _may_go(self, pod: Pod, highest: int, spared: Mapping[Pod, float]) -> bool:
        return (
            pod.stage is Stage.LIFTED
            and pod.shape.priority <= highest
            and not (pod.application and pod.application == self._ask.application)
            and not (pod.charge and pod.charge.node in self._departures.dead_nodes)
            and not (pod.leaving or pod.floor or pod.shape.traits.quota_only or pod in spared)
        )

    def _gang_units(
        self,
        gang: Gang,
        queue: Queue,
        guards: tuple[Queue, ...],
        highest: int,
        spared: Mapping[Pod, float],
    ) -> Iterator[Unit]:
        roster = gang.roster()
        for role, members in roster.admitted.items():
            spare = len(members) - roster.minimum.get(role, 0)
            for pod in members if spare > 0 else ():
                if pod in queue.charged and self._may_go(pod, highest, spared):
                    yield self._unit((pod,), queue, guards, gang, spare)
        whole = [*(pod for pod in roster.live if pod.charge), *gang.places]
        if whole and all(p in queue.charged and self._may_go(p, highest, spared) for p in whole):
            yield self._unit(whole, queue, guards, gang)

    def _unit(
        self,
        pods: Sequence[Pod],
        queue: Queue,
        guards: tuple[Queue, ...],
        gang: Gang | None = None,
        spare: int = 0,
    ) -> Unit:
        now, total = self._world.clock.now, self._world.nodes.total
        requests: Resources = pods[0].requests
        if len(pods) > 1:
            requests = sum((Counter(pod.requests) for pod in pods), Counter[str]())
        protected = first = False
        work, priority = 0.0, pods[0].shape.priority
        for pod in pods:
            application = pod.charge.application if pod.charge else None
            protected |= not pod.preemptible
            first |= application is not None and application.first is pod
            priority = max(priority, pod.shape.priority)
            size = max(n / (total.get(name) or n) for name, n in pod.requests.items())
            work += size * (max(now - pod.admitted_at, 0) + 1)
        dips = any(
            self._departures.staying(level, name) - requests[name] < guaranteed
            for level in guards
            for name, guaranteed in level.policy.guaranteed.items()
            if name in requests and self._departures.staying(level, name) >= guaranteed
        )
        cost = Cost(protected, dips, priority, not spare, first, work)
        return Unit(cost, tuple(pods), queue, guards, requests, gang, spare)
