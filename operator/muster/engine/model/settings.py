"""What the chart and each Queue configure, in the engine's own units."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

from muster.api.crds import Alias, Ordering, Placement, Preemption, PreemptionPolicy, QueueSpec
from muster.api.duration import parse_duration
from muster.api.quantity import Resources, parse_resources
from muster.api.resource_names import (
    DeviceSet,
    Flavored,
    by_flavor,
    class_resource,
    flavored,
    is_class_resource,
    is_device,
    is_implicit_resource,
    unflavored,
)
from muster.api.selectors import Selector, flatten
from muster.engine.model.allowances import HourBudget, UserLimit
from muster.engine.model.counts import total_of
from muster.engine.model.orderings import ORDERINGS, OrderRules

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
    namespace: str = "muster-system"  # the operator's own
    usage_days: int = 62  # of past use, that are kept in memory
    isolate_faults: bool = False  # tests want the exception


@dataclass(frozen=True)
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
    flavors: tuple[str, ...] | None = None  # `guaranteed` and `max` have their amounts too
    placement: Placement = "PackDevices"
    per_user: UserLimit | None = None  # set if it limits any user
    users: dict[str, UserLimit] = field(default_factory=dict)
    half_life: float = 0.0
    budget: HourBudget | None = None
    max_duration: float = math.inf
    short_up_to: float = -math.inf
    short_may_delay: float = 0.0
    draining: bool = False
    aliases: tuple[Alias, ...] = ()
    parent_only: bool = False
    # These follow from what has happened, and not from its spec.
    goes_last: bool = False
    all_paused: bool = False

    @cached_property
    def order(self) -> OrderRules:
        return ORDERINGS[self.ordering]

    @property
    def evicts(self) -> bool:
        return self.preemption != "Never"

    @property
    def evicts_by_priority(self) -> bool:
        return self.preemption == "ReclaimAndPriority"

    def covering(self, resources: Mapping[str, int]) -> Resources:
        """The guarantees that work of these resources must fit within to be covered.

        A guarantee of GPUs covers the CPU that comes with them, but none covers devices that it
        does not list. A guarantee in a flavor stands in for that over all flavors.
        """
        guaranteed = self.guaranteed
        listed = {
            n: guaranteed.get(n, 0)
            for n in resources
            if n in guaranteed or (is_device(n) and not is_implicit_resource(n))
        }
        if self.flavors:
            in_flavors = total_of(by_flavor({n: resources[n] for n in listed}).values())
            for name in [name for name, n in in_flavors.items() if n == resources.get(name)]:
                listed.pop(name, None)
        return listed

    def guarding(self, name: str, resources: Collection[str]) -> str:
        """The name under which work of these resources is judged for its use of this one."""
        if isinstance(name, DeviceSet) and class_resource(name.device_class) in resources:
            name = class_resource(name.device_class)
        name = unflavored(name)
        own = (flavored(name, flavor) for flavor in self.flavors or ())
        return next((n for n in own if n in self.guaranteed and n in resources), name)

    @cached_property
    def guarantees(self) -> dict[str | None, Resources]:
        """Each is a promise of its own: that of each flavor, and under None that over all."""
        parts: dict[str | None, Resources] = {}
        for name, amount in self.guaranteed.items():
            if amount:
                flavor = name.flavor if isinstance(name, Flavored) else None
                parts.setdefault(flavor, {})[name] = amount
        return parts

    def with_twins(self, twins: Mapping[str, str]) -> Self:
        """Devices that go by two names are guaranteed and limited under both."""
        if not twins:
            return self
        # Not the other way: device plugins may offer more under the extended name.
        classes = {name: twin for name, twin in twins.items() if is_class_resource(twin)}
        return replace(
            self, guaranteed=_twinned(self.guaranteed, twins), max=_twinned(self.max, classes)
        )

    @classmethod
    def of(cls, spec: QueueSpec, defaults: QueueSpec) -> Self:
        """Fill the unset fields of a Queue from the chart's defaults, then from our own."""
        selector = _first(spec.namespace_selector, defaults.namespace_selector)
        own, usual = spec.preemption or Preemption(), defaults.preemption or Preemption()
        deadline = own.deadline or usual.deadline
        flavors = _first(spec.flavors, defaults.flavors)
        guaranteed = parse_resources(_first(spec.guaranteed, defaults.guaranteed) or {})
        most = parse_resources(_first(spec.max, defaults.max) or {})
        for entry in flavors or ():
            for amounts, quantities in ((guaranteed, entry.guaranteed), (most, entry.max)):
                for name, amount in parse_resources(quantities).items():
                    amounts[flavored(name, entry.name)] = amount
        per_user, users = (
            _first(spec.per_user, defaults.per_user),
            _first(spec.users, defaults.users),
        )
        usual_limit = UserLimit().unless(per_user) if per_user else UserLimit()
        fair_share, budget = spec.fair_share or defaults.fair_share, spec.budget or defaults.budget
        longest, short = (
            spec.max_duration or defaults.max_duration,
            spec.short_jobs or defaults.short_jobs,
        )
        return cls(
            per_user=usual_limit if per_user or users else None,
            users={one.name: usual_limit.unless(one) for one in users or ()},
            half_life=parse_duration(fair_share.half_life) if fair_share else 0.0,
            budget=HourBudget.of(budget) if budget and budget.hours else None,
            max_duration=parse_duration(longest) if longest else math.inf,
            short_up_to=parse_duration(short.up_to) if short else -math.inf,
            short_may_delay=parse_duration(short.may_delay) if short else 0.0,
            draining=bool(_first(spec.draining, defaults.draining)),
            aliases=spec.aliases,
            parent_only=spec.parent_only,
            parent=_first(spec.parent, defaults.parent) or "",
            guaranteed=guaranteed,
            max=most,
            flavors=None if flavors is None else tuple(entry.name for entry in flavors),
            placement=spec.placement or defaults.placement or "PackDevices",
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


def _twinned(amounts: Resources, twins: Mapping[str, str]) -> Resources:
    more = {
        flavored(twin, name.flavor) if isinstance(name, Flavored) else twin: amount
        for name, amount in amounts.items()
        if (twin := twins.get(unflavored(name)))
    }
    return more | amounts


def _first(value: T | None, default: T | None) -> T | None:
    return default if value is None else value
