"""The one path by which a pod or a place comes to be charged to a queue."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from muster.api.quantity import Resources
from muster.engine.admission.judge import Fits
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import Ask, Demand, Seated
from muster.engine.model.clock import Clock
from muster.engine.model.counts import total_of
from muster.engine.model.node import Node
from muster.engine.model.pod import NO_DELAY, Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.placement.placer import keep_nominations
from muster.engine.state.groups import Groups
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
    groups: Groups
    last_served: Resources = {}
    seats_served: int = 0

    def serve(self, ask: Ask, fits: Fits) -> None:
        """It is the ask's turn, and all of it fits."""
        if fits.variant:
            self.asks.settle_on(ask, fits.variant)
        self.last_served = ask.demand.total
        self.serve_part(ask, fits)

    def serve_part(self, ask: Ask, fits: Fits) -> None:
        """Grant as many of its seats as there are nodes for."""
        rest = ask.seats[len(fits.nodes) :]
        if not rest:
            self.asks.withdraw(ask.subject)
            ask.subject.delay = NO_DELAY
        self.seats_served += len(fits.nodes)
        self.order.served(ask.queue)
        if ask.owner:
            ask.owner.granted(ask.subject, ask.queue, self._seated(ask, fits.nodes))
        elif isinstance(ask.subject, Pod):
            self._serve_alone(ask.subject, ask, fits)
        if rest:
            if node := fits.nodes[0]:
                shape = rest[0].shape.at(node.site_for(rest[0].shape))
                rest = [seat.shaped(shape) for seat in rest] if shape is not rest[0].shape else rest
            ask.seats = ask.members = rest
            ask.demand = ask.stated = Demand.of(rest)
            ask.profile = self.asks.profile_of(ask)

    def _seated(self, ask: Ask, nodes: Sequence[Node | None]) -> Seated:
        if nodes[0] and len(nodes) == len(ask.seats):
            slots, plan = self.ledger.nodes.slots, [node.index for node in nodes if node]
            nodes = [slots[i] for i in keep_nominations(ask.seats, plan, slots, ask.members)]
        if not ask.is_variant:
            return list(zip(ask.seats, nodes, strict=False))
        seated = []
        for member, seat, node in zip(ask.members, ask.seats, nodes, strict=False):
            if isinstance(member, Pod):
                member.reshape(seat.shape)
            seated.append((member if isinstance(member, Pod) else seat, node))
        return seated

    def _serve_alone(self, pod: Pod, ask: Ask, fits: Fits) -> None:
        if fits.may_scale > 1 and not (pod.gang or pod.reservation):
            self.groups.give_own_gang(pod)
            return
        if fits.nodes[0] is None and ask.is_variant:
            pod.reshape(pod.shape.at(ask.seats[0].shape.rules.site))
        if self.grant(pod, ask.queue, fits.nodes[0]):
            contested = self.available.keeps_nodes and self.available.is_contested(
                self.ledger.nodes.accepting(pod.shape.rules)
            )
            self.launcher.start_alone(pod, fits.options, contested)

    def grant(
        self, pod: Pod, queue: Queue, node: Node | None, instead_of: Sequence[Placeholder] = ()
    ) -> bool:
        """Charge it, unless that would take its queue past a limit."""
        shape = pod.shape
        if node and (node.flavor or shape.topological):
            pod.reshape(shape.at(node.site_for(shape)))
        if not self.affords(pod.requests, queue, instead_of):
            pod.reshape(shape)
            return False
        self.asks.withdraw(pod)
        if not isinstance(pod, Placeholder):
            pod.stage = Stage.GRANTED
        pod.admitted_queue, pod.admitted_at = queue.name, self.clock.now
        pod.payer = self.groups.user_of(pod)
        self.ledger.charge(pod, queue, node)
        return True

    def affords(
        self, needs: Resources, queue: Queue, instead_of: Sequence[Placeholder] = ()
    ) -> bool:
        if instead_of:
            needs = Counter(needs) - total_of(place.requests for place in instead_of)
        return not [k for k in queue.quotas if k.resource in needs and needs[k.resource] > k.free]
