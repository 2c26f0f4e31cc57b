"""Gets an admitted gang's pods into their places, and keeps places for replacements."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from muster.api.names import Reason
from muster.engine.asks import REPAIR
from muster.engine.handover import exchange, goes_stepwise, hand_over, in_flight, pair_up
from muster.engine.holder import LOOK_AGAIN
from muster.engine.pod import Placeholder, Pod, Seat, Why
from muster.engine.queues import Queue
from muster.engine.roster import Roster, role_of
from muster.engine.spare import SPARE_ROLE, spare_seat, spares_for

if TYPE_CHECKING:
    from muster.engine.gang import Gang


def fill_places(gang: "Gang", queue: Queue, roster: Roster, granted: Sequence[Pod] = ()) -> None:
    """Launch the pods that have a place, together with those that were granted nodes directly."""
    world, reservation, pods = gang.world, gang.reservation, roster.entrants
    if reservation:
        places = reservation.offered(gang)
        if gang.one_by_one:
            pods = [pod for ready in roster.ready.values() for pod in ready]
            pods = [pod for pod in pods if not reservation.entry_refusal(pod)]
    else:
        held = (place for places in roster.places.values() for place in places)
        places = [place for place in held if place.node_name or place.pinned_to]
    beginning = not gang.opened and not gang.one_by_one
    singly = any(goes_stepwise(world, pod) for pod in {pod.shape: pod for pod in pods}.values())
    if singly and not granted and in_flight(roster.live):
        return
    if beginning and any(pod.launch for pod in roster.live):
        return
    pairs = pair_up(world, pods, places, most=1 if singly and not beginning else None)
    paired = {pod for pod, _ in pairs}
    unpaired = [pod for pod in pods if pod not in paired]
    if beginning and any(role_of(pod, gang.spec) not in roster.stated for pod in unpaired):
        message = "the places that were held do not suit its pods"
        gang.placeholder_failed(Why(Reason.WAITING_FOR_NODES, message))
        return
    if singly and pairs:
        pairs, unpaired = pairs[:1], []
    hand_over(reservation or gang, queue, pairs, granted)
    if not reservation:
        _exchange_places(gang, queue, unpaired, [place for place in places if not place.released])


def supply(gang: "Gang", queue: Queue, roster: Roster) -> None:
    """Once it has started: pods take what is held for them, and the others ask alone."""
    if not (gang.placeholders or any(roster.ready.values()) or roster.held_up):
        return
    fill_places(gang, queue, roster)
    if gang.reservation:
        return
    gang.why = None
    _use_spares(gang, queue, roster)
    roster = gang.roster()
    for role, places in list(roster.places.items()):
        gang.release(places[max(roster.vacancies(role), 0) if roster.live else 0 :])
    for pod in roster.held_up:
        gang.waitlist.withdraw_alone(pod)
    for role, ready in list(roster.ready.items()):
        leaving = [pod.node_name for pod in roster.leaving[role] if pod.charge and pod.node_name]
        vacancies = roster.vacancies(role)
        # The others may be unable to end without these, so nothing may gather ahead of them.
        urgent = vacancies - gang.done[role] if any(roster.admitted.values()) else 0
        for position, pod in enumerate(ready):
            rank = (REPAIR, pod.created, pod.arrival) if position < urgent else None
            gang.waitlist.submit_alone(pod, queue, rank)
            heir_to = leaving[position] if position < min(vacancies, len(leaving)) else ""
            if heir_to != pod.heir_to:
                pod.heir_to = heir_to
                gang.launcher.unsteer_later((pod,))


def keep_places(gang: "Gang", queue: Queue, vacated: Sequence[tuple[Pod, str]]) -> None:
    roster, world = gang.roster(), gang.world
    if not roster.live or gang.patience.failed or gang.patience.released:
        return
    for pod, node_name in vacated:
        role, node = role_of(pod, gang.spec), world.nodes.by_name.get(node_name)
        if not (node and node.accepts(pod.shape.rules) and roster.shortage(role)):
            continue
        if gang.waitlist.gatherings.lacking_quota(queue, pod.requests, None):
            continue
        place = gang.draft(Seat(pod.shape, pod.namespace, pod.labels, role), queue, node)
        place.kept_until = world.clock.now + world.settings.replacement_timeout
        if world.ledger.overfull(place) or gang.is_due(place.kept_until):
            gang.release([place])
        else:
            roster.places[role].append(place)


def _exchange_places(
    gang: "Gang", queue: Queue, pods: Sequence[Pod], places: list[Placeholder]
) -> None:
    for pod in pods:
        place = next((place for place in places if place.role in ("", pod.role)), None)
        if place and exchange(gang, queue, pod, [place]):
            places.remove(place)
        elif place:
            message = (
                f"pod {pod.name} does not suit the room that is held for it, and no other "
                "quota and room is free; make its role's resources and selectors match it"
            )
            gang.why = Why(Reason.WAITING_FOR_NODES, message)
            gang.is_due(gang.world.clock.now + LOOK_AGAIN)
            return


def _use_spares(gang: "Gang", queue: Queue, roster: Roster) -> None:
    spares = [place for place in gang.places if place.role == SPARE_ROLE]
    if not roster.live:
        gang.release(spares)
        return
    for pod in [pod for ready in roster.ready.values() for pod in ready if not pod.charge]:
        chosen = spares_for(pod, spares)
        if not chosen:
            return
        node = chosen[-1].charge.node if chosen[-1].charge else None
        rest = sum((Counter(place.requests) for place in chosen), Counter[str]())
        rest -= Counter(pod.requests)
        if not exchange(gang, queue, pod, chosen):
            gang.is_due(gang.world.clock.now + LOOK_AGAIN)
            return
        spares = [place for place in spares if not place.released]
        seat = spare_seat(chosen[-1], dict(rest))
        lacking = gang.waitlist.gatherings.lacking_quota(queue, seat.shape.requests, None)
        if rest.keys() - {"pods"} and not lacking:
            remainder = gang.draft(seat, queue, node)
            remainder.kept_until = chosen[-1].kept_until
            if gang.world.ledger.overfull(remainder):
                gang.release([remainder])
            else:
                spares.append(remainder)
