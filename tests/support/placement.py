"""Builders for the rules that place a pod relative to other pods."""

from support.manifests import Manifest, Strings

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def term(labels: Strings, key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": key}


def near(labels: Strings, key: str) -> Manifest:
    return {"podAffinity": {REQUIRED: [term(labels, key)]}}


def apart(labels: Strings, key: str) -> Manifest:
    return {"podAntiAffinity": {REQUIRED: [term(labels, key)]}}


def spread(labels: Strings, key: str, max_skew: int = 1) -> Manifest:
    return term(labels, key) | {"maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"}
