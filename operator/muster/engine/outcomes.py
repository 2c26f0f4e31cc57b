"""What follows when a decision has been carried out, or cannot be."""

from msgspec import Struct

from muster.api.names import Reason
from muster.engine.groups.reconciler import Reconciler
from muster.engine.launch.launcher import Launcher
from muster.engine.model import decisions as d
from muster.engine.model.group import Gang
from muster.engine.model.pod import Placeholder
from muster.engine.preemption.evictor import Evictor
from muster.engine.state.agenda import Agenda
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox
from muster.engine.state.pods import Pods

# How long the watch may take to show a placeholder that we created and deleted again.
_WATCH_LAG = 30.0


class Outcomes(Struct):
    agenda: Agenda
    outbox: Outbox
    pods: Pods
    groups: Groups
    ledger: Ledger
    launcher: Launcher
    reconciler: Reconciler
    evictor: Evictor

    def is_wanted(self, decision: d.Decision) -> bool:
        """Whether a write that has waited for its turn should still be sent."""
        pod = self.pods.find(decision.pod) if isinstance(decision, d.PodDecision) else None
        match decision:
            case d.Lift():
                return pod is not None and pod.gated
            case d.Nominate():
                overtaken = self.launcher.nominations.is_overtaken
                return pod is not None and not (pod.node_name or overtaken(pod))
            case d.Hold():
                return isinstance(pod, Placeholder) and not pod.released
            case d.Evict():
                return pod is not None and pod.evicted and not pod.finished
        return True

    def confirm(self, decision: d.Decision) -> None:
        """The API server has taken this write, or its object is gone."""
        match decision:
            case d.Lift():
                pass  # it has counted since it was decided
            case d.Nominate(ref):
                self.launcher.nominations.written(ref)
            case d.Record(ref) if group := self.groups.find(ref):
                group.unrecorded = max(group.unrecorded - 1, 0)
                self.agenda.touch(group)
            case d.Fence():
                self.launcher.fences.written(decision)
            case d.Evict(ref):
                self.evictor.evicted(ref)
            case d.Release(ref) if isinstance(place := self.pods.find(ref), Placeholder):
                if not place.uid:
                    place.spent = place.deleted = True
                    self.ledger.release(place)
                    self.launcher.settled(place)
                    clock = self.agenda.clock
                    clock.alarm(place, clock.now + _WATCH_LAG, self._forget)

    def refuse(self, decision: d.Decision, message: str, over_quota: bool = False) -> None:
        """The API server would refuse this write again; `over_quota`, for a ResourceQuota."""
        match decision:
            case d.Hold(ref) if isinstance(place := self.pods.find(ref), Placeholder):
                released, place.released = place.released, True
                self._forget(place)
                if not (released or place.heir):
                    reason = Reason.WAITING_FOR_QUOTA if over_quota else Reason.WAITING_FOR_NODES
                    message = f"a placeholder was refused: {message}"
                    self.reconciler.placeholder_refused(place.group, message, reason)
            case d.Evict(ref) | d.Fail(ref):
                self.outbox.append(d.Notice(ref, "EvictionRefused", message, warning=True))
                self.evictor.refused(ref, message)
                if pod := self.pods.find(ref):
                    pod.evicted = pod.preempted = pod.hurried = pod.victim = False
                    self.evictor.count_out({pod})
                    if gang := self.groups.gang_of(pod):
                        self.reconciler.gangs.timeouts.eviction_refused(gang, pod, message)
                    self.agenda.touch(pod)
            case d.Fence(ref, node):
                text = (
                    f"outside pods may take the devices that change hands on node {node}: {message}"
                )
                self.outbox.append(d.Notice(ref, "FenceRefused", text, warning=True))
                self.confirm(decision)
            case d.DeclareGroup(ref) if isinstance(declared := self.groups.find(ref), Gang):
                declared.declare_error = message
                self.agenda.touch(declared)
            case _:  # a nomination is a hint, and a status can be written later
                self.confirm(decision)

    def _forget(self, place: Placeholder) -> None:
        if not place.uid:
            place.gone = True
            self.agenda.touch(place)
