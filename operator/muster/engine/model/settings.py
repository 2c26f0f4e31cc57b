"""What the chart and each Queue configure, in the engine's own units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self, TypeVar

from muster.api.crds import Ordering, Preemption, PreemptionPolicy, QueueSpec
from muster.api.duration import parse_duration
from muster.api.quantity import Resources, parse_resources
from muster.api.selectors import Selector, flatten

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    queue_defaults: QueueSpec = field(default_factory=QueueSpec)
    manage_all_namespaces: bool = False
    excluded_namespaces: frozenset[str] = frozenset({"kube-system"})
    observe: bool = False  # count usage, and gate, hold and evict nothing
    nominate: bool = True
    bind_timeout: float = 120.0
    replacement_timeout: float = 60.0
    isolate_faults: bool = False  # tests want the exception


@dataclass(frozen=True, slots=True)
class QueuePolicy:
    parent: str = ""
    guaranteed: Resources = field(default_factory=dict)
    max: Resources = field(default_factory=dict)
    weight: float = 1.0
    namespace_selector: Selector = ()
    ordering: Ordering = "Fifo"
    starting_timeout: float = 300.0
    overtake_for: float = 300.0
    max_applications: int | None = None
    scale_up: bool = False
    scale_up_timeout: float = 900.0
    preemption: PreemptionPolicy = "Reclaim"
    preemption_delay: float = 30.0
    preemption_deadline: float = math.inf
    fence: bool = False
    booking_horizon: float = 168 * 3600.0
    paused: bool = False

    def covering(self, resources: Iterable[str]) -> Resources:
        """The guarantees that work of these resources must fit within to be covered.

        A guarantee of GPUs covers the CPU that comes with them, but none covers devices that it
        does not list.
        """
        return {n: self.guaranteed.get(n, 0) for n in resources if n in self.guaranteed or "/" in n}

    @classmethod
    def of(cls, spec: QueueSpec, defaults: QueueSpec) -> Self:
        """Fill the unset fields of a Queue from the chart's defaults, then from our own."""
        selector = _first(spec.namespace_selector, defaults.namespace_selector)
        own, usual = spec.preemption or Preemption(), defaults.preemption or Preemption()
        deadline = own.deadline or usual.deadline
        return cls(
            parent=_first(spec.parent, defaults.parent) or "",
            guaranteed=parse_resources(_first(spec.guaranteed, defaults.guaranteed) or {}),
            max=parse_resources(_first(spec.max, defaults.max) or {}),
            weight=spec.weight or defaults.weight or 1.0,
            namespace_selector=flatten(selector) if selector else (),
            ordering=spec.ordering or defaults.ordering or "Fifo",
            starting_timeout=parse_duration(
                spec.starting_timeout or defaults.starting_timeout or "5m"
            ),
            overtake_for=parse_duration(spec.overtake_for or defaults.overtake_for or "5m"),
            max_applications=_first(
                spec.max_running_applications, defaults.max_running_applications
            ),
            scale_up=(spec.when_full or defaults.when_full) == "ScaleUp",
            scale_up_timeout=parse_duration(
                spec.scale_up_timeout or defaults.scale_up_timeout or "15m"
            ),
            preemption=own.policy or usual.policy or "Reclaim",
            preemption_delay=parse_duration(own.delay or usual.delay or "30s"),
            preemption_deadline=parse_duration(deadline) if deadline else math.inf,
            booking_horizon=parse_duration(
                spec.booking_horizon or defaults.booking_horizon or "168h"
            ),
            fence=bool(_first(own.fence, usual.fence)),
            paused=bool(_first(spec.paused, defaults.paused)),
        )


def _first(value: T | None, default: T | None) -> T | None:
    return default if value is None else value
