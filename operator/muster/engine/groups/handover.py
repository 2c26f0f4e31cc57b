"""Gives places to the pods that they were held for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from muster.api import names
from muster.api.locality import NO_RANK
from muster.engine.admission.granter import Granter
from muster.engine.groups.holdings import Holdings
from muster.engine.launch.launcher import Launcher
from muster.engine.model.locality import Site, natural
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.shape import Shape
from muster.engine.placement.flavoring import Flavoring
from muster.engine.placement.layout import Layout
from muster.engine.state.device_claims import DeviceClaims
from muster.engine.state.ledger import Ledger
from muster.engine.waiting.available import Available

Pairs = list[tuple[Pod, Placeholder]]
_MOST_ORDERS = 24
# A larger gang is not played through before each single step, which would be quadratic.
_MOST_TRIED_AHEAD = 32


class Handover(Struct):
    ledger: Ledger
    launcher: Launcher
    available: Available
    granter: Granter
    holdings: Holdings
    flavoring: Flavoring
    claims: DeviceClaims

    def goes_stepwise(self, pod: Pod) -> bool:
        """Whether kube-scheduler would misjudge this pod beside its nominated, unbound peers."""
        if pod.native_group:  # the first would wait for the second at the permit stage
            return False
        traits, selects = pod.shape.traits, self.ledger.neighbours.selects
        return bool(traits.spread) or not all(selects(term, pod) for term in traits.affinity)

    def pair_up(
        self, pods: Sequence[Pod], places: Sequence[Placeholder], most: int | None = None
    ) -> Pairs:
        """Give as many pods as possible the smallest place that suits them."""
        if not pods or not places:
            return []
        if pods[0].shape.topological or places[0].shape.topological:
            pods, places = sorted(pods, key=attrgetter("rank")), sorted(places, key=_address)
        by_shape: dict[Shape, list[Pod]] = {}
        for pod in pods:
            by_shape.setdefault(pod.shape, []).append(pod)
        one_gang = pods[0].gang and all(pod.gang == pods[0].gang for pod in pods)
        if one_gang and len(by_shape) > 1 and any(shape.inter_pod for shape in by_shape):
            # Whether a place suits a member depends on who went before, as it did in the plan.
            largest = sorted(by_shape, key=self.available.placer.size_of, reverse=True)
            enough = most if len(pods) > _MOST_TRIED_AHEAD else None
            for order in itertools.islice(itertools.permutations(largest), _MOST_ORDERS):
                ordered = [pod for shape in order for pod in by_shape[shape]]
                pairs = self._pair_in_order(ordered, places, enough, own_only=True)
                if len(pairs) == (enough or len(pods)):
                    return pairs[:most]
        return self._pair_in_order(pods, places, most)

    def pair_stepwise(
        self, pods: Sequence[Pod], places: Sequence[Placeholder]
    ) -> Iterator[tuple[Pod, Placeholder]]:
        """What `pair_up` would give first, again after each handover, with one count of the pods.

        It ends where that count may no longer hold, and at the first pod that gets no place.
        """
        nodes, neighbours = self.ledger.nodes, self.ledger.neighbours
        shapes = {pod.shape: pod for pod in pods}
        largest = sorted(shapes, key=self.available.placer.size_of, reverse=True)
        turn = {shape: position for position, shape in enumerate(largest)}
        ordered = sorted(pods, key=lambda pod: turn[pod.shape])
        # Once the last of them has gone, the rest may go together.
        while ordered and not self.goes_stepwise(shapes[ordered[-1].shape]):
            ordered.pop()
        take, version = self._taker(places, own_only=len(shapes) > 1), nodes.version
        for pod in ordered[:-_MOST_TRIED_AHEAD] if len(shapes) > 1 else ordered:
            if not (place := take(pod)):
                return
            since, node = neighbours.moves, place.node
            yield pod, place
            moved = neighbours.concern(shapes.values(), since, apart_from=(pod, place))
            if moved or pod.node is not node or nodes.version != version:
                return

    def _taker(
        self, places: Sequence[Placeholder], own_only: bool
    ) -> Callable[[Pod], Placeholder | None]:
        """Gives each pod in turn one of the places that are left."""
        offered = set(places)
        layout = self.available.placer.layout(lambda pod: pod not in offered)
        alike: dict[tuple[Shape, str], list[Placeholder]] = {}
        for held in reversed(places):
            alike.setdefault((held.shape, held.role), []).append(held)
        by_size = sorted(
            alike, key=lambda k: (sorted(alike[k][0].requests.items()), alike[k][-1].rank)
        )

        def take(pod: Pod) -> Placeholder | None:
            own = (pod.shape.as_placeholder(), pod.role)
            keys = [own, *(() if own_only else by_size)] if own in alike else by_size
            return self._take(layout, pod, [alike[key] for key in keys])

        return take

    def _pair_in_order(
        self,
        pods: Sequence[Pod],
        places: Sequence[Placeholder],
        most: int | None,
        own_only: bool = False,
    ) -> Pairs:
        take, pairs, pending = self._taker(places, own_only), Pairs(), list(pods)
        while True:  # a pod may be waiting for the peer that it wants to be near
            unpaired, unsuited = [], set()
            for pod in pending:
                if (pod.shape, pod.role) not in unsuited and (place := take(pod)):
                    pairs.append((pod, place))
                    if len(pairs) == most:
                        return self._clear_of_placeholders(pairs, places)
                else:
                    unsuited.add((pod.shape, pod.role))
                    unpaired.append(pod)
            if len(unpaired) == len(pending) or not any(pod.shape.inter_pod for pod in unpaired):
                return self._clear_of_placeholders(pairs, places)
            pending = unpaired

    def _clear_of_placeholders(self, pairs: Pairs, places: Sequence[Placeholder]) -> Pairs:
        """Without the pods whose anti-affinity selects a placeholder that would stay near them.

        kube-scheduler would refuse them their place, and might preempt for them elsewhere.
        """
        selects, labels = self.ledger.neighbours.selects, {names.PLACEHOLDER_LABEL: "true"}
        keys = [
            (pod, place.node, term.topology_key)
            for pod, place in pairs
            for term in pod.shape.traits.anti_affinity
            if place.node and selects(term, Seat(place.shape, pod.namespace, labels))
        ]
        if not keys:
            return pairs
        staying = set(places).difference(place for _, place in pairs)
        nodes = {place.node for place in staying if place.node}
        taken = {(key, n.labels.get(key)) for key in {key for *_, key in keys} for n in nodes}
        repelled = {
            pod for pod, n, key in keys if key in n.labels and (key, n.labels[key]) in taken
        }
        clear = [pair for pair in pairs if pair[0] not in repelled]
        return self._clear_of_placeholders(clear, places) if repelled else pairs

    def hand_over(self, queue: Queue, pairs: Pairs, with_them: Sequence[Pod] = ()) -> None:
        """Move each place's charge to its pod, and launch them all together."""
        spent = []
        for pod, place in pairs:
            pod.place_size, pod.rank = place.size, place.rank if pod.rank == NO_RANK else pod.rank
            if domains := place.shape.rules.site.domains:
                pod.reshape(pod.shape.at(Site(None, (*pod.shape.rules.site.domains, *domains))))
            self.granter.grant(pod, queue, place.node, instead_of=[place])
            spent += self._spend([place], pod)
        if pairs or with_them:
            self.launcher.start([*with_them, *(pod for pod, _ in pairs)], spent)

    def exchange(self, queue: Queue, pod: Pod, places: Sequence[Placeholder]) -> bool:
        """Trade places for other room, for a pod that is not as its role said.

        Room that gathers for others is not spared: they may be waiting for this very gang to end.
        """
        nodes = [place.node for place in places]
        ways = self.flavoring.ways([pod], queue)
        affordable = [way for way in ways if self.granter.affords(way[1].total, queue, places)]
        if None in nodes or not affordable:
            return False
        for place in places:
            self.ledger.charge(place, queue, None)
        if plan := next(
            filter(None, (self.available.place(*way).plan for way in affordable)), None
        ):
            self.granter.grant(pod, queue, self.ledger.nodes.slots[plan[0]], instead_of=places)
            self.launcher.start([pod], self._spend(places, pod))
            return True
        for place, node in zip(places, nodes, strict=True):
            self.ledger.charge(place, queue, node)
        return False

    def _take(self, layout: Layout, pod: Pod, alike: list[list[Placeholder]]) -> Placeholder | None:
        matters = layout.has_terms or self.ledger.neighbours.matter_to([pod])
        allowed = layout.allowed(pod) if matters else None
        for places in alike:
            if not places or places[-1].role not in ("", pod.role) or not _covers(places[-1], pod):
                continue
            positions = range(len(places) if pod.nominated else 0)
            # It may have been nominated to a place before a restart.
            own = [at for at in positions if places[at].pinned_to == pod.nominated]
            for position in itertools.chain(own, reversed(range(len(places)))):
                node = places[position].node
                if node and node.suits(pod.shape) and (allowed is None or allowed[node.index]):
                    layout.place(pod, node.index)
                    return places.pop(position)
        return None

    def _spend(self, places: Sequence[Placeholder], taker: Pod) -> list[Placeholder]:
        """Return those whose pods must be deleted."""
        for place in places:
            if place.requested_at is None:
                self.holdings.release([place])
            else:
                place.released = place.spent = True
                self.ledger.release(place)
                self.launcher.settled(place)
            # At once, or other work could be admitted on the claim's quota.
            for pod in self.claims.pass_on(place, taker):
                self.ledger.charge(pod, pod.queue, pod.node)
        return [place for place in places if place.spent]


def in_flight(pods: Sequence[Pod]) -> bool:
    """Whether any of them is admitted and yet to be bound."""
    admitted = (pod for pod in pods if pod.stage in (Stage.GRANTED, Stage.LIFTED))
    return any(not pod.node_name and not pod.stranded for pod in admitted)


def _address(place: Placeholder) -> tuple[object, ...]:
    """Neighbouring ranks get neighbouring places."""
    return place.rank, natural(place.node_name or place.pinned_to)


def _covers(place: Placeholder, pod: Pod) -> bool:
    return all(amount <= place.requests.get(name, 0) for name, amount in pod.requests.items())
