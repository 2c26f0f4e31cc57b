"""Spares a large group a step, which reads all its pods, for each pod's ordinary progress.

A step notes what the group waits for: so many pods to arrive, to be bound, to start or to succeed.
News that only counts one of those down is taken in here. The last one, and any other news, has the
group stepped at once.
"""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from muster.engine.groups.roster import AGE, Roster
from muster.engine.groups.sizing import Sizing
from muster.engine.groups.supply import Supply
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang, Group, Reservation, State
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.shape import Shape
from muster.engine.state.agenda import Agenda
from muster.engine.state.groups import Groups
from muster.engine.waiting.asks import Asks

# Its message and its feasibility catch up after this long for each pod, which keeps those steps
# to a fixed share of the time.
_PAUSE = 0.001


class _Seen(Struct, frozen=True, gc=False):
    """All that a step reads of a pod and that can change."""

    stage: Stage
    bound: bool
    started: bool
    asking: bool
    released: bool
    rest: tuple[object, ...]
    shape: Shape | None  # while it waits; a lift changes it, and nothing reads it then


class _Role(Struct):
    admitted: int
    reached: int  # bound, or succeeded
    samples: list[Pod]  # the oldest of each controller


class _Awaited(Struct):
    seen: dict[Pod, _Seen]
    unbound: set[Pod]  # placeholders
    in_flight: set[Pod] = set()
    owners: set[str] = set()
    complete: dict[str, float] = {}  # the roles that have their pods, and when the last was created
    # Never more than it takes to make the gang complete, bound and started.
    to_arrive: int = 0
    to_bind: int = 0
    to_start: int = 0
    # Only while it runs, lacks nothing and holds no places.
    running: dict[str, _Role] | None = None
    handovers: Iterator[Pod] | None = None
    outdated: bool = False


class Progress(Struct, eq=False):
    clock: Clock
    agenda: Agenda
    groups: Groups
    asks: Asks
    supply: Supply
    sizing: Sizing
    _awaited: dict[Group, _Awaited] = {}

    def forget(self, group: Group) -> None:
        if self._awaited.pop(group, None):
            self.clock.cancel((self, group))

    def note(self, group: Group) -> None:
        """Call at the end of its step."""
        if not group.is_large:
            return
        seen = {pod: self._see(pod) for pod in (*group.members, *group.placeholders)}
        unbound: set[Pod] = {place for place in group.places if not place.node_name}
        awaited = self._awaited[group] = _Awaited(seen, unbound)
        if isinstance(group, Gang):
            _count_members(group, awaited)

    def take_news(self) -> None:
        news, self.agenda.news = self.agenda.news, {}
        for group, pods in news.items():
            awaited = None if group in self.agenda.groups else self._awaited.get(group)
            if not (awaited and self._takes_in(group, awaited, pods)):
                self.agenda.touch(group)
            elif not awaited.outdated:
                awaited.outdated, due = True, self.clock.now + _PAUSE * len(awaited.seen)
                self.clock.alarm((self, group), due, lambda key: self.agenda.touch(key[1]))

    def _takes_in(self, group: Group, awaited: _Awaited, pods: dict[Pod, None]) -> bool:
        flying = bool(awaited.in_flight)
        if not all(self._is_ordinary(group, awaited, pod) for pod in pods):
            return False
        landed = flying and not awaited.in_flight and awaited.running is None
        return not landed or (isinstance(group, Gang) and self._sends_next(group, awaited))

    def _is_ordinary(self, group: Group, awaited: _Awaited, pod: Pod) -> bool:
        was, now = awaited.seen.get(pod), self._see(pod)
        awaited.seen[pod] = now
        if was == now:
            return pod in group.members or pod in group.placeholders
        if isinstance(pod, Placeholder):
            return was is not None and _place_advances(group, awaited, pod, was, now)
        if isinstance(group, Reservation):  # a gang that must be stepped has it stepped too
            return not pod.finished and self.groups.gang_of(pod) in group.gangs
        assert isinstance(group, Gang)
        if was is None:
            return self._arrives(group, awaited, pod)
        if was.rest != now.rest or now.stage is Stage.WAITING:
            return False
        if awaited.running is not None:
            role = awaited.running.get(group.role_of(pod))
            return role is not None and self._runs_on(group, role, pod, was, now)
        return pod in group.members and _advances(group, awaited, pod, was, now)

    def _runs_on(self, gang: Gang, role: _Role, pod: Pod, was: _Seen, now: _Seen) -> bool:
        if pod in gang.members and now.started >= was.started:
            role.admitted += was.stage is Stage.WAITING
            role.reached += now.bound and not was.bound
        elif was.bound and pod.has_done_its_work and not pod.leaving:
            role.admitted -= 1
        else:
            return False
        stands = self.sizing.stands(gang, gang.role_of(pod), role.samples, role.reached)
        return stands and role.admitted > 0

    def _arrives(self, gang: Gang, awaited: _Awaited, pod: Pod) -> bool:
        reservation = gang.reservation.ref.name if gang.reservation else ""
        known = pod.owner_uid in awaited.owners and pod.reservation == reservation
        if not (known and pod.stage is Stage.WAITING and pod in gang.members):
            return False
        if awaited.running is not None and gang.is_local:
            return False  # it needs its home first
        if awaited.running is not None and gang.named_queue and pod.gated and not pod.why:
            self.asks.submit_alone(pod, gang.named_queue)
            awaited.seen[pod] = self._see(pod)
            return True
        starting = gang.state is State.ADMITTED and (awaited.in_flight or not gang.opened)
        if pod.created >= awaited.complete.get(gang.role_of(pod), math.inf):
            return bool(starting) or gang.state is State.WAITING  # it follows the minimum
        awaited.to_arrive -= 1
        return awaited.to_arrive > 0

    def _sends_next(self, gang: Gang, awaited: _Awaited) -> bool:
        """For a gang whose members are handed over one at a time."""
        awaited.handovers = awaited.handovers or self.supply.one_at_a_time(gang)
        if pod := next(awaited.handovers, None):
            awaited.seen[pod] = self._see(pod)
            awaited.in_flight.add(pod)
        return pod is not None

    def _see(self, pod: Pod) -> _Seen:
        rest: tuple[object, ...]
        if isinstance(pod, Placeholder):
            awaits_uid, released = (pod.heir or pod.to_lift) and not pod.uid, pod.released
            rest = (pod.node, pod.requests, pod.requested_at, awaits_uid)
        else:
            released = False
            rest = (
                pod.shape.traits.requests,
                pod.labels,
                pod.owner,
                pod.why,
                pod.stranded,
                pod.preempted,
            )
        rest += (pod.precedence, pod.moved_to, pod.evicted, pod.deadline, pod.unschedulable)
        started, asking = pod.phase == "Running", pod in self.asks.of
        shape = pod.shape if pod.stage is Stage.WAITING else None
        return _Seen(pod.stage, bool(pod.node_name), started, asking, released, rest, shape)


