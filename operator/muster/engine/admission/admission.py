"""The admission pass: replacements, those for which room gathers, the rest in order, backfill."""

import math
from collections.abc import Hashable

from msgspec import Struct

from muster.engine.admission.backfill import Backfill
from muster.engine.admission.flavor_choice import FlavorChoice
from muster.engine.admission.gather import GatheringPolicy
from muster.engine.admission.granter import Granter
from muster.engine.admission.judge import Fits, InNoFlavor, Judge, Refused
from muster.engine.admission.keepers import Keepers
from muster.engine.admission.prospects import Prospects
from muster.engine.admission.succession import Succession
from muster.engine.admission.turns import Turns
from muster.engine.admission.wakeups import Wakeups
from muster.engine.model.ask import BY_PRIORITY, LAST, OVERDUE, PARTIAL, STANDING_BACK, Ask
from muster.engine.model.causes import Cause, OfUser, ShortOfNodes
from muster.engine.model.clock import Clock
from muster.engine.model.queues import Queue
from muster.engine.model.time_slice import TimeSlice
from muster.engine.state.faults import Faults
from muster.engine.state.freed import Freed
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.order import Order
from muster.engine.waiting.walk import Walk

_POSTPONES_FOR = 1.0
_EXACT_TURNS = 32


class Admission(Struct):
    clock: Clock
    faults: Faults
    freed: Freed
    backlog: Backlog
    asks: Asks
    order: Order
    gatherings: Gatherings
    available: Available
    judge: Judge
    granter: Granter
    policy: GatheringPolicy
    backfill: Backfill
    succession: Succession
    turns: Turns
    choice: FlavorChoice
    keepers: Keepers
    _standing_back: dict[Gathering, None] = {}  # those that have been tried in this pass
    _grants: int = 0  # in this pass, while any stood back
    _broken_off: Wakeups | None = None  # the pass that the next step goes on with
    _began: float = 0.0

    @property
    def is_unfinished(self) -> bool:
        return self._broken_off is not None

    @property
    def postpones_preemption(self) -> bool:
        """What still waits may yet fit. But a flood of asks must not keep a guarantee waiting."""
        return self.is_unfinished and 0 <= self.clock.now - self._began < _POSTPONES_FOR

    @property
    def is_due(self) -> bool:
        return bool(self.gatherings.untried or self.freed.levels or self.freed.users)

    def run(self, stretch: TimeSlice) -> None:
        self._began = self._began if self.is_unfinished else self.clock.now
        wakeups = self._broken_off or Wakeups(
            self.backlog, self.policy, Prospects(self.judge, self.gatherings, self.available)
        )
        prospects, root, to_wake = wakeups.prospects, self.backlog.root, set[Queue]()
        self.granter.last_served, self._broken_off, self._grants = {}, None, 0
        self.succession.review()
        self.choice.follow_nodes()
        for _ in self.faults.rounds("admission"):
            self.succession.admit_first()
            self.backfill.run_short_jobs(stretch)
            levels, room_changed = self._take_freed(prospects)
            if levels or self.gatherings.untried:
                to_wake |= levels if room_changed or self._moves_matter else levels - {root.queue}
                self._retry_gatherings(levels, room_changed, prospects)
                continue
            wakeups.wake(to_wake)
            to_wake = set()
            if root.open:
                if not self._admit_in_order(wakeups, stretch):
                    self._broken_off = wakeups
                    return
            elif not (
                wakeups.unfinished
                or self._trickle_into_the_rest()
                or self.succession.admit_larger()
                or self.backfill.run(stretch)
            ):
                return
            elif stretch.is_over():
                self._broken_off = wakeups
                return

    def _admit_in_order(self, wakeups: Wakeups, stretch: TimeSlice) -> bool:
        """Return False if the slice has ended first."""
        walk = Walk(self.backlog, self.order)
        while ask := walk.next():
            if stretch.is_over():
                return False
            profile, cause = ask.profile, self._attempt(ask, None)
            if cause is None:
                wakeups.note_grant()
                self.asks.follow_applications()
                if self._standing_back and self._hand_back_turns():
                    break
            elif self.asks.move_if_changed(ask):
                continue
            elif isinstance(cause, OfUser):
                self.backlog.close(self.backlog.line_of[ask])
                self.keepers.offer_turn(ask, cause)
            else:
                wakeups.park(profile, cause)
        return True

    def _attempt(self, ask: Ask, gathering: Gathering | None) -> Cause | None:
        """Grant the ask or let room gather for it. Otherwise return what it must wait for."""
        rank = gathering.rank if gathering else LAST
        if gathering and self.available.bookings.honoured and ask.profile.queue is None:
            ask.profile = self.asks.profile_of(ask)
        in_turn = len(ask.seats)
        if ask.partial and rank[0] >= PARTIAL:
            in_turn = max(self.turns.seats_in_turn(ask), 0 if gathering else 1)
            if gathering and (not in_turn or rank == STANDING_BACK):
                self._change_turns(gathering, in_turn)
                return None
        match self.judge.verdict(ask, rank, self.granter.seats_served):
            case Fits(nodes, _, variant) if in_turn < len(nodes):
                self.asks.settle_on(ask, variant or ask)
                self.policy.trickle(ask, nodes[:in_turn])
                return None
            case Fits() if gathering and self._must_await_victims(gathering):
                return None
            case Fits() as fits:
                if (
                    gathering
                    and gathering.tentative
                    and fits.nodes[0]
                    and not ask.demand.quota_only
                ):
                    return ShortOfNodes(None)
                if gathering:
                    self.policy.patience.served(ask.queue)
                self.granter.serve(ask, fits)
                if gathering and rank[0] == OVERDUE:
                    for other in self.turns.out_of_turn_after(gathering):
                        self.asks.put_in_line(other)
                return None
            case Refused(cause):
                return cause
            case verdict:
                unmet: Cause | None
                if gathering and self.policy.awaits_victims(gathering):
                    unmet = None
                elif isinstance(verdict, InNoFlavor):
                    unmet = self.choice.wait(ask, gathering, verdict, in_turn)
                elif ask.profile.may_gather:
                    unmet = self.policy.gather(ask, gathering, verdict.cause, in_turn)
                else:
                    unmet = verdict.cause
                if unmet is None and (gathering := self.gatherings.by_ask.get(ask)):
                    gathering.tried_on = self._version_for(gathering)
                return unmet

    def _must_await_victims(self, gathering: Gathering) -> bool:
        """Out of turn, one that evicts by priority alone takes no room but theirs."""
        return (
            gathering.rank[:2] == BY_PRIORITY
            and self.policy.awaits_victims(gathering)
            and not self.turns.is_in_turn(gathering.ask)
        )

    def _change_turns(self, gathering: Gathering, in_turn: int) -> None:
        """In other queues' turns, one that trickles keeps its places and gathers nothing."""
        ask = gathering.ask
        if in_turn or gathering.rank != STANDING_BACK:
            self.asks.give_turn(ask, ask.trickling_rank if in_turn else STANDING_BACK)
        else:
            self.gatherings.watch(gathering, {*ask.queue.path, self.backlog.root.queue})
            self._standing_back[gathering] = None

    def _hand_back_turns(self) -> bool:
        """After a grant. Return whether it is the turn of one that stands back."""
        self._grants += 1
        if self._grants % (self._grants // _EXACT_TURNS + 1):
            return False  # in a burst, the turns get longer
        for gathering in list(self._standing_back):
            if self.gatherings.by_ask.get(gathering.ask) is not gathering:
                del self._standing_back[gathering]
            elif self.turns.seats_in_turn(gathering.ask):
                self.gatherings.retry(gathering)
        return bool(self.gatherings.untried)

    def _trickle_into_the_rest(self) -> bool:
        """Once the others have had their turns. Return whether any is to be tried again."""
        due, self._standing_back = self._standing_back, {}
        for gathering in (one for one in due if self.gatherings.by_ask.get(one.ask) is one):
            if self.turns.seats_in_turn(ask := gathering.ask):
                self.gatherings.retry(gathering)
            elif not any(self.judge.refusals(ask)):
                self.policy.grant_part(
                    gathering, len(ask.seats), self.turns.rank_for_the_rest(gathering)
                )
        return self.is_due

    def _take_freed(self, prospects: Prospects) -> tuple[set[Queue], bool]:
        """The levels at which anything came free, and whether node room did."""
        self.asks.follow_applications()
        self.keepers.review()
        freed = self.freed.take()
        for user in freed.users:
            self.backlog.reopen(user)
        room_changed = bool(freed.nodes) or freed.contest_ended
        if room_changed or freed.pods_moved:
            freed.levels.add(self.backlog.root.queue)
        prospects.freed_nodes |= freed.nodes
        prospects.pods_moved |= freed.pods_moved
        prospects.refresh()
        self.judge.forget_rankings()
        self.backfill.reconsider(freed.levels)
        return freed.levels, room_changed

    @property
    def _moves_matter(self) -> bool:
        return bool(self.asks.neighbours.repellers) or self.asks.saw_inter_pod

    def _retry_gatherings(
        self, levels: set[Queue], room_changed: bool, prospects: Prospects
    ) -> None:
        gatherings, root = self.gatherings, self.backlog.root.queue
        untried, gatherings.untried = gatherings.untried, {}
        due = {g for level in levels - {root} for g in gatherings.watching.get(level, ())}
        for gathering in gatherings.watching.get(root, ()) if root in levels else ():
            ask, rank = gathering.ask, gathering.rank
            if room_changed or ask.profile.inter_pod:
                hopeful = gathering.lacks or ask.partial or ask.is_variant
                hopeful = hopeful or prospects.may_fit(ask.profile, rank)
                if hopeful or not gatherings.node_rival(ask.profile, rank, ask.subject):
                    due.add(gathering)
            elif not self._renominate(gathering) and gathering.lacks:
                due.add(gathering)
        blocked: set[Hashable] = set()
        for gathering in sorted(due.union(untried), key=lambda g: g.rank):
            if gatherings.by_ask.get(gathering.ask) is not gathering:
                continue
            if (likeness := self._likeness(gathering)) in blocked and self.policy.awaits_victims(
                gathering
            ):
                continue
            if gathering not in untried and gathering.tried_on == self._version_for(gathering):
                self._renominate(gathering)
            elif self._attempt(gathering.ask, gathering):
                self.asks.put_in_line(gathering.ask)
            elif likeness and gathering.victims:
                blocked.add(likeness)

    def _likeness(self, gathering: Gathering) -> Hashable:
        """Equal for preemptors of which a later one cannot fit if an earlier one does not."""
        ask, profile = gathering.ask, gathering.ask.profile
        if ask.queue.limits_users:
            return None
        if not gathering.victims or ask.owner or profile.inter_pod or profile.new_application:
            return None
        if self.available.bookings.honoured:
            return profile.queue and (profile, ask.since, gathering.rank[0])
        return profile, ask.queue, gathering.rank[0]

    def _renominate(self, gathering: Gathering) -> bool:
        """Return whether it is one whose pods are nominated while they wait."""
        if nominated := gathering.until == -math.inf and not gathering.ask.partial:
            self.policy.nominate(gathering.ask, gathering.plan)
        return nominated

    def _version_for(self, gathering: Gathering) -> object:
        """Of all that its try depends on, if it is the only one. Else one never seen before."""
        rivals = len(self.gatherings.by_ask) > 1 or self.gatherings.scale_ups
        if rivals or gathering.victims or self._moves_matter:
            return object()
        bookings = len(self.available.bookings.honoured)
        return (self.clock.now, self.available.version, self.asks.version, bookings)
