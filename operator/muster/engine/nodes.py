"""Nodes and their room, as one array for each resource."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from muster.api import objects
from muster.api.objects import PreferredTerm, Taint
from muster.api.quantity import Resources, parse_resources
from muster.api.selectors import matches, selects_node, term_matches_node, tolerates
from muster.engine.shape import LARGEST_AMOUNT, NodeRules, Shape

if TYPE_CHECKING:
    from muster.engine.pod import Seat

Amounts = NDArray[np.int64]
Mask = NDArray[np.bool_]
Room = dict[str, Amounts]

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CACHED_COLUMNS = 512
# Shapes and demands, with their cached verdicts, are shared by all engines in a process.
_versions = itertools.count()


class Node:
    """It outlives its Node object for as long as pods are charged to it."""

    __slots__ = ("allocatable", "index", "labels", "name", "pods", "present", "taints")

    def __init__(self, name: str, index: int) -> None:
        self.name = name
        self.index = index
        self.present = False
        self.labels: Mapping[str, str] = {}
        self.taints: tuple[Taint, ...] = ()
        self.allocatable: Resources = {}
        self.pods: dict[Any, None] = {}

    def selected_by(self, rules: NodeRules) -> bool:
        return matches(rules.labels, self.labels) and (
            rules.affinity is None or selects_node(rules.affinity, self.name, self.labels)
        )

    def reaches_volumes(self, rules: NodeRules) -> bool:
        return all(selects_node(volume, self.name, self.labels) for volume in rules.volumes)

    def tolerated_by(self, rules: NodeRules, passing: bool = True) -> bool:
        """Without `passing`, cordons and the taints of a node's health are left aside."""
        return all(
            tolerates(rules.tolerations, taint)
            for taint in self.taints
            if passing or not taint.key.startswith("node.kubernetes.io/")
        )

    def accepts(self, rules: NodeRules, passing: bool = True) -> bool:
        return (
            self.present
            and (not (rules.labels or rules.affinity) or self.selected_by(rules))
            and (not self.taints or self.tolerated_by(rules, passing))
            and (not rules.volumes or self.reaches_volumes(rules))
        )


