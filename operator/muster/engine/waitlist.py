"""Files asks in the backlog under their kind, and files them again when that changes."""

import math
from operator import attrgetter

from muster.engine.asks import PARTIAL, Ask, Kind, Rank, Terms
from muster.engine.backlog import Backlog
from muster.engine.gathering import Gathering, Gatherings
from muster.engine.launch import Launcher
from muster.engine.order import position_in_queue
from muster.engine.pod import Pod, Seat, Stage
from muster.engine.queues import Queue
from muster.engine.world import World

_NOMINATED = attrgetter("nominated")


class Waitlist:
    def __init__(self, world: World, launcher: Launcher) -> None:
        self._world = world
        self._launcher = launcher
        self.backlog = Backlog(world.queues.root)
        self.gatherings = Gatherings(world)
        self.untried: dict[Gathering, None] = {}
        self.changes = 0
        self.moves = 0  # those changes that can alter the order of a queue
        self.saw_social = False  # until then, pods that only move cannot help any ask
        self._by_application: dict[str, dict[Ask, None]] = {}

    def submit_alone(self, pod: Pod, queue: Queue, rank: Rank | None = None) -> None:
        ask = pod.ask
        if ask and (ask.queue, ask.rank) == (queue, rank) and pod.shape in ask.demand.shapes:
            return
        self.withdraw_alone(pod)
        pod.ask = Ask((pod,), queue, pod.created, pod.arrival)
        pod.ask.rank = rank
        self.submit(pod.ask)

    def withdraw_alone(self, pod: Pod) -> None:
        if pod.ask:
            self.withdraw(pod.ask)
            pod.ask = None

    def submit(self, ask: Ask) -> None:
        self.changes += 1
        self.moves += 1
        self.saw_social |= ask.demand.social
        clock, pods = self._world.clock, ask.pods
        due = ask.since + ask.queue.policy.overtake_for
        # A nomination found on a gated pod is room that was gathering before a restart.
        ask.overdue |= due <= clock.now or any(map(_NOMINATED, pods))
        self._displace_lower_priority(ask)
        if not ask.overdue:
            clock.alarm(ask, due, self._make_overdue)
        if ask.application and (_counts_applications(ask.queue) or pods[0].state_aware):
            self._by_application.setdefault(ask.application, {})[ask] = None
        if ask.rank is None:
            self._put_in_line(ask)
        else:
            self.give_turn(ask, ask.rank)

    def withdraw(self, ask: Ask) -> None:
        self.changes += 1
        self.moves += 1
        self._world.clock.cancel(ask)
        self.backlog.remove(ask)
        self._stop_gathering(ask)
        if asks := self._by_application.get(ask.application):
            asks.pop(ask, None)
            if not asks:
                del self._by_application[ask.application]

    def file(self, ask: Ask) -> None:
        """Put it in line, from wherever it is."""
        self.backlog.remove(ask)
        self._stop_gathering(ask)
        self._put_in_line(ask)

    def give_turn(self, ask: Ask, rank: Rank) -> Gathering:
        """Put it ahead of those of a higher rank, from wherever it is."""
        self.backlog.remove(ask)
        self._stop_gathering(ask)
        ask.overdue |= rank[0] < PARTIAL
        ask.kind = self.kind_of(ask)
        gathering = self.gatherings.begin(ask, rank)
        self.untried[gathering] = None
        return gathering

    def follow_applications(self) -> None:
        changed = self._world.ledger.applications.changed
        while changed:
            for ask in self._by_application.get(changed.pop(), ()):
                self.refile_if_changed(ask)

    def refile_if_changed(self, ask: Ask) -> bool:
        kind = self.kind_of(ask)
        if ask.line is None:
            if kind is not ask.kind:
                ask.kind = kind
                self.untried[self.gatherings.by_ask[ask]] = None
        elif kind is not ask.kind or self._lane(ask) != ask.line.lane:
            self.file(ask)
            return True
        return False

    def kind_of(self, ask: Ask) -> Kind:
        ledger, first = self._world.ledger, ask.seats[0]
        running = ledger.applications.running.get(ask.application)
        notice, repelled_by = self._notice(first), ledger.neighbours.repelling(first)
        if ask.owner:
            reserves = ask.owner.noun == "reservation"
            notice = math.inf if reserves else max(map(self._notice, ask.seats))
            repelled_by = repelled_by.union(*map(ledger.neighbours.repelling, ask.seats[1:]))
        new_application = bool(ask.application and not running) and _counts_applications(ask.queue)
        passes = bool(running and isinstance(first, Pod) and running.hangs_on(first))
        scale_up = ask.queue.policy.scale_up
        terms = Terms(
            ask.overdue, ask.partial, scale_up, new_application, passes, repelled_by, notice
        )
        return Kind.of(ask.demand, terms)

    def _put_in_line(self, ask: Ask) -> None:
        ask.kind = self.kind_of(ask)
        self.backlog.add(ask, self._lane(ask), position_in_queue(ask))

    def _notice(self, seat: Seat) -> float:
        return self._world.notice_for(seat) if isinstance(seat, Pod) else 0.0

    def _lane(self, ask: Ask) -> str:
        fair = ask.queue.policy.ordering == "Fair"
        running = self._world.ledger.applications.running
        return ask.application if fair and ask.application in running else ""

    def _make_overdue(self, ask: Ask) -> None:
        self.changes += 1
        self.moves += ask.line is None or ask.queue.policy.ordering == "ShortestFirst"
        ask.overdue = True
        self.refile_if_changed(ask)

    def _displace_lower_priority(self, ask: Ask) -> None:
        """Priority comes first within a queue, so it inherits the turn of one that gathers."""
        watching = self.gatherings.watching
        if not watching:
            return
        for level in (*ask.queue.path, self._world.queues.root):
            for gathering in list(watching.get(level, ())):
                other = gathering.ask
                if (
                    other.queue is ask.queue
                    and other.demand.priority < ask.demand.priority
                    and other.rank is None
                    and not other.partial
                    and not gathering.victims
                ):
                    ask.overdue = True
                    self.file(other)

    def _stop_gathering(self, ask: Ask) -> None:
        gathering = self.gatherings.by_ask.get(ask)
        if gathering is not None:
            self.untried.pop(gathering, None)
            self._world.clock.cancel(gathering)
            self.gatherings.end(gathering)
            self._launcher.unsteer_later(pod for pod in ask.pods if pod.stage is Stage.WAITING)


def _counts_applications(queue: Queue) -> bool:
    for level in queue.path:
        if level.policy.max_applications is not None or level.policy.ordering == "StateAware":
            return True
    return queue.policy.ordering == "Fair"
