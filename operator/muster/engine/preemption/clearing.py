"""Acts on a choice of victims: marks them as leaving, and keeps their room for the asker."""

import math

from msgspec import Struct

from muster.api.quantity import format_amount
from muster.engine.model.ask import Ask
from muster.engine.model.pod import Placeholder
from muster.engine.model.queues import Queue
from muster.engine.model.room import Plan
from muster.engine.preemption.departures import Departures
from muster.engine.preemption.selection import Selection
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gathering, Gatherings

_MOST_AWAITED = 64  # of others' victims, for a quota. If that is too few, it is planned again


class Clearing(Struct):
    ledger: Ledger
    backlog: Backlog
    gatherings: Gatherings

    def keep_room(
        self, gathering: Gathering, selection: Selection, plan: Plan, going: Departures
    ) -> None:
        ask, gatherings, nodes = gathering.ask, self.gatherings, set(plan)
        keys = ask.queue.quotas_of(ask.demand.total)
        awaited = {pod for index in nodes for pod in going.on_node[index]}
        awaited |= going.pods & self.ledger.neighbours.repellers_of(ask.seats)
        most = _MOST_AWAITED + len(ask.seats)
        awaited.update(pod for key in keys for pod in going.below[key.scope][-most:])
        gathering.until, gathering.freed_quota = -math.inf, {}
        gatherings.await_victims(gathering, awaited.union(selection.pods))
        gatherings.keep_quota(gathering, set(keys))
        gatherings.keep_nodes(gathering, frozenset(ask.demand.total), plan)
        gatherings.watch(gathering, {*(key.scope for key in keys), self.backlog.root.queue})
        for pod in selection.pods:
            pod.evicted = not isinstance(pod, Placeholder)  # those go when their gang is reset
            self.ledger.note_leaving(pod)
        for unit, _ in selection.choices:
            for pod in unit.pods:
                pod.hurried = unit.grace is not None


def grounds_for(ask: Ask, selection: Selection, level: Queue | None) -> str:
    if level is None or all(unit.queue is ask.queue for unit, _ in selection.choices):
        return "it has a higher priority in the same queue"
    guaranteed = level.policy.guaranteed.items()
    amounts = ", ".join(f"{format_amount(name, amount)} {name}" for name, amount in guaranteed)
    return f"it fits within the guarantee of queue {level.name} ({amounts})"
