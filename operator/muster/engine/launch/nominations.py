"""Tells kube-scheduler where gated pods are to go, and knows which of that it has been told."""

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from muster.engine.model.clock import Clock, wake
from muster.engine.model.decisions import Nominate, Ref
from muster.engine.model.pod import Pod, Stage
from muster.engine.model.settings import Settings
from muster.engine.state.ledger import Ledger
from muster.engine.state.nominees import Nominees
from muster.engine.state.outbox import Outbox

# A waiting pod's nomination is put off this long at most for a pod that is about to be bound.
_TIME_TO_BIND = 1.0


class Move(NamedTuple):
    number: int  # in the sequence
    since: float
    nodes: set[str]  # that it is leaving


class Nominations(Struct, eq=False):
    settings: Settings
    clock: Clock
    ledger: Ledger
    outbox: Outbox
    nominees: Nominees
    # Orders launches and all that they may have to wait for.
    sequence: Iterator[int] = field(default_factory=itertools.count)
    # Pods whose old nomination still holds room.
    moving: OrderedDict[Pod, Move] = field(default_factory=OrderedDict)
    # Waiting pods whose nominations are not written for now, since they hide another's room.
    withheld: dict[Pod, None] = {}
    # Those of them that only wait for a lifted pod to be bound.
    put_off: dict[Pod, None] = {}
    _unconfirmed: dict[Ref, Pod] = {}
    _unwanted: dict[Pod, None] = {}

    def set(self, pod: Pod, node: str) -> None:
        self._unwanted.pop(pod, None)
        node = node if self.settings.nominate else ""
        if pod in self.withheld:
            if node == pod.nominated and not pod.charge:
                return
            self._stop_withholding(pod)
        if node != pod.nominated:
            if not pod.charge and self.awaits_binding(node):
                self.withheld[pod] = self.put_off[pod] = None
            if pod.nominated or pod not in self.withheld:
                self._write(pod, "" if pod in self.withheld else node)
            pod.nominated = node
        self.nominees.note(pod)

    def awaits_binding(self, name: str) -> bool:
        """Whether a pod has just been lifted with a nomination to that node.

        A nomination that hid its room would make kube-scheduler refuse it and clear its own.
        """
        for pod in self.ledger.nodes.pods_on_named(name):
            if pod.untried and pod.steered_to and pod.admitted_at + _TIME_TO_BIND > self.clock.now:
                self.clock.alarm((self, name), pod.admitted_at + _TIME_TO_BIND, wake)
                return True
        return False

    def set_to_plan(self, pod: Pod) -> None:
        self.set(pod, node.name if (node := pod.node) else "")
        pod.steered_to = pod.nominated

    def withdraw_own(self, pod: Pod) -> None:
        """For a lifted pod, which kube-scheduler may have nominated itself."""
        if pod.nominated == pod.steered_to:
            self.set(pod, "")
        pod.steered_to = ""

    def withhold(self, pod: Pod) -> None:
        self.put_off.pop(pod, None)
        if pod not in self.withheld:
            self.withheld[pod] = None
            self._write(pod, "")

    def restore(self, pod: Pod) -> None:
        node = pod.nominated
        self._stop_withholding(pod)
        self.set(pod, "" if pod.finished else node)

    def _stop_withholding(self, pod: Pod) -> None:
        del self.withheld[pod]
        self.put_off.pop(pod, None)
        pod.nominated = ""

    def _write(self, pod: Pod, node: str) -> None:
        if pod.nominated:
            move = self.moving.setdefault(pod, Move(next(self.sequence), self.clock.now, set()))
            move.nodes.add(pod.nominated)
        pod.unconfirmed += 1
        self._unconfirmed[ref := pod.ref] = pod
        self.outbox.append(Nominate(ref, node))

    def is_overtaken(self, pod: Pod) -> bool:
        """Whether kube-scheduler has nominated it while our own write was on its way."""
        left = move.nodes if (move := self.moving.get(pod)) else ()
        return not pod.gated and pod.seen_nomination not in ("", pod.nominated, *left)

    def written(self, ref: Ref) -> None:
        if pod := self._unconfirmed.get(ref):
            pod.unconfirmed -= 1
            if not pod.unconfirmed:
                del self._unconfirmed[ref]
                if self.is_overtaken(pod):
                    pod.nominated = pod.seen_nomination
                self.moving.pop(pod, None)

    def clear_later(self, pods: Iterable[Pod]) -> None:
        """At the end of the step, unless they are renewed before."""
        self._unwanted.update((pod, None) for pod in pods if pod.nominated != pod.replaces_on)

    def clear_unwanted(self) -> None:
        for pod in list(self._unwanted):
            if pod.stage is Stage.WAITING and not pod.finished:
                self.set(pod, pod.replaces_on)
        self._unwanted.clear()
