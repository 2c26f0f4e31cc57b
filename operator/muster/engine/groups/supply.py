"""Gets an admitted gang's pods into their places, and keeps places for replacements."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from muster.api.names import Reason, Why
from muster.api.resource_names import stated
from muster.engine.groups.handover import Handover, in_flight
from muster.engine.groups.heirs import Heirs, stopping_members
from muster.engine.groups.holdings import Holdings
from muster.engine.groups.homes import Homes
from muster.engine.groups.offers import Offers, offered
from muster.engine.groups.roster import Roster
from muster.engine.groups.spare import SPARE_ROLE, spare_seat, spares_for
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import REPAIR
from muster.engine.model.counts import total_of
from muster.engine.model.group import Gang
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.model.settings import Settings
from muster.engine.state.agenda import Agenda
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.asks import Asks


class Supply(Struct):
    settings: Settings
    agenda: Agenda
    ledger: Ledger
    launcher: Launcher
    asks: Asks
    holdings: Holdings
    heirs: Heirs
    handover: Handover
    offers: Offers
    homes: Homes

    def fill_places(
        self, gang: Gang, queue: Queue, roster: Roster, granted: Sequence[Pod] = ()
    ) -> bool:
        """Launch the pods that have a place, with those that were granted nodes directly.

        Return False if the gang cannot begin, since its places do not suit its pods.
        """
        reservation, pods = gang.reservation, roster.entrants
        if reservation:
            places = self.homes.narrow(gang, offered(reservation, gang), max(gang.owed, len(pods)))
            if gang.one_by_one:
                pods = [
                    pod for pod in roster.all_ready if not self.offers.refusal(reservation, pod)
                ]
        else:
            places = roster.places_on_nodes
        beginning = not gang.opened and not gang.one_by_one
        singly = any(map(self.handover.goes_stepwise, {pod.shape: pod for pod in pods}.values()))
        if singly and not granted and in_flight(roster.live):
            return True
        if beginning and any(map(self.launcher.is_launching, roster.live)):
            return True
        pairs = self.handover.pair_up(pods, places, most=1 if singly and not beginning else None)
        paired = {pod for pod, _ in pairs}
        unpaired = [pod for pod in pods if pod not in paired]
        if beginning and any(gang.role_of(pod) not in roster.stated for pod in unpaired):
            return False
        if singly and pairs:
            pairs, unpaired = pairs[:1], []
        self.handover.hand_over(queue, pairs, granted)
        if not reservation:
            self._exchange_places(gang, queue, unpaired, [p for p in places if not p.released])
        return True

    def one_at_a_time(self, gang: Gang) -> Iterator[Pod]:
        """Hand over the member that `fill_places` would, each time that the last is bound."""
        roster, queue = Roster(gang), gang.named_queue
        if queue is None or gang.why or gang.reservation or not roster.covered:
            return
        for pod, place in self.handover.pair_stepwise(roster.entrants, roster.places_on_nodes):
            self.handover.hand_over(queue, [(pod, place)])
            yield pod

    def keep_supplied(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        """Once it has started: pods take what is held for them, and the others ask alone."""
        if not (gang.placeholders or roster.all_ready or roster.held_up):
            return
        self.fill_places(gang, queue, roster)
        if gang.reservation:
            return
        gang.why = None
        self._use_spares(gang, queue, roster)
        roster = Roster(gang)
        for role, places in list(roster.places.items()):
            self.holdings.release(places[max(roster.vacancies(role), 0) if roster.live else 0 :])
        for pod in roster.held_up:
            self.asks.withdraw(pod)
        for role, ready in list(roster.ready.items()):
            leaving = [
                pod.node_name for pod in roster.leaving[role] if pod.charge and pod.node_name
            ]
            vacancies = roster.vacancies(role)
            # The others may be unable to end without these, so nothing may gather ahead of them.
            urgent = vacancies - gang.done[role] if any(roster.admitted.values()) else 0
            for position, pod in enumerate(ready):
                first = position < urgent and gang.was_granted(pod)
                rank = (REPAIR, pod.created, pod.arrival) if first else None
                if pod in gang.followers:
                    self.asks.withdraw(pod)
                else:
                    self.asks.submit_alone(pod, queue, rank)
                node = leaving[position] if position < min(vacancies, len(leaving)) else ""
                if node != pod.replaces_on:
                    pod.replaces_on = node
                    self.launcher.nominations.clear_later((pod,))

    def tend_heirs(self, gang: Gang, queue: Queue) -> bool:
        """Keep the places of stopping members. Return whether any has come to the gang."""
        timeout, inherited = self.settings.replacement_timeout, self.heirs.inherit(gang, queue)
        for place in inherited:
            place.kept_until, place.application = place.admitted_at + timeout, gang.application
            self.agenda.is_due(gang, place.kept_until)
        stopping = [pod for pod in stopping_members(gang) if not pod.evicted]
        if not (stopping or gang.heirs):
            return bool(inherited)
        roster, wanted = Roster(gang), []
        needs = Counter({role: roster.shortage(role) for role in roster.minimum})
        keeps = gang.admitted_at is not None and not (gang.failed or gang.released) and timeout
        for pod in stopping if keeps and roster.live else ():
            if needs[role := gang.role_of(pod)] > 0:
                needs[role] -= 1
                wanted.append((pod, Seat(pod.shape, pod.namespace, pod.labels, role, pod.rank)))
        deadlines = {pod.uid: pod.deadline or 0.0 for pod in stopping}
        for heir in self.heirs.appoint(gang, queue, wanted):
            heir.kept_until = deadlines[heir.follows] + timeout  # for a restarted operator
        return bool(inherited)

    def keep_places(self, gang: Gang, queue: Queue, vacated: Sequence[tuple[Pod, str]]) -> None:
        roster, kept = Roster(gang), {place.follows for place in gang.places}
        vacated = [(pod, node) for pod, node in vacated if pod.uid not in kept]
        for pod, node_name in vacated if roster.live and not (gang.failed or gang.released) else ():
            role, node = gang.role_of(pod), self.ledger.nodes.by_name.get(node_name)
            if not (node and node.accepts(pod.shape.rules) and roster.shortage(role)):
                continue
            if pod.rejection:  # its replacement would meet the same
                continue
            seat = Seat(pod.shape, pod.namespace, pod.labels, role, pod.rank)
            if place := self.holdings.draft(gang, seat, queue, node):
                place.kept_until = place.admitted_at + self.settings.replacement_timeout
                if taken := self.ledger.overfull(place):
                    cause = f"pod {pod.name} ended, and the room was gone"
                    self.holdings.outbox.place_lost(gang, node_name, cause)
                if taken or self.agenda.is_due(gang, place.kept_until):
                    self.holdings.release([place])
                else:
                    roster.places[role].append(place)

    def _exchange_places(
        self, gang: Gang, queue: Queue, pods: Sequence[Pod], places: list[Placeholder]
    ) -> None:
        for pod in pods:
            place = next((place for place in places if place.role in ("", pod.role)), None)
            if place and self.handover.exchange(queue, pod, [place]):
                places.remove(place)
            elif place:
                message = (
                    f"pod {pod.name} does not suit the room that is held for it, and no other "
                    "quota and room is free; make its role's resources and selectors match it"
                )
                gang.why = Why(Reason.WAITING_FOR_NODES, message)
                self.agenda.look_again(gang)
                return

    def _use_spares(self, gang: Gang, queue: Queue, roster: Roster) -> None:
        spares = [place for place in gang.places if place.role == SPARE_ROLE]
        if not roster.live:
            self.holdings.release(spares)
        for pod in [pod for pod in roster.all_ready if not pod.charge]:
            if not (chosen := spares_for(pod, spares)):
                return
            node, rest = (
                chosen[-1].node,
                total_of(stated(p.requests) for p in chosen) - Counter(pod.requests),
            )
            if not self.handover.exchange(queue, pod, chosen):
                self.agenda.look_again(gang)
                return
            spares, seat = [p for p in spares if not p.released], spare_seat(chosen[-1], dict(rest))
            if rest.keys() - {"pods"} and (
                remainder := self.holdings.draft(gang, seat, queue, node)
            ):
                remainder.kept_until = chosen[-1].kept_until
                if self.ledger.overfull(remainder):
                    self.holdings.release([remainder])
                else:
                    spares.append(remainder)
