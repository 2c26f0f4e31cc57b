"""The cause of a wait, worked out when someone asks for it."""

from msgspec import Struct

from muster.api.names import Why
from muster.engine.admission.judge import Judge
from muster.engine.explain.words import hindrance_in_words, in_words
from muster.engine.model import causes
from muster.engine.model.ask import ALL_THAT_IS_FREE, LAST, Ask, Claim, Demand, Profile, Rank
from muster.engine.model.group import Subject
from muster.engine.model.queues import Queue
from muster.engine.placement.survey import find_misfit
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gatherings


class Explainer(Struct):
    asks: Asks
    gatherings: Gatherings
    available: Available
    judge: Judge
    hindrances: dict[tuple[Queue, Demand], causes.Hindrance] = {}  # preemption writes these
    _misfits: dict[Profile, causes.Misfit | None] = {}
    _known: dict[object, Why] = {}

    def forget(self) -> None:
        """Answers last until the next step."""
        self._known, self._misfits = {}, {}

    def why(self, subject: Subject) -> Why | None:
        """None if nothing keeps it from asking, and it asks for nothing."""
        ask = self.asks.of.get(subject)
        if subject.why or ask is None:
            return subject.why
        key = (self.asks.backlog.line_of.get(ask, ask), ask.noun)  # a line waits for one reason
        if key not in self._known:
            reason, message = in_words(self.cause(ask), ask.noun, ask.queue)
            gathering = self.gatherings.by_ask.get(ask)
            if gathering and gathering.victims:
                message += f". {len(gathering.victims)} pods are leaving to make room for it"
            elif hindrance := self.hindrances.get((ask.queue, ask.demand)):
                message += f". {hindrance_in_words(hindrance)}"
            self._known[key] = Why(reason, message)
        return self._known[key]

    def cause(self, ask: Ask) -> causes.Cause:
        gathering = self.gatherings.by_ask.get(ask)
        if refusal := self.judge.impossibility(ask.seats, ask.queue):
            return refusal
        if refusal := next(self.judge.refusals(ask), None):
            return refusal
        if lacking := self.available.lacking(ask.queue, ask.demand.total):
            return causes.ShortOfQuota(lacking[0].scope, lacking, ask.demand.total)
        if misfit := self._misfit(ask):
            return causes.ShortOfNodes(None, misfit, bool(gathering and gathering.plan))
        return self._behind_others(ask, gathering.rank if gathering else LAST)

    def _misfit(self, ask: Ask) -> causes.Misfit | None:
        if ask.demand.quota_only or ask.queue.policy.scale_up:
            return None  # it would have asked the autoscaler, but for an earlier ask
        if ask.profile not in self._misfits:
            request = self.available.requests(ask.seats, ask.demand, ALL_THAT_IS_FREE)[-1]
            fits = self.available.place(ask.seats, ask.demand).plan
            self._misfits[ask.profile] = (
                None if fits else find_misfit(self.available.placer, request)
            )
        return self._misfits[ask.profile]

    def _behind_others(self, ask: Ask, rank: Rank) -> causes.Cause:
        available, gatherings = self.available, self.gatherings
        lacking = available.lacking(ask.queue, ask.demand.total, Claim(rank))
        booked = available.bookings.binding(Claim(rank, ask.profile.grace))
        if booked and not lacking and available.place(ask.seats, ask.demand, Claim(rank)).plan:
            return causes.Booked(None, min(booking.due for booking in booked))
        for key in lacking:
            if keeper := gatherings.quota_rival(key, rank):
                amount = keeper.ask.demand.total[key.resource]
                return causes.QuotaKept(key.scope, key, keeper.ask.noun, amount)
        earlier = (gathering.ask for gathering in gatherings.on_nodes if gathering.rank < rank)
        if rival := gatherings.node_rival(ask.profile, rank) or next(earlier, None):
            return causes.NodesKept(None, rival.queue, rival.demand.total["pods"])
        return causes.Next(None)
