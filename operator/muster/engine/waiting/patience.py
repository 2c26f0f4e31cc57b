"""Notices when room gathers behind pods that may never end, so that it is not kept idle for them.

Each time, the queue's next gathering waits twice as long, so work behind long jobs still starts.
"""

import math
from collections.abc import Collection

from msgspec import Struct

from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue
from muster.engine.model.room import Tally
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.gatherings import Gathering

_FIRST_WATCH = 3 * 3600.0
_IN_SIGHT = 7 * 24 * 3600.0


class _Record(Struct):
    watch: float
    outlasting: set[Pod]


class Patience(Struct):
    clock: Clock
    ledger: Ledger
    spent: dict[Queue, _Record] = {}

    def outlasting(self, queue: Queue) -> Collection[Pod]:
        """The pods whose end this queue's work no longer waits for."""
        if (record := self.spent.get(queue)) is None:
            return ()
        record.outlasting = {pod for pod in record.outlasting if pod.charge and not pod.leaving}
        return record.outlasting

    def watch(self, gathering: Gathering) -> None:
        """Call before each try. Give up on the pods in its way if none of them ends in a watch."""
        queue, now = gathering.ask.queue, self.clock.now
        if not queue.policy.overtake_for:  # strict order was asked for
            return
        record = self.spent.get(queue)
        watch = record.watch if record else _FIRST_WATCH
        if gathering.watched_until == math.inf:
            gathering.watched_until = now + watch
        elif now >= gathering.watched_until:
            before = gathering.in_way
            gathering.in_way = self._in_way(gathering)
            if before is not None and all(pod.charge for pod in before) and self._waits(gathering):
                watch *= 2
                outlasting = {*self.outlasting(queue), *(before & gathering.in_way)}
                self.spent[queue], gathering.in_way = _Record(watch, outlasting), None
            gathering.watched_until = now + watch

    def served(self, queue: Queue) -> None:
        """Work for which room gathered has started."""
        if not self.outlasting(queue):
            self.spent.pop(queue, None)

    def _waits(self, gathering: Gathering) -> bool:
        """With no plan, a trickle is behind pods that waiting does not remove."""
        return bool(gathering.in_way or (gathering.ask.partial and not gathering.plan))

    def _in_way(self, gathering: Gathering) -> set[Pod]:
        ledger, needs = self.ledger, gathering.ask.demand.total
        pods = self._in_way_on_nodes(gathering)
        for key in gathering.quota:
            if needs[key.resource] > key.free:
                pods.update(p for p in ledger.charged_below(key.scope) if p.held.get(key.resource))
        ends, now = ledger.timeline.ends, self.clock.now
        return {
            pod
            for pod in pods
            if pod.queue
            and not (pod.leaving or ledger.is_fixed(pod))
            and not now < ends.get(pod, math.inf) <= now + _IN_SIGHT
        }

    def _in_way_on_nodes(self, gathering: Gathering) -> set[Pod]:
        """The end of a pod that holds nothing of what is short is no progress."""
        nodes, plan = self.ledger.nodes, gathering.plan
        needed = Tally(len(nodes.slots)).add_plan((s.shape for s in gathering.ask.seats), plan)
        planned = [(index, pod) for index in set(plan) for pod in nodes.pods_on(index)]
        holders = {
            pod
            for index, pod in planned
            if any(pod.held.get(r) and n[index] > nodes.free[r][index] for r, n in needed.items())
        }
        return holders or {pod for _, pod in planned}  # a port or a rule between pods is the cause
