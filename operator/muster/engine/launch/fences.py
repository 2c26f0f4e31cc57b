"""Keeps unmanaged pods off a node while DRA devices pass from one pod to the next there.

A nomination holds no devices, so any pending pod could take them in between. A fence is a pod
that requests nothing, and whose anti-affinity selects the pods that Muster does not admit.
"""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from muster.api import objects
from muster.engine.model.clock import Clock, wake
from muster.engine.model.decisions import Fence, Ref, Release
from muster.engine.model.pod import Pod, arrivals
from muster.engine.model.settings import Settings
from muster.engine.state.ledger import Ledger
from muster.engine.state.loose_claims import LooseClaims
from muster.engine.state.outbox import Outbox

# A pod that takes longer to stop has its devices left unguarded.
_LONGEST_STOP = 120.0


class Fences(Struct, eq=False):
    settings: Settings
    clock: Clock
    outbox: Outbox
    ledger: Ledger
    loose: LooseClaims
    _standing: dict[str, Ref] = {}  # by node
    _unconfirmed: set[str] = set()
    _stopping_since: dict[Pod, float] = {}

    def observe(self, view: objects.Pod) -> None:
        """It may be one that an earlier operator has left."""
        ref = Ref("Pod", view.metadata.namespace, view.metadata.name, "")
        if (
            not view.metadata.deletion_timestamp
            and self._standing.setdefault(view.spec.node_name, ref) != ref
        ):
            self.outbox.append(Release(ref))

    def written(self, fence: Fence) -> None:
        """Or refused: the handover then goes on without it."""
        if self._standing.get(fence.node) == fence.fence:
            self._unconfirmed.discard(fence.node)

    def stand_around(self, pods: Iterable[Pod]) -> bool:
        """Put up those that these pods need, and return whether all are there."""
        nodes = {pod.node.name for pod in pods if pod.node and _claims_devices(pod)}
        for node in sorted(nodes - self._standing.keys()):
            seed = f"{node}/{self.clock.now}/{next(arrivals)}".encode()
            name = f"muster-fence-{hashlib.blake2s(seed, digest_size=6).hexdigest()}"
            ref = self._standing[node] = Ref("Pod", self.settings.namespace, name, "")
            self._unconfirmed.add(node)
            self.outbox.append(Fence(ref, node))
        return nodes.isdisjoint(self._unconfirmed)

    def tend(self) -> None:
        """Guard the devices that victims and members are leaving. Take down what has served."""
        if not (self._standing or self.loose.inventory.classes):
            return
        now, before = self.clock.now, self._stopping_since
        promised = (p for p in self.ledger.leaving if p.evicted or p.preempted or p.has_had_heir)
        self._stopping_since = {p: before.get(p, now) for p in promised if _claims_devices(p)}
        guarded = [pod for pod, at in self._stopping_since.items() if now < at + _LONGEST_STOP]
        if guarded:
            soonest = min(self._stopping_since[pod] for pod in guarded)
            self.clock.alarm(self, soonest + _LONGEST_STOP, wake)
        self.stand_around(guarded)
        needed = {pod.node.name for pod in guarded if pod.node}
        for node in [n for n in self._standing if n not in needed and not self._is_awaited(n)]:
            self._unconfirmed.discard(node)
            self.outbox.append(Release(self._standing.pop(node)))

    def _is_awaited(self, name: str) -> bool:
        """Whether devices there are on their way to a pod."""
        pods = self.ledger.nodes.pods_on_named(name)
        return any(pod.queue and not pod.node_name and _claims_devices(pod) for pod in pods)


def _claims_devices(pod: Pod) -> bool:
    claimed = pod.shape.traits.claimed
    return bool(claimed.amounts or claimed.shared)
