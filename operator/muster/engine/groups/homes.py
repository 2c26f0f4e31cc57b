"""Gives a group's seats its wishes, and the flavor and domains that its other members have.

Nothing is stored: a home is read from the members and places that are charged.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from muster.api.crds import Topology
from muster.api.names import UNKNOWN_FLAVOR
from muster.engine.groups.ranking import Ranking, domain_of, unmoved_first
from muster.engine.groups.roster import Roster
from muster.engine.model.group import Gang, Group, Reservation
from muster.engine.model.locality import ANYWHERE, NO_TOPOLOGY, NO_WISH, Flavor, Site, Wish
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.shape import Shape
from muster.engine.placement.flavoring import Flavoring
from muster.engine.state.device_claims import DeviceClaims
from muster.engine.state.flavors import Flavors
from muster.engine.state.nodes import Nodes
from muster.engine.state.outbox import Outbox


class Homes(Struct):
    outbox: Outbox
    nodes: Nodes
    flavors: Flavors
    flavoring: Flavoring
    claims: DeviceClaims

    def settle(self, gang: Gang, queue: Queue, roster: Roster) -> bool:
        """Shape its waiting pods. Return whether it has any wish or home at all."""
        spec, was_local, first = gang.spec, gang.is_local, next(iter(roster.live), None)
        stated = [(spec.flavors, spec.topology), *((r.flavors, r.topology) for r in spec.roles)]
        stated += {(pod.flavors, pod.topology) for pod in roster.live}
        gang.is_local = bool(self.flavors) or any(map(any, stated))
        gang.is_local |= any(pod.shape.traits.claimed.shared for pod in roster.live)
        gang.topology, gang.followers = spec.topology or (first.topology if first else None), {}
        if not (gang.is_local or was_local):
            return False
        self._warn(gang, stated)
        if gang.reservation and not _is_kept_by(gang.reservation, gang):
            message = "in a Reservation, slices and roles' topologies hold only as its places lie"
            self.outbox.warn_once(gang, "TopologyNotHonoured", message)
        waiting = [pod for pod in roster.live if pod.stage is Stage.WAITING]
        for pod, shape in zip(waiting, self.shapes(gang, queue, waiting), strict=True):
            pod.reshape(shape)
            if leader := self.claims.users.leader_of(pod):
                gang.followers[pod] = leader
        if (gang.admitted_at is not None or gang.released) and not gang.reservation:
            self._line_up(gang, queue, [p for p in waiting if not (p.why or p in gang.followers)])
        return True

    def _line_up(self, gang: Gang, queue: Queue, pods: Sequence[Pod]) -> None:
        """Members that ask one by one would each choose for themselves, so one goes first."""
        by_choice: dict[object, list[Pod]] = {}
        for pod in pods:
            if choice := self._open_choice(pod.shape, pod.rank):
                by_choice.setdefault(choice, []).append(pod)
        flavoring = self.flavoring

        def could_start(pod: Pod) -> bool:
            return any(flavoring.is_possible(*way, queue) for way in flavoring.ways([pod], queue))

        for together in (found for found in by_choice.values() if len(found) > 1):
            oldest = {pod.shape: pod for pod in reversed(together)}
            samples = (pod for pod in together if oldest[pod.shape] is pod)
            leader = next(filter(could_start, samples), together[0])
            gang.followers |= {pod: leader for pod in together if pod is not leader}

    def shapes(
        self, gang: Gang, queue: Queue, seats: Sequence[Seat], afresh: bool = False
    ) -> list[Shape]:
        """For its waiting pods, or for those and the seats of its unborn ones. Ranks them too.

        `afresh` is as if it had given up its places.
        """
        holders = [*(pod for pod in gang.members if pod.charge), *(() if afresh else gang.places)]
        with_devices = any(seat.shape.wants_devices for seat in (*seats, *holders))
        with_devices |= any("/" in name for r in gang.spec.roles for name in r.resources or ())
        roles = {role.name: role for role in gang.spec.roles}
        by_role: dict[str, list[int]] = {}
        for position, seat in enumerate(seats):
            by_role.setdefault(gang.role_of(seat), []).append(position)
        shapes = [seat.shape for seat in seats]
        for name, positions in by_role.items():
            role, own = roles.get(name), [pod for pod in holders if gang.role_of(pod) == name]
            wish = Wish(
                (), name, gang.topology or NO_TOPOLOGY, (role and role.topology) or NO_TOPOLOGY
            )
            wish = wish._replace(near=_near(wish, holders), growing=gang.one_by_one)
            ranking = Ranking(wish, own, [seats[position] for position in positions])
            known: dict[object, Shape] = {}
            for position in positions:
                seat = seats[position]
                named = (seat.flavors if isinstance(seat, Pod) else ()) or (role and role.flavors)
                if not named and (named := gang.spec.flavors) and with_devices:
                    named = named if seat.shape.wants_devices else ("", *named)
                if (key := (seat.shape, named)) not in known:
                    shape = seat.shape.at(ANYWHERE)
                    tie = shape.traits.wish.shared_claim
                    wished = wish._replace(flavors=named or (), shared_claim=tie)
                    shape = shape.wishing(
                        wished if gang.is_local else NO_WISH._replace(shared_claim=tie)
                    )
                    if shape not in known:  # that reads all holders, so not once for each slice
                        known[shape] = self._at_home(shape, queue, own, holders)
                    known[key] = known[shape]
                shapes[position] = ranking.in_its_slice(seat, known[key])
        return shapes

    def seats(self, reservation: Reservation, queue: Queue, seat: Seat, count: int) -> list[Seat]:
        """For so many more places."""
        seats = self._seats(reservation, queue, seat, count)
        if not seat.shape.traits.claimed.shared:
            return seats
        return self.claims.sharing(seats, queue, reservation.user)

    def _seats(self, reservation: Reservation, queue: Queue, seat: Seat, count: int) -> list[Seat]:
        if seat.shape.traits.wish == NO_WISH and not self.flavors:
            return [seat] * count
        holders, wish = [*reservation.places, *reservation.claimants], seat.shape.traits.wish
        shape = seat.shape.wishing(wish._replace(near=_near(wish, holders)))
        shape = self._at_home(shape, queue, holders, holders)
        if not shape.topological:
            return [seat.shaped(shape)] * count
        seats = [seat.shaped(shape) for _ in range(count)]
        ranking = Ranking(wish, holders, seats)
        for one in seats:
            one.shape = ranking.in_its_slice(one, shape)
        return seats

    def wishing(self, reservation: Reservation, seat: Seat, flavors: tuple[str, ...]) -> Seat:
        """`flavors` are those that its template names."""
        spec = reservation.spec
        wish = Wish(spec.flavors or flavors, of_group=spec.topology or NO_TOPOLOGY)
        self._warn(reservation, [(wish.flavors, spec.topology)])
        return seat.shaped(seat.shape.wishing(wish))

    def narrow(self, gang: Gang, places: list[Placeholder], count: int) -> list[Placeholder]:
        """A Reservation's places in one domain of the gang's, if it has yet to get its own."""
        key = gang.topology.required if gang.topology else ""
        if not key or any(pod.charge for pod in gang.members):
            return places
        by_domain: dict[str | None, list[Placeholder]] = {None: []}
        for place in places:
            if (value := domain_of(place, key)) is not None:
                by_domain.setdefault(value, []).append(place)
        enough = (found for found in by_domain.values() if len(found) >= count)
        return min(enough, key=len, default=max(by_domain.values(), key=len))

    def _at_home(
        self, shape: Shape, queue: Queue, own: Sequence[Pod], all_roles: Sequence[Pod]
    ) -> Shape:
        if not all_roles:
            return shape
        wish, domains = shape.traits.wish, {}
        for key, holders in ((wish.of_group.required, all_roles), (wish.of_role.required, own)):
            found = (domain_of(pod, key) for pod in (unmoved_first(holders, key) if key else ()))
            if (value := next((value for value in found if value is not None), None)) is not None:
                domains[key] = value
        shape = shape.at(Site(None, tuple(domains.items())))
        if not self.flavors:
            return shape
        suiting, theirs = self.flavoring.candidates(shape, queue), _flavors_of(own)
        # Its like keep their flavor even while that has no nodes. Unlike pods may need another.
        alike = [
            p
            for p in own
            if p.shape.traits.requests == shape.traits.requests
            and p.shape.wants_devices == shape.wants_devices
        ]
        if flavor := next(iter(_flavors_of(alike) or [f for f in theirs if f in suiting]), None):
            return shape.in_flavor(flavor)
        shared = {flavor for flavor in _flavors_of(all_roles) if flavor.name and flavor in suiting}
        names = tuple(flavor.name for flavor in suiting if flavor in shared or not flavor.name)
        return shape.wishing(wish._replace(flavors=names)) if shared else shape

    def _open_choice(self, shape: Shape, rank: int) -> object:
        """Equal for the pods that must follow whichever of them is granted first."""
        wish, pinned = shape.traits.wish, dict(shape.rules.site.domains)
        if wish.of_group.required and wish.of_group.required not in pinned:
            return "group"
        flavorless = self.flavors and shape.rules.site.flavor is None
        if flavorless or (wish.of_role.required and wish.of_role.required not in pinned):
            return "role", wish.role
        return (wish.role, rank // wish.slices.size) if wish.slices and shape.is_sliced else None

    def _warn(
        self, group: Group, stated: Sequence[tuple[tuple[str, ...], Topology | None]]
    ) -> None:
        keys = {key for _, one in stated if one for key in Wish(of_group=one).keys}
        missing = ", ".join(sorted(key for key in keys if not self.nodes.domains(key).any()))
        named = dict.fromkeys(name for names, _ in stated for name in names)
        for reason, message in (
            (UNKNOWN_FLAVOR, self.flavors.warning(named)),
            ("UnknownTopology", missing and f"no node has the label {missing}"),
        ):
            self.outbox.warn_once(group, reason, message)


def _is_kept_by(reservation: Reservation, gang: Gang) -> bool:
    slices = (gang.topology or NO_TOPOLOGY).slices
    same = slices in (None, (reservation.spec.topology or NO_TOPOLOGY).slices)
    return same and not any(role.topology for role in gang.spec.roles)


def _flavors_of(holders: Sequence[Pod]) -> list[Flavor]:
    """The commonest first."""
    counts = Counter(pod.shape.rules.site.flavor for pod in holders)
    return [flavor for flavor, _ in counts.most_common() if flavor]


def _near(wish: Wish, holders: Sequence[Pod]) -> tuple[tuple[str, str], ...]:
    found = ((key, domain_of(pod, key)) for key in wish.preferred for pod in holders)
    return tuple(sorted({(key, value) for key, value in found if value is not None}))
