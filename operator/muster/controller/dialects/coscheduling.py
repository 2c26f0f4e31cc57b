"""The PodGroup of the coscheduling plugin. Koordinator uses its older API group."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.api.crds import PodGroupSpec
from muster.api.objects import View
from muster.controller.dialects.foreign import Kind, Translation, min_resources


class _Spec(View, frozen=True):
    min_member: int = 0
    min_resources: dict[str, Any] | None = None
    schedule_timeout_seconds: int | None = None


def translate(body: Mapping[str, Any]) -> Translation:
    theirs = msgspec.convert(body, _Spec)
    spec = PodGroupSpec(
        min_member=max(theirs.min_member, 1), min_resources=min_resources(theirs.min_resources)
    )
    return Translation(spec.allowing(theirs.schedule_timeout_seconds or 0))


KINDS = (
    Kind("scheduling.x-k8s.io", "v1alpha1", ("coscheduling",), translate),
    Kind("scheduling.sigs.k8s.io", "v1alpha1", ("coscheduling", "koordinator"), translate),
)
