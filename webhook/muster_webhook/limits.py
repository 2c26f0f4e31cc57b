"""Warns of a PodGroup or Reservation that needs more than a `max` will ever give it."""

import asyncio
import logging
from collections import Counter

import msgspec

from muster.api.crds import PodGroupSpec, ReservationSpec
from muster.api.quantity import QuantityError, Resources, format_amount, parse_resources
from muster.api.requests import effective_requests
from muster.kube.client import ApiError
from muster_webhook.ancestry import default_queue, levels
from muster_webhook.stored import PATIENCE, Stored

log = logging.getLogger(__name__)


async def exceeded_limits(
    spec: PodGroupSpec | ReservationSpec, namespace: str, stored: Stored
) -> list[str]:
    """One warning for each resource. It is never a refusal, since a limit can be raised."""
    try:
        async with asyncio.timeout(PATIENCE):
            queue = spec.queue or await default_queue(namespace, stored)
            limits = await _limits(queue, namespace, stored)
    except (ApiError, TimeoutError, msgspec.DecodeError, QuantityError) as error:
        log.warning("cannot read the limits for namespace %r: %r", namespace, error)
        return []

    mend = "ask for less, or raise the max"
    if isinstance(spec, PodGroupSpec):
        noun, needs = "gang", _known_needs(spec)
        if not spec.queue:
            mend = "ask for less, raise the max, or name another queue here or on its pods"
    else:
        each = effective_requests(spec.template.spec)
        noun, needs = "reservation", {name: n * spec.replicas for name, n in each.items()}

    warnings = []
    for resource, need in needs.items():
        stated = {level: most[resource] for level, most in limits.items() if resource in most}
        if stated and need > min(stated.values()):
            level = min(stated, key=stated.__getitem__)
            above = "" if level == queue else f" (above queue {queue})"
            warnings.append(
                f"this {noun} needs {format_amount(resource, need)} {resource}, but the max of "
                f"queue {level}{above} is {format_amount(resource, stated[level])}; {mend}"
            )
    return warnings


def _known_needs(spec: PodGroupSpec) -> Resources:
    """A lower bound: of a role that states no resources, only the number of pods is known."""
    needs = Counter[str]()
    for role in spec.roles:
        for name, amount in parse_resources(role.resources or {}).items():
            needs[name] += amount * role.min_member
    needs["pods"] = spec.minimum
    return dict(needs | Counter(parse_resources(spec.min_resources or {})))


async def _limits(name: str, namespace: str, stored: Stored) -> dict[str, Resources]:
    """The max of the queue and of each ancestor, as far up as they exist."""
    limits: dict[str, Resources] = {}
    async for level in levels(name, stored):
        if level.used is None and (limits or level.name != namespace):
            break
        limits[level.name] = level.max
    return limits
