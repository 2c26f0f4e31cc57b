"""Checks of the fields that Muster's kinds and a pod's marks have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence

from muster.api import names
from muster.api.crds import Role
from muster.api.duration import DurationError, parse_duration
from muster.api.labels import LABEL_VALUE, is_label_key, is_name
from muster.api.objects import LabelSelector, NodeAffinity, PodSpec, Requirement, Toleration
from muster.api.quantity import Quantity, QuantityError, parse_millis
from muster.api.resource_names import is_requestable
from muster.api.selectors import is_comparable
from muster_webhook.review import quoted

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
_COUNT = re.compile(r"[0-9]{1,9}")
MAX_NAME = 63


def label_field(key: str) -> str:
    return f"metadata.labels[{key}]"


def annotation_field(key: str) -> str:
    return f"metadata.annotations[{key}]"


def member_count(text: str) -> int | None:
    return int(text) if _COUNT.fullmatch(text) and 1 <= int(text) <= names.MAX_MEMBERS else None


def bad_name(field: str, name: str, kind: str) -> Iterator[str]:
    if not is_name(name):
        yield (
            f"{field}: {quoted(name)} cannot be the name of a {kind}; use up to "
            f"{MAX_NAME} lower-case letters and digits, with '-' or '.' between them"
        )


def bad_choice(field: str, choice: str) -> Iterator[str]:
    if choice not in ("true", "false"):
        yield f'{field}: {quoted(choice)} is not understood; write "true" or "false"'


def bad_label_key(field: str, key: str) -> Iterator[str]:
    if not is_label_key(key):
        yield f"{field}: {quoted(key)} is not the key of a label; write one like example.com/rack"


def bad_label_value(field: str, value: str) -> Iterator[str]:
    if value and not LABEL_VALUE.fullmatch(value):
        yield f"{field}: {quoted(value)} is not a label value; correct it"


def bad_toleration_words(
    field: str, toleration: Toleration, comparisons: Sequence[str] = ("Gt", "Lt")
) -> Iterator[str]:
    operators = ("", "Equal", "Exists", *comparisons)
    yield from _not_among(f"{field}.operator", toleration.operator, operators)
    if toleration.operator in comparisons and not is_comparable(toleration.value):
        yield f"{field}.value: {toleration.operator} compares integers; write one like 950"
    yield from _not_among(f"{field}.effect", toleration.effect, _EFFECTS)


def bad_quantities(field: str, quantities: Mapping[str, Quantity] | None) -> Iterator[str]:
    for name, value in (quantities or {}).items():
        try:
            parse_millis(value)
        except QuantityError as error:
            yield f"{field}[{name}]: {error}"


def unknown_resources(field: str, quantities: Mapping[str, Quantity] | None) -> Iterator[str]:
    """Names that no pod can request, such as `gpu` or ResourceQuota's `requests.cpu`."""
    for name in quantities or {}:
        if not is_requestable(name):
            yield (
                f"{field}: no pod can request {quoted(name)}; use a name such as cpu, memory, "
                "pods or nvidia.com/gpu"
            )


def bad_duration(field: str, text: str | None) -> Iterator[str]:
    if text is not None:
        try:
            parse_duration(text)
        except DurationError as error:
            yield f"{field}: {error}"


def bad_selector(field: str, selector: LabelSelector | None) -> Iterator[str]:
    if selector:
        field = f"{field}.matchExpressions"
        yield from _bad_requirements(field, selector.match_expressions, _LABEL_OPERATORS)


def bad_placement(field: str, spec: PodSpec | Role) -> Iterator[str]:
    """The schema leaves these open, and a slip in one would show only as a failed placeholder."""
    for key, value in spec.node_selector.items():
        yield from bad_label_value(f"{field}.nodeSelector[{key}]", value)
    for index, toleration in enumerate(spec.tolerations):
        yield from bad_toleration_words(f"{field}.tolerations[{index}]", toleration)
    for index, spread in enumerate(spec.topology_spread_constraints):
        at = f"{field}.topologySpreadConstraints[{index}]"
        actions = ("DoNotSchedule", "ScheduleAnyway")
        yield from _not_among(f"{at}.whenUnsatisfiable", spread.when_unsatisfiable, actions)
        yield from bad_selector(f"{at}.labelSelector", spread.label_selector)
        if spread.max_skew < 1:
            yield f"{at}.maxSkew: {spread.max_skew} is too small; write 1 or more"
    if (affinity := spec.affinity) is None:
        return
    if affinity.node_affinity:
        yield from _bad_node_affinity(f"{field}.affinity.nodeAffinity", affinity.node_affinity)
    inter_pod = {
        "podAffinity": affinity.pod_affinity,
        "podAntiAffinity": affinity.pod_anti_affinity,
    }
    for name, rules in inter_pod.items():
        for index, term in enumerate(rules.required if rules else ()):
            at = f"{field}.affinity.{name}.requiredDuringSchedulingIgnoredDuringExecution[{index}]"
            yield from bad_selector(f"{at}.labelSelector", term.label_selector)
            yield from bad_selector(f"{at}.namespaceSelector", term.namespace_selector)


def _bad_node_affinity(field: str, affinity: NodeAffinity) -> Iterator[str]:
    required = affinity.required.node_selector_terms if affinity.required else ()
    terms = {
        f"requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[{index}]": term
        for index, term in enumerate(required)
    } | {
        f"preferredDuringSchedulingIgnoredDuringExecution[{index}].preference": term.preference
        for index, term in enumerate(affinity.preferred)
    }
    for name, term in terms.items():
        at, operators = f"{field}.{name}", (*_LABEL_OPERATORS, "Gt", "Lt")
        yield from _bad_requirements(f"{at}.matchExpressions", term.match_expressions, operators)
        yield from _bad_requirements(f"{at}.matchFields", term.match_fields, ("In", "NotIn"))


def _bad_requirements(
    field: str, requirements: Sequence[Requirement], operators: Sequence[str]
) -> Iterator[str]:
    for index, requirement in enumerate(requirements):
        at, operator, values = f"{field}[{index}]", requirement.operator, requirement.values
        if operator not in operators:
            yield from _not_among(f"{at}.operator", operator, operators)
        elif operator in ("In", "NotIn") and not values:
            yield f"{at}.values: {operator} has nothing to compare with; list at least one value"
        elif operator in ("Exists", "DoesNotExist") and values:
            yield f"{at}.values: {operator} takes no values; remove them"
        elif operator in ("Gt", "Lt") and not (
            len(values) == 1 and values[0].removeprefix("-").isdecimal()
        ):
            yield f"{at}.values: {operator} compares with a number; list exactly one integer"


def _not_among(field: str, value: str, choices: Sequence[str]) -> Iterator[str]:
    if value not in choices:
        listed = ", ".join(filter(None, choices))
        yield f"{field}: {quoted(value)} is not understood; write one of {listed}"
