"""Reads an Overview off the ledger and the lines.

It is for an engine whose decisions are dropped, so a pod that it has admitted still waits.
"""

import math
from collections.abc import Callable, Iterator

from msgspec import Struct

from muster.api.names import Why
from muster.api.resource_names import stated
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer
from muster.engine.explain.inspector import work_of
from muster.engine.model.ask import Ask
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Subject
from muster.engine.model.overview import Holding, NodeRoom, Overview, Wait
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.room import Tally
from muster.engine.placement.flavoring import Flavoring
from muster.engine.placement.unusable import unusable_room
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.pods import Pods
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.waiting.asks import Asks

_MOST_SHAPES = 2000  # each costs a pass over the nodes


class Overseer(Struct):
    pods: Pods
    groups: Groups
    choices: QueueChoices
    ledger: Ledger
    asks: Asks
    explainer: Explainer
    estimates: Estimates
    flavoring: Flavoring

    def overview(self, why: Callable[[str], Why | None]) -> Overview:
        positions = {
            ask: position
            for queue in list(self.choices.tree.by_name.values())
            for position, ask in enumerate(self.estimates.in_order(queue, True), 1)
        }
        waits, samples = [], {}
        for wait, seat, queue, ask in self._waits(why):
            if ask in positions:
                wait.position, wait.start = positions[ask], self.estimates.of(ask).estimated_start
            waits.append(wait)
            if queue and not seat.shape.traits.quota_only:
                samples[seat.shape, queue.flavors] = seat, queue
        judged = len(samples) <= _MOST_SHAPES
        ways = (self.flavoring.ways([seat], queue) for seat, queue in samples.values() if judged)
        seats = [seats[0] for each in ways for seats, _ in each]
        return Overview(list(self._holdings()), waits, self._nodes(seats), judged)

    def _holdings(self) -> Iterator[Holding]:
        for pod in self.pods.by_key.values():
            is_place = isinstance(pod, Placeholder)
            if not pod.uid or pod.gated or pod.finished:
                continue
            if charge := pod.charge:
                queue, user = charge.queue.name if charge.queue else "", charge.user
            elif _is_still_held(pod):
                queue, user = pod.admitted_queue, pod.user
            else:
                continue
            since = pod.admitted_at or pod.started_at or pod.created
            until = self.ledger.timeline.ends.get(pod, since + pod.duration)
            node = pod.node.name if pod.node else pod.node_name
            yield Holding(work_of(pod), queue, user, node, pod.held, is_place, since, until)

    def _waits(
        self, why_of: Callable[[str], Why | None]
    ) -> Iterator[tuple[Wait, Seat, Queue | None, Ask | None]]:
        for pod in self.pods.by_key.values():
            if not pod.gated or pod.finished or isinstance(pod, Placeholder):
                continue
            if not self.choices.namespace_of(pod).managed:
                continue
            subjects: list[Subject] = [*self.groups.of(pod), pod]
            ask = next(filter(None, map(self.asks.of.get, reversed(subjects))), None)
            queue = next(filter(None, (one.named_queue for one in subjects)), pod.queue)
            name, user = queue.name if queue else "", self.groups.user_of(pod)
            duration = min(pod.declared, queue.max_duration if queue else math.inf)
            why = why_of(pod.key) if pod.stage is Stage.WAITING else None
            rest = (pod.requests, why, pod.created, duration)
            yield Wait(work_of(pod), pod.name, 1, name, user, *rest), pod, queue, ask
        for group in self.groups.reservations.values():
            why, seat, queue = self.explainer.why(group), group.seat, group.named_queue
            lacking = group.spec.replicas - len(group.places) - len(group.claimants)
            if why and seat and queue and lacking > 0 and not (group.booked or group.expired):
                work = Ref(group.kind, group.ref.namespace, group.ref.name, "")
                about = (queue.name, group.user, seat.shape.requests, why, group.created, group.ttl)
                yield Wait(work, "", lacking, *about), seat, queue, self.asks.of.get(group)

    def _nodes(self, seats: list[Seat]) -> list[NodeRoom]:
        nodes = self.ledger.nodes
        room = self._room()
        shown = [*nodes.device_names, "cpu", "memory"]
        placer = self.flavoring.placer
        unusable = {name: unusable_room(placer, seats, room, name) for name in shown}
        return [
            NodeRoom(
                node.name,
                node.flavor.name if node.flavor else "",
                node.labels,
                [f"{t.key}{t.value and '='}{t.value}:{t.effect}" for t in node.taints],
                node.closed,
                {name: node.offered[name] for name in shown if node.offered.get(name)},
                {n: max(room.at(n, node.index), 0) for n in (*stated(node.offered), *shown)},
                {
                    name: found[node.index]
                    for name, found in unusable.items()
                    if node.index in found
                },
            )
            for node in nodes.by_name.values()
            if node.present
        ]

    def _room(self) -> Tally:
        """What is free in the cluster, where nothing that was decided here has happened."""
        nodes = self.ledger.nodes
        room = Tally(len(nodes.slots))
        for name, amounts in nodes.free.items():
            room[name] = amounts.copy()
        for pod in self.pods.by_key.values():
            if pod.node and (pod.gated or not pod.uid):
                room.add(pod.node.index, pod.held)
            elif _is_still_held(pod) and (node := nodes.by_name.get(pod.node_name)):
                room.add(node.index, pod.held, -1)
        return room


def _is_still_held(pod: Pod) -> bool:
    """A place whose member has taken over its charge, and has yet to be lifted."""
    return isinstance(pod, Placeholder) and pod.spent and not (pod.finished or pod.deadline)
