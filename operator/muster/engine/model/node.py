"""A node, and the filters that depend on it alone."""

from collections.abc import Callable, Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from muster.api import objects
from muster.api.quantity import Resources, parse_resources
from muster.api.selectors import matches, selects_node, tolerates
from muster.engine.model.locality import ANYWHERE, UNFLAVORED, Flavor, Site
from muster.engine.model.shape import LARGEST_AMOUNT, NodeRules, Shape

_CORDON = objects.Taint("node.kubernetes.io/unschedulable", "NoSchedule")
# The taints that a node has until its cloud provider, network and drivers are ready.
_START_UP_KEYS = (
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "cni.istio.io/not-ready",
)
_START_UP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
)
_START_UP_SUFFIX = "/agent-not-ready"  # Cilium and CSI drivers


class Constraint(StrEnum):
    """What can rule a node out. The values are in the JSON of `muster why`."""

    SITE = "its flavor or topology domain"
    SELECTOR = "nodeSelector or node affinity"
    VOLUMES = "its volumes"
    CLAIMS = "its allocated devices"
    TAINTS = "a taint or a cordon"
    AVOIDED = "a kubelet's rejection"
    TOPOLOGY = "its required topology"
    HOST_PORT = "host port"
    ANTI_AFFINITY = "its pod anti-affinity"
    OTHERS_ANTI_AFFINITY = "other pods' anti-affinity"
    AFFINITY = "its pod affinity"
    SPREAD = "its topology spread"


class Node(Struct, eq=False):
    """It outlives its Node object for as long as pods are charged to it."""

    name: str
    index: int = 0  # stands for it in arrays
    present: bool = False
    labels: Mapping[str, str] = {}
    taints: tuple[objects.Taint, ...] = ()
    allocatable: Resources = {}  # as it reports it
    flavor: Flavor | None = None  # None while the cluster has no Flavors
    offered: Resources = {}  # with its DRA devices, and counted in its flavor too

    @classmethod
    def of(cls, view: objects.Node) -> "Node":
        taints = tuple(t for t in view.spec.taints if t.effect != "PreferNoSchedule")
        if view.spec.unschedulable and _CORDON not in taints:
            taints += (_CORDON,)
        amounts = parse_resources(view.status.allocatable).items()
        allocatable = {name: min(n, LARGEST_AMOUNT - 1) for name, n in amounts if n}
        return cls(view.metadata.name, 0, True, view.metadata.labels, taints, allocatable)

    @property
    def closed(self) -> bool:
        """Whether it is cordoned, unhealthy or starting."""
        return any(map(is_about_health, self.taints))

    def accepts(self, rules: NodeRules) -> bool:
        for passes in NODE_FILTERS.values():
            if not passes(self, rules):
                return False
        return self.present

    def accepts_once_started(self, rules: NodeRules) -> bool:
        lasting = tuple(taint for taint in self.taints if not _is_for_start_up(taint))
        return replace(self, taints=lasting).accepts(rules)

    def site_for(self, shape: Shape) -> Site:
        """What a seat is pinned to when it is granted this node."""
        if not (shape.topological or shape.rules.site.domains):
            return Site(self.flavor) if self.flavor else ANYWHERE
        keys = dict.fromkeys((*shape.traits.wish.required, *dict(shape.rules.site.domains)))
        return Site(self.flavor, tuple((k, self.labels[k]) for k in keys if k in self.labels))

    def suits(self, shape: Shape) -> bool:
        """As `accepts`, for a seat that may yet be given this node's flavor."""
        rules, wish = shape.rules, shape.traits.wish
        if rules.site.flavor is None and (self.flavor or wish.flavors):
            if wish.flavors and (self.flavor or UNFLAVORED).name not in wish.flavors:
                return False
            rules = rules._replace(site=rules.site._replace(flavor=self.flavor))
        labelled = not shape.topological or all(key in self.labels for key in wish.required)
        return labelled and self.accepts(rules)


def is_about_health(taint: objects.Taint) -> bool:
    return taint.key.startswith("node.kubernetes.io/") or _is_for_start_up(taint)


def _is_for_start_up(taint: objects.Taint) -> bool:
    key = taint.key
    return (
        key in _START_UP_KEYS
        or key.startswith(_START_UP_PREFIXES)
        or key.endswith(_START_UP_SUFFIX)
    )


def _is_on_site(node: Node, rules: NodeRules) -> bool:
    flavor, domains = rules.site
    return (flavor is None or flavor.name == (node.flavor or UNFLAVORED).name) and (
        not domains or all(node.labels.get(key) == value for key, value in domains)
    )


def _is_selected(node: Node, rules: NodeRules) -> bool:
    return (not rules.labels or matches(rules.labels, node.labels)) and (
        rules.affinity is None or selects_node(rules.affinity, node.name, node.labels)
    )


def _reaches_volumes(node: Node, rules: NodeRules) -> bool:
    return not rules.volumes or all(selects_node(v, node.name, node.labels) for v in rules.volumes)


def _reaches_claims(node: Node, rules: NodeRules) -> bool:
    return not rules.claims or all(selects_node(c, node.name, node.labels) for c in rules.claims)


def _is_tolerated(node: Node, rules: NodeRules) -> bool:
    return not node.taints or all(
        tolerates(rules.all_tolerations, taint) or (rules.any_health and is_about_health(taint))
        for taint in node.taints
    )


NODE_FILTERS: dict[Constraint, Callable[[Node, NodeRules], bool]] = {
    Constraint.SITE: _is_on_site,
    Constraint.SELECTOR: _is_selected,
    Constraint.VOLUMES: _reaches_volumes,
    Constraint.CLAIMS: _reaches_claims,
    Constraint.TAINTS: _is_tolerated,
}
