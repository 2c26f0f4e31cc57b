"""Finds the placed pods that an inter-pod term or a host port is about."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from msgspec import Struct, field

from muster.api.selectors import matches
from muster.engine.model.namespaces import Namespaces
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.shape import PodTerm, Shape, affinity_terms

K = TypeVar("K")
V = TypeVar("V")
Label = tuple[str, str]
_REMEMBERED = 4096
_NO_TERMS: frozenset[PodTerm] = frozenset()


class _Indexed(Struct, gc=False):
    """A pod as it was when it was placed."""

    shape: Shape
    labels: Mapping[str, str]


class Neighbours(Struct):
    _namespaces: Namespaces
    repellers: dict[PodTerm, set[Pod]] = {}
    ports: dict[tuple[str, int], set[Pod]] = {}
    moves: int = 0  # how many times a pod has been added or removed
    _moved: deque[tuple[Pod, _Indexed]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    _placed: dict[Pod, _Indexed] = {}
    # Only label keys that some term has asked about are indexed.
    _by_label: dict[str, dict[str, set[Pod]]] = {}
    _anchored: dict[Label | None, set[PodTerm]] = {}

    def add(self, pod: Pod) -> None:
        seat = self._placed[pod] = _Indexed(pod.shape, pod.labels)
        self._moved.append((pod, seat))
        self.moves += 1
        for key, by_value in self._by_label.items():
            if key in pod.labels:
                by_value.setdefault(pod.labels[key], set()).add(pod)
        if pod.shape.inter_pod:
            self._add_terms(pod, pod.shape)

    def remove(self, pod: Pod) -> None:
        seat = self._placed.pop(pod)
        self._moved.append((pod, seat))
        self.moves += 1
        for key, by_value in self._by_label.items():
            if key in seat.labels:
                _discard(by_value, seat.labels[key], pod)
        for port in seat.shape.traits.ports:
            _discard(self.ports, (port.protocol, port.number), pod)
        for term in seat.shape.traits.anti_affinity:
            _discard(self.repellers, term, pod)
            if term not in self.repellers:
                for anchor in _anchors(term):
                    _discard(self._anchored, anchor, term)

    def is_current(self, pod: Pod) -> bool:
        seat = self._placed[pod]
        return seat.shape is pod.shape and seat.labels == pod.labels

    def selects(self, term: PodTerm, seat: Seat) -> bool:
        in_scope = seat.namespace in term.namespaces or (
            term.namespace_selector is not None
            and matches(term.namespace_selector, self._namespaces[seat.namespace].labels)
        )
        return in_scope and matches(term.selector, seat.labels)

    def selects_all(self, term: PodTerm, seats: Sequence[Seat]) -> bool:
        """The seats are of one namespace."""
        keys = [requirement.key for requirement in term.selector]
        samples = {tuple(map(seat.labels.get, keys)): seat for seat in seats}
        return all(self.selects(term, seat) for seat in samples.values())

    def selected(self, term: PodTerm) -> Iterator[Pod]:
        candidates: list[Iterable[Pod]] = [
            self._index(anchor[0]).get(anchor[1], ()) if anchor else self._placed
            for anchor in _anchors(term)
        ]
        return (pod for pods in candidates for pod in pods if self.selects(term, pod))

    def repelling(self, seat: Seat) -> frozenset[PodTerm]:
        """The anti-affinity terms of placed pods that select this one."""
        if not self._anchored:
            return _NO_TERMS
        return frozenset(
            term
            for anchor in (None, *seat.labels.items())
            for term in self._anchored.get(anchor, ())
            if self.selects(term, seat)
        )

    def repellers_of(self, seats: Iterable[Seat]) -> set[Pod]:
        terms = _NO_TERMS.union(*map(self.repelling, seats)) if self.repellers else ()
        return {pod for term in terms for pod in self.repellers[term]}

    def matter_to(self, seats: Sequence[Seat]) -> bool:
        """Whether a node suits any of these only beside, or away from, certain pods."""
        if not self.repellers:
            return any(shape.inter_pod for shape in {seat.shape for seat in seats})
        return any(seat.shape.inter_pod or self.repelling(seat) for seat in seats)

    def concern(self, seats: Iterable[Seat], since: int, apart_from: Collection[Pod]) -> bool:
        """Whether the moves after that many may have changed which nodes suit these seats."""
        shapes = [seat.shape for seat in seats]
        terms = affinity_terms(shapes)
        terms.update(spread.term for shape in shapes for spread in shape.traits.spread)
        for pod, was in islice(reversed(self._moved), self.moves - since):
            seat, theirs = Seat(was.shape, pod.namespace, was.labels), was.shape.traits
            if pod not in apart_from and (
                theirs.anti_affinity or theirs.ports or any(self.selects(t, seat) for t in terms)
            ):
                return True
        return self.moves - since > _REMEMBERED

    def _add_terms(self, pod: Pod, shape: Shape) -> None:
        for port in shape.traits.ports:
            self.ports.setdefault((port.protocol, port.number), set()).add(pod)
        for term in shape.traits.anti_affinity:
            self.repellers.setdefault(term, set()).add(pod)
            for anchor in _anchors(term):
                self._anchored.setdefault(anchor, set()).add(term)

    def _index(self, key: str) -> dict[str, set[Pod]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = {}
            for pod, seat in self._placed.items():
                if key in seat.labels:
                    by_value.setdefault(seat.labels[key], set()).add(pod)
        return self._by_label[key]


def _anchors(term: PodTerm) -> set[Label | None]:
    """Labels of which every selected pod has exactly one; None if there are no such labels."""
    for requirement in term.selector:
        if requirement.operator == "In":
            return {(requirement.key, value) for value in requirement.values}
    return {None}


def _discard(index: dict[K, set[V]], key: K, value: V) -> None:
    if key in index:
        index[key].discard(value)
        if not index[key]:
            del index[key]
