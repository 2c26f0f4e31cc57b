"""The JSON of YuniKorn's task-groups annotation, as the roles of a PodGroup."""

import json
from typing import Any

import msgspec
from msgspec import inspect

from muster.api import names
from muster.api.crds import Role
from muster.api.labels import group_name
from muster.api.lenient import parse_resource_map
from muster_webhook import fields
from muster_webhook.dialects.source import BrokenMarkError, Mark, Source
from muster_webhook.pod_groups import bad_role_list
from muster_webhook.review import quoted

_ROLE = inspect.type_info(Role)
_EXAMPLE = '[{"name": "workers", "minMember": 2, "minResource": {"cpu": "1"}}]'


def read_roles(mark: Mark, source: Source) -> tuple[Role, ...]:
    try:
        # Not strict, since a YAML block may leave a line break inside a string.
        groups = json.loads(mark.text, strict=False, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        near = quoted(mark.text[max(error.pos - 20, 0) : error.pos + 20])
        raise mark.broken(f"is not JSON: {error}, near {near}; write it as {_EXAMPLE}") from None
    except RecursionError:
        raise mark.broken(f"is nested too deeply; write it as {_EXAMPLE}") from None
    except ValueError as error:
        raise mark.broken(str(error)) from None
    if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
        raise mark.broken(f"is not a list of groups; write it as {_EXAMPLE}")
    if len(groups) > names.MAX_ROLES:
        raise mark.broken(f"has {len(groups)} groups; merge them into at most {names.MAX_ROLES}")
    roles = tuple(_role(group, f"{mark.field}[{i}]", source) for i, group in enumerate(groups))
    if fault := next(bad_role_list(mark.field, roles), None):
        raise BrokenMarkError(fault)
    return roles


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{quoted(key)} is set twice in one object; keep one")
        found[key] = value
    return found


def _role(group: dict[str, Any], at: str, source: Source) -> Role:
    stated = _folded(group, at)
    for key in ("name", "minMember", "minResource"):
        if stated.get(key.lower()) in (None, ""):
            raise BrokenMarkError(f"{at}: {key} is missing; write it as {_EXAMPLE}")
    name, count = stated.pop("name"), stated.pop("minmember")
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise BrokenMarkError(f"{at}.name: {quoted(str(name))} is not a name; write one in quotes")
    size = Mark(f"{at}.minMember", str(count).strip().removesuffix(".0")).size(least=0)
    resources = _resources(stated.pop("minresource"), f"{at}.minResource")
    if stated.pop("annotations", None):
        source.warnings.append(f"{at}.annotations: are not honoured; placeholders carry none")
    if "resources" in stated:
        raise BrokenMarkError(f"{at}.resources: is not understood; move it into minResource")
    required = {"name": group_name(name.strip()), "minMember": size, "resources": resources or None}
    try:
        role = msgspec.convert(_recased(stated, _ROLE, at, source) | required, Role)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise BrokenMarkError(f"{at}{path.rstrip('`')}: {cause}; correct or remove it") from None
    if fault := next(fields.bad_placement(at, role), None):
        raise BrokenMarkError(fault)
    return role


def _resources(value: object, at: str) -> dict[str, str]:
    try:
        resources = parse_resource_map(value)
    except ValueError as error:
        raise BrokenMarkError(f"{at}: {error}") from None
    if "pods" in resources:
        raise BrokenMarkError(f"{at}: is for one pod; remove pods, and state minMember")
    if fault := next(fields.unknown_resources(at, resources), None):
        raise BrokenMarkError(fault)
    return resources


def _folded(value: dict[str, Any], at: str) -> dict[str, Any]:
    try:
        return _without_repeats([(key.strip().lower(), item) for key, item in value.items()])
    except ValueError as error:
        raise BrokenMarkError(f"{at}: {error}") from None


def _recased(value: Any, expected: inspect.Type, at: str, source: Source) -> Any:
    """Spell field names as Kubernetes does. The keys of maps, such as labels, are data."""
    if isinstance(expected, inspect.UnionType):
        expected = expected.types[0]
    if isinstance(expected, inspect.VarTupleType) and isinstance(value, list):
        each = expected.item_type
        return [_recased(item, each, f"{at}[{i}]", source) for i, item in enumerate(value)]
    if not (isinstance(expected, inspect.StructType) and isinstance(value, dict)):
        return value
    known = {field.encode_name.lower(): field for field in expected.fields}
    recased = {}
    for key, item in _folded(value, at).items():
        if item is None:
            continue
        if field := known.get(key):
            name = field.encode_name
            recased[name] = _recased(item, field.type, f"{at}.{name}", source)
        else:
            source.warnings.append(f"{at}: {quoted(key)} is not honoured")
    return recased
