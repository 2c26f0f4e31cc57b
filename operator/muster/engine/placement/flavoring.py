"""The ways in which some seats could be given flavors, in the order in which they are tried."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from muster.api.resource_names import is_device
from muster.api.selectors import named_nodes
from muster.engine.model.ask import Demand
from muster.engine.model.causes import NoFlavor
from muster.engine.model.locality import UNFLAVORED, Flavor, Site
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Seat
from muster.engine.model.queues import Queue
from muster.engine.model.shape import Shape
from muster.engine.placement.feasibility import EmptyCluster
from muster.engine.placement.placer import Placer
from muster.engine.state.flavors import Flavors

_MOST_COMBINATIONS = 1024
_MOST_OPTIONS = 64
_MOST_STEPS_BACK = 64

Parts = list[tuple[list[Shape], list[Flavor]]]  # shapes that get one flavor, and those that suit


class Option(Struct, frozen=True):
    shapes: dict[Shape, Shape]
    demand: Demand

    def seats_for(self, seats: Sequence[Seat]) -> list[Seat]:
        return [seat.shaped(self.shapes[seat.shape]) for seat in seats]


class Flavoring(Struct):
    flavors: Flavors
    placer: Placer
    empty_cluster: EmptyCluster
    _options: Memo[tuple[object, ...], list[Option]] = field(default_factory=Memo)
    _candidates: Memo[tuple[object, ...], list[Flavor]] = field(default_factory=Memo)

    def allowed(self, demand: Demand, queue: Queue) -> tuple[str, ...] | None:
        """The flavors of its queue; None if it has no flavor to choose."""
        if not (self.flavors.by_name or demand.names_flavors) or demand.has_flavors:
            return None
        return self.flavors.names if queue.flavors is None else queue.flavors

    def ways(self, seats: Sequence[Seat], queue: Queue) -> Iterator[tuple[Sequence[Seat], Demand]]:
        """The seats in each option; or as they are, if they have no flavor to choose."""
        demand = Demand.of(seats)
        if self.allowed(demand, queue) is None:
            yield seats, demand
        else:
            for option in self.options(seats, demand, queue):
                yield option.seats_for(seats), option.demand

    def lack_of_flavor(self, demand: Demand, queue: Queue) -> NoFlavor:
        """For seats that have no option."""
        shape = next(shape for shape in demand.shapes if not self.candidates(shape, queue))
        named, allowed = shape.traits.wish.flavors, self.allowed(demand, queue) or ()
        selected = self.flavors.of({rule.key: rule.values[0] for rule in shape.rules.labels})
        named = tuple(
            filter(None, named or self._of_its_node(shape) or (selected and selected.name,))
        )
        unknown = tuple(name for name in named if name not in self.flavors.by_name)
        barred = tuple(name for name in named if name not in (*allowed, *unknown))
        return NoFlavor(queue, named, unknown, barred)

    def options(self, seats: Sequence[Seat], demand: Demand, queue: Queue) -> list[Option]:
        limits = queue.quotas if len(demand.shapes) > 1 else None
        key = (demand, queue.flavors, queue.policy.scale_up, limits)
        if key not in (known := self._options.at(self.placer.nodes.version)):
            known[key] = self._work_out(seats, demand, queue)
        return known[key]

    def candidates(self, shape: Shape, queue: Queue) -> list[Flavor]:
        """Those that could ever take it; if none could, those that it may use."""
        key = (shape, queue.flavors, queue.policy.scale_up)
        if key not in (known := self._candidates.at(self.placer.nodes.version)):
            listed = list(self._listed(shape, queue))
            hopeful = [f for f in listed if self._is_hopeful(shape, f, queue.policy.scale_up)]
            known[key] = hopeful or [f for f in listed if f.name and shape.wants_devices] or listed
        return known[key]

    def _listed(self, shape: Shape, queue: Queue) -> Iterator[Flavor]:
        if own := shape.rules.site.flavor:
            yield own
            return
        # A DaemonSet's pod belongs on its node, unless it would take devices there.
        theirs = self._of_its_node(shape)
        anywhere = queue.flavors is None or (theirs is not None and not shape.wants_devices)
        allowed = ("", *(self.flavors.names if anywhere else queue.flavors or ()))
        if theirs is not None:  # it may be lifted without a plan, so no other may pay for it
            allowed = tuple(name for name in allowed if name in theirs)
        labels = {rule.key: rule.values[0] for rule in shape.rules.labels}
        selected = self.flavors.of(labels)  # by its own nodeSelector
        for name in shape.traits.wish.flavors or allowed:
            flavor = self.flavors.named(name) if name in allowed else None
            if flavor and not flavor.excludes(labels) and (name or selected in (None, UNFLAVORED)):
                yield flavor

    def _of_its_node(self, shape: Shape) -> tuple[str, ...] | None:
        """For a DaemonSet's pod: the flavor of its node, once that is known. Else None."""
        traits, affinity = shape.traits, shape.rules.affinity
        is_daemon = traits.quota_only or traits.daemon_needing_room
        if not (is_daemon and affinity and (named := named_nodes(affinity))):
            return None
        nodes = map(self.placer.nodes.by_name.get, named)
        return tuple((node.flavor or UNFLAVORED).name for node in nodes if node and node.present)

    def _is_hopeful(self, shape: Shape, flavor: Flavor, scale_up: bool) -> bool:
        nodes = self.placer.nodes
        if scale_up and not nodes.on_site(Site(flavor)).any():
            return bool(flavor.name) or not shape.wants_devices
        shape = shape.in_flavor(flavor)
        return bool(self.placer.fitting(shape, nodes.capacity, any_health=True).any())

    def _work_out(self, seats: Sequence[Seat], demand: Demand, queue: Queue) -> list[Option]:
        roles = self._roles(demand, queue)
        if len(roles) == 1:
            return [_option(demand, roles, (flavor,)) for flavor in roles[0][1]]
        alike: dict[tuple[Flavor, ...], list[Shape]] = {}
        for shapes, flavors in roles:
            alike.setdefault(tuple(flavors), []).extend(shapes)
        sharing: Parts = [(shapes, list(flavors)) for flavors, shapes in alike.items()]
        ways = (sharing, roles) if len(sharing) < len(roles) else (roles,)
        choices = [(parts, choice) for parts in ways for choice in _choices(parts)]
        choices.sort(key=lambda entry: _flavors_in(entry[1]))
        fallback: list[Option] = []
        # Roles that can share a flavor do, so more flavors are tried only if fewer cannot do.
        for _, equal in itertools.groupby(choices, lambda entry: _flavors_in(entry[1])):
            options = (_option(demand, *entry) for entry in itertools.islice(equal, _MOST_OPTIONS))
            found = list({option.demand: option for option in options}.values())
            tries = ((one.seats_for(seats), one) for one in found)
            if possible := [o for s, o in tries if self.is_possible(s, o.demand, queue)]:
                return possible
            fallback = fallback or found
        was_cut = math.prod(len(flavors) for _, flavors in roles) > _MOST_OPTIONS
        split = self._split(seats, demand, roles, queue) if was_cut else None
        return [split] if split else fallback

    def _split(
        self, seats: Sequence[Seat], demand: Demand, roles: Parts, queue: Queue
    ) -> Option | None:
        """Give each role the first flavor that can hold it beside the roles before it."""

        def precedence(part: tuple[list[Shape], list[Flavor]]) -> tuple[int, int, int]:
            needs = Demand.counted({shape: demand.shapes[shape] for shape in part[0]}).total
            devices = sum(amount for name, amount in needs.items() if is_device(name))
            return len(part[1]), -devices, -needs.get("cpu", 0)

        parts, picks, steps_back = sorted(roles, key=precedence), [0], 0
        while picks and steps_back <= _MOST_STEPS_BACK:
            begun = parts[: len(picks)]
            if picks[-1] == len(begun[-1][1]):
                picks.pop()
                steps_back += 1
            else:
                choice = tuple(flavors[i] for (_, flavors), i in zip(begun, picks, strict=True))
                option = _option(demand, begun, choice)
                theirs = option.seats_for([seat for seat in seats if seat.shape in option.shapes])
                if self.is_possible(theirs, option.demand, queue):
                    if len(picks) == len(parts):
                        return option
                    picks.append(0)
                    continue
            if picks:
                picks[-1] += 1
        return None

    def _roles(self, demand: Demand, queue: Queue) -> Parts:
        """A role whose pods suit no one flavor, as a driver's and executors' may not, is split."""
        by_role: dict[tuple[str, Flavor | None], list[Shape]] = {}
        for shape in demand.shapes:
            by_role.setdefault((shape.traits.wish.role, shape.rules.site.flavor), []).append(shape)
        parts = Parts()
        for shapes in by_role.values():
            each = [self.candidates(shape, queue) for shape in shapes]
            if common := [flavor for flavor in each[0] if all(flavor in other for other in each)]:
                parts.append((shapes, common))
            else:
                parts += [([shape], flavors) for shape, flavors in zip(shapes, each, strict=True)]
        return parts

    def is_possible(self, seats: Sequence[Seat], demand: Demand, queue: Queue) -> bool:
        needs = demand.total
        return all(needs[key.resource] <= key.limit for key in queue.quotas_of(needs)) and (
            queue.policy.scale_up or self.empty_cluster.fits(seats, demand)
        )


