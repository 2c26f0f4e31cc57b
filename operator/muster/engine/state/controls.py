"""What people have said about waiting work: hold it, put it first, move it, or drain its queue."""

import math
import re

from msgspec import Struct

from muster.api.duration import format_time
from muster.api.names import HOLD_ANNOTATION, Reason, Why
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang
from muster.engine.model.pod import Pod, arrivals
from muster.engine.model.queues import Queue
from muster.engine.state.applications import Applications
from muster.engine.state.owners import Owner, Owners

_NUMBER = re.compile(r"[+-]?[0-9]{1,10}")


class _Drain(Struct):
    since: float
    arrival: int = -1  # creation times have whole seconds, so this breaks the tie


class Controls(Struct):
    clock: Clock
    owners: Owners
    applications: Applications
    recalled: dict[str, float] = {}  # when queues began to drain, as their statuses have it
    _drains: dict[Queue, _Drain] = {}

    def follow(self, queue: Queue) -> None:
        """Call when its policy has been read again."""
        since = self.recalled.pop(queue.name, None)
        if not queue.policy.draining:
            self._drains.pop(queue, None)
        elif queue not in self._drains:
            # The clock is that of the last step, so the time is taken when it is first needed.
            self._drains[queue] = _Drain(since) if since else _Drain(math.inf, next(arrivals))

    def date_drains(self) -> None:
        for drain in self._drains.values():
            if drain.since == math.inf:
                drain.since = math.floor(self.clock.now)

    def draining_since(self, queue: Queue) -> float | None:
        since = self._drains[queue].since if queue in self._drains else math.inf
        return since if since < math.inf else None

    def apply(self, pod: Pod) -> None:
        """Its controller's marks are read live, so what it has inherited of them is outdated."""
        owner = self._owner_of(pod)
        hold, priority, pod.moved_to = owner.controls if owner else ("", "", "")
        own_hold, own_priority = (
            "" if owner and mark.inherited else mark.text
            for mark in (pod.stated_hold, pod.stated_priority)
        )
        pod.on_hold = (hold or own_hold) == "true"
        pod.was_held |= pod.on_hold
        stated = own_priority or priority
        pod.precedence = int(stated) if stated and _NUMBER.fullmatch(stated) else 0

    def of_pod(self, pod: Pod, queue: Queue) -> Why | None:
        return self._of_newer(pod, queue) if self._drains else None

    def of_gang(self, gang: Gang, first: Pod | None, queue: Queue) -> Why | None:
        if gang.spec.hold:
            return held_gang(gang)
        if pod := next((pod for pod in gang.members if pod.on_hold and not pod.leaving), None):
            return held("gang", pod)
        return self._of_newer(first, queue) if first and self._drains else None

    def draining(self, queue: Queue, created: float, arrival: float = math.inf) -> Why | None:
        for level in queue.path:
            drain = self._drains.get(level)
            if drain and (created, arrival) > (drain.since, drain.arrival):
                since = format_time(drain.since)
                message = f"queue {level.name} is draining, and starts no work from after {since}"
                return Why(Reason.QUEUE_DRAINING, message)
        return None

    def _of_newer(self, pod: Pod, queue: Queue) -> Why | None:
        """The later pods of a Job, and the executors of a driver, are work that exists."""
        owner = self._owner_of(pod)
        if pod.application in self.applications.running:
            return None
        if owner and not self.draining(queue, owner.created):
            return None
        return self.draining(queue, pod.created, pod.arrival)

    def _owner_of(self, pod: Pod) -> Owner | None:
        owner = self.owners.by_uid.get(pod.owner.uid) if pod.owner else None
        return owner if owner and owner.ref.namespace == pod.namespace else None


def held_gang(gang: Gang) -> Why:
    message = f"this gang is held; `muster resume podgroup/{gang.ref.name}` lets it go on"
    return Why(Reason.HELD, message)


def held(noun: str, pod: Pod) -> Why:
    where = f"pod {pod.name}" + (f" or its {pod.owner.kind}" if pod.owner else "")
    return Why(
        Reason.HELD,
        f"this {noun} is held, by {HOLD_ANNOTATION} on {where}; `muster resume` lets it go on",
    )
