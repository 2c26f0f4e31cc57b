"""Seeded nodes and pods that between them use every rule of node fit."""

import random
from collections.abc import Callable

from support import manifests, placement, storage
from support.manifests import GPU, Manifest, container, requirement

ZONES = ("a", "b", "c")
LABELS = {storage.ZONE: ZONES, "disk": ("ssd", "hdd"), "generation": ("1", "2", "3")}
APPS = ("red", "blue")
TOPOLOGY_KEYS = (placement.HOST, placement.ZONE, "disk")
TAINT_KEYS = ("team", "spot")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
# The test makes these, and a bound claim named after each zone.
RUNTIME_CLASS = manifests.runtime_class("heavy", {"cpu": "750m"})
PRIORITY_CLASS = manifests.priority_class("urgent", 100)


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.node_names: list[str] = []
        self._prefix = f"seed-{seed}"

    def node(self) -> Manifest:
        pick = self.random.choice
        name = f"{self._prefix}-node-{len(self.node_names)}"
        self.node_names.append(name)
        size = manifests.resources(
            pick((4, "7500m", 8, 16)), pick(("8Gi", "16G", "32Gi")), pick((None, 2, 4))
        )
        labels = {key: pick(values) for key, values in LABELS.items() if self.chance(0.8)}
        taints = [
            {"key": key, "value": pick(("x", "y")), "effect": pick(EFFECTS)}
            for key in TAINT_KEYS
            if self.chance(0.3)
        ]
        node = manifests.node(name, size | {"pods": pick(("3", "6", "110"))}, labels, taints)
        node["spec"]["unschedulable"] = self.chance(0.15)
        return node

    def pod(self, name: str) -> Manifest:
        pick = self.random.choice
        pod = manifests.pod(
            name,
            cpu=pick((None, "250m", 1, "1500m", 3, 6)),
            memory=pick((None, "512Mi", "3G", "8Gi")),
            labels={"app": pick(APPS)},
        )
        for probability, add in FEATURES:
            if self.chance(probability):
                add(self, pod["spec"])
        return pod

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability


class NeighbourGenerator(Generator):
    """Small pods, so that it is their rules about each other that decide."""

    def pod(self, name: str) -> Manifest:
        labels = {"app": self.random.choice(APPS), "revision": self.random.choice("12")}
        pod = manifests.pod(name, cpu="100m", labels=labels)
        for probability, add in NEIGHBOUR_FEATURES:
            if self.chance(probability):
                add(self, pod["spec"])
        return pod


def _gpus(generator: Generator, spec: Manifest) -> None:
    spec["containers"][0]["resources"]["limits"] = {GPU: generator.random.choice("123")}


def _init_containers(generator: Generator, spec: Manifest) -> None:
    spec["initContainers"] = [
        container(f"init-{index}", generator.random.choice(("500m", 1, 4)))
        | ({"restartPolicy": "Always"} if generator.chance(0.5) else {})
        for index in range(generator.random.randint(1, 3))
    ]


def _overhead(generator: Generator, spec: Manifest) -> None:
    spec["runtimeClassName"] = RUNTIME_CLASS["metadata"]["name"]


def _priority(generator: Generator, spec: Manifest) -> None:
    spec["priorityClassName"] = PRIORITY_CLASS["metadata"]["name"]


def _node_selector(generator: Generator, spec: Manifest) -> None:
    key = generator.random.choice(list(LABELS))
    spec["nodeSelector"] = {key: generator.random.choice(LABELS[key])}


