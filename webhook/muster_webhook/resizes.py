"""Keeps a pod that is resized in place within the `max` of its queue and of those above it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muster.api import names
from muster.api.objects import Pod
from muster.api.quantity import QuantityError, format_amount
from muster.api.requests import effective_requests
from muster.kube.client import ApiError
from muster_webhook.ancestry import Level, default_queue, levels
from muster_webhook.policy import Policy
from muster_webhook.review import MalformedError, Request, Verdict
from muster_webhook.stored import Stored

STATUS_LAG = 15.0  # in a rush of admissions, the operator writes a Queue's use every 10 s
_FIELD = "resources"


class _Allowed(NamedTuple):
    """The last growth below a queue, which its status may not show yet."""

    until: float
    attempt: object  # the API server asks again when its write meets a conflict
    before: Counter[str]
    after: Counter[str]


class Resizes:
    def __init__(self, policy: Policy, stored: Stored) -> None:
        self._policy, self._stored = policy, stored
        self._allowed: dict[str, _Allowed] = {}

    async def validate(self, request: Request) -> Verdict:
        old = request.old(Pod)
        if names.PLACEHOLDER_LABEL in old.metadata.labels:
            mend = "change its Reservation or PodGroup"
            return Verdict([f"{_FIELD}: a placeholder has the size of its place; {mend}"])
        charged, wanted = _requests(old, request.new(Pod))
        if not (growth := wanted - charged):
            return Verdict()
        # Its admission, at the old size, may be on its way.
        if any(gate.name == names.GATE for gate in old.spec.scheduling_gates):
            fault = f"{_FIELD}: a pod cannot grow while it waits; create it again at the new size"
            return self._policy.enforce([fault])
        try:
            path = await self._limited_levels(old, request.namespace, growth)
        except (ApiError, msgspec.DecodeError, QuantityError) as error:
            fault = f"{_FIELD}: the limits of its queue cannot be read ({error}); try again"
            return self._policy.enforce([fault])

        # Nothing is awaited from here on, so of two resizes at once, one sees the other.
        attempt, until = (old.metadata.uid, charged), time.monotonic() + STATUS_LAG
        uses = [self._use_of(level, attempt) for level in path]
        faults = list(_excesses(path, uses, growth))
        if not (faults or request.dry_run):
            for level, used in zip(path, uses, strict=True):
                self._allowed[level.name] = _Allowed(until, attempt, used, used + growth)
        return self._policy.enforce(faults)

    async def _limited_levels(self, pod: Pod, namespace: str, growth: Counter[str]) -> list[Level]:
        annotations = pod.metadata.annotations
        queue = (
            annotations.get(names.ADMITTED_QUEUE_ANNOTATION)
            or pod.metadata.labels.get(names.QUEUE_LABEL)
            or await default_queue(namespace, self._stored)
        )
        recorded = annotations.get(names.ADMITTED_UNDER_ANNOTATION)
        path = levels(queue, self._stored, recorded.split(",") if recorded else ())
        return [level async for level in path if level.max.keys() & growth.keys()]

    def _use_of(self, level: Level, attempt: object) -> Counter[str]:
        used, last = Counter(level.used), self._allowed.get(level.name)
        if last is None or last.until <= time.monotonic():
            return used
        return used | (last.before if last.attempt == attempt else last.after)


def _requests(old: Pod, new: Pod) -> tuple[Counter[str], Counter[str]]:
    # A condition that calls a resize infeasible is about the one before this.
    status = replace(old.status, conditions=())
    try:
        charged = effective_requests(old.spec, old.status)
        return Counter(charged), Counter(effective_requests(new.spec, status))
    except QuantityError as error:
        raise MalformedError(f"cannot read the pod's requests: {error}") from None


def _excesses(
    path: Sequence[Level], uses: Sequence[Counter[str]], growth: Counter[str]
) -> Iterator[str]:
    for level, used in zip(path, uses, strict=True):
        for name in sorted(level.max.keys() & growth.keys()):
            more, most = format_amount(name, growth[name]), format_amount(name, level.max[name])
            asks = f"{_FIELD}: this resize needs {more} more {name}, but queue {level.name}"
            if level.used is None:
                yield (
                    f"{asks} has a max of {most} and no Queue that tells its use; create the pod "
                    f"again at the new size, or have the Queue {level.name} created"
                )
            elif used[name] + growth[name] > level.max[name]:
                yield (
                    f"{asks} uses {format_amount(name, used[name])} of its max of {most}; ask "
                    "for less, or try again once other work has ended"
                )
