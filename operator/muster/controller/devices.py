"""The manifests that hold DRA devices: a placeholder's claims, and fences."""

import hashlib

import msgspec

from muster.api import names
from muster.engine.model.decisions import Fence, Hold
from muster.engine.state.device_claims import claim_for
from muster.kube.client import Body

FENCE_PRIORITY = 1_000_000_000
# An operator that is gone for good leaves no fence standing for longer.
_FENCE_SECONDS = 300
# Pods with any of these pass: those that Muster admits, its placeholders, and a DaemonSet's.
_PASSES = (
    names.APPLICATION_LABEL,
    names.SPARK_APPLICATION_LABEL,
    names.PLACEHOLDER_LABEL,
    "pod-template-generation",
)


def claims_of(place: Hold) -> list[Body]:
    claimed = place.shape.traits.claimed
    made = (template["metadata"]["name"] for template in templates_for(place))
    sources = [
        *({"resourceClaimTemplateName": name} for name in (*claimed.templates, *made)),
        *({"resourceClaimName": name} for name in claimed.shared),
    ]
    return [{"name": f"claim-{number}"} | source for number, source in enumerate(sources)]


def templates_for(place: Hold) -> list[Body]:
    """For a role that states only how many devices it takes. They go with their group."""
    group, templates = place.group, []
    owner = {
        "apiVersion": names.API_VERSION,
        "kind": group.kind,
        "name": group.name,
        "uid": group.uid,
    }
    for device_class, count in place.shape.traits.claimed.counts:
        digest = hashlib.blake2s(f"{group.uid}/{device_class}/{count}".encode(), digest_size=6)
        metadata = {"name": f"muster-place-{digest.hexdigest()}", "ownerReferences": [owner]}
        spec = msgspec.to_builtins(claim_for(device_class, count))
        templates.append({"metadata": metadata, "spec": {"spec": spec}})
    return templates


def fence_fields(fence: Fence) -> tuple[Body, Body]:
    """What its metadata and its spec have beyond those of any pause pod."""
    outsiders = {
        "labelSelector": {
            "matchExpressions": [{"key": k, "operator": "DoesNotExist"} for k in _PASSES]
        },
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    }
    metadata = {
        "name": fence.fence.name,
        "labels": {names.PLACEHOLDER_LABEL: "true", names.FENCE_LABEL: "true"},
        "annotations": {names.HOLDER_ANNOTATION: f"Node/{fence.node}"},
    }
    spec = {
        "nodeName": fence.node,  # kube-scheduler would not put it beside the pods that it repels
        "activeDeadlineSeconds": _FENCE_SECONDS,
        "tolerations": [{"operator": "Exists"}],
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [outsiders]}
        },
    }
    return metadata, spec
