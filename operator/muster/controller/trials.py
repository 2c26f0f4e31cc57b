"""Learns by a dry run what admission would make of the pods that a group only describes.

Other mutating webhooks add tolerations, selectors and sidecars. A place must have those too.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from muster.api import names, objects
from muster.api.resource_names import without_classes
from muster.controller.placeholders import CONTAINER_SECURITY, Pause
from muster.engine.engine import Engine
from muster.engine.model.decisions import Notice, Ref
from muster.kube.client import ApiError, Body, Client, api_path

log = logging.getLogger(__name__)

_AT_ONCE = 8
_AT_ONCE_IN_A_NAMESPACE = 4
_ROLE_FIELDS = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
# Seconds until a group in this phase is tried again, since webhooks come and go.
_AGAIN_AFTER = {"Infeasible": 20.0, "Pending": 300.0}
_AGAIN_IF_REFUSED = 20.0
_OVER = ("Expired", "Finished", "Failed")


class _Trial(msgspec.Struct):
    pods: dict[str, Body]  # by role
    task: asyncio.Task[None] | None = None
    at: float = 0.0
    answered: set[str] = set()
    reported: bool = False


class Trials:
    def __init__(
        self,
        engine: Engine,
        client: Client,
        pause: Pause,
        report: Callable[[Notice], None],
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._client = client
        self._pause = pause
        self._report = report
        self._wake = wake
        self._trials: dict[Ref, _Trial] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def review(self, ref: Ref, body: Mapping[str, Any]) -> asyncio.Task[None] | None:
        """Begin a trial if one is due. Return it if it is the first for these templates."""
        phase, trial = body.get("status", {}).get("phase", ""), self._trials.get(ref)
        if phase in _OVER or not (pods := _pods_of(ref, body.get("spec", {}), self._pause)):
            return None
        if first := trial is None or trial.pods != pods:
            self.forget(ref)
        if first or trial is None:
            trial = self._trials[ref] = _Trial(pods)
        elif not _is_due(trial, phase):
            return None
        trial.at, trial.task = time.monotonic(), asyncio.create_task(self._run(ref, trial))
        return trial.task if first else None

    def forget(self, ref: Ref) -> None:
        if trial := self._trials.pop(ref, None):
            if trial.task:
                trial.task.cancel()
            for role in trial.answered:
                self._engine.set_admitted(ref, role, None)

    def is_unknown(self, group: Ref, role: str) -> bool:
        """Whether these places are shaped by a template that admission has not seen."""
        trial = self._trials.get(group)
        return bool(trial and role in trial.pods and role not in trial.answered)

    async def _run(self, ref: Ref, trial: _Trial) -> None:
        path = api_path("v1", "pods", ref.namespace)
        share = self._shares.setdefault(ref.namespace, asyncio.Semaphore(_AT_ONCE_IN_A_NAMESPACE))
        for role, pod in trial.pods.items():
            try:
                async with share, self._slots:
                    admitted = await self._client.create(path, pod, {"dryRun": "All"})
            except ApiError as error:
                log.info("cannot try a pod of %s %s: %s", ref.kind, ref.key, error.message)
                if not (error.transient or error.over_quota or trial.reported):
                    trial.reported = True
                    message = f"its places are shaped as written, since a dry run failed: {error}"
                    self._report(Notice(ref, "TemplateRefused", message, warning=True))
                continue
            trial.answered.add(role)
            self._engine.set_admitted(ref, role, msgspec.convert(admitted, objects.PodTemplate))
            self._wake()


def _is_due(trial: _Trial, phase: str) -> bool:
    refused = len(trial.answered) < len(trial.pods)
    pause = _AGAIN_IF_REFUSED if refused else _AGAIN_AFTER.get(phase)
    idle = trial.task is None or trial.task.done()
    return idle and pause is not None and time.monotonic() > trial.at + pause


def _pods_of(ref: Ref, spec: Mapping[str, Any], pause: Pause) -> dict[str, Body]:
    if ref.kind == "Reservation":
        return {"": _claimant(ref, spec.get("template", {}), pause.image)}
    stated = (role for role in spec.get("roles", ()) if "resources" in role)
    return {role["name"]: _member(ref, role, pause) for role in stated}


def _claimant(ref: Ref, template: Mapping[str, Any], image: str) -> Body:
    """A template need only have scheduling fields, so what else a pod needs is made up."""
    metadata, spec = template.get("metadata", {}), dict(template.get("spec", {}))
    spec.pop("nodeName", None)
    spec["containers"] = spec.get("containers") or [{}]
    for field in ("containers", "initContainers"):
        spec[field] = [
            {"name": f"{field.lower()}-{index}", "image": image} | _with_limits(container)
            for index, container in enumerate(spec.get(field, ()))
        ]
    labels = metadata.get("labels", {}) | {names.RESERVATION_LABEL: ref.name}
    return _pod(ref, labels, metadata.get("annotations", {}), spec)


def _member(ref: Ref, role: Mapping[str, Any], pause: Pause) -> Body:
    container = {"name": "main", "image": pause.image, "securityContext": CONTAINER_SECURITY}
    container |= _with_limits({"resources": {"requests": without_classes(role["resources"])}})
    spec = {field: role[field] for field in _ROLE_FIELDS if field in role}
    spec |= {"containers": [container], "securityContext": pause.security}
    marks = {names.POD_GROUP_LABEL: ref.name, names.ROLE_LABEL: role["name"]}
    return _pod(ref, marks | role.get("labels", {}), {}, spec)


def _with_limits(container: Body) -> Body:
    """Kubernetes wants a limit for each device and size of huge page."""
    resources = container.get("resources", {})
    requests = resources.get("requests", {})
    whole = {n: a for n, a in requests.items() if "/" in n or n.startswith("hugepages-")}
    return container | {"resources": resources | {"limits": whole | resources.get("limits", {})}}


def _pod(ref: Ref, labels: Body, annotations: Body, spec: Body) -> Body:
    prefix = f"{ref.name[:40].rstrip('.-')}-trial-"
    metadata = {"generateName": prefix, "labels": labels, "annotations": annotations}
    return {"metadata": metadata, "spec": spec}
