"""Ends the pods that have run for their queue's maxDuration, after a warning."""

import math

from msgspec import Struct

from muster.api.duration import format_duration, format_time
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict
from muster.engine.model.pod import Pod
from muster.engine.model.settings import Settings
from muster.engine.preemption.victims import GRACE_ON_OVERRUN
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox

_LONGEST_NOTICE = 300.0  # or a tenth of the limit
_SHORTEST_NOTICE = 60.0  # likewise; for a limit that was lowered, or passed while no operator ran


class TimeLimits(Struct, eq=False):
    settings: Settings
    clock: Clock
    outbox: Outbox
    ledger: Ledger
    _watched: dict[Pod, tuple[float, float]] = {}  # its limit, and its end once it has been warned

    def watch(self, pod: Pod) -> None:
        """Call whenever a lifted pod has been charged, or has ended."""
        limit = (
            pod.time_limit if pod.queue and not (pod.leaving or self.settings.observe) else math.inf
        )
        if limit == math.inf:
            if pod in self._watched:
                del self._watched[pod]
                self.clock.cancel((self, pod))
        elif pod not in self._watched or self._watched[pod][0] != limit:
            self._watched[pod] = (limit, math.inf)
            due = pod.admitted_at + limit - min(_LONGEST_NOTICE, limit / 10)
            self.clock.alarm((self, pod), due, self._act)

    def _act(self, subject: tuple["TimeLimits", Pod]) -> None:
        pod, now = subject[1], self.clock.now
        limit, end = self._watched[pod]
        if pod.leaving or pod.finished or pod.queue is None:
            del self._watched[pod]
            return
        level = min(pod.queue.path, key=lambda level: level.policy.max_duration)
        rule = f"the maxDuration of queue {level.name} is {format_duration(limit)}"
        if end == math.inf:
            end = max(pod.admitted_at + limit, now + min(_SHORTEST_NOTICE, limit / 20))
            self._watched[pod] = (limit, end)
            self.outbox.warn(
                pod, "TimeLimitNear", f"it will be evicted at {format_time(end)}: {rule}"
            )
            self.clock.alarm(subject, end, self._act)
            return
        del self._watched[pod]
        pod.evicted = pod.hurried = True
        self.ledger.note_leaving(pod)
        # By force, or a disruption budget or a long grace period would be a way round the limit.
        grace = min(GRACE_ON_OVERRUN, max(pod.grace, 1))
        self.outbox.append(Evict(pod.ref, pod.admitted_queue, rule, "TimeLimitReached", grace))
