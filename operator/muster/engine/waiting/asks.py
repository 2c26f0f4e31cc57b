"""All asks. Each stands in the backlog under its profile, or else room gathers for it."""

import math

from msgspec import Struct

from muster.engine.launch.nominations import Nominations
from muster.engine.model.ask import PARTIAL, Ask, Demand, Profile, Rank
from muster.engine.model.clock import Clock
from muster.engine.model.group import Reservation, Subject
from muster.engine.model.orderings import Sharing
from muster.engine.model.pod import Pod, Seat, Stage
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.placement.flavoring import Flavoring
from muster.engine.state.applications import Applications
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.groups import Groups
from muster.engine.state.neighbours import Neighbours
from muster.engine.waiting.backlog import ANYONES, Backlog, LineKey
from muster.engine.waiting.bookings import Bookings
from muster.engine.waiting.gatherings import Gathering, Gatherings
from muster.engine.waiting.order import outranks, position_of
from muster.engine.waiting.patience import Patience
from muster.engine.waiting.user_turns import UserTurns


class Asks(Struct):
    clock: Clock
    tree: QueueTree
    applications: Applications
    neighbours: Neighbours
    budgets: DisruptionBudgets
    nominations: Nominations
    backlog: Backlog
    gatherings: Gatherings
    bookings: Bookings
    patience: Patience
    flavoring: Flavoring
    groups: Groups
    user_turns: UserTurns
    of: dict[Subject, Ask] = {}
    version: int = 0
    order_version: int = 0  # counts only the changes that can alter the order of a queue
    saw_inter_pod: bool = False  # until then, pods that only move cannot help any ask
    _by_application: dict[str, dict[Ask, None]] = {}

    def submit_alone(self, pod: Pod, queue: Queue, rank: Rank | None = None) -> None:
        ask = self.of.get(pod)
        seat: Seat = pod
        if pod.shape.traits.quota_only and any(self.tree.guaranteed_beside(queue)):
            # Lifted without room, it could have kube-scheduler take it from guaranteed work.
            seat = pod.shaped(pod.shape.needing_room())
        same = ask and (ask.queue, ask.rank, ask.precedence) == (queue, rank, pod.precedence)
        if not (ask and same and seat.shape in ask.stated.shapes):
            self.submit(Ask(pod, (seat,), Demand.of((seat,)), queue, pod.created, rank))

    def submit(self, ask: Ask) -> None:
        """In place of any that its subject has."""
        ask.steady_since = self.clock.steady(min(ask.since, self.clock.now))
        if (former := self.of.get(ask.subject)) and former.since == ask.since:
            ask.steady_since = former.steady_since
        self.withdraw(ask.subject)
        self.of[ask.subject], ask.user = ask, self.groups.user_of(ask.subject)
        self.version += 1
        self.order_version += 1
        self.saw_inter_pod |= ask.demand.inter_pod
        due, pods = self.waits_since(ask) + ask.queue.policy.overtake_for, ask.pods
        # A nomination found on a gated pod is room that was gathering before a restart.
        ask.overdue = due <= self.clock.now or any(pod.nominated for pod in pods)
        self._displace_lower_priority(ask)
        if not ask.overdue:
            self.clock.alarm(ask, due, self._make_overdue)
        if ask.application and (pods[0].state_aware or _counts_applications(ask.queue)):
            self._by_application.setdefault(ask.application, {})[ask] = None
        if ask.rank is None:
            self.put_in_line(ask)
        else:
            self.give_turn(ask, ask.rank)

    def waits_since(self, ask: Ask) -> float:
        """As `since`, but right also if that was stamped by a clock that is or was ahead."""
        return self.clock.wall(ask.steady_since)

    def withdraw(self, subject: Subject) -> None:
        if (ask := self.of.pop(subject, None)) is None:
            return
        self.version += 1
        self.order_version += 1
        self.clock.cancel(ask)
        self._take_out(ask)
        if ask.user:
            self.user_turns.end(ask)
        if asks := self._by_application.get(ask.application):
            asks.pop(ask, None)
            if not asks:
                del self._by_application[ask.application]

    def put_in_line(self, ask: Ask) -> None:
        self._take_out(ask)
        ask.seats, ask.demand = ask.members, ask.stated
        ask.profile = self.profile_of(ask)
        self.backlog.add(ask, self._line_for(ask), position_of(ask))

    def settle_on(self, ask: Ask, variant: Ask) -> None:
        """Quota and room are granted, or gather, in one variant at a time."""
        if ask.demand is not variant.demand:
            if gathering := self.gatherings.by_ask.get(ask):
                self.gatherings.let_go(gathering)
            ask.seats, ask.demand, ask.profile = variant.seats, variant.demand, variant.profile

    def give_turn(self, ask: Ask, rank: Rank) -> Gathering:
        """Put it ahead of those of a higher rank."""
        self._take_out(ask)
        ask.overdue |= rank[0] < PARTIAL
        ask.profile = self.profile_of(ask)
        gathering = self.gatherings.begin(ask, rank)
        self.gatherings.retry(gathering)
        return gathering

    def follow_applications(self) -> None:
        changed = self.applications.changed
        while changed:
            for ask in self._by_application.get(changed.pop(), ()):
                self.move_if_changed(ask)

    def move_if_changed(self, ask: Ask) -> bool:
        """Return whether it has gone to another line."""
        profile, line = self.profile_of(ask), self.backlog.line_of.get(ask)
        if line is None:
            if profile is not ask.profile:
                ask.profile = profile
                self.gatherings.retry(self.gatherings.by_ask[ask])
        elif profile is not ask.profile or self._line_for(ask) != line.key:
            self.put_in_line(ask)
            return True
        return False

    def profile_of(self, ask: Ask) -> Profile:
        first, running = ask.members[0], self.applications.running.get(ask.application)
        if isinstance(ask.subject, Pod):
            grace = self.budgets.time_to_evict(ask.subject)
            repelled_by = self.neighbours.repelling(first)
        else:
            grace = max(map(self.budgets.time_to_evict, ask.pods), default=0.0)
            grace = math.inf if isinstance(ask.subject, Reservation) else grace
            repelled_by = frozenset().union(*map(self.neighbours.repelling, ask.seats))
        new = bool(ask.application and not running) and _counts_applications(ask.queue)
        passes = bool(running and isinstance(first, Pod) and running.hangs_on(first))
        urgency = (ask.overdue, ask.partial, ask.queue.policy.scale_up and ask.demand.can_scale_up)
        resists = grace == math.inf > ask.duration and any(map(self.budgets.resists, ask.pods))
        queue = ask.queue if self.bookings.ever or ask.queue in self.patience.spent else None
        flavors = self.flavoring.allowed(ask.demand, ask.queue)
        if flavors is not None and len(ask.demand.shapes) > 1:
            queue = ask.queue  # whose limits say which roles can share a flavor
        policy = ask.queue.policy
        may_delay = policy.short_may_delay if ask.duration <= policy.short_up_to else 0.0
        rest = (repelled_by, grace, resists, queue, may_delay, flavors)
        return Profile.of(ask.demand, *urgency, new, passes, *rest)

    def _line_for(self, ask: Ask) -> LineKey:
        sharing = ask.queue.policy.order.sharing
        own = sharing is Sharing.APPLICATIONS and ask.application in self.applications.running
        user = ask.user if sharing is Sharing.USERS or ask.queue.limits_users else None
        return LineKey(ask.application if own else "", user) if own or user is not None else ANYONES

    def _make_overdue(self, ask: Ask) -> None:
        position, ask.overdue = position_of(ask), True
        self.version += 1
        self.order_version += ask not in self.backlog.line_of or position != position_of(ask)
        self.move_if_changed(ask)

    def _displace_lower_priority(self, ask: Ask) -> None:
        """Priority comes first within a queue, so it inherits the turn of one that gathers."""
        watching = self.gatherings.watching
        for level in (*ask.queue.path, self.backlog.root.queue) if watching else ():
            for gathering in list(watching.get(level, ())):
                other = gathering.ask
                lower = other.queue is ask.queue and outranks(ask, other)
                if lower and other.rank is None and not (other.partial or gathering.victims):
                    ask.overdue = True
                    self.put_in_line(other)

    def _take_out(self, ask: Ask) -> None:
        self.backlog.remove(ask)
        if gathering := self.gatherings.by_ask.get(ask):
            self.clock.cancel(gathering)
            self.gatherings.end(gathering)
            self.nominations.clear_later(pod for pod in ask.pods if pod.stage is Stage.WAITING)


def _counts_applications(queue: Queue) -> bool:
    for level in queue.path:
        if level.policy.max_applications is not None or level.policy.order.state_aware:
            return True
    return queue.limits_users or queue.policy.order.sharing is Sharing.APPLICATIONS
