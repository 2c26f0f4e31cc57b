"""Reservations whose startTime has not come. They hold nothing yet, but keep a plan possible.

Work may use booked room if it ends in time or can be evicted in time. Only other work is kept
off it. Work that was admitted before the booking was made is never evicted for it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from muster.api.duration import format_time
from muster.api.names import Reason
from muster.api.quantity import format_amount
from muster.engine.asks import Demand, Span
from muster.engine.nodes import Room, Tally
from muster.engine.planner import Plan, Planner, add_room
from muster.engine.pod import HolderRef, Placeholder, Pod, Seat, Why
from muster.engine.queues import Queue
from muster.engine.world import World


class Booking:
    def __init__(
        self, seats: Sequence[Seat], queue: Queue, made: tuple[float, int], due: float, end: float
    ) -> None:
        self.seats = seats
        self.demand = Demand.of(seats)
        self.queue = queue
        self.made = made
        self.due = due  # when its room must be clear
        self.end = end
        self.plan: Plan = []
        self.notice = 0.0  # the longest grace period of the pods that may have to go


class Bookings:
    def __init__(self, world: World) -> None:
        self._world = world
        self.kept: dict[HolderRef, Booking] = {}  # those that can be honoured
        self.expiries: dict[str, float] = {}  # of the Reservations that hold room, by key
        self._kept_back: dict[object, tuple[Tally, dict[tuple[Queue, str], int]]] = {}
        self._version = -1

    def book(self, ref: HolderRef, booking: Booking) -> Why | None:
        """Keep the booking, or say why it cannot be honoured."""
        old, nodes = self.kept.get(ref), self._world.nodes
        earlier = [b for b in self._overlapping(booking) if b.made < booking.made]
        gone = self._gone_by(booking, self._world.pods.values())
        why = self._lacks_quota(booking, earlier, gone)
        if why is None:
            room = {name: nodes.free[name].copy() for name in booking.demand.total}
            add_room(room, gone)
            for other in earlier:
                room = _less(room, self._footprint(other))
            planner = Planner(self._world.ledger, room, lambda pod: pod not in gone)
            # Staying on the same nodes spares the work that was placed around them.
            planner.now = _less(room, room, self._footprint(old)) if old else None
            booking.plan = planner.plan(booking.seats) or []
            if not booking.plan and not booking.queue.policy.scale_up:
                fitting = len(planner.plan_some(booking.seats[0], len(booking.seats)))
                cause = f"there will be room for {fitting} of its {len(booking.seats)} places"
                why = self._refusal(Reason.WAITING_FOR_NODES, booking, earlier, cause)
        if why or old is None or (old.plan, old.due) != (booking.plan, booking.due):
            self.cancel(ref)
        if why is None:
            ends = self._world.ledger.timeline.ends
            evicted = (pod for pod in gone if ends.get(pod, math.inf) > booking.due)
            booking.notice = max(
                (pod.notice for pod in evicted if self._in_way(pod, booking)), default=0
            )
            self.kept[ref] = booking
            self._kept_back.clear()
        return why

    def cancel(self, ref: HolderRef) -> None:
        if booking := self.kept.pop(ref, None):
            ledger = self._world.ledger
            ledger.freed_nodes.update(booking.plan)
            ledger.freed_queues.update(booking.queue.path)
            ledger.fixed_version += 1
            self._kept_back.clear()

    def room(self, room: Room, span: Span) -> Room:
        """What is left for work of this span."""
        return _less(room, self._kept(span)[0]) if self.kept else room

    def quota(self, level: Queue, name: str, span: Span) -> int:
        """What is kept back from work of this span."""
        return self._kept(span)[1].get((level, name), 0) if self.kept else 0

    def binding(self, span: Span) -> list[Booking]:
        gone = min(span.end, self._world.clock.now + span.notice + 1)
        return [booking for booking in self.kept.values() if gone > booking.due]

    def _kept(self, span: Span) -> tuple[Tally, dict[tuple[Queue, str], int]]:
        world, binding = self._world, tuple(self.binding(span))
        version = world.ledger.changes + world.nodes.version
        if self._version != version:
            self._version = version
            self._kept_back.clear()
        if binding not in self._kept_back:
            room, quota = Tally(len(world.nodes.slots)), dict[tuple[Queue, str], int]()
            for booking in binding:
                together = [b for b in self.kept.values() if b.due <= booking.due < b.end]
                self._keep_room(room, booking, together)
                for level, name, short in self._quota_needs(booking, together, None):
                    quota[level, name] = max(quota.get((level, name), 0), short)
            self._kept_back[binding] = (room, quota)
        return self._kept_back[binding]

    def _keep_room(self, kept: Tally, booking: Booking, together: list[Booking]) -> None:
        slots, needed = self._world.nodes.slots, Tally(kept.size)
        for other in together:
            for name, amounts in self._footprint(other).items():
                needed[name] = needed[name] + amounts
        pods = (pod for index in {i for b in together for i in b.plan} for pod in slots[index].pods)
        freed = {name: kept[name] * 0 for name in needed}
        add_room(freed, self._gone_by(booking, pods))
        for name in needed:
            kept[name] = (needed[name] - freed[name]).clip(kept[name])

    def _quota_needs(
        self, booking: Booking, together: list[Booking], gone: set[Pod] | None
    ) -> Iterator[tuple[Queue, str, int]]:
        """What each limit on its path must still have free, beyond what will have been freed."""
        for level in booking.queue.path:
            names = level.policy.max.keys() & booking.demand.total.keys()
            pods = [pod for queue in level.subtree() for pod in queue.charged] if names else []
            freed = self._gone_by(booking, pods) if gone is None else gone.intersection(pods)
            for name in sorted(names):
                needed = sum(b.demand.total.get(name, 0) for b in together if level in b.queue.path)
                yield level, name, needed - sum(pod.requests.get(name, 0) for pod in freed)

    def _lacks_quota(self, booking: Booking, earlier: list[Booking], gone: set[Pod]) -> Why | None:
        for level, name, needed in self._quota_needs(booking, [booking, *earlier], gone):
            if (short := needed - level.policy.max[name] + level.used.get(name, 0)) > 0:
                cause = f"queue {level.name} will be {format_amount(name, short)} {name} short"
                return self._refusal(Reason.WAITING_FOR_QUOTA, booking, earlier, cause)
        return None

    def _refusal(self, reason: Reason, booking: Booking, earlier: list[Booking], cause: str) -> Why:
        return Why(
            reason,
            f"this booking cannot be honoured: by {format_time(booking.due)} {cause}, beside "
            f"{len(earlier)} earlier bookings and the running work that will not have ended",
        )

    def _overlapping(self, booking: Booking) -> list[Booking]:
        return [b for b in self.kept.values() if b.due < booking.end and booking.due < b.end]

    def _gone_by(self, booking: Booking, pods: Iterable[Pod]) -> set[Pod]:
        world = self._world
        ends, now = world.ledger.timeline.ends, world.clock.now

        def is_gone(pod: Pod) -> bool:
            if isinstance(pod, Placeholder) and pod.holder.kind == "Reservation":
                expiry = self.expiries.get(f"{pod.namespace}/{pod.holder.name}", math.inf)
                return pod.released or expiry <= booking.due
            in_time = now - 60 < ends.get(pod, math.inf) <= booking.due
            lent = pod.admitted_at >= booking.made[0] and world.notice_for(pod) < math.inf
            return in_time or (lent and not pod.floor)

        return {pod for pod in pods if pod.charge and pod.charge.queue and is_gone(pod)}

    def _in_way(self, pod: Pod, booking: Booking) -> bool:
        charge = pod.charge
        if charge is None or charge.queue is None:
            return False
        limited = any(
            level.policy.max and level in charge.queue.path for level in booking.queue.path
        )
        return limited or (charge.node is not None and charge.node.index in booking.plan)

    def _footprint(self, booking: Booking) -> Tally:
        tally = Tally(len(self._world.nodes.slots))
        tally.add_plan(booking.seats, booking.plan)
        return tally


def _less(room: Room, taken: Room, given: Room | None = None) -> Room:
    return {n: a - taken[n] + (given[n] if given is not None else 0) for n, a in room.items()}
