"""The manifest of a placeholder: a pause pod with a seat's scheduling fields and nothing else."""

import itertools
import math
from typing import NamedTuple

import msgspec

from muster.api import names
from muster.api.duration import format_time
from muster.api.objects import NodeSelector, NodeSelectorTerm, Requirement
from muster.api.quantity import Resources, format_resources
from muster.api.selectors import matches
from muster.controller.devices import FENCE_PRIORITY, claims_of, fence_fields
from muster.controller.pins import narrowed
from muster.engine.model.decisions import Fence, Hold, Pin
from muster.engine.model.shape import PodTerm, Spread
from muster.kube.client import Body

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HIGHEST_USER_PRIORITY = 1_000_000_000
# Stand in for the members' own labels, which a placeholder must not carry.
_HOLDER_LABEL = "muster.dev/place-of"
_ROLE_LABEL = "muster.dev/place-role"
_SLICE_LABEL = "muster.dev/place-slice"
# These pass the restricted Pod Security level.
CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
}
_POD_SECURITY = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
_USER = 65535
# An autoscaler would otherwise evict a pause pod in order to remove its node.
_KEEP_THE_NODE = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


class Pause(NamedTuple):
    """How the operator's own pods run."""

    image: str
    fixed_user: bool = True  # OpenShift assigns a user id, and refuses a pod that names one

    @property
    def security(self) -> Body:
        return _POD_SECURITY | ({"runAsUser": _USER} if self.fixed_user else {})


def priority_class(priority: int) -> Body:
    """The API server takes preemptionPolicy from the class, so Never needs a class of its own."""
    value = min(priority, _HIGHEST_USER_PRIORITY)
    name = f"{names.PLACEHOLDER_CLASS_PREFIX}{'minus-' if value < 0 else ''}{abs(value)}"
    return {
        "metadata": {"name": name, "labels": {names.PLACEHOLDER_LABEL: "true"}},
        "value": value,
        "preemptionPolicy": "Never",
        "description": "For Muster's placeholder pods only.",
    }


def placeholder_manifest(place: Hold, pause: Pause, added: Resources | None = None) -> Body:
    """`added` is what admission will add to it, in sidecars and overhead."""
    group = place.group
    annotations = {
        names.HOLDER_ANNOTATION: f"{group.kind}/{group.name}/{group.uid}",
        names.ADMITTED_QUEUE_ANNOTATION: place.queue,
        names.ADMITTED_AT_ANNOTATION: format_time(place.admitted_at, "milliseconds"),
        names.PLACE_ROLE_ANNOTATION: place.role,
        **_KEEP_THE_NODE,
    }
    if place.kept_until < math.inf:
        annotations[names.KEPT_UNTIL_ANNOTATION] = format_time(place.kept_until)
    if place.follows:  # it is admitted when its gate is lifted
        del annotations[names.ADMITTED_QUEUE_ANNOTATION], annotations[names.ADMITTED_AT_ANNOTATION]
        annotations[names.FOLLOWS_ANNOTATION] = place.follows
    pin, rules = place.pin or Pin(), place.shape.rules
    if place.user:
        annotations[names.USER_ANNOTATION] = place.user
    if pin.flavor:
        annotations[names.ADMITTED_FLAVOR_ANNOTATION] = pin.flavor
    requests, added = dict(place.shape.traits.requests), added or {}
    resources = format_resources({n: max(a - added.get(n, 0), 0) for n, a in requests.items()})
    del resources["pods"]
    owner = {"apiVersion": names.API_VERSION, "kind": group.kind, "name": group.name}
    return {
        "metadata": {
            "name": place.pod.name,
            "labels": {
                names.PLACEHOLDER_LABEL: "true",
                _HOLDER_LABEL: group.uid,
                _ROLE_LABEL: place.role,
                **({_SLICE_LABEL: _slice_of(place)} if place.shape.is_sliced else {}),
            },
            "annotations": annotations,
            "ownerReferences": [owner | {"uid": group.uid, "controller": True}],
        },
        "spec": {
            **_pause_spec(pause, resources, place.shape.priority),
            **({"resourceClaims": claims} if (claims := claims_of(place)) else {}),
            "schedulingGates": [{"name": names.GATE}] if place.follows else [],
            "nodeSelector": {rule.key: rule.values[0] for rule in rules.labels} | dict(pin.labels),
            "tolerations": msgspec.to_builtins(rules.all_tolerations),
            **_placement(place),
        },
    }


def fence_manifest(fence: Fence, pause: Pause) -> Body:
    metadata, spec = fence_fields(fence)
    metadata["annotations"] |= _KEEP_THE_NODE
    nothing = {"cpu": "0", "memory": "0"}  # stated, or a LimitRange would fill them in
    return {"metadata": metadata, "spec": _pause_spec(pause, nothing, FENCE_PRIORITY) | spec}


