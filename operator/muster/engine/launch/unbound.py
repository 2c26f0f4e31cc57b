"""Looks after the lifted pods that kube-scheduler does not bind."""

from msgspec import Struct

from muster.api.duration import format_duration
from muster.engine.launch.nominations import Nominations
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Pod
from muster.engine.model.settings import Settings
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox


class Unbound(Struct):
    settings: Settings
    clock: Clock
    ledger: Ledger
    outbox: Outbox
    nominations: Nominations
    members: dict[Pod, float] = {}  # of groups, and since when

    def note(self, pod: Pod) -> None:
        """kube-scheduler has found no node for it, and as a rule has cleared its nomination."""
        member = bool(pod.gang or pod.reservation)
        if not (pod.node and (member or pod.steered_to)) or pod.leaving:
            return
        if member:
            self.members.setdefault(pod, self.clock.now)
        self.nominate_again(pod)

    def nominate_again(self, pod: Pod) -> None:
        if not (pod.nominated or pod.leaving) and self.plan_holds(pod):
            self.nominations.set_to_plan(pod)

    def plan_holds(self, pod: Pod) -> bool:
        node = pod.node
        return bool(node and node.accepts(pod.shape.rules) and not self.ledger.overfull(pod))

    def give_back_room(self, pod: Pod) -> None:
        if pod.node:  # else it has lost its room, and still looks for other
            self.members.pop(pod, None)
        if not self._awaits_victims(pod):
            self.nominations.withdraw_own(pod)
        self.ledger.charge(pod, pod.queue, None)
        pod.stranded = True
        cause = pod.unschedulable or "kube-scheduler has not reported on it"
        waited = f"admitted {format_duration(self.settings.bind_timeout)} ago and still not bound"
        self.outbox.warn(pod, "NotBound", f"{waited}; it keeps its quota: {cause}")

    def _awaits_victims(self, pod: Pod) -> bool:
        """Whether kube-scheduler is preempting on its planned node, and so owns the nomination."""
        others = self.ledger.nodes.pods_on(node.index) if (node := pod.node) else ()
        lower = (other for other in others if other.shape.priority < pod.shape.priority)
        return pod.shape.traits.may_preempt and any(other.leaving for other in lower)
