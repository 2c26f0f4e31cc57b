"""Volcano's PodGroup."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.api import names
from muster.api.crds import PodGroupSpec, Role
from muster.api.labels import group_name
from muster.api.objects import View
from muster.controller.dialects.foreign import Kind, Translation, min_resources

_NOT_HONOURED = ("priorityClassName", "networkTopology", "subGroupPolicy")


class _Spec(View, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    min_resources: dict[str, Any] | None = None
    queue: str = ""


def translate(body: Mapping[str, Any]) -> Translation:
    theirs = msgspec.convert(body, _Spec)
    ignored = [field for field in _NOT_HONOURED if body.get(field)]
    tasks = theirs.min_task_member or {}
    total = sum(tasks.values())
    # Our PodGroup has either roles or one minimum, so the tasks must make up the whole of it.
    by_role = total > 0 and theirs.min_member in (0, total) and len(tasks) <= names.MAX_ROLES
    if total and not by_role:
        ignored.append("minTaskMember")
    spec = PodGroupSpec(
        min_member=0 if by_role else max(theirs.min_member, 1),
        roles=tuple(Role(group_name(name), tasks[name]) for name in sorted(tasks) if by_role),
        min_resources=min_resources(theirs.min_resources),
    )
    return Translation(spec, theirs.queue.strip().lower(), tuple(ignored))


def phase(ours: str) -> str:
    """Never Pending: job controllers would create no pods, and a gated pod costs nothing."""
    return {"Running": "Running", "Finished": "Completed"}.get(ours, "Inqueue")


KINDS = (Kind("scheduling.volcano.sh", "v1beta1", ("volcano",), translate, phase),)
