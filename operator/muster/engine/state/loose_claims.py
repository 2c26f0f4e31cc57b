"""Claims that have devices, though no pod that holds room bears them.

Kubernetes frees a claim's devices a moment after its last pod has gone. One that keeps them for
longer takes room as an unmanaged pod would.
"""

from msgspec import Struct

from muster.api import dra
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod, Stage
from muster.engine.model.shape import Claimed, Shape, Traits
from muster.engine.state.claim_sizes import devices_of, size_of_allocation
from muster.engine.state.inventory import Inventory
from muster.engine.state.ledger import Ledger

_TIME_TO_FREE = 10.0
_NEVER_PREEMPTED = 2**31


class LooseClaims(Struct, eq=False):
    clock: Clock
    ledger: Ledger
    inventory: Inventory
    stand_ins: dict[str, Pod] = {}
    lingering: dict[str, set[str]] = {}  # by node: those that are about to be freed
    _known: dict[str, tuple[dra.ResourceClaim, str]] = {}

    def note(self, key: str, claim: dra.ResourceClaim | None) -> None:
        """`claim` is None if it is gone, or a pod bears it."""
        nodes = map(self.inventory.node_of.get, devices_of(claim) if claim else ())
        node, old = next(filter(None, nodes), ""), self._known.get(key)
        if old and old[1] != node:
            self._stop_lingering(key, self._known.pop(key)[1])
            self.clock.cancel((self, key))
            if stand_in := self.stand_ins.pop(key, None):
                self.ledger.release(stand_in)
        if claim and node:
            if key not in self._known:
                self.lingering.setdefault(node, set()).add(key)
                self.clock.alarm((self, key), self.clock.now + _TIME_TO_FREE, self._charge)
            self._known[key] = (claim, node)
            if key in self.stand_ins:
                self._charge((self, key))

    def hold_up(self, pod: Pod) -> bool:
        """Whether the devices that were planned for it may not be free yet."""
        keys = self.lingering.get(pod.node.name, ()) if pod.node else ()
        own = {f"{pod.namespace}/{claim.name}" for claim in pod.device_claims}
        return bool(pod.shape.traits.claimed.amounts) and not own.issuperset(keys)

    def _charge(self, subject: tuple["LooseClaims", str]) -> None:
        claim, node = self._known[key := subject[1]]
        self._stop_lingering(key, node)
        amounts = tuple(sorted(size_of_allocation(self.inventory, claim).room.items()))
        shape = Shape.of(Traits((), _NEVER_PREEMPTED, claimed=Claimed(amounts)))
        if key not in self.stand_ins:
            self.stand_ins[key] = Pod(
                shape,
                claim.metadata.namespace,
                {},
                name=claim.metadata.name,
                key=key,
                node_name=node,
                stage=Stage.LIFTED,
            )
        self.stand_ins[key].reshape(shape)
        self.ledger.charge(self.stand_ins[key], None, self.ledger.nodes.named(node))

    def _stop_lingering(self, key: str, node: str) -> None:
        self.lingering.get(node, set()).discard(key)
        if not self.lingering.get(node, True):
            del self.lingering[node]
