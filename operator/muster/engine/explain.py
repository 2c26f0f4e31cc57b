"""The reason for a wait, worked out when someone asks for it."""

from muster.api.duration import format_time
from muster.api.names import Reason
from muster.api.quantity import format_amount
from muster.engine.asks import LAST, Ask, Demand, Kind, Rank
from muster.engine.estimates import Estimates
from muster.engine.feasibility import infeasibility, name_level, scale_up_hint
from muster.engine.granter import Granter
from muster.engine.layout import Layout
from muster.engine.node_report import describe_nodes
from muster.engine.pod import Why
from muster.engine.queues import Queue
from muster.engine.waitlist import Waitlist
from muster.engine.world import World


class Explainer:
    def __init__(self, world: World, granter: Granter, waitlist: Waitlist) -> None:
        self._world = world
        self._granter = granter
        self._gatherings = waitlist.gatherings
        self.estimates = Estimates(world, waitlist)
        self.hindrances: dict[tuple[Queue, Demand], str] = {}  # to preemption
        self._reports: dict[Kind, str] = {}
        self._known: dict[object, Why] = {}

    def forget(self) -> None:
        self._known.clear()
        self._reports.clear()

    def explain(self, ask: Ask) -> Why:
        key = (ask.line or ask, ask.noun)  # a whole line waits for the same reason
        if key not in self._known:
            gathering = self._gatherings.by_ask.get(ask)
            why = (
                infeasibility(self._world, ask.seats, ask.queue, ask.noun)
                or self._closed(ask)
                or self._short_of_quota(ask)
                or self._short_of_nodes(ask)
                or self._behind_others(ask, gathering.rank if gathering else LAST)
            )
            note = self.hindrances.get((ask.queue, ask.demand))
            if gathering and gathering.victims:
                note = f"{len(gathering.victims)} pods are leaving to make room for it"
            self._known[key] = Why(why.reason, f"{why.message}. {note}") if note else why
        return self._known[key]

    def _closed(self, ask: Ask) -> Why | None:
        for level in ask.queue.path:
            if level.policy.paused:
                return Why(Reason.QUEUE_PAUSED, f"{name_level(level, ask.queue)} is paused")
        for level in ask.queue.path if ask.kind.terms.new_application else ():
            if refusal := self._gatherings.application_refusal(level, ask):
                return Why(Reason.WAITING_FOR_TURN, refusal)
        return None

    def _short_of_quota(self, ask: Ask) -> Why | None:
        for level, names in self._gatherings.lacking_quota(
            ask.queue, ask.demand.total, None
        ).items():
            name = min(names)
            free = format_amount(name, max(self._gatherings.headroom(level, name, None), 0))
            return Why(
                Reason.WAITING_FOR_QUOTA,
                f"{name_level(level, ask.queue)} has {free} of "
                f"{format_amount(name, level.policy.max[name])} {name} free; "
                f"this {ask.noun} needs {format_amount(name, ask.demand.total[name])}",
            )
        return None

    def _short_of_nodes(self, ask: Ask) -> Why | None:
        if ask.demand.quota_only or ask.queue.policy.scale_up:
            return None  # it would have asked the autoscaler, but for an earlier ask
        if ask.kind not in self._reports:
            planner = self._granter.planners(ask.demand, None)[-1]
            layout = Layout(self._world.ledger, planner.counted)
            fits = self._granter.plan(ask.seats, ask.demand, None)[0]
            self._reports[ask.kind] = (
                "" if fits else describe_nodes(planner, layout, ask.seats, " free")
            )
        if not (report := self._reports[ask.kind]):
            return None
        gathering = self._gatherings.by_ask.get(ask)
        kept = ". Room that comes free is kept for it" if gathering and gathering.plan else ""
        return Why(
            Reason.WAITING_FOR_NODES,
            f"no room for this {ask.noun}: {report}{kept}. {scale_up_hint(ask.queue)}",
        )

    def _behind_others(self, ask: Ask, rank: Rank) -> Why:
        gatherings = self._gatherings
        booked = gatherings.bookings.binding(ask.kind.span)
        if booked and not (
            gatherings.lacking_quota(ask.queue, ask.demand.total, rank)
            or not self._granter.plan(ask.seats, ask.demand, rank)[0]
        ):
            return Why(
                Reason.WAITING_FOR_TURN,
                f"the room is booked from {format_time(min(b.due for b in booked))}, and this "
                f"{ask.noun} would neither have ended nor could it be evicted by then",
            )
        for level, names in gatherings.lacking_quota(ask.queue, ask.demand.total, rank).items():
            name = min(names)
            if holder := gatherings.quota_holder(level, name, rank):
                return Why(
                    Reason.WAITING_FOR_TURN,
                    f"the free {name} of {name_level(level, ask.queue)} is kept for an earlier "
                    f"{holder.ask.noun} that needs "
                    f"{format_amount(name, holder.ask.demand.total[name])}",
                )
        rival = gatherings.node_rival(ask.kind, rank) or next(
            (g.ask for g in gatherings.on_nodes if g.rank < rank), None
        )
        if rival is None:
            return Why(Reason.WAITING_FOR_TURN, f"this {ask.noun} is next")
        return Why(
            Reason.WAITING_FOR_TURN,
            f"node room that would suit this {ask.noun} is gathering for earlier work of "
            f"{rival.demand.total['pods']} pods in queue {rival.queue.name}",
        )
