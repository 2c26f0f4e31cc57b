"""The gated pods that are nominated to each node. kube-scheduler counts them as already there."""

from msgspec import Struct

from muster.engine.model.pod import Placeholder, Pod


class Nominees(Struct):
    _node_of: dict[Pod, str] = {}
    _on: dict[str, dict[Pod, None]] = {}

    def note(self, pod: Pod) -> None:
        """Call when its nomination, its gate or its existence may have changed."""
        gated = pod.gated or (isinstance(pod, Placeholder) and pod.heir)
        old, new = self._node_of.get(pod, ""), pod.nominated if gated and not pod.gone else ""
        if old == new:
            return
        if old:
            del self._node_of[pod], self._on[old][pod]
            if not self._on[old]:
                del self._on[old]
        if new:
            self._node_of[pod] = new
            self._on.setdefault(new, {})[pod] = None

    def on(self, node: str) -> list[Pod]:
        return list(self._on.get(node, ()))

    def uncharged_on(self, node: str) -> list[Pod]:
        """Those that take room for kube-scheduler, but none in the ledger."""
        return [pod for pod in self.on(node) if not (pod.charge or pod.finished)]
