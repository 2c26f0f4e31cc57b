"""What a native ResourceQuota charges for a pod, and whether it charges it at all."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from muster.api.objects import (
    Container,
    PodSpec,
    Requirement,
    ResourceQuotaSpec,
    ResourceRequirements,
    View,
)
from muster.api.quantity import Resources
from muster.api.requests import effective_requests

_Amounts = tuple[tuple[str, Annotated[int, Meta(ge=0)]], ...]


class Footprint(View, frozen=True):
    requests: _Amounts = (("pods", 1),)
    limits: _Amounts = ()
    scopes: tuple[str, ...] = ()
    priority_class: str = ""

    @classmethod
    def of(cls, spec: PodSpec) -> "Footprint":
        requests, limits = effective_requests(spec), _effective_limits(spec)
        scopes = [
            "NotTerminating" if spec.active_deadline_seconds is None else "Terminating",
            "NotBestEffort" if {"cpu", "memory"} & {*requests, *limits} else "BestEffort",
            *["PriorityClass"] * bool(spec.priority_class_name),
            *["CrossNamespacePodAffinity"] * _looks_abroad(spec),
        ]
        return cls(_sorted(requests), _sorted(limits), tuple(scopes), spec.priority_class_name)

    def amount(self, key: str) -> int:
        """For a key of `spec.hard`."""
        amounts = self.limits if key.startswith("limits.") else self.requests
        return dict(amounts).get(resource_of(key), 0)

    def falls_under(self, quota: ResourceQuotaSpec) -> bool:
        selected = (quota.scope_selector or {}).get("matchExpressions") or ()
        terms = [Requirement(scope, "Exists") for scope in quota.scopes]
        terms += [
            Requirement(term["scopeName"], term["operator"], tuple(term.get("values") or ()))
            for term in selected
        ]
        return all(map(self._meets, terms))

    def _meets(self, term: Requirement) -> bool:
        if term.operator in ("Exists", "DoesNotExist"):
            return (term.key in self.scopes) == (term.operator == "Exists")
        listed = self.priority_class in term.values
        return term.key == "PriorityClass" and listed == (term.operator == "In")


def resource_of(key: str) -> str:
    """The resource that a key of `spec.hard` limits."""
    return key.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")


def _effective_limits(spec: PodSpec) -> Resources:
    def as_requests(container: Container) -> Container:
        return replace(container, resources=ResourceRequirements(container.resources.limits))

    return effective_requests(
        PodSpec(
            containers=tuple(map(as_requests, spec.containers)),
            init_containers=tuple(map(as_requests, spec.init_containers)),
            resources=spec.resources and ResourceRequirements(spec.resources.limits),
            overhead=spec.overhead,
        )
    )


def _looks_abroad(spec: PodSpec) -> bool:
    kinds = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    terms = (term for kind in kinds if kind for term in kind.required)
    return any(term.namespaces or term.namespace_selector is not None for term in terms)


def _sorted(amounts: Resources) -> _Amounts:
    return tuple(sorted(amounts.items()))
