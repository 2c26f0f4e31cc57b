"""Whether a gang that waits for the autoscaler in one flavor could start now in another."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from muster.engine.admission.judge import Judge
from muster.engine.groups.homes import Homes
from muster.engine.groups.roster import Roster
from muster.engine.groups.spare import spare_seats
from muster.engine.model.ask import LAST, Ask, Demand
from muster.engine.model.counts import total_of
from muster.engine.model.group import Gang
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.state.agenda import Agenda
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available
from muster.engine.waiting.variants import Variants


class OtherFlavors(Struct):
    agenda: Agenda
    homes: Homes
    asks: Asks
    variants: Variants
    available: Available
    judge: Judge

    def have_room(self, gang: Gang, queue: Queue, templates: Mapping[str, Seat]) -> bool:
        """`templates` are the seats of the roles that state their resources."""
        if not (self.homes.flavors and gang in self.asks.gatherings.scale_ups):
            return False
        if not (seats := self._seats(gang, queue, templates)):
            return False
        ask = Ask(gang, seats, Demand.of(seats), queue, gang.admitted_at or 0.0)
        ask.profile, ask.user = self.asks.profile_of(ask), gang.user
        if queue.paused_by or not ask.has_choice:
            return False
        self.agenda.look_again(gang)  # pods that end there are no event of its own
        held = total_of(place.requests for place in gang.places)
        own = set(Demand.of(gang.places).flavors)
        for variant in self.variants.of(ask):
            demand, access = variant.demand, variant.access(LAST)
            if (
                set(demand.flavors) != own
                and not self.available.lacking(queue, Counter(demand.total) - held, access)
                and not any(cause.reason.is_final for cause in self.judge.refusals(variant))
                and self.available.place(variant.seats, demand, access).plan
            ):
                return True
        return False

    def _seats(self, gang: Gang, queue: Queue, templates: Mapping[str, Seat]) -> list[Seat]:
        """Those that it would ask for if it gave up its places."""
        roster = Roster(gang)
        roster.places.clear()
        seats, unknown = roster.seats(templates)
        if unknown:
            return []
        seats = [seat if isinstance(seat, Pod) else seat.shaped(seat.shape) for seat in seats]
        shapes = self.homes.shapes(gang, queue, seats, afresh=True)
        seats = [seat.shaped(shape) for seat, shape in zip(seats, shapes, strict=True)]
        return [*seats, *spare_seats(gang.min_resources, seats)]
