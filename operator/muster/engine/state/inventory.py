"""The devices that drivers publish through DRA, and which sets of them each node has."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from muster.api import dra
from muster.api.device_selectors import Matcher, SelectorError
from muster.api.quantity import Resources
from muster.api.resource_names import DeviceSet, class_resource, device_set, implicit_resource
from muster.engine.state.nodes import Nodes

DeviceId = tuple[str, str, str]  # driver, pool and name

# Each set costs a pass over all devices, and an entry for each node.
_MOST_SETS, _MOST_SETS_OF_A_NAMESPACE = 128, 16
_POOLED = ""  # stands for the node of a device that several nodes or claims can use


class _Set(Struct):
    matchers: list[Matcher]
    namespace: str = ""  # that asked for it first; empty for a whole class
    problem: str = ""
    by_node: dict[str, frozenset[DeviceId]] = {}
    members: set[DeviceId] = set()


class DeviceSupply(NamedTuple):
    """All that sizing a request reads of a set."""

    most: int  # on one node
    pooled: bool
    within: tuple[DeviceSet, ...]  # itself, and those that have all its devices too
    problem: str


class Inventory(Struct):
    nodes: Nodes
    classes: dict[str, dra.DeviceClassSpec] = {}
    extended: dict[str, str] = {}  # the class that serves each extended resource
    implicit: dict[str, str] = {}  # likewise. These stand for claims, and are no room themselves
    supplies: dict[DeviceSet, DeviceSupply] = {}
    node_of: dict[DeviceId, str] = {}
    _class_views: dict[str, dra.DeviceClass] = {}
    _slices: dict[str, dra.ResourceSliceSpec] = {}
    _pools: dict[tuple[str, str], dict[str, dra.ResourceSliceSpec]] = {}
    _devices: dict[str, dict[DeviceId, dra.Device]] = {}  # by node
    _of_pool: dict[tuple[str, str], list[DeviceId]] = {}
    _sets: dict[DeviceSet, _Set] = {}
    _stale_pools: set[tuple[str, str]] = set()
    _classes_changed: bool = False
    _asked: Counter[str] = field(default_factory=Counter)

    def observe_class(self, name: str, view: dra.DeviceClass | None) -> None:
        old = self._class_views.pop(name, None)
        if view:
            self._class_views[name] = view
        self._classes_changed |= (old and old.spec) != (view and view.spec)

    def observe_slice(self, key: str, view: dra.ResourceSlice | None) -> None:
        if old := self._slices.pop(key, None):
            self._stale_pools.add(pool := (old.driver, old.pool.name))
            del self._pools[pool][key]
        if view:
            self._stale_pools.add(pool := (view.spec.driver, view.spec.pool.name))
            self._slices[key] = self._pools.setdefault(pool, {})[key] = view.spec

    def refresh(self) -> set[str]:
        """Take in all that was told. Return the nodes whose devices may have changed."""
        changed = set[str]()
        while self._stale_pools:
            changed |= self._read_pool(self._stale_pools.pop())
        if self._classes_changed:
            self._classes_changed = False
            self._read_classes()
            changed.update(self._devices)
        if changed or self.supplies.keys() != self._sets.keys():
            self._count(list(self._sets), changed)
        return changed

    def supply(self, name: DeviceSet, namespace: str) -> DeviceSupply:
        """Of a set whose class exists. One that cannot be told apart has that of its class."""
        whole = self.supplies[device_set(name.device_class)]
        if name not in self._sets:
            if len(self._sets) >= _MOST_SETS or self._asked[namespace] >= _MOST_SETS_OF_A_NAMESPACE:
                return whole._replace(problem="too many different selectors are in use")
            self._asked[namespace] += 1
            self._sets[name] = _compiled(name.selectors, namespace)
            self._count([name], list(self._devices))
        found = self.supplies[name]
        return whole._replace(problem=found.problem) if found.problem else found

    def sets_with(self, devices: Collection[DeviceId]) -> Counter[str]:
        local = {device for device in devices if self.node_of.get(device)}
        return +Counter[str]({name: len(local & one.members) for name, one in self._sets.items()})

    def keep_only(self, wanted: Collection[DeviceSet]) -> None:
        """Forget the other sets that selectors have made."""
        unused = [name for name in self._sets if name.selectors and name not in wanted]
        for name in unused:
            self._asked[self._sets.pop(name).namespace] -= 1
        if unused:
            self._count([], list(self._devices))

    def _read_pool(self, pool: tuple[str, str]) -> set[str]:
        changed = set()
        for device in self._of_pool.pop(pool, ()):
            changed.add(node := self.node_of.pop(device))
            del self._devices[node][device]
        if not (slices := self._pools[pool].values()):
            del self._pools[pool]
        newest = max((one.pool.generation for one in slices), default=0)
        for one in (one for one in slices if one.pool.generation == newest):
            for found in one.devices:
                closed = any(taint.effect in ("NoSchedule", "NoExecute") for taint in found.taints)
                if not closed and (device := (*pool, found.name)) not in self.node_of:
                    node = (
                        _POOLED
                        if found.allow_multiple_allocations
                        else one.node_name or found.node_name
                    )
                    self.node_of[device], self._devices.setdefault(node, {})[device] = node, found
                    self._of_pool.setdefault(pool, []).append(device)
                    changed.add(node)
        return changed

    def _read_classes(self) -> None:
        # Of two classes for one extended resource, Kubernetes takes the newer.
        views = sorted(self._class_views.values(), key=lambda v: v.metadata.name, reverse=True)
        views.sort(key=lambda view: view.metadata.creation_timestamp or "")
        self.classes = {view.metadata.name: view.spec for view in views}
        served = ((spec.extended_resource_name, name) for name, spec in self.classes.items())
        self.extended = {resource: name for resource, name in served if resource}
        self.implicit = {implicit_resource(name): name for name in self.classes}
        self._asked.clear()
        self._sets = {
            device_set(name): _compiled([one.cel.expression for one in spec.selectors], "")
            for name, spec in self.classes.items()
        }
        self.nodes.derive_all([*map(class_resource, self.classes), *self.implicit])

    def _count(self, names: Iterable[DeviceSet], nodes: Collection[str]) -> None:
        """Whole classes come before the sets within them."""
        for name in names:
            one = self._sets[name]
            for node in nodes:
                one.members -= one.by_node.pop(node, frozenset())
                if found := frozenset(self._matching(name, node)):
                    one.by_node[node] = found
            one.members.update(*(one.by_node.get(node, ()) for node in nodes))
        for node in nodes:
            self.nodes.set_devices(node, self._amounts_on(node) if node else {})
        self.supplies = {name: self._supply_of(name) for name in self._sets}

    def _matching(self, name: DeviceSet, node: str) -> Iterator[DeviceId]:
        one, devices = self._sets[name], self._devices[node]
        whole = self._sets[device_set(name.device_class)].by_node.get(node, ())
        for device in () if one.problem else whole if name.selectors else devices:
            try:
                if all(matcher.matches(device[0], devices[device]) for matcher in one.matchers):
                    yield device
            except SelectorError as error:
                if name.selectors:
                    one.problem = f"its selector cannot be evaluated: {error}"
                    return

    def _amounts_on(self, node: str) -> Resources:
        amounts: Resources = {}
        for name, one in self._sets.items():
            if (count := len(one.by_node.get(node, ()))) and not one.problem:
                amounts[name] = count
                if not name.selectors:
                    amounts[class_resource(name.device_class)] = count
        for resource, served in self.extended.items():
            if count := amounts.get(class_resource(served), 0):
                amounts[resource] = count
        return amounts

    def _supply_of(self, name: DeviceSet) -> DeviceSupply:
        one, whole = self._sets[name], device_set(name.device_class)
        within = tuple(
            other
            for other, theirs in self._sets.items()
            if other in (name, whole)
            or (one.members and not theirs.problem and one.members <= theirs.members)
        )
        most = max(map(len, one.by_node.values()), default=0)
        return DeviceSupply(most, _POOLED in one.by_node, within, one.problem)


def _compiled(expressions: Iterable[str], namespace: str) -> _Set:
    try:
        return _Set([Matcher(text, trusted=not namespace) for text in expressions], namespace)
    except SelectorError as error:
        return _Set([], namespace, f"its selector cannot be evaluated: {error}")
