"""Reports the places that are lost, and finds new room for the lifted members that lose theirs."""

from msgspec import Struct

from muster.engine.groups.setbacks import Setbacks
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import Demand
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.model.shape import Shape
from muster.engine.state.agenda import Agenda
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox
from muster.engine.waiting.available import Available


class Losses(Struct):
    agenda: Agenda
    outbox: Outbox
    groups: Groups
    ledger: Ledger
    launcher: Launcher
    available: Available
    setbacks: Setbacks
    _tried_on: tuple[int, int] = (-1, -1)

    def note_end(self, pod: Pod) -> None:
        """Call while the pod is still charged, and still in its groups."""
        if not (pod.charge and pod.node_name):
            return
        if isinstance(pod, Placeholder):
            if not pod.released and (group := self.groups.find(pod.group)):
                fate = "was deleted" if pod.gone else "has stopped"
                self.outbox.place_lost(group, pod.node_name, f"placeholder {pod.name} {fate}")
                if pod.rejection:
                    self.setbacks.rejected(group, pod)
                else:
                    self.setbacks.deleted(group)
        elif pod.place_size and (reservation := self.groups.reservation_of(pod)):
            reservation.vacated.append(pod.node_name)
        elif pod.rejection and (gang := self.groups.gang_of(pod)):
            self.setbacks.rejected(gang, pod)

    def run(self) -> None:
        """Before admission: kube-scheduler would give these pods the next free room anyway."""
        refused = self.launcher.unbound.members
        while self.launcher.lost:
            pod, node = self.launcher.lost.pop()
            self._report(pod, node, f"it was no longer there for pod {pod.name}")
        if not refused or self._tried_on == (self.ledger.version, len(refused)):
            return
        hopeless: set[Shape] = set()
        for pod in list(refused):
            if pod.node and not self.launcher.plan_holds(pod):
                self._lose(pod, pod.node.name)
            if pod.node is None and pod.shape not in hopeless and not self._replace(pod):
                hopeless.add(pod.shape)
        self._tried_on = (self.ledger.version, len(refused))

    def _lose(self, pod: Pod, node: str) -> None:
        self.launcher.nominations.withdraw_own(pod)
        self.ledger.charge(pod, pod.queue, None)
        self.agenda.touch_all(self.groups.of(pod))
        self._report(pod, node, f"pod {pod.name} could not be bound there: {pod.unschedulable}")

    def _report(self, pod: Pod, node: str, cause: str) -> None:
        for group in self.groups.of(pod)[-1:]:
            self.outbox.place_lost(group, node, cause)

    def _replace(self, pod: Pod) -> bool:
        if pod.nominated:  # kube-scheduler is preempting for it
            return True
        if plan := self.available.place([pod], Demand.of([pod])).plan:
            self.launcher.move(pod, self.ledger.nodes.slots[plan[0]])
            self.agenda.touch_all(self.groups.of(pod))
        return bool(plan)
