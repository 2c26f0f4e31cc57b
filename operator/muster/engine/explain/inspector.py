"""Looks into one wait: each cause, who uses the quota, and what would give it nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from muster.api.names import Why
from muster.api.quantity import Resources
from muster.api.resource_names import stated
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer, noun_of, seats_of
from muster.engine.explain.words import in_words
from muster.engine.model import causes
from muster.engine.model.ask import ALL_THAT_IS_FREE, LAST, Ask, Rank
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Subject
from muster.engine.model.inspection import Inspection, Obstacle, Shortage
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.placement.feasibility import EmptyCluster
from muster.engine.placement.loosening import find_remedies
from muster.engine.placement.request import Request
from muster.engine.placement.survey import samples, survey
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.variants import Variants


class Inspector(Struct):
    empty_cluster: EmptyCluster
    asks: Asks
    available: Available
    explainer: Explainer
    estimates: Estimates
    variants: Variants

    def inspect(self, subject: Subject, why: Why | None) -> Inspection:
        """`why` is what the person is told: the subject's own, or that of one of its members."""
        ask = self.asks.of.get(subject)
        queue = ask.queue if ask else subject.named_queue
        if not (why and queue):
            return Inspection(why, queue.name if queue else "", [Obstacle(why)] if why else [])
        found = self.explainer.all_causes(subject)
        obstacles = [Obstacle(in_words(cause, noun_of(subject), queue), cause) for cause in found]
        if ask and not subject.why:
            obstacles[0] = Obstacle(self.explainer.first_in_words(found[0], ask), found[0])
        if not found or found[0].reason is not why.reason:
            own = subject.why if subject.why and subject.why.reason is why.reason else why
            obstacles.insert(0, Obstacle(own))
        inspection = Inspection(why, queue.name, obstacles, list(self._shortages(found)))
        if any(isinstance(cause, causes.ExceedsCluster) for cause in found):
            seats = seats_of(subject)[0] if subject.why or not ask else ask.members
            ways = self.variants.flavoring.ways(seats, queue)
            requests = [self.empty_cluster.request(*way) for way in ways]
            return inspection._replace(
                fits=self._fits(requests), on_empty_cluster=True, remedies=self._remedies(requests)
            )
        if ask:
            variants = self.variants.possible(ask)
            inspection = inspection._replace(fits=self._fits(self._requests(variants, None)))
            if any(isinstance(cause, causes.ShortOfNodes) for cause in found):
                # Room that is kept for earlier work would be of no use to it.
                gathering = self.asks.gatherings.by_ask.get(ask)
                requests = self._requests(variants, gathering.rank if gathering else LAST)
                inspection = inspection._replace(remedies=self._remedies(requests))
        if not ask or why.reason.is_final:
            return inspection
        ahead: list[tuple[Ref, Resources]] = []
        for other in self.estimates.in_order(queue, True):
            if other is ask:
                return inspection._replace(ahead=ahead, standing=self.estimates.of(ask))
            ahead.append((other.subject.ref, stated(other.demand.total)))
        return inspection  # its user is at a limit, so it has no place in line

    def _shortages(self, found: Sequence[causes.Cause]) -> Iterator[Shortage]:
        for cause in found:
            if isinstance(cause, causes.ExceedsQuota):
                yield Shortage(cause.key, cause.needed, Counter())
            elif isinstance(cause, causes.ShortOfQuota):
                for key in cause.keys:
                    used = Counter[Ref]()
                    for pod in self.available.ledger.charged_below(key.scope):
                        requests = pod.charge.requests if pod.charge else {}
                        used[work_of(pod)] += requests.get(key.resource, 0)
                    yield Shortage(key, cause.needs[key.resource], +used)

    def _requests(self, variants: Sequence[Ask], rank: Rank | None) -> list[Request]:
        accesses = (one.profile.access(rank) if rank else ALL_THAT_IS_FREE for one in variants)
        pairs = zip(variants, accesses, strict=True)
        return [self.available.requests(one.seats, one.demand, access)[-1] for one, access in pairs]

    def _fits(self, requests: Sequence[Request]) -> list[causes.ShapeFit]:
        placer = self.available.placer
        fits = (
            survey(placer, request, seat, count)
            for request in requests
            for seat, count in samples(placer, request)
            if not seat.shape.traits.quota_only
        )
        return list(dict.fromkeys(fits))

    def _remedies(self, requests: Sequence[Request]) -> causes.Remedies:
        """Whatever would do in any of its flavors."""
        found = [find_remedies(self.available.placer, request) for request in requests]
        return causes.Remedies(
            list(dict.fromkeys(constraint for one in found for constraint in one.loosen)),
            next((one.tolerate for one in found if one.tolerate), ()),
            any(one.reopen_nodes for one in found),
            any(one.request_less for one in found),
            any(one.wait for one in found),
        )


def work_of(pod: Pod) -> Ref:
    """What a person would call the work that it is part of."""
    if isinstance(pod, Placeholder):
        return Ref(pod.group.kind, pod.namespace, pod.group.name, "")
    owner = (pod.owner.kind, pod.owner.name) if pod.owner else ("Pod", pod.name)
    kind, name = (Gang.kind, pod.gang) if pod.gang else owner
    return Ref(kind, pod.namespace, name, "")
