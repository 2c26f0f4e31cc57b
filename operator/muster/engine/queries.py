"""What others may ask about pods and groups. Objects are named by kind and key."""

import math
from collections.abc import Hashable, Iterator

from msgspec import Struct

from muster.api import kinds, names, objects
from muster.api.names import Reason, Why
from muster.api.quantity import Resources
from muster.api.standing import NOT_IN_LINE, Standing
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer
from muster.engine.explain.inspector import Inspector
from muster.engine.explain.overseer import Overseer
from muster.engine.groups.gang_life import GangLife
from muster.engine.model.ask import Demand
from muster.engine.model.group import Gang, Subject
from muster.engine.model.inspection import Inspection
from muster.engine.model.overview import Overview
from muster.engine.model.pod import Stage
from muster.engine.model.queues import QueueMarks
from muster.engine.state.groups import Groups
from muster.engine.state.pods import Pods
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available


class Queries(Struct):
    pods: Pods
    groups: Groups
    choices: QueueChoices
    asks: Asks
    available: Available
    explainer: Explainer
    inspector: Inspector
    estimates: Estimates
    gangs: GangLife
    overseer: Overseer

    def why(self, key: str) -> Why | None:
        """Why a pod is still gated; None if it is not."""
        pod = self.pods.by_key[key]
        if pod.stage not in (Stage.WAITING, Stage.GRANTED) or not pod.gated:
            return None
        if why := self.explainer.why(pod):
            return why
        gang, reservation = self.groups.gang_of(pod), self.groups.reservation_of(pod)
        if gang and (pod.stage is Stage.WAITING or gang.failed):
            return self.gangs.why_waiting(gang, pod)
        if reservation and pod.stage is Stage.WAITING:
            return self.gangs.offers.why_waiting(reservation, pod)
        return Why(Reason.WAITING_FOR_NODES, "admitted; its room on the nodes is being secured")

    def standing(self, key: str) -> Standing:
        """Of a pod that waits by itself, near the front of its queue."""
        ask = self.asks.of.get(self.pods.by_key[key])
        return self.estimates.of(ask) if ask else NOT_IN_LINE

    def inspect(self, kind: kinds.Kind, key: str) -> Inspection | None:
        """None if it is unknown, or a pod without our gate."""
        if kind is not kinds.POD:
            group = self.groups.named(kind.name, key)
            return self.inspector.inspect(group, self.explainer.why(group)) if group else None
        if not (pod := self.pods.by_key.get(key)) or not pod.gated:
            return None
        group = next(iter(self.groups.of(pod)), None)
        waits = pod.stage is Stage.WAITING and self.choices.namespace_of(pod).managed
        subject = pod if pod.why or pod in self.asks.of or not group else group
        found = self.inspector.inspect(subject, self.why(key) if waits else None)
        return (
            found._replace(queue=group.named_queue.name) if group and group.named_queue else found
        )

    def overview(self) -> Overview:
        return self.overseer.overview(self.why)

    def queue_of(self, metadata: objects.Metadata) -> str:
        """The queue that is charged for a pod, or in which it waits or would wait."""
        pod = self.pods.by_key.get(metadata.key)
        subjects: list[Subject] = [*self.groups.of(pod), pod] if pod else []
        if queue := (pod and pod.queue) or (subjects[0].named_queue if subjects else None):
            return queue.name
        named = subjects[0].spec.queue if subjects and isinstance(subjects[0], Gang) else ""
        preferred = metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION, "")
        marks = QueueMarks(named, metadata.labels.get(names.QUEUE_LABEL, ""), preferred)
        return self.choices.tree.choose(marks, self.choices.namespaces[metadata.namespace])

    def likeness(self, key: str) -> Hashable:
        """Equal for pods that fit the same nodes."""
        return self.pods.by_key[key].shape

    def node_for(self, key: str) -> str:
        """Where kube-scheduler could bind a pod now; empty if nowhere."""
        pod = self.pods.by_key[key]
        plan = [pod.node.index] if pod.node else self.available.place([pod], Demand.of([pod])).plan
        return self.available.ledger.nodes.slots[plan[0]].name if plan else ""

    @property
    def capacity(self) -> Resources:
        return self.available.ledger.nodes.total

    def past_use(self, name: str) -> dict[str, float]:
        """A queue's decayed average use, in the engine's units; empty if that does not count."""
        queue, pasts = self.choices.tree.named(name), self.available.ledger.pasts
        return dict(pasts.average(queue, True, queue.half_life)) if queue.half_life else {}

    def spent(self, name: str) -> dict[str, float]:
        """The part of a queue's budget of each resource."""
        return self.available.ledger.spending.parts(self.choices.tree.named(name))

    def dates(self) -> Iterator[float]:
        """When Reservations start and expire."""
        for reservation in self.groups.reservations.values():
            yield from filter(math.isfinite, (reservation.start, reservation.expires_at))
