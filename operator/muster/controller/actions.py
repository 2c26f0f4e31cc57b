"""Turns each decision into a write, and tells the engine how it went."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from muster.api import names
from muster.api.duration import format_time
from muster.controller import metrics
from muster.controller.placeholders import placeholder_manifest, priority_class
from muster.controller.reports import Reports
from muster.controller.statuses import Statuses, holder_status, resource_path
from muster.engine.decisions import (
    Decision,
    DeclareGroup,
    Evict,
    Fail,
    Hold,
    Lift,
    MarkRunning,
    Nominate,
    Notice,
    Record,
    Release,
    RetireGroup,
)
from muster.engine.engine import Engine
from muster.engine.pod import HolderRef, Placeholder, Pod
from muster.kube import pods
from muster.kube.client import METADATA_ONLY, ApiError, Client, Params, api_path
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
        placeholder_image: str,
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._client = client
        self._writes = writes
        self._reports = reports
        self._statuses: Statuses = reports.statuses
        self._image = placeholder_image
        self._wake = wake

    def carry_out(self, decision: Decision) -> None:
        submit, client = partial(self._submit, decision), self._client
        match decision:
            case Lift(pod, queue, node):
                log.info("lift %s queue=%s node=%s", pod.key, queue or "-", node or "-")
                urgency = Urgency.FINISH if pod.group else Urgency.ADMIT
                submit(pod, partial(self._lift, pod, queue), _unless_gone, urgency)
            case Nominate(pod, node):
                log.info("nominate %s node=%s", pod.key, node or "-")
                submit(pod, partial(self._nominate, pod, node))
            case Hold(place):
                log.info("hold %s node=%s", place.key, place.pinned_to or "-")
                submit(place, partial(self._hold, place))
            case Release(place):
                log.info("release %s", place.key)
                submit(place, partial(pods.delete_now, client, place), _unless_gone)
            case Evict(pod, message):
                log.info("evict %s: %s", pod.key, message)
                submit(pod, partial(self._evict, decision), _unless_budgeted)
            case Fail(pod, message):
                log.info("fail %s: %s", pod.key, message)
                status = {"phase": "Failed", "reason": "PodGroupFailed", "message": message}
                submit(pod, partial(pods.patch_status, client, pod, status))
            case MarkRunning(pod):
                submit(pod, partial(pods.annotate, client, pod, _RUNNING))
            case Record(ref):
                submit(ref, partial(self._record, ref))
            case DeclareGroup(ref):
                log.info("declare PodGroup %s/%s", ref.namespace, ref.name)
                submit(ref, partial(self._declare, decision))
            case RetireGroup(ref):
                log.info("retire PodGroup %s/%s", ref.namespace, ref.name)
                options = {"preconditions": {"uid": ref.uid}}
                submit(ref, partial(client.delete, resource_path(ref), options))
            case Notice(subject, reason, message):
                log.info("%s %s/%s: %s", reason, subject.namespace, subject.name, message)
                self._reports.events.append(decision)

    def _submit(
        self,
        decision: Decision,
        subject: Pod | HolderRef,
        send: Callable[[], Awaitable[object]],
        should_retry: Callable[[ApiError], bool] | None = None,
        urgency: Urgency = Urgency.ADMIT,
    ) -> None:
        key = subject.key if isinstance(subject, Pod) else resource_path(subject)
        done = partial(self._done, decision, key)
        self._writes.submit(
            Write(key, subject.namespace, urgency, send, done, should_retry or _if_passing)
        )

    def _done(self, decision: Decision, key: str, error: ApiError | None) -> None:
        if isinstance(decision, Lift):
            return  # the watch confirms it
        if error is None or (pods.is_gone(error) and not isinstance(decision, Hold | DeclareGroup)):
            self._engine.confirm(decision)
        else:
            log.warning("%s of %s was refused: %s", type(decision).__name__, key, error.message)
            self._engine.refuse(decision, error.message)
        self._wake()

    async def _lift(self, pod: Pod, queue: str) -> None:
        marks = {
            names.ADMITTED_QUEUE_ANNOTATION: queue,
            names.ADMITTED_AT_ANNOTATION: format_time(pod.admitted_at, "milliseconds"),
        } | (_RUNNING if pod.followed else {})
        if pod.backfilled:
            marks[names.BACKFILLED_ANNOTATION] = "true"
        try:
            if pod.gated and not pod.gone:
                await pods.lift_gate(self._client, pod, marks if queue else {})
                if queue:
                    metrics.LIFT_LAG.observe(time.time() - pod.admitted_at)
                    metrics.WAIT.observe(max(time.time() - pod.created, 0))
        except ApiError as error:
            if not (_if_passing(error) or pods.is_gone(error)):
                self._reports.events.append(Notice(pod, "LiftRefused", error.message, warning=True))
            raise

    async def _nominate(self, pod: Pod, node: str) -> None:
        if not pod.gone and not pod.node_name:
            await pods.patch_status(self._client, pod, {"nominatedNodeName": node or None})

    async def _hold(self, place: Placeholder) -> None:
        if place.released:
            return
        twin, known = priority_class(place), self._engine.world.priority_classes
        fresh = twin["metadata"]["name"] not in known
        if fresh:
            await self._create(api_path("scheduling.k8s.io/v1", "priorityclasses"), twin)
        try:
            manifest = placeholder_manifest(place, self._image)
            path = api_path("v1", "pods", place.namespace)
            if place.class_name:
                # The twin class must not give a tenant a priority that its quotas deny it.
                own = manifest | {
                    "spec": manifest["spec"] | {"priorityClassName": place.class_name}
                }
                await self._create(path, own, {"dryRun": "All"})
            await self._create(path, manifest)
        except ApiError as error:
            if "no PriorityClass with name" in error.message:  # the API server's cache lags
                raise ApiError(503, error.message) from error
            raise

    async def _evict(self, decision: Evict) -> None:
        pod = decision.pod
        if pod.evicted and not pod.finished:
            await pods.evict(self._client, pod)
            metrics.EVICTIONS.labels(pod.admitted_queue, decision.reason).inc()
            self._reports.events.append(
                Notice(pod, decision.reason, decision.message, warning=True)
            )

    async def _record(self, ref: HolderRef) -> None:
        holder = self._engine.holders.find(ref)
        await self._statuses.write(ref, lambda: holder_status(holder) if holder else None)

    async def _declare(self, decision: DeclareGroup) -> None:
        ref = decision.holder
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
        await self._create(resource_path(ref._replace(name="")), group)

    async def _create(self, path: str, body: object, params: Params | None = None) -> None:
        try:
            await self._client.request("POST", path, body, params=params, accept=METADATA_ONLY)
        except ApiError as error:
            if "already exists" not in error.message:  # else an earlier attempt got through
                raise


def _if_passing(error: ApiError) -> bool:
    return error.transient or (error.status == 409 and not pods.is_gone(error))


def _unless_gone(error: ApiError) -> bool:
    """A pod must never be left gated, nor a placeholder left behind."""
    return not pods.is_gone(error)


def _unless_budgeted(error: ApiError) -> bool:
    about_budget = "disruption budget" in error.message or "PodDisruptionBudget" in error.message
    return _if_passing(error) and not about_budget
