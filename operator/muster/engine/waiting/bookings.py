"""Reservations whose startTime has not come. They hold nothing yet, but keep a plan possible.

Work may use booked room if it ends in time or can be evicted in time. Only other work is kept
off it. Work that was admitted before the booking was made is never evicted for it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, field

from muster.engine.model.ask import Claim, Demand
from muster.engine.model.causes import Overbooked
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Ref
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Placeholder, Pod, Seat, room_without
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Plan, Tally, less
from muster.engine.placement.placer import Placer, Request
from muster.engine.placement.projection import Headroom
from muster.engine.state.budgets import Budgets
from muster.engine.state.freed import Freed
from muster.engine.state.ledger import Ledger
from muster.engine.state.pods import Pods


class Booking(Struct, eq=False):
    seats: Sequence[Seat]
    demand: Demand
    queue: Queue
    made: tuple[float, int]
    due: float  # when its room must be clear
    end: float
    plan: Plan = []
    grace: float = 0.0  # the longest grace period of the pods that may have to go


class Bookings(Struct):
    clock: Clock
    pods: Pods
    ledger: Ledger
    budgets: Budgets
    placer: Placer
    freed: Freed
    version: int = 0  # changes when one gives up room
    honoured: dict[Ref, Booking] = {}
    expiries: dict[str, float] = {}  # of the Reservations that hold room, by key
    _kept: Memo[tuple[Booking, ...], tuple[Tally, Headroom]] = field(default_factory=Memo)

    def book(self, ref: Ref, booking: Booking) -> Overbooked | None:
        """Honour the booking, or say why that cannot be done."""
        old, others = self.honoured.get(ref), self.honoured.values()
        overlapping = (b for b in others if b.due < booking.end and booking.due < b.end)
        earlier = [other for other in overlapping if other.made < booking.made]
        gone = self._gone_by(booking, self.pods.by_key.values())
        refusal = self._lacks_quota(booking, earlier, gone) or self._plan(
            booking, old, earlier, gone
        )
        if refusal or old is None or (old.plan, old.due) != (booking.plan, booking.due):
            self.cancel(ref)
        if refusal is None:
            ends = self.ledger.timeline.ends
            evicted = (pod for pod in gone if ends.get(pod, math.inf) > booking.due)
            booking.grace = max((p.grace for p in evicted if _is_in_way(p, booking)), default=0)
            self.honoured[ref], self._kept = booking, Memo()
        return refusal

    def cancel(self, ref: Ref) -> None:
        if booking := self.honoured.pop(ref, None):
            self.freed.nodes.update(booking.plan)
            self.freed.levels.update(booking.queue.path)
            self.version += 1
            self._kept = Memo()

    def binding(self, claim: Claim) -> list[Booking]:
        gone = min(claim.end, self.clock.now + claim.grace + 1)
        return [booking for booking in self.honoured.values() if gone > booking.due]

    def kept_from(self, claim: Claim) -> tuple[Tally, Headroom]:
        """The room and quota that work with this claim must leave alone."""
        binding, known = tuple(self.binding(claim)), self._kept.at(self.ledger.version)
        if binding not in known:
            room, quota = known[binding] = Tally(len(self.ledger.nodes.slots)), Headroom()
            for booking in binding:
                together = [b for b in self.honoured.values() if b.due <= booking.due < b.end]
                self._keep_room(room, booking, together)
                for key, short in self._quota_needs(booking, together, None):
                    quota[key] = max(quota.get(key, 0), short)
        return known[binding]

    def _plan(
        self, booking: Booking, old: Booking | None, earlier: list[Booking], gone: set[Pod]
    ) -> Overbooked | None:
        room = room_without(self.ledger.nodes.room(booking.demand.total), gone)
        room = less(room, self._footprint(earlier))
        # Staying on the same nodes spares the work that was placed around them.
        first = self.ledger.nodes.room(room, of=self._footprint([old])) if old else None
        request = Request(booking.seats, room, lambda pod: pod not in gone, first)
        booking.plan = self.placer.place(request).plan
        if booking.plan or booking.queue.policy.scale_up:
            return None
        short = len(booking.seats) - len(self.placer.place_some(request))
        return Overbooked(None, booking.due, len(earlier), short, places=len(booking.seats))

    def _keep_room(self, kept: Tally, booking: Booking, together: list[Booking]) -> None:
        needed, nodes = self._footprint(together), self.ledger.nodes
        pods = (
            pod for index in {i for b in together for i in b.plan} for pod in nodes.pods_on(index)
        )
        freed = room_without(nodes.room(needed, of=Tally(kept.size)), self._gone_by(booking, pods))
        for name in needed:
            kept[name] = (needed[name] - freed[name]).clip(kept[name])

    def _quota_needs(
        self, booking: Booking, together: list[Booking], gone: set[Pod] | None
    ) -> Iterator[tuple[QuotaKey, int]]:
        """What each limit on its path must still have free, beyond what will have been freed."""
        for key in booking.queue.quotas_of(booking.demand.total):
            pods, name = self.ledger.charged_below(key.scope), key.resource
            freed = self._gone_by(booking, pods) if gone is None else gone.intersection(pods)
            needed = sum(b.demand.total.get(name, 0) for b in together if key.counts(b.queue))
            yield key, needed - sum(pod.requests.get(name, 0) for pod in freed)

    def _lacks_quota(
        self, booking: Booking, earlier: list[Booking], gone: set[Pod]
    ) -> Overbooked | None:
        for key, needed in self._quota_needs(booking, [booking, *earlier], gone):
            if needed > key.free:
                return Overbooked(key.scope, booking.due, len(earlier), needed - key.free, key)
        return None

    def _gone_by(self, booking: Booking, pods: Iterable[Pod]) -> set[Pod]:
        ends, now = self.ledger.timeline.ends, self.clock.now

        def is_gone(pod: Pod) -> bool:
            if isinstance(pod, Placeholder) and pod.group.kind == "Reservation":
                return pod.released or self.expiries.get(pod.group.key, math.inf) <= booking.due
            in_time = now - 60 < ends.get(pod, math.inf) <= booking.due
            lent = pod.admitted_at >= booking.made[0] and self.budgets.time_to_evict(pod) < math.inf
            return in_time or (lent and not pod.place_size)

        return {pod for pod in pods if pod.queue and is_gone(pod)}

    def _footprint(self, bookings: list[Booking]) -> Tally:
        tally = Tally(len(self.ledger.nodes.slots))
        for booking in bookings:
            tally.add_plan((seat.shape for seat in booking.seats), booking.plan)
        return tally


def _is_in_way(pod: Pod, booking: Booking) -> bool:
    limited = pod.queue and any(key.counts(pod.queue) for key in booking.queue.quotas)
    return bool(limited or (pod.node and pod.node.index in booking.plan))