def _pause_spec(pause: Pause, resources: dict[str, str], priority: int) -> Body:
    container = {
        "name": "pause",
        "image": pause.image,
        "resources": {"requests": resources, "limits": resources},
        "securityContext": CONTAINER_SECURITY,
    }
    return {
        "containers": [container],
        "priorityClassName": priority_class(priority)["metadata"]["name"],
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": pause.security,
    }


def _placement(place: Hold) -> Body:
    affinity: Body = {}
    if terms := _node_terms(place):
        affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": msgspec.to_builtins(terms)}}
    if place.node:
        return {"affinity": affinity}
    traits = place.shape.traits
    apart = [_pod_term(place, term) for term in traits.anti_affinity]
    if traits.ports:  # the restricted level forbids host ports; one to a node is their effect
        own = _selector(_own_kind(place, {place.role}))
        apart.append({"labelSelector": own, "topologyKey": "kubernetes.io/hostname"})
    if apart:
        affinity["podAntiAffinity"] = {_REQUIRED: apart}
    if together := [*(_pod_term(place, term) for term in traits.affinity), *_in_one_domain(place)]:
        affinity["podAffinity"] = {_REQUIRED: together}
    spread = [_spread(place, rule) for rule in traits.spread]
    return {"affinity": affinity, "topologySpreadConstraints": spread}


def _in_one_domain(place: Hold) -> list[Body]:
    """For a required domain that is left to the autoscaler."""
    wish, pinned = place.shape.traits.wish, dict(place.shape.rules.site.domains)
    holder, role = _own_kind(place, {place.role})
    sharers = {
        wish.slices.required if wish.slices else "": (
            (holder, role, Requirement(_SLICE_LABEL, "In", (_slice_of(place),)))
        ),
        wish.of_role.required: (holder, role),
        wish.of_group.required: (holder,),
    }
    return [
        {"labelSelector": _selector(requirements), "topologyKey": key}
        for key, requirements in sharers.items()
        if key and key not in pinned
    ]


def _slice_of(place: Hold) -> str:
    slices = place.shape.traits.wish.slices
    return str(max(place.rank, 0) // slices.size) if slices else ""


def _node_terms(place: Hold) -> list[NodeSelectorTerm]:
    """Required affinity, the volumes' topology and the pin, all at once."""
    rules = place.shape.rules
    rules = rules._replace(affinity=narrowed(rules.affinity, place.pin))
    if place.node:
        pin = (Requirement("metadata.name", "In", (place.node,)),)
        own = rules.affinity.node_selector_terms if rules.affinity else ()
        # The expressions stay so that a restarted operator knows which nodes would do.
        return [NodeSelectorTerm(term.match_expressions, pin) for term in own] or [
            NodeSelectorTerm((), pin)
        ]
    selectors = [*([rules.affinity] if rules.affinity else ()), *rules.volumes]
    if elsewhere := tuple(Requirement("metadata.name", "NotIn", (n,)) for n in rules.avoided):
        selectors.append(NodeSelector((NodeSelectorTerm((), elsewhere),)))
    return [
        NodeSelectorTerm(
            tuple(requirement for term in terms for requirement in term.match_expressions),
            tuple(requirement for term in terms for requirement in term.match_fields),
        )
        for terms in itertools.product(*(selector.node_selector_terms for selector in selectors))
        if terms
    ]


def _pod_term(place: Hold, term: PodTerm) -> Body:
    body: Body = {"labelSelector": _rewritten(place, term), "topologyKey": term.topology_key}
    if term.namespace_selector is not None:
        body["namespaceSelector"] = _selector(term.namespace_selector)
    return body | {"namespaces": list(term.namespaces)}


def _spread(place: Hold, spread: Spread) -> Body:
    return {
        "labelSelector": _rewritten(place, spread.term),
        "topologyKey": spread.term.topology_key,
        "maxSkew": spread.max_skew,
        "minDomains": spread.min_domains,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeAffinityPolicy": "Honor" if spread.honours_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honours_taints else "Ignore",
    }


def _rewritten(place: Hold, term: PodTerm) -> Body | None:
    """A term that selects the members must select their placeholders instead."""
    roles = {role for role, labels in place.peers if matches(term.selector, labels)}
    if roles:
        return _selector(_own_kind(place, roles))
    selects_nothing = any(r.operator == "In" and not r.values for r in term.selector)
    return None if selects_nothing else _selector(term.selector)


def _own_kind(place: Hold, roles: set[str]) -> tuple[Requirement, ...]:
    return (
        Requirement(_HOLDER_LABEL, "In", (place.group.uid,)),
        Requirement(_ROLE_LABEL, "In", tuple(sorted(roles))),
    )


def _selector(requirements: tuple[Requirement, ...]) -> Body:
    return {"matchExpressions": msgspec.to_builtins(requirements)}
