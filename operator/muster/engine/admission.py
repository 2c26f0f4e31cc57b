"""The admission pass: serve those for which room gathers, then everyone else in fair order."""

import math

from muster.engine.asks import LAST, Ask, respected_rank
from muster.engine.backfill import Backfill
from muster.engine.gatherer import Gatherer
from muster.engine.gathering import Gathering
from muster.engine.granter import Granter
from muster.engine.launch import Launcher
from muster.engine.order import Walk
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.reopening import Reopening
from muster.engine.waitlist import Waitlist
from muster.engine.world import World


class Admission:
    def __init__(
        self, world: World, waitlist: Waitlist, launcher: Launcher, granter: Granter
    ) -> None:
        self._world = world
        self._waitlist = waitlist
        self._granter = granter
        self._backlog = waitlist.backlog
        self._gatherings = waitlist.gatherings
        self._root = world.queues.root
        self._gatherer = Gatherer(world, waitlist, launcher, granter)
        self._backfill = Backfill(world, waitlist, granter)
        self._prospects = Prospects(world, self._gatherings)
        self._reopening = Reopening(self._backlog, self._prospects)
        self._room_changed = False

    def run(self) -> None:
        self._prospects = Prospects(self._world, self._gatherings)
        self._reopening = Reopening(self._backlog, self._prospects)
        self._granter.last_granted = {}
        stirred: set[Queue] = set()
        for _ in self._world.rounds("admission"):
            if (levels := self._take_stirred()) or self._waitlist.untried:
                moved_only = not (self._room_changed or self._has_social_kinds())
                stirred |= levels - {self._root} if moved_only else levels
                self._retry_gatherings(levels)
                continue
            self._reopening.reopen(stirred)
            stirred = set()
            if self._backlog.root.open:
                self._walk()
            elif not (self._reopening.unfinished or self._backfill.run()):
                return

    def _take_stirred(self) -> set[Queue]:
        self._waitlist.follow_applications()
        ledger = self._world.ledger
        levels = ledger.freed_queues | ledger.applications.opened
        self._room_changed = bool(ledger.freed_nodes) or self._gatherings.vacated
        if self._room_changed or ledger.pods_moved:
            levels.add(self._root)
        self._prospects.freed_nodes |= ledger.freed_nodes
        self._prospects.pods_moved |= ledger.pods_moved
        self._prospects.refresh()
        self._granter.forget_shortlists()
        self._backfill.reconsider(levels)
        ledger.freed_queues.clear()
        ledger.applications.opened.clear()
        ledger.freed_nodes.clear()
        ledger.pods_moved = self._gatherings.vacated = False
        return levels

    def _has_social_kinds(self) -> bool:
        return bool(self._world.ledger.neighbours.repellers) or self._waitlist.saw_social

    def _retry_gatherings(self, levels: set[Queue]) -> None:
        untried, self._waitlist.untried = self._waitlist.untried, {}
        watching = self._gatherings.watching
        due = {g for level in levels - {self._root} for g in watching.get(level, ())}
        if self._root in levels:
            due.update(filter(self._concerned, watching.get(self._root, ())))
        for gathering in sorted(due.union(untried), key=lambda g: g.rank):
            ask = gathering.ask
            if self._gatherings.by_ask.get(ask) is not gathering:
                continue
            if gathering not in untried and gathering.tried_on == self._facts_for(gathering):
                if gathering.until == -math.inf and not ask.partial:
                    self._gatherer.steer(ask, gathering.plan)
            elif self._attempt(ask, gathering):
                self._waitlist.file(ask)
            else:
                gathering.tried_on = self._facts_for(gathering)

    def _facts_for(self, gathering: Gathering) -> object:
        """All that its try depends on, if it is the only one. Else something never seen before."""
        ledger, gatherings = self._world.ledger, self._gatherings
        if (
            len(gatherings.by_ask) > 1
            or gatherings.scale_ups
            or gathering.victims
            or self._has_social_kinds()
        ):
            return object()
        versions = (ledger.changes, ledger.nodes.version, ledger.fixed_version)
        return (
            self._world.clock.now,
            versions,
            self._waitlist.changes,
            len(gatherings.bookings.kept),
        )

    def _concerned(self, gathering: Gathering) -> bool:
        kind, rank = gathering.ask.kind, gathering.rank
        if not (self._room_changed or kind.demand.social or kind.terms.repelled_by):
            if gathering.until == -math.inf and not gathering.ask.partial:
                self._gatherer.steer(gathering.ask, gathering.plan)
                return False
            return bool(gathering.lacks)
        return (
            bool(gathering.lacks)
            or self._prospects.may_fit_nodes(kind, rank)
            or self._gatherings.node_rival(kind, rank, gathering.ask.owner) is None
        )

    def _walk(self) -> None:
        walk = Walk(self._backlog, self._granter.shares)
        while ask := walk.next():
            kind, blocking = ask.kind, self._attempt(ask, None)
            if blocking is None:
                if gathering := self._gatherings.by_ask.get(ask):
                    gathering.tried_on = self._facts_for(gathering)
                self._reopening.note_grant()
                self._waitlist.follow_applications()
            elif not self._waitlist.refile_if_changed(ask):
                self._backlog.levels[blocking].close(kind)
                self._reopening.sweep(blocking)

    def _attempt(self, ask: Ask, gathering: Gathering | None) -> Queue | None:
        """Grant the ask or let room gather for it. Otherwise return the level that blocks it."""
        kind = ask.kind
        rank = gathering.rank if gathering else LAST
        respected = respected_rank(kind, rank)
        lacking = self._gatherings.lacking_quota(ask.queue, ask.demand.total, respected, kind.span)
        for level in ask.queue.path:
            # A shortcut for speed: it must cover every reason that `closed` can give.
            doubtful = lacking or level.policy.paused or kind.terms.new_application
            if doubtful and self._prospects.closed(kind, level, ask):
                return level
        if not lacking:
            if ask.demand.quota_only:
                node = self._world.nodes.by_name.get(ask.pods[0].only_node)
                self._granter.grant(ask, [node])
                return None
            plan, options = self._granter.from_shortlist(ask) or self._granter.plan(
                ask.seats, ask.demand, respected, kind.span
            )
            if plan and gathering and gathering.tentative:
                return self._root
            if plan:
                self._granter.grant(ask, [self._world.nodes.slots[i] for i in plan], options)
                return None
            if kind.terms.scale_up and (
                ask.owner is None or self._gatherings.node_rival(kind, rank, ask.owner) is None
            ):
                self._granter.grant(ask, [None] * len(ask.seats))
                return None
        if gathering and self._gatherer.awaits_victims(gathering):
            return None
        if not kind.insistent:
            return next(iter(lacking), self._root)
        return self._gatherer.gather(ask, gathering, lacking)
