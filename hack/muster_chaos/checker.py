"""The rules. Maxima and evictions are judged at every pod event; the others may lapse a while."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from muster_chaos.causes import without_cause
from muster_chaos.state import Pod, State


class Rule(StrEnum):
    MAX_EXCEEDED = "max exceeded"
    PARTLY_STARTED = "gang partly started"
    LEFT_GATED = "pod gated without cause"
    LEAKED = "placeholder leaked"
    OVERSTATED = "lost place counted as held"
    EVICTED = "guaranteed work evicted"
    LATE = "deadline missed"


@dataclass(frozen=True)
class Finding:
    rule: Rule
    subject: str
    detail: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.rule}: {self.subject} {self.detail}"


class Checker:
    def __init__(self, state: State) -> None:
        self.state = state
        self.violations: set[Finding] = set()
        self.whole: set[str] = set()  # gangs that had their minimum bound, and still have a pod
        self.events = 0
        self.evicted: set[str] = set()
        self.placeholders: set[str] = set()
        self.longest_lapse = 0.0

    def note(self, pod: Pod) -> None:
        """Call when the state has taken in a change or a deletion of this pod."""
        if pod.namespace in self.state.deadlines and pod.disrupted:
            self.violations.add(Finding(Rule.EVICTED, pod.key, f"with {pod.disrupted}"))
        if pod.namespace not in self.state.namespaces:
            return
        self.events += 1
        if pod.evicted:
            self.evicted.add(pod.uid)
        if pod.placeholder:
            self.placeholders.add(pod.uid)
        self._note_gang(pod.group)
        for queue in self.state.lineage(pod.queue):
            for resource, left in self.state.headroom(queue).items():
                if left < 0:
                    detail = f"is {-left / 1000:g} {resource} over, after an event of {pod.key}"
                    self.violations.add(Finding(Rule.MAX_EXCEEDED, queue, detail))

    async def settle(self, patience: float) -> None:
        """Wait for every present lapse to end. One that outlasts `patience` is a violation."""
        began, lapses = time.monotonic(), self.lapses()
        while lapses and time.monotonic() - began < patience:
            await asyncio.sleep(0.1)
            lapses = {lapse for lapse in self.lapses() if lapse in lapses}
        self.longest_lapse = max(self.longest_lapse, time.monotonic() - began)
        self.violations |= lapses

    def lapses(self) -> set[Finding]:
        rules = (self._partly_started, self._left_gated, self._leaked, self._overstated, self._late)
        return {finding for rule in rules for finding in rule()}

    def _note_gang(self, group: str) -> None:
        if group in self.state.groups:
            members = self.state.members(group)
            if sum(bool(pod.node) for pod in members) >= self.state.minimum(group):
                self.whole.add(group)
            elif not any(pod.charged for pod in members):
                self.whole.discard(group)

    def _partly_started(self) -> Iterator[Finding]:
        for group in self.state.groups:
            self._note_gang(group)  # its pods may have been seen before it was
            lifted = [pod for pod in self.state.members(group) if pod.charged]
            if group not in self.whole and any(not pod.placeholder for pod in lifted):
                bound, minimum = sum(bool(pod.node) for pod in lifted), self.state.minimum(group)
                detail = f"has {len(lifted)} lifted and {bound} bound of {minimum}"
                yield Finding(Rule.PARTLY_STARTED, group, detail)

    def _left_gated(self) -> Iterator[Finding]:
        for pod in without_cause(self.state, self.whole):
            yield Finding(Rule.LEFT_GATED, pod.key, f"fits, and says {pod.reason or 'nothing'}")
        for pod in self.state.judged():
            if pod.gated and pod.live and not pod.reason:
                yield Finding(Rule.LEFT_GATED, pod.key, "gives no reason")

    def _leaked(self) -> Iterator[Finding]:
        for pod in self.state.judged():
            if pod.placeholder and (detail := self._why_needless(pod)):
                yield Finding(Rule.LEAKED, pod.key, detail)

    def _overstated(self) -> Iterator[Finding]:
        for key, reservation in self.state.reservations.items():
            pods = (pod for pod in self.state.judged() if pod.reservation == key)
            held = sum(pod.charged and pod.node in self.state.nodes for pod in pods)
            said = reservation.get("status", {}).get("reserved", 0)
            if key.split("/")[0] in self.state.namespaces and said > held:
                yield Finding(Rule.OVERSTATED, key, f"says {said}, and holds {held}")

    def _late(self) -> Iterator[Finding]:
        for pod in self.state.pods.values():
            if pod.namespace in self.state.deadlines and pod.live and not pod.node:
                age = (datetime.now(UTC) - datetime.fromisoformat(pod.created)).total_seconds()
                if age > self.state.deadlines[pod.namespace]:
                    yield Finding(Rule.LATE, pod.key, f"is on no node after {age:.0f} s")

    def _why_needless(self, place: Pod) -> str:
        state = self.state
        owner = state.groups.get(place.group) or state.reservations.get(place.reservation)
        if not owner or owner["metadata"]["uid"] != place.owner["uid"]:
            return "has no owner"
        if (phase := owner.get("status", {}).get("phase")) in ("Expired", "Finished", "Failed"):
            return f"has an owner that is {phase}"
        if not place.live or place.node not in state.nodes:
            return "holds no room"
        if place.group:
            peers, wanted = state.members(place.group), state.minimum(place.group)
            if all(pod.placeholder for pod in peers):
                return "is held for a gang with no pods"
        else:
            peers = [pod for pod in state.judged() if pod.reservation == place.reservation]
            wanted = owner["spec"]["replicas"]
        held = sum(pod.charged for pod in peers)
        return f"is one of {held} places, of {wanted} wanted" if held > wanted else ""