def _count_members(gang: Gang, awaited: _Awaited) -> None:
    roster, whole = Roster(gang), True
    awaited.owners = {pod.owner_uid for pod in roster.live}
    admitted = (pod for pods in roster.admitted.values() for pod in pods)
    awaited.in_flight = {pod for pod in admitted if not (pod.node_name or pod.stranded)}
    for role, least in gang.minimum.items():
        needed, pods, bound = least - gang.done[role], roster.admitted[role], roster.on_nodes(role)
        if (missing := needed - len(pods) - len(roster.ready[role])) <= 0 and roster.live:
            awaited.complete[role] = roster.live[-1].created
        elif gang.state is State.WAITING and role not in roster.stated:
            awaited.to_arrive += missing
        awaited.to_bind += max(needed - bound, 0)
        if gang.state is State.BOUND:  # a role that states its resources may do with fewer
            started = sum(pod.phase == "Running" for pod in pods)
            awaited.to_start += max(min(needed, bound) - started, 0)
        whole &= len(pods) >= needed
    plain = not (gang.placeholders or gang.reservation or gang.why)
    if gang.state is State.RUNNING and whole and plain:
        awaited.running = {}
        for role, pods in roster.admitted.items():
            owned = {pod.owner_uid: pod for pod in reversed(pods)}
            reached = roster.on_nodes(role) + gang.done[role]
            awaited.running[role] = _Role(len(pods), reached, sorted(owned.values(), key=AGE))


def _advances(gang: Gang, awaited: _Awaited, pod: Pod, was: _Seen, now: _Seen) -> bool:
    if was.started and not now.started:
        return False
    if was.stage is Stage.WAITING or (was.stage is not now.stage and gang.reservation):
        return False
    if gang.state is State.ADMITTED and gang.opened:
        if now.bound and not was.bound:
            awaited.in_flight.discard(pod)
            awaited.to_bind -= 1
        return awaited.to_bind > 0
    awaited.to_start -= 1
    only_started = replace(now, started=False) == was
    waits = gang.state is State.BOUND and awaited.to_start > 0
    return only_started and (waits or gang.state is State.RUNNING)


def _place_advances(
    group: Group, awaited: _Awaited, place: Placeholder, was: _Seen, now: _Seen
) -> bool:
    if place.spent or was.released:
        return place.released and bool(group.placeholders)
    awaited.unbound.discard(place)
    same = replace(was, bound=now.bound, started=now.started) == now
    return same and (was.bound or bool(awaited.unbound))
