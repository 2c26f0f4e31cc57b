"""Keeps each waiting pod's condition true to its reason, and clears it after the lift."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from muster.api import names, objects
from muster.api.duration import format_time
from muster.api.names import Reason
from muster.api.standing import Standing, standing_of_pod
from muster.engine.engine import Engine
from muster.engine.model.pod import Pod, Stage
from muster.kube import pods
from muster.kube.client import Body, Client

Report = tuple[str, str, Callable[[], Awaitable[object]]]  # key, tenant, send

_CHECKS_PER_TICK = 200
# An estimate can take a while to work out, and admission waits meanwhile.
_LONGEST_TURN = 0.02
_SHARE = 0.2  # of a core
_SAME_REASON_AT_MOST_EVERY = 2.0  # numbers in a message can change with every admission


class _Wait(NamedTuple):
    reason: str
    message: str
    standing: Standing


class PodConditions:
    def __init__(self, engine: Engine, client: Client, delay: float) -> None:
        self._engine = engine
        self._client = client
        self._delay = delay
        # Pods that have no true condition yet. Namespaces take turns.
        self._due: OrderedDict[str, OrderedDict[Pod, float]] = OrderedDict()
        self._rotation: deque[Pod] = deque()
        self._written_at: dict[Pod, float] = {}
        self._checks_left = 0
        self._rest_until = 0.0
        self._awaited: dict[Pod, _Wait] = {}  # written, and not yet shown by the watch
        self._shown: dict[str, _Wait] = {}  # what each pod's conditions say, by key

    def note(self, pod: Pod, view: objects.Pod) -> None:
        """Take in a pod that has just been observed."""
        self.forget(pod.key)
        for found in view.status.conditions:
            if found.type == names.ADMITTED_CONDITION and found.status == "False":
                self._shown[pod.key] = _Wait(found.reason, found.message, standing_of_pod(view))
        waits = pod.gated and not pod.finished
        if (waits and pod not in self._written_at) or (pod.key in self._shown and not pod.gated):
            due = self._due.get(pod.namespace)
            if due is None:
                due = self._due[pod.namespace] = OrderedDict()
            due.setdefault(pod, time.monotonic() + self._delay)
            if not waits:
                due[pod] = 0.0
                due.move_to_end(pod, last=False)
        elif not waits:
            self._due.get(pod.namespace, OrderedDict()).pop(pod, None)

    def forget(self, key: str) -> None:
        self._shown.pop(key, None)

    def is_echo(self, pod: Pod) -> bool:
        """Whether the event just observed is our own report, which changes no reason."""
        written = self._awaited.pop(pod, None)
        return written is not None and written == self._shown.get(pod.key) and pod.gated

    def note_change(self) -> None:
        self._checks_left = len(self._rotation)

    def reports(self) -> Iterator[Report]:
        started, deadline = time.monotonic(), math.inf
        for pod in self._candidates() if started >= self._rest_until else ():
            outdated = self._is_outdated(pod)
            now = time.monotonic()
            # The first may have paid for estimates that serve those after it.
            deadline = min(deadline, now + _LONGEST_TURN)
            self._rest_until = started + (now - started) / _SHARE
            if outdated:
                if pod in self._written_at:
                    self._written_at[pod] = now
                yield pod.key, pod.namespace, partial(self._write, pod)
            if now > deadline:
                return

    def _candidates(self) -> Iterator[Pod]:
        checks = min(self._checks_left, len(self._rotation), _CHECKS_PER_TICK)
        for turn in range(_CHECKS_PER_TICK):
            new = self._next_due()
            if new:
                yield new
            if turn < checks:
                self._checks_left -= 1
                pod = self._rotation.popleft()
                if pod.gated and not pod.finished:
                    self._rotation.append(pod)
                    yield pod
                else:
                    del self._written_at[pod]
                    self._awaited.pop(pod, None)
            elif not new:
                return

    def _next_due(self) -> Pod | None:
        now = time.monotonic()
        for namespace, due in list(self._due.items()):
            while due and next(iter(due.values())) <= now:
                pod, _ = due.popitem(last=False)
                if (later := self._newest_member_due(pod, due)) > now:
                    due[pod] = later
                    continue
                self._due.move_to_end(namespace)
                if pod.gated and not pod.finished and pod not in self._written_at:
                    self._written_at[pod] = 0.0
                    self._rotation.append(pod)
                return pod
            if not due:
                del self._due[namespace]
        return None

    def _newest_member_due(self, pod: Pod, due: Mapping[Pod, float]) -> float:
        """While a gang's pods are still being created, its delay counts from the newest."""
        gang = self._engine.groups.gang_of(pod)
        if pod.gated and gang and gang.why and gang.why.reason is Reason.WAITING_FOR_MEMBERS:
            return due.get(next(reversed(gang.members)), 0.0)
        return 0.0

    def _wait_of(self, pod: Pod) -> _Wait | None:
        if (why := self._engine.queries.why(pod.key)) is None:
            return None
        standing = self._engine.queries.standing(pod.key)
        return _Wait(why.reason.value, why.message + standing.sentence, standing)

    def _is_outdated(self, pod: Pod) -> bool:
        shown = self._shown.get(pod.key)
        if pod.gone or (pod.gated and pod.stage is not Stage.WAITING and not shown):
            return False
        wait = self._wait_of(pod)
        if wait is None:
            return shown is not None and not pod.gated
        if wait == shown:
            return False
        recent = time.monotonic() < self._written_at.get(pod, 0) + _SAME_REASON_AT_MOST_EVERY
        if recent and shown and shown.reason == wait.reason:
            self.note_change()
            return False
        return True

    async def _write(self, pod: Pod) -> None:
        shown = self._shown.get(pod.key)
        if pod.gone or (wait := self._wait_of(pod)) == shown:
            return
        condition: Body = {
            "type": names.ADMITTED_CONDITION,
            "status": str(wait is None),
            "reason": wait.reason if wait else "Admitted",
            "message": wait.message if wait else None,
        }
        if wait is None or shown is None:
            condition["lastTransitionTime"] = format_time(time.time())
        in_line: Body = {"type": names.IN_LINE_CONDITION}
        if wait and wait.standing.position:
            in_line |= {"status": "True", "message": msgspec.json.encode(wait.standing).decode()}
        else:
            in_line["$patch"] = "delete"
        status: Body = {"conditions": [condition, in_line]}
        if pod.phase != "Failed":  # then the message is the kubelet's
            status["message"] = condition["message"]
        if wait and pod in self._written_at:
            self._awaited[pod] = wait
        await pods.patch_status(self._client, pod, status)
        if not pod.gone:
            self.forget(pod.key)
            self._shown.update({pod.key: wait} if wait else {})
