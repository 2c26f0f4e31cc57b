"""Takes in PodGroups and Reservations, and steps those that are due."""

from collections.abc import Collection

from msgspec import Struct

from muster.api import crds
from muster.api.names import Reason
from muster.engine.groups.gang_life import GangLife
from muster.engine.groups.holdings import Holdings
from muster.engine.groups.reservation_life import ReservationLife
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Group, Reservation
from muster.engine.model.time_slice import TimeSlice
from muster.engine.state.agenda import Agenda
from muster.engine.state.faults import Faults
from muster.engine.state.groups import Groups
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.waiting.asks import Asks


class Reconciler(Struct):
    faults: Faults
    agenda: Agenda
    groups: Groups
    choices: QueueChoices
    asks: Asks
    holdings: Holdings
    gangs: GangLife
    reservations: ReservationLife

    def observe(self, kind: str, key: str, view: crds.PodGroup | crds.Reservation | None) -> None:
        """An object that was created again starts afresh, and inherits the members."""
        view = None if view and view.metadata.deletion_timestamp else view
        group, (namespace, name) = self.groups.named(kind, key), key.split("/", 1)
        ref = Ref(kind, namespace, name, view.metadata.uid if view else "")
        look_at = self.agenda.touch if group else self.agenda.review
        if group is None or group.ref != ref:
            if old := group:
                self._discard(old)
            group = self.groups.add(ref)
            if old:
                group.members, group.placeholders = old.members, old.placeholders
                self.agenda.touch_all(group.members)
        look_at(group)
        if isinstance(group, Gang) and isinstance(view, crds.PodGroup):
            if view.spec.hold != group.spec.hold:
                self.agenda.touch_all(pod for pod in group.members if pod.gated)
            self.gangs.observe(group, view)
        elif isinstance(group, Reservation) and isinstance(view, crds.Reservation):
            self.reservations.observe(group, view)

    def run(self, stretch: TimeSlice) -> bool:
        """Step all that were touched, then review until the slice is over. False if none was."""
        stale, self.agenda.groups = self.agenda.groups, {}
        self._step_all(stale)
        stepped = bool(stale)
        while self.agenda.reviews and not stretch.is_over():
            self._step_all([self.agenda.reviews.take()])
            stepped = True
        return stepped

    def _step_all(self, stale: Collection[Group]) -> None:
        due: dict[Group, None] = {}
        for group in filter(self._is_current, stale):
            # A Reservation steps its gangs itself, once it knows what it can offer them.
            due[(isinstance(group, Gang) and self._attach(group)) or group] = None
        for group in due:
            if not self.faults.guard(self._step, group):
                self.asks.withdraw(group)
                self.agenda.groups.pop(group, None)
        for group in filter(self._is_current, stale):
            if not (group.ref.uid or group.members or group.placeholders):
                self._discard(group)

    def placeholder_refused(self, ref: Ref, message: str, reason: Reason) -> None:
        match self.groups.find(ref):
            case Gang() as gang:
                self.gangs.placeholder_failed(gang, message, reason)
            case Reservation() as reservation:
                self.reservations.placeholder_failed(reservation, message, reason)

    def _step(self, group: Group) -> None:
        if isinstance(group, Gang):
            self.gangs.step(group)
        elif isinstance(group, Reservation):
            self.reservations.step(group)

    def _is_current(self, group: Group) -> bool:
        return self.groups.find(group.ref) is group

    def _attach(self, gang: Gang) -> Reservation | None:
        """A gang runs in the Reservation that any of its members names."""
        members = gang.members if self.groups.reservations else ()
        reservation = next(filter(None, map(self.groups.reservation_of, members)), None)
        if reservation is not gang.reservation:
            if gang.reservation:
                gang.reservation.gangs.pop(gang, None)
                self.agenda.touch(gang.reservation)
            if reservation:
                reservation.gangs[gang] = None
            self.gangs.roll_back(gang)
            self.holdings.dissolve(gang)
            gang.reservation = reservation
        for pod in gang.members:
            if reservation and not pod.reservation:
                self.groups.count_in(pod, reservation)
        return reservation

    def _discard(self, group: Group) -> None:
        self.holdings.dissolve(group)
        self.choices.forget(group)
        self.gangs.progress.forget(group)
        self.agenda.clock.cancel(group)
        self.asks.gatherings.set_scale_up(group, None)
        self.groups.remove(group)
        if isinstance(group, Reservation):
            self.reservations.bookings.cancel(group.ref)
            self.reservations.bookings.leavers.expiries.pop(group.ref.key, None)
        elif isinstance(group, Gang) and group.reservation:
            group.reservation.gangs.pop(group, None)