def _node_affinity(generator: Generator, spec: Manifest) -> None:
    pick, between = generator.random.choice, generator.random.randint

    def expression() -> Manifest:
        operator = pick(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
        if operator in ("Gt", "Lt"):
            return requirement("generation", operator, pick(LABELS["generation"]))
        key = pick(list(LABELS))
        count = between(1, 2) if operator in ("In", "NotIn") else 0
        return requirement(key, operator, *generator.random.sample(LABELS[key], count))

    def term() -> Manifest:
        built = {"matchExpressions": [expression() for _ in range(between(0, 2))]}
        if generator.chance(0.3):
            named = requirement("metadata.name", pick(("In", "NotIn")), pick(generator.node_names))
            built["matchFields"] = [named]
        return built

    terms = [term() for _ in range(between(1, 2))]
    spec.setdefault("affinity", {}).update(manifests.node_affinity(*terms))


def _tolerations(generator: Generator, spec: Manifest) -> None:
    # None tolerates the system node's taint: a pod there could preempt Muster itself.
    options = [
        {"operator": "Exists", "effect": "NoExecute"},
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    ]
    for key in TAINT_KEYS:
        options += [
            {"key": key, "operator": "Exists"},
            {"key": key, "value": generator.random.choice(("x", "y"))},
            {"key": key, "operator": "Exists", "effect": generator.random.choice(EFFECTS)},
        ]
    spec["tolerations"] = generator.random.sample(options, generator.random.randint(1, 4))


def _host_port(generator: Generator, spec: Manifest) -> None:
    pick = generator.random.choice
    port = {"containerPort": 80, "hostPort": 8080, "protocol": pick(("TCP", "TCP", "UDP"))}
    spec["containers"][0]["ports"] = [port | {"hostIP": pick(("", "127.0.0.1", "127.0.0.2"))}]


def _volume(generator: Generator, spec: Manifest) -> None:
    spec["volumes"] = storage.mounting(generator.random.choice(ZONES))


def _pod_term(generator: Generator, key: str) -> Manifest:
    term = placement.term({"app": generator.random.choice(APPS)}, key)
    if generator.chance(0.2):
        selector = requirement("app", "NotIn", generator.random.choice(APPS))
        term["labelSelector"] = {"matchExpressions": [selector]}
    if generator.chance(0.25):
        term["matchLabelKeys"] = ["revision"]
    return term


def _pod_terms(generator: Generator) -> list[Manifest]:
    keys = generator.random.sample(TOPOLOGY_KEYS, generator.random.choice((1, 1, 2)))
    return [_pod_term(generator, key) for key in keys]


def _required_terms(generator: Generator) -> Manifest:
    scopes = ({}, {}, {}, {"namespaceSelector": {}}, {"namespaces": ["default"]})
    terms = [term | generator.random.choice(scopes) for term in _pod_terms(generator)]
    return {placement.REQUIRED: terms}


def _pod_affinity(generator: Generator, spec: Manifest) -> None:
    spec.setdefault("affinity", {})["podAffinity"] = _required_terms(generator)


def _pod_anti_affinity(generator: Generator, spec: Manifest) -> None:
    spec.setdefault("affinity", {})["podAntiAffinity"] = _required_terms(generator)


def _spread(generator: Generator, spec: Manifest) -> None:
    pick = generator.random.choice
    spec["topologySpreadConstraints"] = [
        term
        | {
            "maxSkew": pick((1, 1, 2)),
            "whenUnsatisfiable": "DoNotSchedule",
            "minDomains": pick((None, None, 2, 5)),
            "nodeAffinityPolicy": pick((None, "Honor", "Ignore")),
            "nodeTaintsPolicy": pick((None, "Honor", "Ignore")),
        }
        for term in _pod_terms(generator)
    ]


# How often a pod gets each feature. To cover another rule, add a row.
FEATURES: tuple[tuple[float, Callable[[Generator, Manifest], None]], ...] = (
    (0.15, _gpus),
    (0.2, _init_containers),
    (0.15, _overhead),
    (0.08, _priority),
    (0.2, _node_selector),
    (0.3, _node_affinity),
    (0.6, _tolerations),
    (0.3, _host_port),
    (0.15, _volume),
)
NEIGHBOUR_FEATURES: tuple[tuple[float, Callable[[Generator, Manifest], None]], ...] = (
    (0.15, _node_selector),
    (0.7, _tolerations),
    (0.3, _pod_affinity),
    (0.3, _pod_anti_affinity),
    (0.45, _spread),
)
