"""Pods that run nothing. Their command and annotations say when and how they end."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from muster.api.duration import DurationError, parse_duration
from muster.api.requests import effective_requests
from muster_sandbox import names
from muster_sandbox.kubelet.pod import KILLED, TERMINATED, BoundPod, Outcome
from muster_sandbox.kubelet.views import Container, Pod

_SLEEP = re.compile(r"\bsleep\s+([0-9]*\.?[0-9]+)([smhd]?)\b")
_LOOP = re.compile(r"\b(?:while|until)\b.*\bdo\b", re.DOTALL)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_RESIZE_RETRY = 1.0
_MAX_BACKOFF = 10.0


class AnnotationError(ValueError):
    pass


@dataclass(frozen=True)
class Script:
    run_for: float
    exit_code: int
    stop_after: float

    @classmethod
    def of(cls, pod: Pod) -> Self:
        code = pod.metadata.annotations.get(names.EXIT_CODE, "0")
        if not re.fullmatch(r"[0-9]{1,3}", code) or int(code) > 255:
            raise AnnotationError(f"{names.EXIT_CODE}: {code!r} is not a number from 0 to 255")
        sleeps = max(map(_sleep_time, pod.spec.containers))
        return cls(
            _duration(pod, names.RUN_FOR, sleeps), int(code), _duration(pod, names.STOP_AFTER, 0)
        )


async def simulate(pod: BoundPod) -> Outcome:
    try:
        return await _Life(pod, time.monotonic()).run() or await _stop(pod)
    except AnnotationError as error:
        return Outcome(1, "InvalidAnnotation", str(error))


@dataclass(frozen=True)
class _Life:
    pod: BoundPod
    accepted: float

    async def run(self) -> Outcome | None:
        """Return None once the pod is told to stop."""
        pod = self.pod
        if _duration(pod.latest, names.START_AFTER, 0):
            await pod.report_pulling()
            await self._idle(lambda: _duration(pod.latest, names.START_AFTER, 0))
        while (code := await self._run_once()) is not None:
            if not pod.restarts_after(code):
                return Outcome(code)
            await pod.report_restart(code)
            await self._idle(lambda: min(2.0 ** (pod.restarts - 1), _MAX_BACKOFF))
        if pod.deleting or pod.ended:
            return None
        return Outcome(KILLED, "DeadlineExceeded", "It ran past activeDeadlineSeconds")

    def _left(self) -> float:
        """Its deadline counts the time of pulling and of backing off too."""
        if self.pod.deleting or self.pod.ended:
            return 0
        deadline = self.pod.latest.spec.active_deadline_seconds or math.inf
        return self.accepted + deadline - time.monotonic()

    async def _idle(self, seconds: Callable[[], float]) -> None:
        began = time.monotonic()
        while (left := min(began + seconds() - time.monotonic(), self._left())) > 0:
            await _next_update(self.pod, self.pod.latest, left)
        await self.pod.machine.alive.wait()

    async def _run_once(self) -> int | None:
        """The exit code, if its containers ended by themselves."""
        pod, started, reported = self.pod, time.monotonic(), None
        while self._left() > 0:
            seen = pod.latest
            script = Script.of(seen)
            retry = math.inf
            # The first round reports the start, and a later one an in-place resize.
            if (sizes := [container.resources for container in seen.spec.containers]) != reported:
                if pod.machine.admit(seen.metadata.uid, effective_requests(seen.spec)) is None:
                    await pod.report_running(ready=True)
                    reported = sizes
                else:
                    retry = _RESIZE_RETRY
            if (left := started + script.run_for - time.monotonic()) <= 0:
                return script.exit_code
            await _next_update(pod, seen, min(left, retry, self._left()))
            await pod.machine.alive.wait()
        return None


async def _stop(pod: BoundPod) -> Outcome:
    asked = time.monotonic()
    while True:
        seen = pod.latest
        needs, grace = Script.of(seen).stop_after, seen.metadata.deletion_grace_period_seconds
        left = min(needs, grace) - (time.monotonic() - asked)
        if left <= 0:
            return Outcome(KILLED if needs > grace else TERMINATED)
        await _next_update(pod, seen, left)


async def _next_update(pod: BoundPod, seen: Pod, seconds: float) -> None:
    await pod.until(lambda: pod.latest is not seen, seconds)


def _sleep_time(container: Container) -> float:
    line = " ".join((*container.command, *container.args))
    sleeps = [float(number) * _UNITS[unit] for number, unit in _SLEEP.findall(line)]
    return sum(sleeps) if sleeps and not _LOOP.search(line) else math.inf


def _duration(pod: Pod, annotation: str, default: float) -> float:
    text = pod.metadata.annotations.get(annotation)
    try:
        return default if text is None else parse_duration(text)
    except DurationError as error:
        raise AnnotationError(f"{annotation}: {error}") from None
