"""Checks of the fields that Queues, PodGroups and Reservations have in common."""

from collections.abc import Iterator, Mapping, Sequence

from muster.api.crds import Role
from muster.api.duration import DurationError, parse_duration
from muster.api.objects import LabelSelector, NodeAffinity, PodSpec, Requirement
from muster.api.quantity import Quantity, QuantityError, parse_millis
from muster_webhook.application import LABEL_VALUE
from muster_webhook.review import quoted

_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")


def bad_quantities(field: str, quantities: Mapping[str, Quantity] | None) -> Iterator[str]:
    for name, value in (quantities or {}).items():
        try:
            parse_millis(value)
        except QuantityError as error:
            yield f"{field}[{name}]: {error}"


def unknown_resources(field: str, quantities: Mapping[str, Quantity] | None) -> Iterator[str]:
    """Names that no pod can request, such as `gpu` or ResourceQuota's `requests.cpu`."""
    for name in quantities or {}:
        possible = name in _NATIVE_RESOURCES or name.startswith("hugepages-") or "/" in name
        if not possible or name.startswith(("requests.", "limits.", "count/")):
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
        if value and not LABEL_VALUE.fullmatch(value):
            yield f"{field}.nodeSelector[{key}]: {quoted(value)} is not a label value; correct it"
    for index, toleration in enumerate(spec.tolerations):
        at = f"{field}.tolerations[{index}]"
        yield from _not_among(f"{at}.operator", toleration.operator, ("", "Equal", "Exists"))
        yield from _not_among(f"{at}.effect", toleration.effect, _EFFECTS)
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
