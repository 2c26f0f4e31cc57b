"""The quota and room that some work may use: what is free, less what is kept for others."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from muster.engine.model.ask import ALL_THAT_IS_FREE, Access, Demand
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Mask, Room, less
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Placement, Request
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.bookings import Bookings
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.vacancies import Vacancies


class Available(Struct):
    ledger: Ledger
    placer: Placer
    gatherings: Gatherings
    bookings: Bookings
    vacancies: Vacancies

    @property
    def version(self) -> int:
        kept = self.gatherings.version + self.bookings.version + self.vacancies.version
        return self.ledger.version + kept

    def quota(self, key: QuotaKey, access: Access = ALL_THAT_IS_FREE) -> int:
        left, on_quota = key.free, self.gatherings.on_quota
        if access.work and self.bookings.honoured:
            left -= self.bookings.calendar.quota(key, access)
        if self.vacancies.by_level:
            left -= self.vacancies.quota(key, access)
        if access.rank and self.gatherings.sums:
            left -= self.gatherings.sums.quota(key, access.rank)
        for gathering in on_quota.get(key, ()) if on_quota else ():
            if gathering.binds(access):
                needed = gathering.ask.demand.total[key.resource]
                left -= max(needed - gathering.freed_quota.get(key, 0), 0)
        return left

    def lacking(
        self, queue: Queue, needs: Mapping[str, int], access: Access = ALL_THAT_IS_FREE
    ) -> list[QuotaKey]:
        lacking = []
        for key in queue.quotas:
            if key.resource in needs and needs[key.resource] > self.quota(key, access):
                lacking.append(key)
        return lacking

    def room(
        self, names: Iterable[str], access: Access, below: int | None = None, of: Room | None = None
    ) -> Room:
        """As `Nodes.room`, less what is kept from this access."""
        room = self.ledger.nodes.room(names, below, of)
        if access.work and self.bookings.honoured:
            size = len(self.ledger.nodes.slots)
            room = less(room, self.bookings.calendar.room(room, access, size))
        # A vacancy is soon over, so it is no part of what may be had by waiting.
        if self.vacancies.on_nodes and of is None:
            room = less(room, self.vacancies.room(access))
        if access.rank and self.gatherings.sums:
            room = less(room, self.gatherings.sums.room(access.rank, len(self.ledger.nodes.slots)))
        for gathering in self.gatherings.unsummed_on_nodes:
            if gathering.binds(access):
                room = less(room, gathering.kept.grow(len(self.ledger.nodes.slots)))
        return room

    def bounds(
        self, name: str, access: Access, below: int | None, among: list[int] | None = None
    ) -> tuple[int, float]:
        """The most that one node has, of those `among` if given, and what all have together."""
        room = np.maximum(self.room([name], access, below)[name], 0)
        most = (room if among is None else room[among]).max(initial=0)
        # Floats cannot overflow; the margin covers their rounding.
        return int(most), room.sum(dtype=float) * 1.000001

    def place(
        self, seats: Sequence[Seat], demand: Demand, access: Access = ALL_THAT_IS_FREE
    ) -> Placement:
        if seats and self.repels_a_preemptor(seats[0].namespace, demand, access):
            return Placement([])
        for request in self.requests(seats, demand, access):
            if (found := self.placer.place(request)).plan:
                return found
        return Placement([])

    def repels_a_preemptor(self, namespace: str, demand: Demand, access: Access) -> bool:
        """Kept room would be of no use to another namespace's ask that these pods keep out."""
        if not (demand.inter_pod and self.gatherings.preemptors):
            return False
        terms = {term for shape in demand.shapes for term in shape.traits.anti_affinity}
        waiting = (g.ask.seats for g in self.gatherings.preemptors if terms and g.binds(access))
        others = (seat for seats in waiting if seats[0].namespace != namespace for seat in seats)
        return any(self.placer.neighbours.selects(t, seat) for seat in others for t in terms)

    def requests(self, seats: Sequence[Seat], demand: Demand, access: Access) -> list[Request]:
        """On room that is really free, then with that of unmanaged pods that would be preempted."""
        requests = [Request(seats, self.room(demand.total, access))]
        if self.ledger.nodes.preemptible(demand.preempts_below):

            def stays(pod: Pod) -> bool:
                return pod.queue is not None or pod.shape.priority >= demand.priority

            requests.append(Request(seats, self.room(demand.total, access, demand.priority), stays))
        return requests

    @property
    def keeps_nodes(self) -> bool:
        return bool(self.gatherings.on_nodes or self.bookings.honoured or self.vacancies.on_nodes)

    def is_contested(self, nodes: Mask) -> bool:
        """Whether room gathers, is booked or is vacant on any of these."""
        plans = [gathering.plan for gathering in self.gatherings.on_nodes if gathering.ask.overdue]
        plans.append(list(self.vacancies.on_nodes))
        return bool(nodes[self.bookings.nodes()].any()) or any(nodes[plan].any() for plan in plans)
