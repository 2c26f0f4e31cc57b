"""Kubernetes' own gangs: the groups of a Workload in 1.35, and the PodGroup from 1.36."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.api.crds import PodGroupSpec, Topology
from muster.api.objects import View
from muster.controller.dialects.foreign import Kind, Translation

_NOT_HONOURED = ("parentCompositePodGroupName", "resourceClaims")


class _Gang(View, frozen=True):
    min_count: int = 1


class _Policy(View, frozen=True):
    gang: _Gang = _Gang()  # with the policy `basic`, each pod starts by itself


class _Level(View, frozen=True):
    key: str


class _Constraints(View, frozen=True):
    topology: tuple[_Level, ...] = ()


class _Spec(View, frozen=True):
    policy: _Policy | None = None  # its name in a Workload
    scheduling_policy: _Policy = _Policy()
    scheduling_constraints: _Constraints = _Constraints()
    disruption_mode: str | dict[str, Any] = ""


def translate(body: Mapping[str, Any]) -> Translation:
    theirs = msgspec.convert(body, _Spec)
    levels, mode = theirs.scheduling_constraints.topology, theirs.disruption_mode
    ignored = [field for field in _NOT_HONOURED if body.get(field)]
    if mode == "PodGroup" or (isinstance(mode, dict) and "all" in mode):
        ignored.append("disruptionMode for pods above minCount")
    spec = PodGroupSpec(
        min_member=max((theirs.policy or theirs.scheduling_policy).gang.min_count, 1),
        topology=Topology(required=levels[0].key) if levels else None,
    )
    return Translation(spec, ignored=tuple(ignored))


_GROUP, _ON = "scheduling.k8s.io", ("native",)
KINDS = (
    Kind(_GROUP, "v1", _ON, translate, built_in=("v1", "v1beta1", "v1alpha3", "v1alpha2")),
    # Later Workloads hold only templates for PodGroups.
    Kind(_GROUP, "v1alpha1", _ON, translate, built_in=("v1alpha1",), name="Workload"),
)
