"""The part of a pod's spec that a pin changes."""

import msgspec

from muster.api.objects import NodeSelector, NodeSelectorTerm, PreferredTerm
from muster.engine.model.decisions import Pin
from muster.engine.model.shape import NodeRules
from muster.kube.client import Body

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def spec_patch(pin: Pin | None, rules: NodeRules) -> Body:
    """A patch replaces a list whole, and a gated pod's may only grow, so its own entries stay."""
    if pin is None:
        return {}
    affinity: Body = {}
    if pin.required:
        affinity[_REQUIRED] = narrowed(rules.affinity, pin)
    if pin.preferred:
        affinity[_PREFERRED] = [PreferredTerm(100, NodeSelectorTerm(pin.preferred))]
    more = tuple(one for one in pin.tolerations if one not in rules.tolerations)
    patch = {
        "nodeSelector": dict(pin.labels),
        "tolerations": more and rules.tolerations + more,
        "affinity": affinity and {"nodeAffinity": affinity},
    }
    return {field: msgspec.to_builtins(value) for field, value in patch.items() if value}


def narrowed(own: NodeSelector | None, pin: Pin | None) -> NodeSelector | None:
    if not (pin and pin.required):
        return own
    terms = own.node_selector_terms if own else ()
    return NodeSelector(
        tuple(
            NodeSelectorTerm(term.match_expressions + pin.required, term.match_fields)
            for term in terms or (NodeSelectorTerm(),)
        )
    )
