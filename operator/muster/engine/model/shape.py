"""All that placement knows about a pod. Equal shapes are one object, so they group cheaply."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from muster.api import objects
from muster.api.objects import NodeSelector, PodSpec, PodStatus, Requirement
from muster.api.quantity import Resources
from muster.api.requests import effective_requests
from muster.api.resource_names import is_device, with_flavor
from muster.api.selectors import Selector, equalities, flatten
from muster.engine.model.locality import ANYWHERE, NO_WISH, Flavor, Site, Wish

# Keeps every sum on a node inside numpy's int64.
LARGEST_AMOUNT = 2**53
_NO_POD: Selector = (Requirement("", "In"),)


class NodeRules(NamedTuple):
    """Constraints that depend on the node alone, and not on what runs there."""

    labels: Selector = ()
    affinity: NodeSelector | None = None
    volumes: tuple[NodeSelector, ...] = ()
    tolerations: tuple[objects.Toleration, ...] = ()
    any_health: bool = False  # leaves aside cordons and the taints of a node's health
    site: Site = ANYWHERE
    claims: tuple[NodeSelector, ...] = ()
    avoided: tuple[str, ...] = ()  # nodes that get no new plans; what is there may stay

    @property
    def all_tolerations(self) -> tuple[objects.Toleration, ...]:
        """Its own, then those that its flavor gives it."""
        own, given = self.tolerations, self.site.flavor.tolerations if self.site.flavor else ()
        return own + tuple(one for one in given if one not in own) if given else own


class PodTerm(NamedTuple):
    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class Spread(NamedTuple):
    term: PodTerm
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str


class Claimed(NamedTuple):
    """What a seat takes through DRA."""

    amounts: tuple[tuple[str, int], ...] = ()
    # What a placeholder claims for it: the same templates and shared claims, or else devices.
    templates: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    counts: tuple[tuple[str, int], ...] = ()  # by class
    nodes: tuple[NodeSelector, ...] = ()  # where its claims are allocated, or about to be
    borne: tuple[tuple[str, int], ...] = ()  # the part of `amounts` that is for shared claims

    def bearing(self, borne: Mapping[str, int]) -> "Claimed":
        """With this much for its shared claims, in place of what it had."""
        amounts = Counter(dict(self.amounts)) - Counter(dict(self.borne)) + Counter(borne)
        return self._replace(amounts=capped(amounts), borne=capped(borne))


def capped(amounts: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((name, min(n, LARGEST_AMOUNT)) for name, n in amounts.items()))


NO_CLAIMS = Claimed()


class Traits(NamedTuple):
    requests: tuple[tuple[str, int], ...]  # as its containers state them
    priority: int = 0
    may_preempt: bool = True
    rules: NodeRules = NodeRules()
    preferred: tuple[objects.PreferredTerm, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    # The pod's own values for the labels that its terms test.
    tested_labels: tuple[tuple[str, str], ...] = ()
    quota_only: bool = False
    wish: Wish = NO_WISH
    claimed: Claimed = NO_CLAIMS
    daemon_needing_room: bool = False

    def completed(self, requests: Resources) -> Resources:
        """These, with its claimed devices, and counted in its flavor too."""
        flavor = self.rules.site.flavor_name
        if not (flavor or self.claimed.amounts):
            return requests
        claimed = {name: requests.get(name, 0) + n for name, n in self.claimed.amounts}
        return with_flavor(requests | claimed, flavor)


class Shape(msgspec.Struct, eq=False, weakref=True):
    traits: Traits
    requests: Resources
    priority: int
    rules: NodeRules
    inter_pod: bool  # whether a node suits it depends on which other pods are there
    topological: bool
    wants_devices: bool
    is_as_stated: bool  # nothing has been added to what its pod's spec says

    @classmethod
    def of(cls, traits: Traits) -> "Shape":
        shape = _shapes.get(traits)
        if shape is None:
            inter_pod = any((traits.ports, traits.affinity, traits.anti_affinity, traits.spread))
            requests, rules = traits.completed(dict(traits.requests)), traits.rules
            added = (rules.volumes, rules.site, rules.avoided, traits.wish, traits.claimed)
            kinds = (inter_pod, traits.wish.is_topological, any(map(is_device, requests)))
            shape = cls(traits, requests, traits.priority, rules, *kinds, added == _NOTHING_ADDED)
            _shapes[traits] = shape
        return shape

    def with_volumes(self, volumes: tuple[NodeSelector, ...]) -> "Shape":
        if volumes == self.rules.volumes:
            return self
        return Shape.of(self.traits._replace(rules=self.rules._replace(volumes=volumes)))

    @property
    def is_sliced(self) -> bool:
        """Whether the domain of its slice is yet to be chosen."""
        slices = self.traits.wish.slices
        return slices is not None and slices.required not in dict(self.rules.site.domains)

    def at(self, site: Site) -> "Shape":
        if site == self.rules.site:
            return self
        return Shape.of(self.traits._replace(rules=self.rules._replace(site=site)))

    def avoiding(self, nodes: tuple[str, ...]) -> "Shape":
        if nodes == self.rules.avoided:
            return self
        return Shape.of(self.traits._replace(rules=self.rules._replace(avoided=nodes)))

    def in_flavor(self, flavor: Flavor | None) -> "Shape":
        return self.at(Site(flavor, self.rules.site.domains))

    def wishing(self, wish: Wish) -> "Shape":
        return self if wish == self.traits.wish else Shape.of(self.traits._replace(wish=wish))

    def claiming(self, claimed: Claimed) -> "Shape":
        if claimed == self.traits.claimed:
            return self
        rules = self.rules._replace(claims=claimed.nodes)
        return Shape.of(self.traits._replace(claimed=claimed, rules=rules))

    def with_additions_of(self, old: "Shape") -> "Shape":
        """For a shape that has been read again from its pod."""
        if old.is_as_stated:
            return self
        _, _, volumes, _, _, site, claims, avoided = old.rules
        rules = self.rules._replace(volumes=volumes, site=site, claims=claims, avoided=avoided)
        added = old.traits
        return Shape.of(self.traits._replace(rules=rules, wish=added.wish, claimed=added.claimed))

    def needing_room(self) -> "Shape":
        return Shape.of(self.traits._replace(quota_only=False, daemon_needing_room=True))

    def as_placeholder(self) -> "Shape":
        return Shape.of(self.traits._replace(may_preempt=False))


_shapes: WeakValueDictionary[Traits, Shape] = WeakValueDictionary()
_NOTHING_ADDED = ((), ANYWHERE, (), NO_WISH, NO_CLAIMS)


def read_shape(
    spec: PodSpec,
    requests: Resources,
    namespace: str,
    labels: Mapping[str, str],
    quota_only: bool = False,
) -> Shape:
    affinity = spec.affinity or objects.Affinity()
    nodes = affinity.node_affinity or objects.NodeAffinity()
    together = _terms(affinity.pod_affinity, namespace, labels)
    apart = _terms(affinity.pod_anti_affinity, namespace, labels)
    spread = _spread(spec, namespace, labels)
    tested = {
        requirement.key
        for term in (*together, *apart, *(constraint.term for constraint in spread))
        for requirement in term.selector
    }
    return Shape.of(
        Traits(
            requests=tuple(sorted((name, min(n, LARGEST_AMOUNT)) for name, n in requests.items())),
            priority=spec.priority,
            may_preempt=spec.preemption_policy != "Never",
            rules=NodeRules(equalities(spec.node_selector), nodes.required, (), spec.tolerations),
            preferred=nodes.preferred,
            ports=_host_ports(spec),
            affinity=together,
            anti_affinity=apart,
            spread=spread,
            tested_labels=tuple((key, labels[key]) for key in sorted(tested) if key in labels),
            quota_only=quota_only,
        )
    )


def pod_shape(pod: objects.Pod, quota_only: bool) -> Shape:
    spec, status, metadata = pod.spec, pod.status, pod.metadata
    terms = spec.affinity or spec.topology_spread_constraints  # these may depend on its labels
    if terms or any(condition.type == "PodResizePending" for condition in status.conditions):
        requests = effective_requests(spec, status)
        return read_shape(spec, requests, metadata.namespace, metadata.labels, quota_only)
    spec = replace(spec, node_name="", scheduling_gates=(), volumes=(), resource_claims=())
    status = replace(status, message="", nominated_node_name="", start_time=None, conditions=())
    if status.resource_claim_statuses or status.extended_resource_claim_status:
        status = replace(status, resource_claim_statuses=(), extended_resource_claim_status=None)
    return _plain_shape(msgspec.msgpack.encode((spec, status)), quota_only)


@lru_cache(maxsize=2048)
def _plain_shape(encoded: bytes, quota_only: bool) -> Shape:
    """Most pods repeat a recent one, and encoding what matters is quicker than reading it."""
    spec, status = msgspec.msgpack.decode(encoded, type=tuple[PodSpec, PodStatus])
    return read_shape(spec, effective_requests(spec, status), "", {}, quota_only)


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [c for c in spec.init_containers if c.restart_policy == "Always"]
    return tuple(
        HostPort(port.protocol, number, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


def _terms(
    affinity: objects.PodAffinity | None, namespace: str, labels: Mapping[str, str]
) -> tuple[PodTerm, ...]:
    if affinity is None:
        return ()
    return tuple(
        PodTerm(
            _selector(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys),
            term.topology_key,
            term.namespaces if term.namespaces or term.namespace_selector else (namespace,),
            flatten(term.namespace_selector) if term.namespace_selector else None,
        )
        for term in affinity.required
    )


def _spread(spec: PodSpec, namespace: str, labels: Mapping[str, str]) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            PodTerm(
                # For spread, unlike affinity, an empty selector counts no pod.
                _selector(rule.label_selector, labels, rule.match_label_keys) or _NO_POD,
                rule.topology_key,
                (namespace,),
            ),
            rule.max_skew,
            rule.min_domains,
            rule.node_affinity_policy == "Honor",
            rule.node_taints_policy == "Honor",
        )
        for rule in spec.topology_spread_constraints
        if rule.when_unsatisfiable == "DoNotSchedule"
    )


def _selector(
    selector: objects.LabelSelector | None,
    labels: Mapping[str, str],
    same: Iterable[str],
    different: Iterable[str] = (),
) -> Selector:
    if selector is None:
        return _NO_POD
    return (
        *flatten(selector),
        *(Requirement(key, "In", (labels[key],)) for key in same if key in labels),
        *(Requirement(key, "NotIn", (labels[key],)) for key in different if key in labels),
    )


def affinity_terms(shapes: Iterable[Shape]) -> set[PodTerm]:
    """Their required pod affinity and anti-affinity."""
    return {term for one in shapes for term in (*one.traits.affinity, *one.traits.anti_affinity)}
