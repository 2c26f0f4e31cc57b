"""Checks of a PodGroup's spec, whether it comes as an object or in a pod's annotation."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from muster.api import names
from muster.api.crds import PodGroupSpec, Role, Slices, Topology
from muster.api.labels import LABEL_VALUE
from muster.api.objects import View
from muster.api.quantity import Quantity
from muster_webhook import fields, locality
from muster_webhook.review import quoted

_QUEUE_NAME = re.compile(r"[a-z0-9](?:[-a-z0-9.]{0,61}[a-z0-9])?")
_NESTED: dict[str, type[View]] = {"topology": Topology, "slices": Slices}


def bad_spec(field: str, spec: PodGroupSpec) -> Iterator[str]:
    """What the CRD's schema cannot check."""
    yield from fields.bad_duration(f"{field}.timeout", spec.timeout)
    yield from fields.bad_duration(f"{field}.readyTimeout", spec.ready_timeout)
    if spec.minimum < 1:
        at = f"{field}.roles" if spec.roles else f"{field}.minMember"
        yield f"{at}: the gang needs no pod at all; set a minMember of 1 or more"
    for at, quantities in _resource_lists(field, spec).items():
        yield from fields.bad_quantities(at, quantities)
        yield from fields.unknown_resources(at, quantities)
    yield from locality.bad_spec(field, spec)
    for index, role in enumerate(spec.roles):
        yield from fields.bad_placement(f"{field}.roles[{index}]", role)
        yield from locality.bad_spec(f"{field}.roles[{index}]", role)


def bad_annotation(field: str, text: str) -> Iterator[str]:
    """No schema has seen this spec, and one that it would refuse leaves the pods waiting."""
    try:
        document = msgspec.json.decode(text)
        spec = msgspec.convert(document, PodGroupSpec)
    except (msgspec.DecodeError, RecursionError) as error:
        yield f'{field}: {error}; write the spec of a PodGroup as JSON, such as {{"minMember": 4}}'
        return
    yield from _unknown_keys(field, document, PodGroupSpec)
    for index, role in enumerate(document.get("roles", ())):
        yield from _unknown_keys(f"{field}.roles[{index}]", role, Role)
    if spec.min_member and spec.roles:
        yield f"{field}: has both minMember and roles; keep one"
    if spec.min_member > names.MAX_MEMBERS:
        yield f"{field}.minMember: is above {names.MAX_MEMBERS}; split the gang"
    if spec.queue and not _QUEUE_NAME.fullmatch(spec.queue):
        yield f"{field}.queue: {quoted(spec.queue)} cannot be the name of a Queue; correct it"
    for at, quantities in _resource_lists(field, spec).items():
        for name, amount in quantities.items():
            if isinstance(amount, float):
                yield f'{at}[{name}]: is not a whole number; write it in quotes, as "{amount}"'
    yield from bad_role_list(f"{field}.roles", spec.roles)
    yield from bad_spec(field, spec)


def bad_role_list(field: str, roles: Sequence[Role]) -> Iterator[str]:
    if len(roles) > names.MAX_ROLES:
        yield f"{field}: has {len(roles)} entries; merge them into at most {names.MAX_ROLES}"
    if sum(role.min_member for role in roles) > names.MAX_MEMBERS:
        yield f"{field}: the minMembers add up to more than {names.MAX_MEMBERS}; split the gang"
    for name, count in Counter(role.name for role in roles).items():
        if count > 1:
            yield f"{field}: {count} entries are named {quoted(name)}; give each its own name"
    for index, role in enumerate(roles):
        if not LABEL_VALUE.fullmatch(role.name):
            yield f"{field}[{index}].name: {quoted(role.name)} is not a label value; rename it"
        if role.min_member < 0:
            yield f"{field}[{index}].minMember: is negative; write 0 or more"


def _resource_lists(field: str, spec: PodGroupSpec) -> dict[str, Mapping[str, Quantity]]:
    lists = {f"{field}.roles[{i}].resources": role.resources for i, role in enumerate(spec.roles)}
    lists[f"{field}.minResources"] = spec.min_resources
    return {at: quantities for at, quantities in lists.items() if quantities}


def _unknown_keys(field: str, document: Mapping[str, Any], view: type[View]) -> Iterator[str]:
    known = view.__struct_encode_fields__
    for key in document:
        if key not in known:
            yield f"{field}: {quoted(key)} is not a field; write one of {', '.join(known)}"
        elif key in _NESTED and document[key]:
            yield from _unknown_keys(f"{field}.{key}", document[key], _NESTED[key])
