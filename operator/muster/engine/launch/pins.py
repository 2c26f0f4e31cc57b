"""How a pod is kept where it was planned: by a pin in its lift, or by a nomination."""

import numpy as np
from msgspec import Struct, field

from muster.api.objects import Requirement
from muster.engine.model.decisions import Pin
from muster.engine.model.locality import ANYWHERE, Flavor
from muster.engine.model.memo import Memo
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.model.shape import NodeRules
from muster.engine.placement.scores import with_devices
from muster.engine.state.flavors import Flavors
from muster.engine.state.nodes import Nodes

_MOST_VALUES = 64


class Pins(Struct):
    nodes: Nodes
    flavors: Flavors
    _could_stray: Memo[NodeRules, bool] = field(default_factory=Memo)
    _rivals: Memo[str, list[Flavor]] = field(default_factory=Memo)
    _telling_apart: Memo[None, Requirement | None] = field(default_factory=Memo)

    def is_steered(self, pod: Pod) -> bool:
        """Whether a lone pod is worth a nomination, which costs a second write."""
        placement, shape = pod.queue.policy.placement if pod.queue else "Scheduler", pod.shape
        if shape.topological or shape.traits.claimed.amounts or shape.rules.avoided:
            return True
        if placement != "PackDevices":
            return placement == "Pack"
        return shape.wants_devices or (self._keeps_off_devices(pod) and not self._without_devices())

    def of(self, pod: Pod) -> Pin | None:
        site = pod.shape.rules.site
        keeps_off = self._keeps_off_devices(pod) and not pod.nominated and self._without_devices()
        if site == ANYWHERE and not keeps_off:
            return None
        preferred = (keeps_off,) if keeps_off else ()
        if (flavor := site.flavor and self.flavors.named(site.flavor.name)) is None:
            return Pin(labels=site.domains, preferred=preferred)
        if pod.shape.traits.quota_only:
            return Pin(flavor.name, tolerations=flavor.tolerations)
        labels, required = (*flavor.selector, *site.domains), self._excluding(flavor, pod)
        return Pin(flavor.name, labels, flavor.tolerations, required, preferred)

    def _excluding(self, flavor: Flavor, pod: Pod) -> tuple[Requirement, ...]:
        """The nodes that its flavor's own selector leaves open, and that belong to another."""
        own = {rule.key: rule.values[0] for rule in pod.shape.rules.labels} | dict(flavor.selector)
        labels, values = pod.node.labels if pod.node else own, dict[str, list[str]]()
        for rival in self._rivals_of(flavor):
            differing = (pair for pair in rival.selector if labels.get(pair[0]) != pair[1])
            if not rival.excludes(own) and (pair := next(differing, None)):
                values.setdefault(pair[0], []).append(pair[1])
        return tuple(Requirement(key, "NotIn", tuple(listed)) for key, listed in values.items())

    def _rivals_of(self, flavor: Flavor) -> list[Flavor]:
        if not flavor.name:
            return list(self.flavors.by_name.values())
        if flavor.name not in (known := self._rivals.at(self.nodes.version)):
            known[flavor.name] = [
                older for _, older in self.nodes.overlaps(flavor) if older != flavor
            ]
        return known[flavor.name]

    def _keeps_off_devices(self, pod: Pod) -> bool:
        """Whether kube-scheduler might give it a node with devices, though its own has none."""
        nodes, shape, node = self.nodes, pod.shape, pod.node
        if not (node and nodes.device_names) or isinstance(pod, Placeholder):
            return False
        if shape.traits.quota_only or shape.wants_devices or shape.traits.preferred:
            return False
        if pod.queue is None or pod.queue.policy.placement == "Scheduler":
            return False
        if shape.rules not in (known := self._could_stray.at(nodes.version)):
            known[shape.rules] = bool((nodes.accepting(shape.rules) & with_devices(nodes)).any())
        return known[shape.rules] and not with_devices(nodes)[node.index]

    def _without_devices(self) -> Requirement | None:
        """One that the nodes without devices meet, and no others; None if no label tells."""
        if None not in (known := self._telling_apart.at(self.nodes.version)):
            sample = self.nodes.slots[int(with_devices(self.nodes).argmax())]
            found = filter(None, map(self._telling_by, sample.labels))
            known[None] = min(found, key=lambda one: (len(one.values), one.key), default=None)
        return known[None]

    def _telling_by(self, key: str) -> Requirement | None:
        nodes, devices = self.nodes, with_devices(self.nodes)
        domains = nodes.domains(key)
        theirs, first = np.unique(domains[devices], return_index=True)
        others = domains[nodes.on_site(ANYWHERE) & ~devices]
        if not theirs.all() or np.isin(others, theirs).any():
            return None
        if not others.any():
            return Requirement(key, "DoesNotExist")
        values = tuple(nodes.slots[i].labels[key] for i in np.flatnonzero(devices)[first].tolist())
        return Requirement(key, "NotIn", values) if len(values) <= _MOST_VALUES else None
