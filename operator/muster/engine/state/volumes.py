"""Whether a pod's volume claims are ready, and which nodes can reach them."""

import itertools
from collections.abc import Iterator, Mapping

from msgspec import Struct

from muster.api.names import Reason, Why
from muster.api.objects import (
    NodeSelector,
    NodeSelectorTerm,
    PersistentVolume,
    Requirement,
    StorageClass,
    VolumeClaim,
)
from muster.api.selectors import Selector, only_node
from muster.engine.model.pod import Pod

_BOUND = "pv.kubernetes.io/bind-completed"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_SUCCESSORS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_LABELS = (*_SUCCESSORS.values(), *_SUCCESSORS)


class Volumes(Struct):
    claims: dict[str, VolumeClaim] = {}
    volumes: dict[str, PersistentVolume] = {}
    classes: dict[str, StorageClass] = {}
    _users: dict[str, set[Pod]] = {}
    _claims_by_volume: dict[str, set[str]] = {}

    def resolve(self, pod: Pod) -> Why | None:
        """Narrow the pod's shape to its volumes' nodes, or say which claim it waits for."""
        selectors: list[NodeSelector] = []
        for name in pod.claims:
            self._users.setdefault(f"{pod.namespace}/{name}", set()).add(pod)
        for name in pod.claims:
            found = self._selectors(f"{pod.namespace}/{name}")
            if isinstance(found, str):
                return Why(Reason.WAITING_FOR_VOLUME, f"volume claim {name} {found}")
            selectors += found
        # Without repeats, since a placeholder's affinity has the product of their terms.
        pod.shape = pod.shape.with_volumes(tuple(dict.fromkeys(selectors)))
        return None

    def forget(self, pod: Pod) -> None:
        for key in (f"{pod.namespace}/{name}" for name in pod.claims):
            self._users.get(key, set()).discard(pod)
            if not self._users.get(key):
                self._users.pop(key, None)

    def set_claim(self, key: str, claim: VolumeClaim | None) -> list[Pod]:
        """Take in a change, and return the waiting pods that it concerns."""
        if old := self.claims.pop(key, None):
            keys = self._claims_by_volume[old.spec.volume_name]
            keys.discard(key)
            if not keys:
                del self._claims_by_volume[old.spec.volume_name]
        if claim:
            self.claims[key] = claim
            self._claims_by_volume.setdefault(claim.spec.volume_name, set()).add(key)
        return list(self._users.get(key, ()))

    def users_of_volume(self, name: str) -> list[Pod]:
        """The waiting pods whose claims have this volume, or none yet if the name is empty."""
        keys = self._claims_by_volume.get(name, ())
        return [pod for key in keys for pod in self._users.get(key, ())]

    def _selectors(self, key: str) -> list[NodeSelector] | str:
        claim = self.claims.get(key)
        if claim is None:
            return "does not exist"
        if claim.metadata.deletion_timestamp:
            return "is being deleted"
        annotations = claim.metadata.annotations
        if claim.spec.volume_name and _BOUND in annotations:
            volume = self.volumes.get(claim.spec.volume_name)
            if volume is None:
                return f"is bound to volume {claim.spec.volume_name}, which does not exist"
            return _volume_selectors(volume)
        storage = self.classes.get(
            annotations.get(_BETA_CLASS, claim.spec.storage_class_name or "")
        )
        if claim.spec.volume_name or not storage or storage.volume_binding_mode == "Immediate":
            return "is not bound yet"
        if node := annotations.get(_SELECTED_NODE):
            return [only_node(node)]
        terms = tuple(
            NodeSelectorTerm(
                tuple(Requirement(e.key, "In", e.values) for e in term.match_label_expressions)
            )
            for term in storage.allowed_topologies
        )
        return [NodeSelector(terms)] if terms else []


def _volume_selectors(volume: PersistentVolume) -> list[NodeSelector]:
    affinity = volume.spec.node_affinity
    selectors = [affinity.required] if affinity and affinity.required else []
    if ways := list(_ways_to_match(volume.metadata.labels)):
        terms = (NodeSelectorTerm(sum(way, ())) for way in itertools.product(*ways))
        # kube-scheduler lets a node with no zone labels at all use any volume.
        unzoned = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)
        selectors.append(NodeSelector((*terms, NodeSelectorTerm(unzoned))))
    return selectors


def _ways_to_match(labels: Mapping[str, str]) -> Iterator[list[Selector]]:
    """For each zone label. A beta one matches its successor on a node that lacks it."""
    for key in _ZONE_LABELS:
        zones = tuple(labels.get(key, "").split("__"))
        if not all(zones):  # absent, or malformed and so ignored
            continue
        ways: list[Selector] = [(Requirement(key, "In", zones),)]
        if successor := _SUCCESSORS.get(key):
            ways.append((Requirement(key, "DoesNotExist"), Requirement(successor, "In", zones)))
        yield ways
