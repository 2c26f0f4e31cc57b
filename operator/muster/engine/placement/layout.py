"""kube-scheduler's inter-pod and host port filters, over placed pods and a plan in the making."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np
from msgspec import Struct

from muster.engine.model.node import Constraint
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.room import Amounts, Mask
from muster.engine.model.shape import HostPort, PodTerm, Spread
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

    def allowed(self, seat: Seat) -> Mask:
        mask = np.ones(len(self._nodes.slots), np.bool_)
        for _, _, passed in self.filters(seat):
            mask &= passed
        return mask

    def filters(self, seat: Seat) -> Iterable[tuple[Constraint, int, Mask]]:
        """Yield each rule that applies, the port if it is about one, and the nodes that pass."""
        traits = seat.shape.traits
        for port in traits.ports:
            yield Constraint.HOST_PORT, port.number, self._port_users(port) == 0
        for term in traits.anti_affinity:
            yield Constraint.ANTI_AFFINITY, 0, self._around(term, self._selected(term)) == 0
        planned = (t for t in self._planned_terms if self._neighbours.selects(t, seat))
        for term in self._neighbours.repelling(seat).union(planned):
            yield Constraint.OTHERS_ANTI_AFFINITY, 0, self._around(term, self._repellers(term)) == 0
        if traits.affinity:
            yield Constraint.AFFINITY, 0, self._attracted(seat, traits.affinity)
        for spread in traits.spread:
            yield Constraint.SPREAD, 0, self._within_skew(seat, spread)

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

    def _within_skew(self, seat: Seat, spread: Spread) -> Mask:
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
            eligible &= nodes.passing(Constraint.SELECTOR, rules)
        if spread.honours_taints:
            eligible &= nodes.passing(Constraint.TAINTS, rules)
        per_domain = np.bincount(domains, counts * eligible)
        known = np.bincount(domains, eligible) > 0
        least = per_domain[known].min() if known.sum() >= max(1, spread.min_domains) else 0
        skew = per_domain[domains] + self._neighbours.selects(term, seat) - least
        within: Mask = (domains > 0) & (skew <= spread.max_skew)
        return within

    def _around(self, term: PodTerm, counts: Amounts) -> Amounts:
        """For each node, the count in its whole topology domain."""
        domains = self._nodes.domains(term.topology_key)
        per_domain = np.bincount(domains, counts, minlength=1).astype(np.int64)
        per_domain[0] = 0
        return per_domain[domains]

    def _count(self, name: Hashable, selects: Selects, candidates: Iterable[Pod]) -> Amounts:
        if name not in self._counts:
            counts = np.zeros(len(self._nodes.slots), np.int64)
            for pod in candidates:
                if pod.node and self._stays(pod) and selects(pod):
                    counts[pod.node.index] += 1
            for seat, index in self._planned:
                counts[index] += selects(seat)
            self._counts[name] = (selects, counts)
        return self._counts[name][1]
