"""Pods that Muster does not gate."""

from model.events.table import Events
from model.filters import fits
from model.pods import (
    name_of,
    placements,
)
from muster.api import names
from support import manifests

event = Events()


@event(3, "outsiders")
def unmanaged_pod_arrives(h):
    name = h.name("u")
    template = h.draw.placement(name) | {"priority": h.draw.one(0, 0, 0, -1, 1)}
    h.model.pod(name, namespace="outside", gated=False, **template)


@event(1, "outsiders")
def daemon_pod_arrives(h):
    for node in h.some(h.model.objects["Node"].values()):
        pin = {"matchFields": [manifests.requirement("metadata.name", "In", name_of(node))]}
        pod = h.model.gated_pod(
            h.name("ds"),
            namespace=h.draw.one("outside", "team"),
            gated=False,
            cpu=1,
            affinity=manifests.node_affinity(pin),
            tolerations=[{"operator": "Exists"}],
            annotations={names.DAEMON_ANNOTATION: "true"},
        )
        pod["metadata"]["ownerReferences"] = [
            {"kind": "DaemonSet", "uid": "ds", "controller": True}
        ]
        if fits(h.model.objects, pod, node, placements(h.model.live())):
            h.model.add(pod)
