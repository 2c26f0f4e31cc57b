"""A pod's effective requests, summed as kube-scheduler sums them."""

from collections.abc import Mapping

from muster.api.objects import (
    Container,
    ContainerStatus,
    PodSpec,
    PodStatus,
    ResourceRequirements,
)
from muster.api.quantity import Quantity, Resources, from_millis, parse_millis

Millis = dict[str, int]
_NO_STATUS = PodStatus()


def effective_requests(spec: PodSpec, status: PodStatus = _NO_STATUS) -> Resources:
    """Return what a pod or a template takes from a node, with `pods: 1` and without zeros."""
    statuses = {s.name: s for s in (*status.container_statuses, *status.init_container_statuses)}
    infeasible = bool(statuses) and any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible"
        for condition in status.conditions
    )

    def lasting(container: Container) -> Millis:
        return _resized(_requested(container.resources), statuses.get(container.name), infeasible)

    total: Millis = {}
    for container in spec.containers:
        _add(total, lasting(container))
    sidecars: Millis = {}
    peak: Millis = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            _add(sidecars, lasting(container))
        else:
            step = _requested(container.resources)
            _add(step, sidecars)
            _raise_to(peak, step)
    _add(total, sidecars)
    _raise_to(total, peak)

    if spec.resources is not None:
        for name, amount in _millis(spec.resources.limits).items():
            if _is_pod_level(name):
                total.setdefault(name, amount)
        stated = _resized(_millis(spec.resources.requests), status, infeasible)
        total.update((name, stated[name]) for name in spec.resources.requests if name in stated)
    _add(total, _millis(spec.overhead))

    requests = {name: from_millis(name, amount) for name, amount in total.items() if amount}
    requests["pods"] = 1
    return requests


def _is_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def _requested(resources: ResourceRequirements) -> Millis:
    # The API server turns a lone limit into a request for pods, but not for templates.
    return _millis(resources.limits | resources.requests)


def _resized(
    stated: Millis, status: ContainerStatus | PodStatus | None, infeasible: bool
) -> Millis:
    if status is None or status.resources is None:
        return stated
    held = {} if infeasible else stated
    _raise_to(held, _millis(status.resources.requests))
    _raise_to(held, _millis(status.allocated_resources))
    return held


def _millis(quantities: Mapping[str, Quantity]) -> Millis:
    return {name: parse_millis(value) for name, value in quantities.items()}


def _add(total: Millis, more: Millis) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: Millis, floor: Millis) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
