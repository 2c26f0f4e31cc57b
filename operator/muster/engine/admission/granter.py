"""The one path by which a pod or a place comes to be charged to a queue."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from muster.api.quantity import Resources
from muster.engine.admission.judge import Fits
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import Ask, Demand
from muster.engine.model.clock import Clock
from muster.engine.model.counts import total_of
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.order import Order


class Granter(Struct):
    clock: Clock
    ledger: Ledger
    asks: Asks
    order: Order
    available: Available
    launcher: Launcher
    last_served: Resources = {}
    seats_served: int = 0

    def serve(self, ask: Ask, fits: Fits) -> None:
        """It is the ask's turn, and all of it fits."""
        self.last_served = ask.demand.total
        self.serve_part(ask, fits)

    def serve_part(self, ask: Ask, fits: Fits) -> None:
        """Grant as many of its seats as there are nodes for."""
        seats, rest = ask.seats, ask.seats[len(fits.nodes) :]
        if not rest:
            self.asks.withdraw(ask.subject)
        self.seats_served += len(fits.nodes)
        self.order.served(ask.queue)
        if ask.owner:
            ask.owner.granted(ask.subject, ask.queue, list(zip(seats, fits.nodes, strict=False)))
        elif isinstance(pod := ask.subject, Pod) and self.grant(pod, ask.queue, fits.nodes[0]):
            contested = self.available.keeps_nodes and self.available.is_contested(
                self.ledger.nodes.accepting(pod.shape.rules)
            )
            self.launcher.start_alone(pod, fits.options, contested)
        if rest:
            ask.seats, ask.demand = rest, Demand.of(rest)
            ask.profile = self.asks.profile_of(ask)

    def grant(
        self, pod: Pod, queue: Queue, node: Node | None, instead_of: Sequence[Placeholder] = ()
    ) -> bool:
        """Charge it, unless that would take its queue past a limit."""
        if not self.affords(pod, queue, instead_of):
            return False
        self.asks.withdraw(pod)
        if not isinstance(pod, Placeholder):
            pod.stage = Stage.GRANTED
        pod.admitted_queue, pod.admitted_at = queue.name, self.clock.now
        self.ledger.charge(pod, queue, node)
        return True

    def affords(self, pod: Pod, queue: Queue, instead_of: Sequence[Placeholder] = ()) -> bool:
        needs = pod.requests
        if instead_of:
            needs = Counter(needs) - total_of(place.requests for place in instead_of)
        return not [k for k in queue.quotas if k.resource in needs and needs[k.resource] > k.free]
