"""kube-scheduler's inter-pod and host port filters, over placed pods and a plan in the making."""

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from msgspec import Struct

from muster.engine.model.node import Constraint
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.room import Amounts, Mask
from muster.engine.model.shape import HostPort, PodTerm, Spread
from muster.engine.placement.skew import Skew
from muster.engine.state.neighbours import Neighbours
from muster.engine.state.nodes import Nodes

Stays = Callable[[Pod], bool]
Selects = Callable[[Seat], bool]


def everyone(_: Pod) -> bool:
    return True


def nobody(_: Pod) -> bool:
    return False


class Layout(Struct):
    _nodes: Nodes
    _neighbours: Neighbours
    _stays: Stays
    _planned: list[tuple[Seat, int]] = []
    _planned_terms: set[PodTerm] = set()
    _counts: dict[Hashable, tuple[Selects, Amounts]] = {}
    _counted: dict[Hashable, set[Pod]] = {}

    @property
    def has_terms(self) -> bool:
        """Whether any planned seat repels others."""
        return bool(self._planned_terms)

    def place(self, seat: Seat, index: int) -> None:
        self._planned.append((seat, index))
        self._planned_terms.update(seat.shape.traits.anti_affinity)
        for selects, counts in self._counts.values():
            if selects(seat):
                counts[index] += 1

    def recount(self, pod: Pod, sign: int) -> bool:
        """Take a placed pod out of the counts so far, or put it back. Return if any is about it."""
        names = [name for name, pods in self._counted.items() if pod in pods]
        if node := pod.node:
            for name in names:
                self._counts[name][1][node.index] += sign
        return bool(names)

    def allowed(self, seat: Seat, spreads: bool = True) -> Mask:
        mask = np.ones(len(self._nodes.slots), np.bool_)
        for _, _, passed in self.filters(seat, spreads):
            mask &= passed
        return mask

    def filters(self, seat: Seat, spreads: bool = True) -> Iterable[tuple[Constraint, int, Mask]]:
        """Yield each rule that applies, the port if it is about one, and the nodes that pass."""
        traits = seat.shape.traits
        for port in traits.ports:
            yield Constraint.HOST_PORT, port.number, self._port_users(port) == 0
        for term in traits.anti_affinity:
            yield Constraint.ANTI_AFFINITY, 0, self._around(term, self._selected(term)) == 0
        for term in self._repelling(seat):
            yield Constraint.OTHERS_ANTI_AFFINITY, 0, self._around(term, self._repellers(term)) == 0
        if traits.affinity:
            yield Constraint.AFFINITY, 0, self._attracted(seat, traits.affinity)
        for spread in traits.spread if spreads else ():
            yield Constraint.SPREAD, 0, self.skew(seat, spread).passing()

    def likeness(self, seat: Seat) -> Hashable:
        """Equal for seats of one shape that every rule treats alike, whatever their labels."""
        traits = seat.shape.traits
        own = (*traits.affinity, *traits.anti_affinity, *(spread.term for spread in traits.spread))
        return self._repelling(seat), tuple(self._neighbours.selects(term, seat) for term in own)

    def exclusive_domains(self, seat: Seat) -> Iterable[Amounts]:
        """The topologies in which a domain takes only one such seat."""
        if seat.shape.traits.ports:
            yield np.arange(1, len(self._nodes.slots) + 1)
        for term in seat.shape.traits.anti_affinity:
            if self._neighbours.selects(term, seat):
                yield self._nodes.domains(term.topology_key)

    def most(self, seats: Sequence[Seat], slots: Amounts, others: int) -> int:
        """A bound on how many seats of one shape their own rules allow, given each node's room."""
        seat, bounds = seats[0], [int(slots.sum())]
        traits, selects_all = seat.shape.traits, self._neighbours.selects_all
        if traits.ports:
            slots = np.minimum(slots, 1)
        for term in traits.anti_affinity:
            slots = slots * (self._around(term, self._selected(term)) == 0)
            if selects_all(term, seats):
                domains = self._nodes.domains(term.topology_key)
                slots = np.where(domains > 0, np.minimum(slots, 1), slots)
                taken = np.bincount(domains, slots)
                bounds.append(int(taken[0] + np.count_nonzero(taken[1:])))
        skews = [self.skew(seat, s) for s in traits.spread if selects_all(s.term, seats)]
        for skew in sorted(skews, key=lambda skew: -skew.domains.max()):  # the finest first
            most = skew.most(slots, others)
            slots = np.minimum(slots, most[skew.domains])
            bounds.append(int(most.sum()))
        return min(*bounds, int(slots.sum()))

    def _repelling(self, seat: Seat) -> frozenset[PodTerm]:
        planned = (t for t in self._planned_terms if self._neighbours.selects(t, seat))
        return self._neighbours.repelling(seat).union(planned)

    def _port_users(self, port: HostPort) -> Amounts:
        def clashes(seat: Seat) -> bool:
            return any(
                other[:2] == port[:2] and (other == port or not other.address or not port.address)
                for other in seat.shape.traits.ports
            )

        return self._count(port, clashes, self._neighbours.ports.get(port[:2], ()))

    def _selected(self, term: PodTerm) -> Amounts:
        return self._count(
            ("selected", term),
            lambda seat: self._neighbours.selects(term, seat),
            self._neighbours.selected(term),
        )

    def _repellers(self, term: PodTerm) -> Amounts:
        return self._count(
            ("repellers", term),
            lambda seat: term in seat.shape.traits.anti_affinity,
            self._neighbours.repellers.get(term, ()),
        )

    def _attracted(self, seat: Seat, terms: tuple[PodTerm, ...]) -> Mask:
        def selected_by_all(other: Seat) -> bool:
            return all(self._neighbours.selects(term, other) for term in terms)

        real = (p for p in self._neighbours.selected(terms[0]) if not isinstance(p, Placeholder))
        counts = self._count(terms, selected_by_all, real)
        near = [self._around(term, counts) > 0 for term in terms]
        if not any(mask.any() for mask in near) and selected_by_all(seat):
            # The first pod of a set that attracts itself may go anywhere.
            near = [self._nodes.domains(term.topology_key) > 0 for term in terms]
        attracted: Mask = np.all(near, axis=0)
        return attracted

    def skew(self, seat: Seat, spread: Spread) -> Skew:
        term, rules, nodes = spread.term, seat.shape.rules, self._nodes
        staying = (
            pod
            for pod in self._neighbours.selected(term)
            if pod.deadline is None and not isinstance(pod, Placeholder)
        )
        counts = self._count(("spread", term), lambda s: self._neighbours.selects(term, s), staying)
        domains = nodes.domains(term.topology_key)
        eligible: Mask = np.all(
            [nodes.domains(other.term.topology_key) > 0 for other in seat.shape.traits.spread],
            axis=0,
        )
        if spread.honours_affinity:
            eligible &= nodes.passing(Constraint.SELECTOR, rules) & nodes.on_site(rules.site)
        if spread.honours_taints:
            eligible &= nodes.passing(Constraint.TAINTS, rules)
        return Skew(spread, domains, eligible, counts, self._neighbours.selects(term, seat))

    def _around(self, term: PodTerm, counts: Amounts) -> Amounts:
        """For each node, the count in its whole topology domain."""
        domains = self._nodes.domains(term.topology_key)
        per_domain = np.bincount(domains, counts, minlength=1).astype(np.int64)
        per_domain[0] = 0
        return per_domain[domains]

    def _count(self, name: Hashable, selects: Selects, candidates: Iterable[Pod]) -> Amounts:
        if name not in self._counts:
            counts = np.zeros(len(self._nodes.slots), np.int64)
            counted = self._counted[name] = set()
            for pod in candidates:
                if pod.node and self._stays(pod) and selects(pod):
                    counts[pod.node.index] += 1
                    counted.add(pod)
            for seat, index in self._planned:
                counts[index] += selects(seat)
            self._counts[name] = (selects, counts)
        return self._counts[name][1]
