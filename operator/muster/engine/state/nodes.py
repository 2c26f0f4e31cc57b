"""All nodes, their room, and the pods that take it."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.api import objects
from muster.api.quantity import Resources
from muster.engine.model.memo import Memo
from muster.engine.model.node import NODE_FILTERS, Constraint, Node
from muster.engine.model.pod import Pod
from muster.engine.model.room import Amounts, Mask, Room, Tally
from muster.engine.model.shape import NodeRules
from muster.engine.state.freed import Freed

_MOST_COLUMNS = 512


class Nodes:
    def __init__(self, freed: Freed) -> None:
        self._freed = freed
        self.by_name: dict[str, Node] = {}
        self.slots: list[Node] = []
        self.version = 0  # of what would fit on the empty cluster
        self.total: Resources = {}
        self.capacity, self.free = Tally(), Tally()
        # Room that will not come free by waiting: unmanaged pods, DaemonSets, Reservations.
        self.fixed = Tally()
        self.daemons = Tally()  # the part of that which comes with the node
        self.services = Tally()  # of managed pods that restart for ever, and so probably will not
        self.outside: dict[int, Tally] = {}  # of unmanaged pods, by priority
        self._pods: list[dict[Pod, None]] = []
        self._spare: list[int] = []
        self._columns: OrderedDict[Hashable, tuple[int, NDArray[Any]]] = OrderedDict()
        self._changed: list[int] = []
        self._domains: Memo[str, Amounts] = Memo()

    def named(self, name: str) -> Node:
        node = self.by_name.get(name)
        if node is None:
            if not self._spare:
                self._grow()
            index = self._spare.pop()
            node = self.by_name[name] = self.slots[index] = Node(name, index)
        return node

    def pods_on(self, index: int) -> Collection[Pod]:
        return self._pods[index]

    def observe(self, name: str, view: objects.Node | None) -> Node | None:
        """Take in a Node, and return it if anything that matters has changed."""
        new, node = Node.of(view) if view else Node(name), self.named(name)
        facts = (new.present, new.labels, new.taints, new.allocatable)
        if view and facts == (node.present, node.labels, node.taints, node.allocatable):
            return None
        for resources, sign in ((node.allocatable, -1), (new.allocatable, 1)):
            self.capacity.add(node.index, resources, sign)
            self.free.add(node.index, resources, sign)
            for resource, amount in resources.items():
                self.total[resource] = self.total.get(resource, 0) + sign * amount
        node.present, node.labels, node.taints, node.allocatable = facts
        self.version += 1
        self._changed.append(node.index)
        if len(self._changed) > 4 * len(self.slots):
            self._forget_columns()
        self._freed.nodes.add(node.index)
        self._freed.pods_moved = True
        self.drop_if_unused(node)
        return node

    def count(
        self, pod: Pod, node: Node, size: Resources, kinds: Iterable[Tally], sign: int
    ) -> None:
        """Take or give back a pod's room, in the free room and in these tallies."""
        self.free.add(node.index, size, -sign)
        for tally in kinds:
            tally.add(node.index, size, sign)
            self.version += tally is self.daemons
        self._freed.pods_moved = True
        if sign > 0:
            self._pods[node.index][pod] = None
        else:
            del self._pods[node.index][pod]
            self._freed.nodes.add(node.index)

    def drop_if_unused(self, node: Node) -> None:
        if not (node.present or self._pods[node.index]) and self.by_name.get(node.name) is node:
            del self.by_name[node.name]
            self._spare.append(node.index)

    def room(
        self, resources: Iterable[str], below: int | None = None, of: Room | None = None
    ) -> Room:
        """What is free, or `of`, with the room of unmanaged pods `below` a priority. Read only."""
        room = {name: (self.free if of is None else of)[name] for name in resources}
        for tally in self.preemptible(below):
            room = {name: amounts + tally[name] for name, amounts in room.items()}
        return room

    def preemptible(self, below: int | None) -> list[Tally]:
        """The room that kube-scheduler would take from unmanaged pods."""
        return [] if below is None else [t for level, t in self.outside.items() if level < below]

    def accepting(self, rules: NodeRules) -> Mask:
        return self.column(rules, lambda node: node.accepts(rules))

    def passing(self, constraint: Constraint, rules: NodeRules) -> Mask:
        return self.column((constraint, rules), lambda node: NODE_FILTERS[constraint](node, rules))

    def domains(self, key: str) -> Amounts:
        """Number each node's value of a topology label from 1; 0 is a node without it."""
        known = self._domains.at(self.version)
        if key not in known:
            numbers: dict[str | None, int] = {None: 0}
            column = [numbers.setdefault(n.labels.get(key), len(numbers)) for n in self.slots]
            if len(known) > _MOST_COLUMNS:
                known.clear()
            known[key] = np.array(column, np.int64)
        return known[key]

    def column(
        self, name: Hashable, compute: Callable[[Node], int], dtype: type = np.bool_
    ) -> NDArray[Any]:
        """A value for each node, which is worked out again only for nodes that have changed."""
        if name not in self._columns:
            self._columns[name] = (
                len(self._changed),
                np.array(list(map(compute, self.slots)), dtype),
            )
        seen, values = self._columns.pop(name)
        for index in self._changed[seen:]:
            values[index] = compute(self.slots[index])
        self._columns[name] = (len(self._changed), values)
        if len(self._columns) > _MOST_COLUMNS:
            self._columns.popitem(last=False)
        return values

    def _grow(self) -> None:
        added = range(len(self.slots), len(self.slots) + max(8, len(self.slots) // 8))
        self._spare = list(reversed(added))
        self.slots += [Node("", index) for index in added]
        self._pods += [{} for _ in added]
        tallies = (self.capacity, self.free, self.fixed, self.daemons, self.services)
        for tally in (*tallies, *self.outside.values()):
            tally.grow(added.stop)
        self.version += 1
        self._forget_columns()

    def _forget_columns(self) -> None:
        self._columns.clear()
        self._changed.clear()
