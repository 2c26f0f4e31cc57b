"""Turns each decision into a write, and tells the engine how it went."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import msgspec

from muster.api import kinds, names
from muster.api.duration import format_time
from muster.controller import metrics
from muster.controller.devices import FENCE_PRIORITY, templates_for
from muster.controller.pins import spec_patch
from muster.controller.placeholders import (
    Pause,
    fence_manifest,
    placeholder_manifest,
    priority_class,
)
from muster.controller.reports import Reports
from muster.controller.sidecars import Sidecars
from muster.controller.statuses import Statuses, resource_path
from muster.controller.trials import Trials
from muster.engine.engine import Engine
from muster.engine.model.decisions import (
    Decision,
    DeclareGroup,
    Evict,
    Fail,
    Fence,
    Hold,
    Lift,
    MarkRunning,
    Nominate,
    Notice,
    Record,
    Ref,
    Release,
    RetireGroup,
)
from muster.kube import pods
from muster.kube.client import METADATA_ONLY, ApiError, Body, Client, Params, api_path
from muster.kube.writes import Urgency, Write, WriteQueue

log = logging.getLogger("muster.decisions")

_RUNNING = {names.APPLICATION_STATE_ANNOTATION: "Running"}


class Actions:
    def __init__(
        self,
        engine: Engine,
        client: Client,
        writes: WriteQueue,
        reports: Reports,
        trials: Trials,
        pause: Pause,
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._client = client
        self._writes = writes
        self._reports = reports
        self._statuses: Statuses = reports.statuses
        self._trials = trials
        self._sidecars = Sidecars(client)
        self._pause = pause
        self._wake = wake

    def carry_out(self, decision: Decision) -> None:
        submit, client = partial(self._submit, decision), self._client
        match decision:
            case Lift(pod, queue, node):
                log.info("lift %s queue=%s node=%s", pod.key, queue or "-", node or "-")
                urgency = Urgency.FINISH if decision.in_gang else Urgency.ADMIT
                submit(pod, partial(self._lift, decision), _unless_gone, urgency)
            case Nominate(pod, node):
                log.info("nominate %s node=%s", pod.key, node or "-")
                status: Body = {"nominatedNodeName": node or None}
                submit(pod, partial(pods.patch_status, client, pod, status))
            case Hold(place):
                log.info("hold %s node=%s", place.key, decision.node or "-")
                submit(place, partial(self._hold, decision))
            case Fence(fence, node):
                log.info("fence %s node=%s", fence.key, node)
                submit(fence, partial(self._fence, decision), urgency=Urgency.FINISH)
            case Release(place):
                log.info("release %s", place.key)
                submit(place, partial(pods.delete_now, client, place), _unless_gone)
            case Evict(pod, _, message):
                log.info("evict %s: %s", pod.key, message)
                submit(pod, partial(self._evict, decision), _unless_budgeted)
            case Fail(pod, message):
                log.info("fail %s: %s", pod.key, message)
                status = {"phase": "Failed", "reason": "PodGroupFailed", "message": message}
                submit(pod, partial(pods.patch_status, client, pod, status))
            case MarkRunning(pod):
                submit(pod, partial(pods.annotate, client, pod, _RUNNING))
            case Record(ref):
                submit(
                    ref, partial(self._statuses.write, ref, partial(self._engine.status_of, ref))
                )
            case DeclareGroup(ref):
                log.info("declare PodGroup %s", ref.key)
                submit(ref, partial(self._declare, decision))
            case RetireGroup(ref):
                log.info("retire PodGroup %s", ref.key)
                options = {"preconditions": {"uid": ref.uid}}
                submit(ref, partial(client.delete, resource_path(ref), options))
            case Notice(subject, reason, message):
                log.info("%s %s: %s", reason, subject.key, message)
                self._reports.events.append(decision)

    def _submit(
        self,
        decision: Decision,
        subject: Ref,
        send: Callable[[], Awaitable[object]],
        should_retry: Callable[[ApiError], bool] | None = None,
        urgency: Urgency = Urgency.ADMIT,
    ) -> None:
        async def send_if_wanted() -> None:
            if self._engine.is_wanted(decision):
                await send()

        key = subject.key if subject.kind == "Pod" else resource_path(subject)
        done, retry = partial(self._done, decision, key), should_retry or _if_passing
        self._writes.submit(Write(key, subject.namespace, urgency, send_if_wanted, done, retry))

    def _done(self, decision: Decision, key: str, error: ApiError | None) -> None:
        if isinstance(decision, Lift):
            return  # the watch confirms it
        if error is None or (pods.is_gone(error) and not isinstance(decision, Hold | DeclareGroup)):
            self._engine.confirm(decision)
        else:
            log.warning("%s of %s was refused: %s", type(decision).__name__, key, error.message)
            self._engine.refuse(decision, error.message, error.over_quota)
        self._wake()

    async def _lift(self, lift: Lift) -> None:
        # Read now, since a retry must repeat the tolerations that the pod has gained meanwhile.
        spec = spec_patch(lift.pin, self._engine.pods[lift.pod.key].shape.rules)
        try:
            await pods.lift_gate(self._client, lift.pod, admission_marks(lift), spec)
        except ApiError as error:
            if not (_if_passing(error) or pods.is_gone(error)):
                self._reports.events.append(Notice(lift.pod, "LiftRefused", error.message, True))
            raise
        if lift.queue and lift.created:  # a placeholder has not waited
            metrics.LIFT_LAG.observe(time.time() - lift.admitted_at)
            metrics.WAIT.observe(max(time.time() - lift.created, 0))

    async def _hold(self, hold: Hold) -> None:
        kind = kinds.CLAIM_TEMPLATE
        for template in templates_for(hold):
            await self._create(
                api_path(kind.api_version, kind.plural, hold.pod.namespace), template
            )
        async with self._twin_class(hold.shape.priority):
            manifest = placeholder_manifest(hold, self._pause)
            if not self._trials.is_unknown(hold.group, hold.role):
                added = await self._sidecars.added_to(hold, manifest)
                manifest = placeholder_manifest(hold, self._pause, added) if added else manifest
            path = api_path("v1", "pods", hold.pod.namespace)
            if hold.class_name:
                # The twin class must not give a tenant a priority that its quotas deny it.
                own = manifest | {"spec": manifest["spec"] | {"priorityClassName": hold.class_name}}
                await self._create(path, own, {"dryRun": "All"})
            await self._create(path, manifest)

    async def _fence(self, fence: Fence) -> None:
        async with self._twin_class(FENCE_PRIORITY):
            path = api_path("v1", "pods", fence.fence.namespace)
            await self._create(path, fence_manifest(fence, self._pause))

    @asynccontextmanager
    async def _twin_class(self, priority: int) -> AsyncIterator[None]:
        twin = priority_class(priority)
        if twin["metadata"]["name"] not in self._engine.priority_classes:
            await self._create(api_path("scheduling.k8s.io/v1", "priorityclasses"), twin)
        try:
            yield
        except ApiError as error:
            if error.unknown_priority_class:  # the API server's cache lags
                raise ApiError(503, error.message) from error
            raise

    async def _evict(self, evict: Evict) -> None:
        if evict.grace is None:
            await pods.evict(self._client, evict.pod)
        else:
            await pods.delete_soon(self._client, evict.pod, evict.grace, evict.message)
        metrics.EVICTIONS.labels(evict.queue, evict.reason).inc()
        self._reports.events.append(Notice(evict.pod, evict.reason, evict.message, warning=True))

    async def _declare(self, decision: DeclareGroup) -> None:
        ref = decision.group
        owners = [msgspec.to_builtins(decision.owner)] if decision.owner else []
        group = {
            "apiVersion": names.API_VERSION,
            "kind": ref.kind,
            "metadata": {
                "name": ref.name,
                "labels": {names.DECLARED_LABEL: "true"},
                "ownerReferences": [owner | {"controller": False} for owner in owners],
            },
            "spec": msgspec.to_builtins(decision.spec),
        }
        await self._create(resource_path(Ref(ref.kind, ref.namespace, "", "")), group)

    async def _create(self, path: str, body: object, params: Params | None = None) -> None:
        try:
            await self._client.request("POST", path, body, params=params, accept=METADATA_ONLY)
        except ApiError as error:
            if not error.already_exists:  # else an earlier attempt got through
                raise


def admission_marks(lift: Lift) -> dict[str, str]:
    """The annotations from which a restart rebuilds the pod's charge."""
    if not lift.queue:
        return {}
    marks = {
        names.ADMITTED_QUEUE_ANNOTATION: lift.queue,
        names.ADMITTED_AT_ANNOTATION: format_time(lift.admitted_at, "milliseconds"),
    }
    marks |= {names.ADMITTED_UNDER_ANNOTATION: ",".join(lift.under)} if lift.under else {}
    if lift.user is not None:
        marks[names.USER_ANNOTATION] = lift.user
    if lift.pin and lift.pin.flavor:
        marks[names.ADMITTED_FLAVOR_ANNOTATION] = lift.pin.flavor
    marks |= _RUNNING if lift.left_starting else {}
    return marks | ({names.BACKFILLED_ANNOTATION: "true"} if lift.backfilled else {})


def _if_passing(error: ApiError) -> bool:
    return error.transient or (error.status == 409 and not pods.is_gone(error))


def _unless_gone(error: ApiError) -> bool:
    """A pod must never be left gated, nor a placeholder left behind."""
    return not pods.is_gone(error)


def _unless_budgeted(error: ApiError) -> bool:
    return _if_passing(error) and not error.about_budget
