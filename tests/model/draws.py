"""Random nodes, queue policies and pod templates."""

from model.filters import REQUIRED
from muster.api import names
from support import manifests
from support.manifests import GPU

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONES = ("east", "west")
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
TOLERATION = {"key": "dedicated", "operator": "Exists"}
TIERS = ("web", "db")
CLAIMS = ("bound", "lazy")
ORDERINGS = ("Fifo", "Fair", "StateAware", "ShortestFirst")
BETWEEN_PODS = ("affinity", "anti-affinity", "spread", "ports")
PLACEMENT = ("gpus", "selectors", "taints", *BETWEEN_PODS)


class Draws:
    """Only the named features are drawn, so that those few meet each other often."""

    def __init__(self, random, features, orderings=ORDERINGS):
        self.random, self.features, self.orderings = random, features, orderings

    def chance(self, probability, feature=None):
        return self.random.random() < probability and (not feature or feature in self.features)

    def one(self, *options):
        return self.random.choice(options)

    def node(self):
        """Keywords for `Model.nodes`."""
        return {
            "cpu": self.one(4, 4, 4, 6, 8),
            "memory": self.one("8Gi", "16Gi"),
            "gpu": self.one(2, 4) if self.chance(0.6, "gpus") else None,
            "labels": {ZONE: self.one(*ZONES)} if self.chance(0.95) else {},
            "taints": [TAINT] if self.chance(0.25, "taints") else [],
        }

    def quota(self, *cpus):
        amounts = {"cpu": self.one(*cpus)}
        if self.chance(0.4, "gpus"):
            amounts[GPU] = self.one(1, 2, 4)
        if self.chance(0.15):
            amounts["memory"] = f"{2 * self.one(*cpus)}Gi"
        return amounts

    def policy(self):
        """A Queue's spec, but for its parent."""
        limit = self.quota(4, 6, 8, 12, 16) if self.chance(0.7, "limits") else {}
        guarantee = self.quota(2, 4, 4, 8) if self.chance(0.7, "guarantees") else {}
        if "cpu" in limit and guarantee:
            guarantee = {n: min(a, limit.get(n, a), key=_number) for n, a in guarantee.items()}
        return {
            "max": limit,
            "guaranteed": guarantee,
            "weight": self.one(1, 1, 2),
            "ordering": self.one(*self.orderings),
            "startingTimeout": self.one("30s", "5m"),
            "overtakeFor": self.one("0s", "0s", "20s", "5m"),
            "maxRunningApplications": self.one(1, 2, 3) if self.chance(0.3, "slots") else None,
            "whenFull": "ScaleUp" if self.chance(0.4, "scale-up") else "Wait",
            "scaleUpTimeout": self.one("1m", "15m"),
            "preemption": {
                "policy": self.one("Never", "Reclaim", "Reclaim", *["ReclaimAndPriority"] * 2),
                "delay": self.one("0s", "5s", "30s"),
                "fence": self.chance(0.15),
            },
        }

    def size(self):
        return {
            "cpu": 20 if self.chance(0.02) else self.one(1, 1, 1, 2, 2, 3, 4),
            "memory": self.one(None, None, "1Gi", "4Gi", "6Gi"),
            "gpu": self.one(1, 1, 2) if self.chance(0.35, "gpus") else None,
        }

    def node_rules(self):
        spec = {}
        if self.chance(0.15, "selectors"):
            spec["nodeSelector"] = {ZONE: self.one(*ZONES)}
        elif self.chance(0.15, "selectors"):
            rule = manifests.requirement(ZONE, self.one("In", "NotIn"), self.one(*ZONES))
            spec["affinity"] = manifests.node_affinity({"matchExpressions": [rule]})
        elif self.chance(0.15, "selectors"):
            term = {"matchExpressions": [manifests.requirement(ZONE, "In", self.one(*ZONES))]}
            spec["affinity"] = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}}
        if self.chance(0.4, "taints"):
            spec["tolerations"] = [TOLERATION]
        return spec

    def placement(self, owner):
        """Keywords for `manifests.pod_template`. Pods of one `owner` may select each other."""
        labels = {"owner": owner, "tier": self.one(*TIERS)}

        def term(*keys):
            selected = self.one({"owner": owner}, {"owner": owner}, {"tier": self.one(*TIERS)})
            return {"labelSelector": {"matchLabels": selected}, "topologyKey": self.one(*keys)}

        template = self.size() | self.node_rules() | {"labels": labels}
        if self.chance(0.25, "anti-affinity"):
            apart = {REQUIRED: [term(HOST, HOST, HOST, ZONE)]}
            template.setdefault("affinity", {})["podAntiAffinity"] = apart
        elif self.chance(0.25, "affinity"):
            together = {REQUIRED: [term(HOST, ZONE, ZONE)]}
            template.setdefault("affinity", {})["podAffinity"] = together
        elif self.chance(0.25, "spread"):
            rule = {"maxSkew": self.one(1, 1, 2), "whenUnsatisfiable": "DoNotSchedule"}
            template["topologySpreadConstraints"] = [term(HOST, ZONE) | rule]
        if self.chance(0.2, "ports"):
            container = manifests.pod_template(**template)["spec"]["containers"][0]
            template["containers"] = [container | {"ports": [{"hostPort": self.one(80, 443)}]}]
        return template

    def template(self, owner):
        """Keywords for `Model.pod`."""
        template = self.placement(owner) | {"owned": self.chance(0.85), "annotations": {}}
        if self.chance(0.35, "priorities"):
            template["priority"] = self.one(-1, 1, 1, 2)
            template["preemptionPolicy"] = "Never" if self.chance(0.2) else "PreemptLowerPriority"
        if self.chance(0.75, "durations"):
            template["annotations"][names.DURATION_ANNOTATION] = self.one("10s", "1m", "5m", "20m")
        if self.chance(0.1):
            template["annotations"][names.PREEMPTIBLE_ANNOTATION] = "false"
        if self.chance(0.4, "grace"):
            template["terminationGracePeriodSeconds"] = self.one(5, 30, 120)
        if self.chance(0.2, "volumes"):
            template["volumes"] = [{"persistentVolumeClaim": {"claimName": self.one(*CLAIMS)}}]
        if self.chance(0.08):
            template["restartPolicy"] = "Always"
        return template

    def timeout(self):
        """A PodGroup's timeout and what follows it."""
        return {
            "timeout": self.one("20s", "2m", "15m"),
            "onTimeout": self.one("Requeue", "Requeue", "Release", "Fail"),
        } | ({"readyTimeout": "1m"} if self.chance(0.3) else {})


def _number(amount):
    return int(str(amount).removesuffix("Gi"))