class Tally(dict[str, Amounts]):
    """An amount of each resource on each node. An unknown resource reads as zeros."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        # The same arrays as memoryviews, which are quicker for one node at a time.
        self.cells: dict[str, memoryview] = {}

    def __setitem__(self, resource: str, amounts: Amounts) -> None:
        super().__setitem__(resource, amounts)
        self.cells[resource] = amounts.data

    def __missing__(self, resource: str) -> Amounts:
        return np.zeros(self.size, np.int64)

    def add(self, index: int, resources: Resources, sign: int = 1) -> None:
        cells = self.cells
        for name, amount in resources.items():
            if name not in cells:
                self[name] = self[name]
            cells[name][index] += sign * amount

    def add_plan(self, seats: Sequence["Seat"], plan: Sequence[int]) -> None:
        by_shape: dict[Shape, Sequence[int]] = {}
        shapes = [seat.shape for seat in seats] if plan else []
        for shape in set(shapes):
            same = shapes.count(shape) == len(plan)
            by_shape[shape] = (
                plan if same else [i for s, i in zip(shapes, plan, strict=True) if s is shape]
            )
        for shape, indexes in by_shape.items():
            counts = np.bincount(indexes, minlength=self.size)
            for name, amount in shape.requests.items():
                self[name] = self[name] + counts * amount

    def grow(self, size: int) -> None:
        for name, amounts in self.items():
            self[name] = np.pad(amounts, (0, size - self.size))
        self.size = size


class Nodes:
    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        self.slots: list[Node] = []
        self.version = next(_versions)
        self.total: Resources = {}
        self.capacity = Tally(0)
        self.free = Tally(0)
        # Room that will not come free by waiting: unmanaged pods, DaemonSets, Reservations.
        self.fixed = Tally(0)
        # The part of that which comes with the node: DaemonSet and static pods.
        self.daemons = Tally(0)
        # Room of managed pods that restart for ever, and so probably will not.
        self.services = Tally(0)
        # Room of unmanaged pods by their priority, which kube-scheduler may preempt.
        self.outside: dict[int, Tally] = {}
        self._spare: list[int] = []
        self._columns: OrderedDict[Hashable, tuple[int, NDArray[Any]]] = OrderedDict()
        self._changed: list[int] = []

    def named(self, name: str) -> Node:
        node = self.by_name.get(name)
        if node is None:
            if not self._spare:
                self._grow()
            index = self._spare.pop()
            node = self.by_name[name] = self.slots[index] = Node(name, index)
        return node

    def update(self, view: objects.Node) -> Node | None:
        """Take in a Node, and return it if anything that matters has changed."""
        taints = tuple(t for t in view.spec.taints if t.effect != "PreferNoSchedule")
        if view.spec.unschedulable and CORDON not in taints:
            taints += (CORDON,)
        allocatable = {
            name: min(amount, LARGEST_AMOUNT - 1)
            for name, amount in parse_resources(view.status.allocatable).items()
            if amount
        }
        node = self.named(view.metadata.name)
        facts = (True, view.metadata.labels, taints, allocatable)
        if facts == (node.present, node.labels, node.taints, node.allocatable):
            return None
        node.present, node.labels, node.taints = facts[:3]
        self._resize(node, allocatable)
        return node

    def remove(self, name: str) -> Node:
        node = self.named(name)
        node.present, node.labels, node.taints = False, {}, ()
        self._resize(node, {})
        self.drop_if_unused(node)
        return node

    def note_daemon(self) -> None:
        """What fits on an empty node has changed."""
        self.version = next(_versions)

    def drop_if_unused(self, node: Node) -> None:
        if not node.present and not node.pods and self.by_name.get(node.name) is node:
            del self.by_name[node.name]
            self._spare.append(node.index)

    def room(self, resources: Iterable[str], priority: int | None = None) -> Room:
        """Free room, with that of unmanaged pods below `priority`. Do not change the arrays."""
        room = {name: self.free[name] for name in resources}
        for tally in self.preemptible(priority):
            room = {name: amounts + tally[name] for name, amounts in room.items()}
        return room

    def preemptible(self, priority: int | None) -> list[Tally]:
        if priority is None:
            return []
        return [tally for level, tally in self.outside.items() if level < priority]

    def accepting(self, rules: NodeRules, passing: bool = True) -> Mask:
        return self.column((rules, passing), lambda node: node.accepts(rules, passing))

    def preference(self, terms: tuple[PreferredTerm, ...]) -> Amounts:
        def score(node: Node) -> int:
            return sum(
                term.weight
                for term in terms
                if term_matches_node(term.preference, node.name, node.labels)
            )

        return self.column(terms, score, np.int64)

    def domains(self, key: str) -> Amounts:
        """Number each node's value of a topology label from 1; 0 is a node without it."""
        cached = self._columns.get(("domains", key))
        if cached is None or cached[0] != self.version:
            numbers: dict[str | None, int] = {None: 0}
            column = [numbers.setdefault(n.labels.get(key), len(numbers)) for n in self.slots]
            cached = (self.version, np.array(column, np.int64))
        self._remember(("domains", key), cached)
        return cached[1]

    def column(
        self, name: Hashable, compute: Callable[[Node], int], dtype: type = np.bool_
    ) -> NDArray[Any]:
        """Cache a value for each node, and recompute it only for nodes that have changed."""
        cached = self._columns.get(name)
        if cached is None:
            values: NDArray[Any] = np.fromiter(map(compute, self.slots), dtype, len(self.slots))
        else:
            seen, values = cached
            for index in self._changed[seen:]:
                values[index] = compute(self.slots[index])
        self._remember(name, (len(self._changed), values))
        return values

    def _remember(self, name: Hashable, entry: tuple[int, NDArray[Any]]) -> None:
        self._columns[name] = entry
        self._columns.move_to_end(name)
        if len(self._columns) > _CACHED_COLUMNS:
            self._columns.popitem(last=False)

    def _resize(self, node: Node, allocatable: Resources) -> None:
        for resources, sign in ((node.allocatable, -1), (allocatable, 1)):
            self.capacity.add(node.index, resources, sign)
            self.free.add(node.index, resources, sign)
            for name, amount in resources.items():
                self.total[name] = self.total.get(name, 0) + sign * amount
        node.allocatable = allocatable
        self.version = next(_versions)
        self._changed.append(node.index)
        if len(self._changed) > 4 * len(self.slots):
            self._forget_columns()

    def _grow(self) -> None:
        size = len(self.slots) + max(8, len(self.slots) // 8)
        self._spare = list(reversed(range(len(self.slots), size)))
        self.slots += [Node("", index) for index in range(len(self.slots), size)]
        for tally in (
            self.capacity,
            self.free,
            self.fixed,
            self.daemons,
            self.services,
            *self.outside.values(),
        ):
            tally.grow(size)
        self.version = next(_versions)
        self._forget_columns()

    def _forget_columns(self) -> None:
        self._columns.clear()
        self._changed.clear()
