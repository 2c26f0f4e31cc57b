"""What others may ask about pods and groups. Objects are named by kind and key."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from muster.api import kinds, names, objects
from muster.api.names import Reason, Why
from muster.api.quantity import Resources
from muster.api.standing import NOT_IN_LINE, Standing
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer
from muster.engine.groups.gang_life import GangLife
from muster.engine.model.ask import ALL_THAT_IS_FREE, Demand
from muster.engine.model.causes import ShapeFit
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Group, Reservation, Subject
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage
from muster.engine.model.queues import Queue, QueueMarks, QuotaKey
from muster.engine.placement.feasibility import EmptyCluster
from muster.engine.placement.survey import samples, survey
from muster.engine.state.groups import Groups
from muster.engine.state.pods import Pods
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available


class Shortage(NamedTuple):
    key: QuotaKey
    needed: int
    used_by: Counter[Ref]  # groups, controllers and bare pods


class Inspection(NamedTuple):
    """All that is known about one wait."""

    why: Why | None  # None if nothing stands in its way
    queue: str = ""
    shortages: Sequence[Shortage] = ()
    fits: Sequence[ShapeFit] = ()  # on the empty cluster, if it exceeds that
    ahead: Sequence[tuple[Ref, Resources]] | None = None  # None if it is not in line
    standing: Standing = NOT_IN_LINE


class Queries(Struct):
    pods: Pods
    groups: Groups
    choices: QueueChoices
    empty_cluster: EmptyCluster
    asks: Asks
    available: Available
    explainer: Explainer
    estimates: Estimates
    gangs: GangLife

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
        group = self.groups.named(kind.name, key)
        if kind is kinds.POD:
            if not (pod := self.pods.by_key.get(key)) or not pod.gated:
                return None
            group = next(iter(self.groups.of(pod)), None)
            waits = pod.stage is Stage.WAITING and self.choices.namespace_of(pod).managed
            why, subjects = self.why(key) if waits else None, [] if pod.why else [pod, group]
        elif group:
            why, subjects = self.explainer.why(group), [group]
        else:
            return None
        ask = next((self.asks.of[s] for s in subjects if s and s in self.asks.of), None)
        queue = (group and group.named_queue) or (ask and ask.queue)
        found = Inspection(why, queue.name if queue else "")
        if not (why and queue and (ask or (group and why.reason.is_final))):
            return found
        seats = ask.seats if ask else _seats_of(group)
        if seats and (ask or why.reason is Reason.EXCEEDS_QUOTA):
            found = found._replace(shortages=self._shortages(seats, queue, why.reason))
        if seats and (ask or why.reason is Reason.EXCEEDS_CLUSTER):
            found = found._replace(fits=self._fits(seats, why.reason))
        if not ask or why.reason.is_final:
            return found
        in_line = itertools.takewhile(lambda a: a is not ask, self.estimates.in_order(queue, True))
        ahead = [(other.subject.ref, other.demand.total) for other in in_line]
        return found._replace(ahead=ahead, standing=self.estimates.of(ask))

    def queue_of(self, metadata: objects.Metadata) -> str:
        """The queue that is charged for a pod, or in which it waits or would wait."""
        pod = self.pods.by_key.get(metadata.key)
        subjects: list[Subject] = [*self.groups.of(pod), pod] if pod else []
        if queue := (pod and pod.queue) or (subjects[0].named_queue if subjects else None):
            return queue.name
        named = subjects[0].spec.queue if subjects and isinstance(subjects[0], Gang) else ""
        marks = QueueMarks(named, metadata.labels.get(names.QUEUE_LABEL, ""))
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

    def dates(self) -> Iterator[float]:
        """When Reservations start and expire."""
        for reservation in self.groups.reservations.values():
            yield from filter(math.isfinite, (reservation.start, reservation.expires_at))

    def _shortages(self, seats: Sequence[Seat], queue: Queue, reason: Reason) -> list[Shortage]:
        needs, shortages = Demand.of(seats).total, []
        for key in self.available.lacking(queue, needs):
            used = Counter[Ref]()
            if reason is not Reason.EXCEEDS_QUOTA:
                for pod in self.available.ledger.charged_below(key.scope):
                    used[_user(pod)] += (
                        pod.charge.requests.get(key.resource, 0) if pod.charge else 0
                    )
            if reason is not Reason.EXCEEDS_QUOTA or needs[key.resource] > key.limit:
                shortages.append(Shortage(key, needs[key.resource], +used))
        return shortages

    def _fits(self, seats: Sequence[Seat], reason: Reason) -> list[ShapeFit]:
        demand, placer = Demand.of(seats), self.available.placer
        request = self.available.requests(seats, demand, ALL_THAT_IS_FREE)[-1]
        if reason is Reason.EXCEEDS_CLUSTER:
            request = self.empty_cluster.request(seats, demand)
        placed = (sample for sample in samples(request) if not sample[0].shape.traits.quota_only)
        return [survey(placer, request, *sample) for sample in placed]


def _seats_of(group: Group | None) -> Sequence[Seat]:
    """A group that can never fit does not ask, so its members or places stand for it."""
    if isinstance(group, Reservation):
        return [group.seat] * group.spec.replicas if group.seat else []
    return list(group.members) if group else []


def _user(pod: Pod) -> Ref:
    if isinstance(pod, Placeholder):
        return Ref(pod.group.kind, pod.namespace, pod.group.name, "")
    owner = (pod.owner.kind, pod.owner.name) if pod.owner else ("Pod", pod.name)
    kind, name = (Gang.kind, pod.gang) if pod.gang else owner
    return Ref(kind, pod.namespace, name, "")