def _choices(parts: Parts) -> list[tuple[Flavor, ...]]:
    every = itertools.product(*(flavors for _, flavors in parts))
    found = dict.fromkeys((*itertools.islice(every, _MOST_COMBINATIONS), *_shared(parts)))
    return sorted(found, key=_flavors_in)[:_MOST_OPTIONS]


def _shared(parts: Parts) -> Iterator[tuple[Flavor, ...]]:
    """One flavor for all that can have it. The combinations may be cut off before these."""
    if all(flavors for _, flavors in parts):
        for one in dict.fromkeys(flavor for _, flavors in parts for flavor in flavors):
            yield tuple(one if one in flavors else flavors[0] for _, flavors in parts)


def _flavors_in(choice: tuple[Flavor, ...]) -> int:
    return max(len({flavor.name for flavor in choice} - {""}), 1)


def _option(demand: Demand, parts: Parts, choice: tuple[Flavor, ...]) -> Option:
    shapes = {
        shape: shape.in_flavor(flavor)
        for (part, _), flavor in zip(parts, choice, strict=True)
        for shape in part
    }
    counts = Counter[Shape]()
    for shape, count in demand.shapes.items():
        if shape in shapes:
            counts[shapes[shape]] += count
    return Option(shapes, Demand.counted(counts))
