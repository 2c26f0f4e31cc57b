"""Label selectors, node selectors and tolerations, matched by Kubernetes' rules."""

import re
from collections.abc import Iterable, Mapping

from muster.api.objects import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Taint,
    Toleration,
)

Selector = tuple[Requirement, ...]
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def flatten(selector: LabelSelector) -> Selector:
    """Turn a label selector into one hashable list of requirements."""
    return equalities(selector.match_labels) + selector.match_expressions


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(_holds(requirement, labels.get(requirement.key)) for requirement in selector)


def term_matches_node(term: NodeSelectorTerm, name: str, labels: Mapping[str, str]) -> bool:
    if not term.match_expressions and not term.match_fields:
        return False
    return matches(term.match_expressions, labels) and matches(
        term.match_fields, {"metadata.name": name}
    )


def selects_node(selector: NodeSelector, name: str, labels: Mapping[str, str]) -> bool:
    return any(term_matches_node(term, name, labels) for term in selector.node_selector_terms)


def named_nodes(selector: NodeSelector) -> set[str] | None:
    """Return the only nodes that a selector can match, if every term names its node."""
    names: set[str] = set()
    for term in selector.node_selector_terms:
        named = [field.values for field in term.match_fields if field.operator == "In"]
        if not named:
            return None
        names.update(named[0])
    return names


def only_node(name: str) -> NodeSelector:
    return NodeSelector((NodeSelectorTerm((), (Requirement("metadata.name", "In", (name,)),)),))


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _takes_value(toleration, taint.value)
        for toleration in tolerations
    )


def is_comparable(value: str) -> bool:
    """For a toleration's Gt and Lt, which unlike a selector's take no "+" or leading zero."""
    return bool(_CANONICAL_INTEGER.fullmatch(value)) and -(2**63) <= int(value) < 2**63


def _takes_value(toleration: Toleration, value: str) -> bool:
    operator, own = toleration.operator, toleration.value
    if operator not in ("Gt", "Lt"):
        return operator == "Exists" or own == value
    if not (is_comparable(own) and is_comparable(value)):
        return False
    return int(value) > int(own) if operator == "Gt" else int(value) < int(own)


def _holds(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case ("Gt" | "Lt") as operator, (bound,):
            if value is None or not _INTEGER.fullmatch(value) or not _INTEGER.fullmatch(bound):
                return False
            return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False
