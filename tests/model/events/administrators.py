"""Nodes, queues, namespaces, volumes and quotas are changed."""

from model.draws import CLAIMS, TAINT, TIERS
from model.events.table import Events
from model.pods import (
    bound_to,
    has_gates,
    name_of,
)
from muster.api import names

_CLAIM = "PersistentVolumeClaim"
event = Events()


@event(1, "nodes")
def node_joins(h):
    h.model.nodes(**h.draw.node())


@event(1, "nodes")
def node_is_lost(h):
    for node in h.some(h.model.objects["Node"]):
        h.model.delete("Node", node)
        if h.draw.chance(0.5):  # its pods are collected only later
            h.model.settle()
        pods = h.model.objects["Pod"]
        h.model.delete("Pod", *[key for key in pods if bound_to(pods[key]) == node])


@event(1, "nodes")
def node_is_cordoned_or_uncordoned(h):
    for node in h.some(h.model.objects["Node"].values()):
        h.model.edit("Node", name_of(node), unschedulable=not node["spec"].get("unschedulable"))


@event(1, "taints")
def node_is_tainted_or_untainted(h):
    for node in h.some(h.model.objects["Node"].values()):
        h.model.edit("Node", name_of(node), taints=[] if node["spec"]["taints"] else [TAINT])


@event(2, "edits")
def queue_is_edited(h):
    for name in h.some(h.model.objects["Queue"]):
        h.set_queue(name, **dict(h.random.sample(list(h.draw.policy().items()), 3)))


@event(1, "edits")
def max_is_edited(h):
    for name in h.some(h.model.objects["Queue"]):
        h.set_queue(name, max=h.draw.quota(0, 2, 4, 8, 12))


@event(1, "edits")
def queue_is_paused_or_resumed(h):
    queues = h.model.objects["Queue"]
    for name in h.some([name for name in queues if queues[name]["spec"].get("paused")] or queues):
        h.set_queue(name, paused=not queues[name]["spec"].get("paused"))


@event(0.5, "edits")
def queue_is_moved(h):
    """Possibly below itself."""
    for name in h.some(h.model.objects["Queue"]):
        h.set_queue(name, parent=h.draw.one(None, *h.queues))


@event(0.8, "edits")
def queue_is_deleted_or_made_again(h):
    for name in h.some(name for name in h.queues if name not in h.model.objects["Queue"]):
        return h.set_queue(name, **h.draw.policy())
    name = h.some_queue()
    h.lasting_parent[name] = None
    return h.model.delete("Queue", name)


@event(2, "budgets")
def disruption_budget_is_set(h):
    tier = h.draw.one(*TIERS)
    budget = {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": tier},
        "spec": {"selector": {"matchLabels": {"tier": tier}}},
        "status": {"disruptionsAllowed": h.draw.one(0, 0, 1, 2)},
    }
    h.model.add(budget)


@event(1.5, "volumes")
def volume_claim_is_made(h):
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    for name in h.some(c for c in CLAIMS if f"team/{c}" not in h.model.objects[_CLAIM]):
        spec = {"volumeName": "disk"} if name == "bound" else {"storageClassName": "zonal"}
        metadata = {"name": name, "annotations": bound if name == "bound" else {}}
        h.model.add({"kind": _CLAIM, "metadata": metadata, "spec": spec})


@event(0.3, "volumes")
def volume_claim_is_deleted(h):
    used = {v["persistentVolumeClaim"]["claimName"] for p in _ungated(h) for v in _volumes(p)}
    h.model.delete(_CLAIM, *h.some(claim for claim in CLAIMS if claim not in used))


@event(1.5, "namespaces")
def namespace_is_edited(h):
    marks = {names.QUEUE_ANNOTATION: h.some_queue()} if h.draw.chance(0.7) else {}
    h.model.namespace("team", annotations=marks, labels={"open": h.draw.one("yes", "yes", "no")})


@event(0.5, "namespaces")
def queue_is_restricted(h):
    for name in h.some(h.model.objects["Queue"]):
        h.set_queue(name, namespaceSelector={"matchLabels": {"open": "yes"}})


@event(0.3, "namespaces")
def namespace_is_unmanaged_for_a_while(h):
    h.model.namespace("team", managed=False)
    h.model.settle()
    h.model.wait(h.draw.one(1, 60))
    h.model.namespace("team")


@event(1, "namespaces")
def resource_quota_is_set(h):
    """Only the engine heeds it: the model's API server does not."""
    spec, status = {"hard": {"requests.cpu": h.draw.one(4, 8, 64)}}, {"used": {"requests.cpu": 2}}
    metadata = {"name": "compute"}
    h.model.add({"kind": "ResourceQuota", "metadata": metadata, "spec": spec, "status": status})


def _ungated(h):
    return [pod for pod in h.model.live() if not has_gates(pod)]


def _volumes(pod):
    return pod["spec"].get("volumes", ())
