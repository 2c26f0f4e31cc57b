"""Which places a Reservation offers, and why a pod gets none."""

from msgspec import Struct

from muster.api.duration import format_time
from muster.api.names import Reason, Why
from muster.api.quantity import format_amount
from muster.api.resource_names import with_flavor
from muster.engine.admission.limits import Entrant, first_refusal
from muster.engine.explain.explainer import Explainer
from muster.engine.explain.words import in_words
from muster.engine.model.group import Gang, Reservation
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.state.applications import Applications


def offered(reservation: Reservation, gang: Gang | None = None) -> list[Placeholder]:
    """The places that may be claimed now, less those owed to other gangs."""
    usable = reservation.available_at is not None or reservation.spec.mode == "Trickle"
    if reservation.queue is None or not usable:
        return []
    places = [place for place in reservation.places if place.node_name or place.pinned_to]
    places.sort(key=lambda place: not place.node_name)
    owed = sum(other.owed for other in reservation.gangs if other is not gang)
    if gang is None or gang.admitted_at is None:
        owed += sum(g.wanted for g in reservation.gangs if gang is None or g.arrival < gang.arrival)
    return places[: max(len(places) - owed, 0)]


def excess(reservation: Reservation, pod: Pod) -> str:
    """Say in what the pod is too large for a place, if it is."""
    place, seat = next(iter(reservation.placeholders), None), reservation.seat
    size = place.requests if place else seat.shape.requests if seat else {}
    for resource, amount in with_flavor(pod.requests, "").items():
        if amount > size.get(resource, 0):
            need, have = (format_amount(resource, n) for n in (amount, size.get(resource, 0)))
            name = reservation.ref.name
            return f"this pod needs {need} {resource}; a place in Reservation {name} has {have}"
    return ""


class Offers(Struct):
    applications: Applications
    explainer: Explainer

    def refusal(self, reservation: Reservation, pod: Pod) -> str:
        """Room is no licence to start in a queue whose limits refuse the pod."""
        entrant = Entrant(
            {}, pod.application not in self.applications.running, user=reservation.user
        )
        cause = first_refusal(reservation.queue.path if reservation.queue else (), entrant)
        return in_words(cause, "pod", cause.level).message if cause and cause.level else ""

    def why_waiting(self, reservation: Reservation, pod: Pod) -> Why:
        return Why(Reason.WAITING_FOR_RESERVATION, self._obstacle(reservation, pod))

    def _obstacle(self, reservation: Reservation, pod: Pod) -> str:
        name, why = f"Reservation {reservation.ref.name}", self.explainer.why(reservation)
        if reservation.queue is None or reservation.seat is None:
            return why.message if why else f"{name} is not ready"
        if too_large := excess(reservation, pod):
            return too_large
        if places := offered(reservation):
            return self.refusal(reservation, pod) or (
                f"none of the {len(places)} free places of {name} is on a node that "
                "suits this pod's flavors, selectors, tolerations, volumes and affinity"
            )
        held, replicas = reservation.held_nodes().total(), reservation.spec.replicas
        if reservation.places and any(gang.owed or gang.wanted for gang in reservation.gangs):
            return f"the free places of {name} are kept for an earlier gang"
        if held >= replicas:
            until = f"; it expires at {format_time(reservation.expires_at)}"
            until = until if reservation.available_at else ""
            return f"all {replicas} places of {name} are claimed{until}"
        cause = f": {why.message}" if why else ""
        return f"{name} holds {held} of {replicas} places, and offers none now{cause}"
