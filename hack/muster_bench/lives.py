"""The whole life of a large group, with a step after every single event."""

from collections import deque

import msgspec
from msgspec.structs import replace

from muster.api import kinds, objects
from muster.controller.placeholders import Pause, placeholder_manifest
from muster.engine.model import decisions as d
from muster_bench.engine import NAMESPACE, Rig, cpu_seconds
from muster_bench.large_inputs import reserve

_BETWEEN_EVENTS = 0.002


class Watch:
    """Carries out one write at a time, and echoes it as the API server and the scheduler would."""

    def __init__(self, members: int) -> None:
        self.rig = Rig()
        self.rig.add_nodes(2 * members)
        self.rig.settle()
        self._events: deque[d.Decision | tuple[str, objects.Pod | None]] = deque()

    def settle(self) -> None:
        rig, events = self.rig, self._events
        events += rig.engine.step(rig.now)
        while events:
            if isinstance(event := events.popleft(), tuple):
                rig.engine.tell(kinds.POD, *event)
            else:
                rig.engine.confirm(event)
                self._echo(event)
            rig.now += _BETWEEN_EVENTS
            events += rig.engine.step(rig.now)

    def create(self, count: int, group: str = "", reservation: str = "", **rules: object) -> None:
        for _ in range(count):
            self.rig.add_pod(0, self.rig.leaves[0], group, "1", reservation, **rules)
            self.rig.now += _BETWEEN_EVENTS
            self._events += self.rig.engine.step(self.rig.now)
        self.settle()

    def finish(self, count: int) -> None:
        assert len(self.rig.running) == count
        for key in self.rig.running:
            self._show(replace(self.rig.views[key], status=objects.PodStatus(phase="Succeeded")))
        self.settle()

    def _echo(self, decision: d.Decision) -> None:
        match decision:
            case d.Nominate(pod):
                self._show(self.rig.views[pod.key])
            case d.Lift(pod, _, node):
                view = self.rig.views[pod.key]
                self._bind(replace(view, spec=replace(view.spec, scheduling_gates=())), node)
                self.rig.running.append(pod.key)
            case d.Hold(place):
                manifest = placeholder_manifest(decision, Pause("pause"))
                manifest["metadata"] |= {"namespace": NAMESPACE, "uid": place.name}
                self._bind(msgspec.convert(manifest, objects.Pod), decision.node)
            case d.Release(place):
                self._events.append((place.key, None))

    def _bind(self, view: objects.Pod, node: str) -> None:
        self._show(view)
        self._show(view := replace(view, spec=replace(view.spec, node_name=node)))
        self._show(replace(view, status=objects.PodStatus(phase="Running")))

    def _show(self, view: objects.Pod) -> None:
        self.rig.views[view.metadata.key] = view
        self._events.append((view.metadata.key, view))


def gang(members: int, reserved: bool = False, **rules: object) -> float:
    """Its pods are created, start and succeed. If `reserved`, in a Reservation made for them."""
    watch = Watch(members)

    def live() -> None:
        if reserved:
            reserve(watch.rig, "room", members)
            watch.settle()
        watch.rig.add_pod_group("gang", members, watch.rig.leaves[0])
        watch.create(members, "gang", "room" * reserved, **rules)
        watch.finish(members)

    return cpu_seconds(live)
