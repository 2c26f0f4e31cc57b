"""What a group asks for and what it holds."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from muster.api.duration import format_time
from muster.api.names import Why
from muster.engine.admission.granter import Granter
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import REPAIR, Ask
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Release
from muster.engine.model.group import Gang, Group, Reservation
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage, arrivals
from muster.engine.model.queues import Queue
from muster.engine.state.agenda import Agenda
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox
from muster.engine.state.pods import Pods
from muster.engine.waiting.asks import Asks

FIRST_BACK_OFF = 10.0
LONGEST_BACK_OFF = 600.0


class Holdings(Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    pods: Pods
    ledger: Ledger
    launcher: Launcher
    asks: Asks
    granter: Granter

    def request(self, new: Ask) -> Ask:
        """Submit the ask, unless its group is waiting for the same already."""
        old = self.asks.of.get(new.subject)
        if old and _terms(old) == _terms(new):
            return old
        self.asks.submit(new)
        return new

    def draft(
        self, group: Group, seat: Seat, queue: Queue, node: Node | None
    ) -> Placeholder | None:
        """Charge a place now. Its pod is created at the end of the step, unless it is taken."""
        place = self.describe(group, seat, node)
        if not self.granter.grant(place, queue, node):
            return None
        self.enrol(group, place)
        if node:
            self.launcher.need_their_node.add(place)
        return place

    def describe(self, group: Group, seat: Seat, node: Node | None) -> Placeholder:
        ref, seed = group.ref, f"{group.ref.uid}/{self.clock.now}/{next(arrivals)}"
        suffix = hashlib.blake2s(seed.encode(), digest_size=5).hexdigest()
        name = f"{ref.name[:40].rstrip('.-')}-place-{suffix}"
        stands_for = (seat.shape.as_placeholder(), ref.namespace, seat.labels, seat.role, seat.rank)
        place = Placeholder(*stands_for, name=name, key=f"{ref.namespace}/{name}", group=ref)
        place.requests, place.pinned_to = seat.shape.requests, node.name if node else ""
        place.user = group.user
        place.application = group.application if isinstance(group, Gang) else ""
        return place

    def enrol(self, group: Group, place: Placeholder) -> None:
        group.placeholders[place] = None
        self.pods.by_key[place.key] = place

    def release(self, places: Iterable[Placeholder]) -> None:
        for place in places:
            place.released = True
            if place.requested_at is None:
                place.gone = True
                self.ledger.release(place)
                self.agenda.touch(place)
            else:
                if place.charge:
                    self.ledger.note_leaving(place)
                self.outbox.append(Release(place.ref))

    def dissolve(self, group: Group) -> None:
        """Hold nothing and ask for nothing. Running members stay as they are."""
        self.asks.withdraw(group)
        for pod in group.members:
            self.asks.withdraw(pod)
            if pod.stage is Stage.GRANTED:
                self.launcher.revoke(pod)
        self.release([*group.places, *group.heirs])

    def forfeit(self, reservation: Reservation, pod: Pod) -> None:
        """The place of this pod or placeholder is reclaimed, so it is asked for anew."""
        if isinstance(pod, Placeholder):
            self.release([pod])
        pod.preempted, pod.place_size = True, None
        self.release(heir for heir in reservation.heirs if heir.follows == pod.uid)
        reservation.promised = max(reservation.promised - 1, 0)
        reservation.since = self.clock.now
        if reservation not in self.agenda.groups:
            self.asks.withdraw(reservation)
            self.outbox.record(reservation)
        self.agenda.touch(reservation)

    def back_off(self, group: Group, setback: Why) -> None:
        group.setback, group.retry_at = setback, self.clock.now + pause_after(group.attempts)
        group.attempts += 1
        self.outbox.record(group)

    def is_backing_off(self, group: Group) -> bool:
        if self.agenda.is_due(group, group.retry_at):
            return False
        self.asks.withdraw(group)
        group.why = Why(group.setback.reason, f"{describe_pause(group)}: {group.setback.message}")
        return True


def _terms(ask: Ask) -> object:
    # Unlike the rest of a trickle, a place that it has lost does not wait for its queue's turn.
    repairs = ask.partial and ask.rank is not None and ask.rank[0] == REPAIR
    return (ask.queue, ask.partial, repairs, ask.pods, ask.stated, ask.precedence)


def pause_after(attempts: int) -> float:
    return min(FIRST_BACK_OFF * 2.0 ** min(attempts, 10), LONGEST_BACK_OFF)


def describe_pause(group: Group) -> str:
    return f"backing off until {format_time(group.retry_at)} after attempt {group.attempts}"
