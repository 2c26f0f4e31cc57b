"""What each admitted pod is charged, in its flavor and with the devices that it claims."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from muster.api import kinds, names, objects
from muster.api.quantity import Resources
from muster.api.requests import effective_requests
from muster.api.resource_names import DeviceSet, with_flavor
from muster.cli.snapshot import FLEET, Snapshot
from muster.engine.engine import Engine
from muster.engine.model.settings import Settings

_COUNTING = Settings(
    manage_all_namespaces=True, excluded_namespaces=frozenset(), observe=True, isolate_faults=True
)


class Charges:
    """An engine that only counts says so. Where it would lack facts, the pods' own marks do."""

    def __init__(self, snapshot: Snapshot, admitted: Iterable[objects.Pod]) -> None:
        self.exact = "flavors" not in snapshot.denied and snapshot.fleet.keys() == set(FLEET)
        needed = self.exact and (snapshot.flavors or snapshot.fleet[kinds.DEVICE_CLASS])
        self.engine = _counting(snapshot, admitted) if needed else None

    def of(self, pod: objects.Pod) -> Resources:
        if self.engine and (known := self.engine.pods.get(pod.metadata.key)):
            return {name: n for name, n in known.held.items() if not isinstance(name, DeviceSet)}
        requests = effective_requests(pod.spec, pod.status)
        flavor = pod.metadata.annotations.get(names.ADMITTED_FLAVOR_ANNOTATION)
        return with_flavor(requests, flavor) if flavor and not self.exact else requests


def _counting(snapshot: Snapshot, pods: Iterable[objects.Pod]) -> Engine:
    engine = Engine(_COUNTING)
    for kind, table in {kinds.FLAVOR: snapshot.flavors, **snapshot.fleet}.items():
        for key, view in table.items():
            engine.tell(kind, key, view)
    namespaces = set()
    for pod in pods:
        namespaces.add(pod.metadata.namespace)
        # Without labels it is a lone pod, so nothing is planned or released for its group.
        engine.tell(
            kinds.POD, pod.metadata.key, replace(pod, metadata=replace(pod.metadata, labels={}))
        )
    for name in namespaces:
        engine.tell(kinds.NAMESPACE, name, objects.Object(objects.Metadata(name)))
    engine.step(time.time())
    return engine
