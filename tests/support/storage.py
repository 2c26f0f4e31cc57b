"""Builders for volumes, their claims and their classes."""

from typing import Any

from support.manifests import Manifest, requirement

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
# A volume's labels, a node's, and whether kube-scheduler lets that node use it.
ZONE_CASES = [
    ({BETA_ZONE: "a"}, {BETA_ZONE: "a"}, True),
    ({BETA_ZONE: "a__b"}, {ZONE: "b"}, True),
    ({BETA_ZONE: "a"}, {ZONE: "b"}, False),
    ({BETA_ZONE: "a"}, {BETA_ZONE: "b", ZONE: "a"}, False),
    ({BETA_ZONE: "a", BETA_REGION: "r"}, {BETA_ZONE: "a", REGION: "r"}, True),
    ({BETA_ZONE: "a", BETA_REGION: "r"}, {ZONE: "a", REGION: "s"}, False),
    ({ZONE: "a"}, {BETA_ZONE: "a"}, False),
    ({BETA_ZONE: "a"}, {}, True),
    ({ZONE: "a____b"}, {ZONE: "c"}, True),
]


def storage_class(name: str, mode: str, **fields: Any) -> Manifest:
    """No provisioner answers for it, so its claims bind only to volumes that a test makes."""
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": mode,
        **fields,
    }


def volume(name: str, *, zone: str | None = None, storage: str = "") -> Manifest:
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteMany"],
        "storageClassName": storage,
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
    }
    if zone:
        term = {"matchExpressions": [requirement(ZONE, "In", zone)]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


def claim(name: str, *, storage: str = "", **spec: Any) -> Manifest:
    spec |= {
        "accessModes": ["ReadWriteMany"],
        "storageClassName": storage,
        "resources": {"requests": {"storage": "1Gi"}},
    }
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def mounting(name: str) -> list[Manifest]:
    """A pod's `volumes`, for one claim."""
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
