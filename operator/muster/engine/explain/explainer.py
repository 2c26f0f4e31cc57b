"""The causes of a wait, worked out when someone asks for them."""

import math
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from muster.api.names import Reason, Why
from muster.engine.admission.judge import Judge, all_refusals
from muster.engine.admission.limits import Entrant
from muster.engine.explain.debts import Debts
from muster.engine.explain.words import also_in_words, hindrance_in_words, in_words, owed_in_words
from muster.engine.model import causes
from muster.engine.model.ask import ALL_THAT_IS_FREE, LAST, Access, Ask, Demand, Profile, Rank
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang, Group, Reservation, Subject
from muster.engine.model.pod import Seat
from muster.engine.model.queues import Queue
from muster.engine.model.room import Room
from muster.engine.placement.projection import Projection
from muster.engine.placement.survey import find_misfit
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.variants import Variants

_FOR_ROOM = (Reason.WAITING_FOR_QUOTA, Reason.WAITING_FOR_NODES)
_NOT_YET_ASKING = (Reason.OTHER_GATES, Reason.WAITING_FOR_VOLUME, Reason.WAITING_FOR_MEMBERS)


class Explainer(Struct):
    clock: Clock
    asks: Asks
    gatherings: Gatherings
    available: Available
    judge: Judge
    debts: Debts
    variants: Variants
    hindrances: dict[tuple[Queue, Demand], causes.Hindrance] = {}  # preemption writes these
    _misfits: dict[Profile, causes.Misfit | None] = {}
    _known: dict[object, Why] = {}

    def forget(self) -> None:
        """Answers last until the next step."""
        self._known, self._misfits = {}, {}
        self.debts.forget()

    def why(self, subject: Subject) -> Why | None:
        """None if nothing keeps it from asking, and it asks for nothing."""
        if subject.why:
            if subject not in self._known:
                self._known[subject] = self._why_not_asking(subject, subject.why)
            return self._known[subject]
        if (ask := self.asks.of.get(subject)) is None:
            return None
        key = (self.asks.backlog.line_of.get(ask, ask), ask.noun)  # a line waits for one reason
        if key not in self._known:
            first, *others = self._of_ask(ask)
            reason, message = self.first_in_words(first, ask)
            self._known[key] = Why(reason, message + also_in_words(others, ask.noun, ask.queue))
        return self._known[key]

    def first_in_words(self, cause: causes.Cause, ask: Ask) -> Why:
        """With what preemption is doing about it."""
        reason, message = in_words(cause, ask.noun, ask.queue)
        gathering = self.gatherings.by_ask.get(ask)
        if gathering and gathering.victims:
            message += f". {len(gathering.victims)} pods are leaving to make room for it"
        elif hindrance := self.hindrances.get((ask.queue, ask.stated)):
            message += f". {hindrance_in_words(hindrance)}"
        if cause.reason in _FOR_ROOM and (owed := self.debts.owed_to(ask)):
            message += owed_in_words(owed)
        return Why(reason, message)

    def cause(self, ask: Ask) -> causes.Cause:
        """The first, which gives the reason. It costs less than all of them."""
        return next(self._of_ask(ask))

    def all_causes(self, subject: Subject) -> list[causes.Cause]:
        """Each would hold it back alone. They follow its own `why`, unless that is final."""
        why, queue, user = subject.why, subject.named_queue, self.asks.groups.user_of(subject)
        if why is None:
            ask = self.asks.of.get(subject)
            return list(self._of_ask(ask, in_full=True)) if ask else []
        if queue and why.reason.is_final:
            return list(self._lasting(queue, user, *seats_of(subject)))
        past_asking = isinstance(subject, Gang) and (subject.failed or subject.admitted_at)
        if queue and why.reason in _NOT_YET_ASKING and not past_asking:
            # Its nodes are not judged, since whoever holds it up may yet narrow or widen them.
            return list(self._lasting(queue, user, (), seats_of(subject)[0]))
        return []

    def _why_not_asking(self, subject: Subject, why: Why) -> Why:
        found, queue = self.all_causes(subject), subject.named_queue
        if not (found and queue):
            return why
        noun = noun_of(subject)
        if why.reason.is_final:
            first = in_words(found.pop(0), noun, queue)
            backs_off = isinstance(subject, Group) and subject.retry_at > self.clock.now
            why = why if backs_off else first  # its own message says until when
        return Why(why.reason, why.message + also_in_words(found, noun, queue))

    def _of_ask(self, ask: Ask, in_full: bool = False) -> Iterator[causes.Cause]:
        if self.judge.impossibility(ask.members, ask.queue, ask.user):
            return self._lasting(ask.queue, ask.user, ask.members, ())
        gathering = self.gatherings.by_ask.get(ask)
        variants = self.variants.possible(ask)
        return _distinct(c for one in variants for c in self._of_variant(one, gathering, in_full))

    def _of_variant(
        self, ask: Ask, gathering: Gathering | None, in_full: bool
    ) -> Iterator[causes.Cause]:
        refusals, needs = list(self.judge.refusals(ask)), ask.demand.total
        yield from refusals
        lacking = self.available.lacking(ask.queue, needs)
        for key in sorted(lacking, key=lambda key: (-len(key.scope.path), key.resource)):
            yield causes.ShortOfQuota(key.scope, [key], needs)
        if refusals or lacking:
            if self._lacks_nodes(ask):  # numbers would change with others' every move
                misfit = self._misfit(ask) if in_full else None
                yield causes.ShortOfNodes(None, misfit, False, ask.demand.flavors)
        elif misfit := self._misfit(ask):
            kept = bool(gathering and gathering.plan and gathering.ask.demand is ask.demand)
            yield causes.ShortOfNodes(None, misfit, kept, ask.demand.flavors)
        else:
            yield self._behind_others(ask, gathering.rank if gathering else LAST)

    def _lasting(
        self, queue: Queue, user: str, seats: Sequence[Seat], unplaced: Sequence[Seat]
    ) -> Iterator[causes.Cause]:
        """What would hold them back if nothing else ran. The `unplaced` count only for limits."""
        flavoring = self.variants.flavoring
        if not (ways := list(flavoring.ways(seats, queue))):
            return iter([flavoring.lack_of_flavor(Demand.of(seats), queue)])
        return _distinct(c for way in ways for c in self._lasting_in(*way, queue, user, unplaced))

    def _lasting_in(
        self,
        seats: Sequence[Seat],
        demand: Demand,
        queue: Queue,
        user: str,
        unplaced: Sequence[Seat],
    ) -> Iterator[causes.Cause]:
        needs = Demand.of([*seats, *unplaced]).total
        for key in queue.quotas:
            if needs.get(key.resource, 0) > key.limit:
                yield causes.ExceedsQuota(key.scope, key, needs[key.resource])
        refusals = all_refusals(queue, Entrant(needs, user=user))
        others = [cause for cause in refusals if not isinstance(cause, causes.ExceedsQuota)]
        yield from (cause for cause in others if cause.reason.is_final)
        empty_cluster = self.judge.empty_cluster
        if seats and not (queue.policy.scale_up or empty_cluster.fits(seats, demand)):
            yield causes.ExceedsCluster(None, empty_cluster.misfit(seats, demand), demand.flavors)
        yield from (cause for cause in others if not cause.reason.is_final)

    def _lacks_nodes(self, ask: Ask) -> bool:
        if ask.demand.quota_only or ask.profile.scale_up:
            return False  # it would have asked the autoscaler, but for an earlier ask
        return not self.available.place(ask.seats, ask.demand).plan

    def _misfit(self, ask: Ask) -> causes.Misfit | None:
        if ask.profile not in self._misfits:
            request = self.available.requests(ask.seats, ask.demand, ALL_THAT_IS_FREE)[-1]
            misfit = find_misfit(self.available.placer, request) if self._lacks_nodes(ask) else None
            if misfit and (domain := misfit.domain):
                next_free = self._next_free(ask, request.room, domain.key)
                misfit = misfit._replace(domain=domain._replace(next_free=next_free))
            self._misfits[ask.profile] = misfit
        return self._misfits[ask.profile]

    def _next_free(self, ask: Ask, room: Room, key: str) -> tuple[str, float] | None:
        ledger = self.available.ledger
        projection = Projection(self.available.placer, ledger, self.clock.now, room, {})
        placed = zip(ask.seats, projection.first_fit(ask) or (), strict=False)
        bound_by = (index for seat, index in placed if key in seat.shape.traits.wish.required)
        if (index := next(bound_by, None)) is None:
            return None
        return ledger.nodes.slots[index].labels[key], math.ceil(projection.time)

    def _behind_others(self, ask: Ask, rank: Rank) -> causes.Cause:
        available, gatherings = self.available, self.gatherings
        lacking = available.lacking(ask.queue, ask.demand.total, Access(rank))
        bookings = available.bookings
        due = bookings.calendar.first_due(ask.access(rank)) if bookings.honoured else math.inf
        if (
            due < math.inf
            and not lacking
            and available.place(ask.seats, ask.demand, Access(rank)).plan
        ):
            return causes.Booked(None, due)
        for key in lacking:
            if keeper := gatherings.quota_rival(key, rank):
                amount = keeper.ask.demand.total[key.resource]
                return causes.QuotaKept(key.scope, key, keeper.ask.noun, amount)
        for key in lacking:
            if key.resource in available.vacancies.by_level.get(key.scope, ()):
                return causes.KeptForReplacement(key.scope)
        earlier = (gathering.ask for gathering in gatherings.on_nodes if gathering.rank < rank)
        if rival := gatherings.node_rival(ask.profile, rank) or next(earlier, None):
            return causes.NodesKept(None, rival.queue, rival.demand.total["pods"])
        if available.vacancies.on_nodes:
            return causes.KeptForReplacement(None)
        return causes.Next(None)


def _distinct(found: Iterable[causes.Cause]) -> Iterator[causes.Cause]:
    """A limit over all flavors holds it back in each, and is told once."""
    told: list[object] = []
    for cause in found:
        if (same := cause.keys if isinstance(cause, causes.ShortOfQuota) else cause) not in told:
            told.append(same)
            yield cause


def noun_of(subject: Subject) -> str:
    return subject.noun if isinstance(subject, Group) else "pod"


def seats_of(subject: Subject) -> tuple[Sequence[Seat], Sequence[Seat]]:
    """Of one that does not ask: those that are known, and those that only count."""
    if isinstance(subject, Reservation):
        seat, count = subject.seat, subject.spec.replicas
        if seat and seat.shape.is_sliced:
            return [Seat(seat.shape, seat.namespace, seat.labels, "", n) for n in range(count)], ()
        return [seat] * count if seat else [], ()
    if isinstance(subject, Group):
        return subject.unfit if subject.infeasible else ((), ())
    return [subject], ()
