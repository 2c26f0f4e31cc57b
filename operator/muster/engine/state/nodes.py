"""All nodes, their room, and the pods that take it."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.api import objects
from muster.api.quantity import Resources
from muster.api.resource_names import DeviceSet, is_device, takes_room, with_flavor
from muster.engine.model.locality import ANYWHERE, UNFLAVORED, Flavor, Site
from muster.engine.model.memo import Memo
from muster.engine.model.node import NODE_FILTERS, Constraint, Node
from muster.engine.model.pod import Pod
from muster.engine.model.room import Amounts, Mask, Room, Tally
from muster.engine.model.shape import NodeRules
from muster.engine.state.flavors import Flavors
from muster.engine.state.freed import Freed

_MOST_COLUMNS = 512
_PLENTY = 2**31


class Nodes:
    def __init__(self, freed: Freed, flavors: Flavors) -> None:
        self._freed, self.flavors = freed, flavors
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
        self._domains: Memo[str, tuple[Amounts, dict[str | None, int]]] = Memo()
        self._sited: Memo[NodeRules, Mask] = Memo()
        self._devices: dict[str, Resources] = {}  # that each node has through DRA
        self._unbounded: Resources = {}
        self._device_names: Memo[None, list[str]] = Memo()
        self._grow()  # so that no array is ever empty

    def named(self, name: str) -> Node:
        node = self.by_name.get(name)
        if node is None:
            if not self._spare:
                self._grow()
            index = self._spare.pop()
            node = self.by_name[name] = self.slots[index] = Node(name, index)
        return node

    @property
    def device_names(self) -> list[str]:
        """The kinds of device that the nodes have."""
        if None not in (known := self._device_names.at(self.version)):
            whole = (n for n in self.total if isinstance(n, DeviceSet) and not n.selectors)
            listed = (name for name in self.total if is_device(name) and takes_room(name))
            known[None] = [name for name in (*listed, *whole) if self.total[name]]
        return known[None]

    def pods_on(self, index: int) -> Collection[Pod]:
        return self._pods[index]

    def pods_on_named(self, name: str) -> Collection[Pod]:
        return self._pods[node.index] if (node := self.by_name.get(name)) else ()

    def observe(self, name: str, view: objects.Node | None) -> Node | None:
        """Take in a Node, and return it if anything that matters has changed."""
        new, node = Node.of(view) if view else Node(name), self.named(name)
        facts = (new.present, new.labels, new.taints, new.allocatable)
        if view and facts == (node.present, node.labels, node.taints, node.allocatable):
            return None
        self._count_capacity(node, -1)
        node.present, node.labels, node.taints, node.allocatable = facts
        self._derive(node)
        self.drop_if_unused(node)
        return node

    def set_devices(self, name: str, amounts: Resources) -> None:
        if amounts == self._devices.get(name, {}):
            return
        self._devices[name] = amounts
        if not amounts:
            del self._devices[name]
        if node := self.by_name.get(name):
            self._count_capacity(node, -1)
            self._derive(node)

    def derive_all(self, classes: Iterable[str] | None = None) -> None:
        """Call when the Flavors have changed, or with the resources of all DeviceClasses."""
        for node in self.by_name.values():
            self._count_capacity(node, -1)
        if classes is not None:
            self._unbounded = dict.fromkeys(classes, _PLENTY)
        for node in self.by_name.values():
            self._derive(node)
        self.version += 1

    def _count_capacity(self, node: Node, sign: int) -> None:
        room = node.offered
        if self._unbounded and node.present:  # a class is a matter of quota; its sets are the room
            room = room | with_flavor(self._unbounded, (node.flavor or UNFLAVORED).name)
        self.capacity.add(node.index, room, sign)
        self.free.add(node.index, room, sign)
        for resource, amount in node.offered.items():
            self.total[resource] = self.total.get(resource, 0) + sign * amount

    def _derive(self, node: Node) -> None:
        node.flavor = self.flavors.of(node.labels) if node.present else None
        node.offered, devices = node.allocatable, self._devices.get(node.name, {})
        if node.present and (devices or node.flavor):
            node.offered = with_flavor(devices | node.allocatable, (node.flavor or UNFLAVORED).name)
        self._count_capacity(node, 1)
        self.version += 1
        self._changed.append(node.index)
        if len(self._changed) > 4 * len(self.slots):
            self._forget_columns()
        self._freed.nodes.add(node.index)
        self._freed.pods_moved = True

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
        if rules.avoided:
            return self.accepting(rules._replace(avoided=())) & self._not_avoided(rules)
        if rules.site == ANYWHERE:
            return self.column(rules, lambda node: node.accepts(rules))
        # There are many sites, and a column costs a pass over the nodes in Python.
        if rules not in (known := self._sited.at(self.version)):
            if len(known) > _MOST_COLUMNS:
                known.clear()
            own = rules._replace(tolerations=rules.all_tolerations, site=ANYWHERE)
            known[rules] = self.accepting(own) & self.on_site(rules.site)
        return known[rules]

    def _not_avoided(self, rules: NodeRules) -> Mask:
        mask = np.ones(len(self.slots), np.bool_)
        if not rules.any_health:
            mask[[self.by_name[name].index for name in rules.avoided if name in self.by_name]] = (
                False
            )
        return mask

    def on_site(self, site: Site) -> Mask:
        mask = self.column("present", lambda node: node.present)
        if site.flavor:
            mask = mask & (self.flavor_numbers() == self._number_of(site.flavor))
        for key, value in site.domains:
            mask = mask & self.labelled(key, value)
        return mask

    def labelled(self, key: str, value: str) -> Mask:
        domains, numbers = self._numbered(key)
        mask: Mask = domains == numbers.get(value, -1)
        return mask

    def overlaps(self, flavor: Flavor) -> dict[tuple[Flavor, Flavor], list[str]]:
        """By each other Flavor that selects some of its nodes, and the older of the two."""
        selected, found, older = self.on_site(Site(None, flavor.selector)), {}, True
        for other in self.flavors.by_name.values():
            older &= other != flavor
            shared = np.flatnonzero(selected & self.on_site(Site(None, other.selector))).tolist()
            if shared and other != flavor:
                found[other, other if older else flavor] = [self.slots[i].name for i in shared]
        return found

    def flavor_numbers(self) -> Amounts:
        return self.column("flavor", lambda node: self._number_of(node.flavor), np.int64)

    def _number_of(self, flavor: Flavor | None) -> int:
        names, name = self.flavors.names, (flavor or UNFLAVORED).name
        return names.index(name) + 1 if name in names else -bool(name)

    def passing(self, constraint: Constraint, rules: NodeRules) -> Mask:
        if constraint is Constraint.SITE:
            return self.on_site(rules.site)
        if constraint is Constraint.AVOIDED:
            return self._not_avoided(rules)
        rules = rules._replace(tolerations=rules.all_tolerations, site=ANYWHERE)
        return self.column((constraint, rules), lambda node: NODE_FILTERS[constraint](node, rules))

    def domains(self, key: str) -> Amounts:
        """Number each node's value of a topology label from 1; 0 is a node without it."""
        return self._numbered(key)[0]

    def _numbered(self, key: str) -> tuple[Amounts, dict[str | None, int]]:
        known = self._domains.at(self.version)
        if key not in known:
            numbers: dict[str | None, int] = {None: 0}
            column = [numbers.setdefault(n.labels.get(key), len(numbers)) for n in self.slots]
            if len(known) > _MOST_COLUMNS:
                known.clear()
            known[key] = np.array(column, np.int64), numbers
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
