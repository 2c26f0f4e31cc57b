"""Warns of a name that no Flavor has. Never a refusal, since tools apply objects in any order."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

import msgspec

from muster.api import names
from muster.api.crds import PodGroupSpec, QueueSpec, ReservationSpec
from muster.api.labels import is_name
from muster.api.locality import flavors_in
from muster.kube.client import ApiError
from muster_webhook import fields
from muster_webhook.review import quoted
from muster_webhook.stored import PATIENCE, Stored

log = logging.getLogger(__name__)

Named = Mapping[str, Sequence[str]]  # the names that each field lists


def named_in_spec(field: str, spec: QueueSpec | PodGroupSpec | ReservationSpec) -> Named:
    if isinstance(spec, QueueSpec):
        return {f"{field}.flavors": [flavor.name for flavor in spec.flavors or ()]}
    roles = spec.roles if isinstance(spec, PodGroupSpec) else ()
    by_role = {f"{field}.roles[{i}].flavors": role.flavors for i, role in enumerate(roles)}
    return {f"{field}.flavors": spec.flavors, **by_role}


def named_in_marks(annotations: Mapping[str, str]) -> Named:
    named = {fields.annotation_field(names.FLAVORS_ANNOTATION): flavors_in(annotations)}
    try:
        text = annotations.get(names.GROUP_SPEC_ANNOTATION, "{}")
        spec = msgspec.json.decode(text, type=PodGroupSpec)
    except (msgspec.DecodeError, RecursionError):
        return named  # the check of the marks tells of this
    return {**named, **named_in_spec(fields.annotation_field(names.GROUP_SPEC_ANNOTATION), spec)}


async def unknown_flavors(named: Named, stored: Stored) -> list[str]:
    first_field: dict[str, str] = {}
    for field, flavors in named.items():
        for name in filter(is_name, flavors):
            first_field.setdefault(name, field)
    warnings = []
    try:
        async with asyncio.timeout(PATIENCE):
            for name, field in list(first_field.items())[: names.MAX_FLAVORS]:
                if await stored.flavor(name) is None:
                    warnings.append(
                        f"{field}: the Flavor {quoted(name)} does not exist; create it, or see "
                        "`kubectl get flavors.muster.dev` for those that do"
                    )
    except (ApiError, TimeoutError, msgspec.DecodeError) as error:
        log.warning("cannot read Flavors: %r", error)
    return warnings
