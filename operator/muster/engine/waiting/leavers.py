"""The charged pods that may have gone by the time of some booking, kept as a table."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from muster.engine.model.clock import Clock
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.model.rights import guarantor
from muster.engine.model.table import Table
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.slots import Slots

# Overruns, budgets and what a guarantee covers change with no event of the pod's own.
_REREAD_EVERY = 60.0


class Leaver(NamedTuple):
    end: float
    lent_at: float  # when it was admitted; long ago if it cannot be evicted
    priority: float  # infinite while a guarantee covers it
    grace: float
    queue: int


Entry = tuple[Leaver, tuple[tuple[int, int], ...]]  # with its amount of each slot


class Leavers(Struct, eq=False):
    clock: Clock
    tree: QueueTree
    ledger: Ledger
    budgets: DisruptionBudgets
    slots: Slots
    table: Table = field(default_factory=lambda: Table(("slot", "amount", *Leaver._fields)))
    entries: dict[Pod, Entry] = {}
    queues: dict[int, Queue] = {}  # by number
    expiries: dict[str, float] = {}  # of the Reservations that hold room, by key
    _lent_from: float = math.inf
    _read: tuple[float, int] = (-math.inf, -1)  # when, and of which version of the tree

    def cover(self, made: float) -> None:
        """Follow the pods that matter to a booking of this age, until none has asked for long."""
        if made < self._lent_from:
            # Each older one would otherwise cost another reading.
            age = 0 if self._lent_from == math.inf else self.clock.now - made
            self._lent_from, self._read = made - age, (-math.inf, -1)
        self.clock.alarm(self, self.clock.now + 3 * _REREAD_EVERY, Leavers._stop)

    def changes(self) -> Iterator[tuple[Entry, int]]:
        """Bring the table up to date. Yield what is added with 1, and what is taken with -1."""
        ledger, now = self.ledger, self.clock.now
        changed, ledger.changed = ledger.changed or {}, {}
        if now >= self._read[0] + _REREAD_EVERY or self.tree.version != self._read[1]:
            self._read = (now, self.tree.version)
            changed = dict.fromkeys((*self.entries, *ledger.charged_below(self.tree.root)))
        for pod in changed:
            old, new = self.entries.get(pod), self._entry(pod)
            if old == new:
                continue
            if old:
                del self.entries[pod]
                self.table.drop(pod)
                yield old, -1
            if new:
                self.entries[pod] = new
                self.table.put(pod, [(*slot, *new[0]) for slot in new[1]])
                yield new, 1

    def _entry(self, pod: Pod) -> Entry | None:
        if (queue := pod.queue) is None:
            return None
        end, lent_at = self.ledger.timeline.ends.get(pod, math.inf), -math.inf
        end = end if end > self.clock.now - _REREAD_EVERY else math.inf
        if isinstance(pod, Placeholder) and pod.group.kind == "Reservation":
            end = -math.inf if pod.released else self.expiries.get(pod.group.key, math.inf)
        elif pod.admitted_at >= self._lent_from and not pod.place_size:
            lent_at = pod.admitted_at if self.budgets.time_to_evict(pod) < math.inf else lent_at
        if end == math.inf and lent_at == -math.inf:
            return None
        self.queues[queue.number], node, needs = queue, pod.node, pod.requests
        covered = guarantor(queue, dict.fromkeys(needs, 0)) is queue
        leaver = Leaver(
            end, lent_at, math.inf if covered else pod.shape.priority, pod.grace, queue.number
        )
        on_node = [(self.slots.of_node(node.index, name), needs[name]) for name in needs if node]
        return leaver, (*on_node, *self.slots.on_path(queue, needs))

    def _stop(self) -> None:
        self.ledger.changed, self._lent_from = None, math.inf
        for pod in self.entries:
            self.table.drop(pod)
        self.entries, self.queues = {}, {}
