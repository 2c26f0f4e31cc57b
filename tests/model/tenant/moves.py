"""All that the `edit` role lets a tenant do in its namespace, and that the webhook lets through."""

from model.draws import HOST, ZONE
from model.filters import REQUIRED, room
from model.pods import bound_to, is_gated, is_place, is_terminating, key_of, requests
from model.tenant.history import PRIORITIES, TENANT
from model.workloads import DaemonSet, Deployment, StatefulSet
from muster.api import names
from muster.api.duration import format_time
from support import manifests
from support.borrowing import budget

DAY = 86400
SHIELDED = {"shielded": "yes"}
MOVES = {}  # with their weights


def move(weight):
    def register(function):
        MOVES[function] = weight
        return function

    return register


@move(5)
def tenant_adds_pods(h):
    app = h.draw.one(None, None, "app")
    h.model.pods(h.name("p"), h.draw.one(1, 1, 2, 4), app=app, **_template(h))


@move(3)
def tenant_adds_a_gang(h):
    name, size = h.name("g"), h.draw.one(1, 2, 2, 3)
    spec = {"timeout": h.draw.one("20s", "8760h"), "onTimeout": h.draw.one("Requeue", "Release")}
    template = _template(h) | {"group": name}
    if h.draw.chance(0.25):  # places are held for members that may never come
        later = {"name": "later", "minMember": size, "resources": {"cpu": h.size()}}
        h.model.add(manifests.pod_group(name, roles=[{"name": "first"}, later], **spec))
        h.model.pod(f"{name}d", **template, role="first")
        template["role"] = "later"
    else:
        spec |= {"minResources": {"cpu": h.draw.one(2, 4)}} if h.draw.chance(0.15) else {}
        h.model.add(manifests.pod_group(name, size, **spec))
        h.model.pods(name, size, **template)
    h.templates.append(template)


@move(1.5)
def tenant_resizes_a_gang(h):
    groups = h.model.objects["PodGroup"]
    for template in h.some(t for t in h.templates if f"{TENANT}/{t.get('group')}" in groups):
        if "role" not in template:
            h.model.edit("PodGroup", template["group"], minMember=h.draw.one(1, 3, 4, 6))
        h.model.pods(h.name("j"), h.draw.one(0, 1, 2, 4), **template)


@move(3)
def tenant_reserves(h, **spec):
    name, template = h.name("r"), _placement(h)
    spec |= {
        "template": manifests.pod_template(**template),
        "mode": h.draw.one("AllOrNothing", "Trickle"),
        "ttl": h.draw.one("30s", "8760h", "8760h"),
    }
    h.model.add(manifests.reservation(name, _places(h), **spec))
    h.templates.append(_template(h) | template | {"reservation": name})


@move(2)
def tenant_books(h):
    tenant_reserves(h, startTime=_some_time(h))


@move(2)
def tenant_edits_a_reservation(h):
    for key in h.some(k for k in h.model.objects["Reservation"] if k.startswith(TENANT)):
        edits = [{"replicas": _places(h)}, {"startTime": _some_time(h)}, {"ttl": "8760h"}]
        h.model.edit("Reservation", key, **h.draw.one(edits[0], *edits))


@move(2.5)
def tenant_fills_its_places(h):
    for template in h.some(h.templates):
        template = template | ({"cpu": h.draw.one("1m", h.size())} if h.draw.chance(0.3) else {})
        if "reservation" in template and h.draw.chance(0.3):
            h.model.gang(h.name("c"), 2, **template)
        else:
            h.model.pods(h.name("c"), h.draw.one(1, 2), **template)


@move(1.5)
def tenant_sets_or_drops_a_budget(h):
    if h.model.objects["PodDisruptionBudget"]:
        h.model.delete("PodDisruptionBudget", "budget")
    else:
        h.model.add(budget("budget", 0, h.draw.one({}, SHIELDED)))


@move(2)
def tenant_deletes_a_pod(h):
    """Or a placeholder, whose image it can change to one that does not stop."""
    for pod in h.some(p for p in h.pods_of(TENANT) if not is_terminating(p)):
        if bound_to(pod) and h.draw.chance(0.6):
            h.model.terminate(key_of(pod), h.draw.one(10, DAY))
        else:
            h.model.delete("Pod", key_of(pod))


@move(0.7)
def tenant_deletes_a_group(h):
    kind = h.draw.one("PodGroup", "Reservation")
    h.model.delete(kind, *h.some(key for key in h.model.objects[kind] if key.startswith(TENANT)))


@move(1)
def tenant_ends_a_pod(h):
    for pod in h.some(p for p in h.pods_of(TENANT) if bound_to(p) and not is_place(p)):
        h.model.finish(key_of(pod), phase=h.draw.one("Succeeded", "Failed"))


@move(1)
def tenant_resizes_a_pod(h):
    """The kubelet grants what fits on the node."""
    for pod in h.some(p for p in h.pods_of(TENANT) if bound_to(p) or is_gated(p)):
        cpu, node = h.size(), bound_to(pod)
        more = 1000 * cpu - requests(pod).get("cpu", 0)
        there = (other for other in h.model.live() if bound_to(other) == node)
        if node and more > room(h.model.get(node, "Node"), there)["cpu"]:
            return
        h.shares.excuse(max(more, 0) if node else 0)
        del pod["requests"]
        h.model.edit("Pod", key_of(pod), containers=[manifests.container("main", cpu)])


@move(1.5)
def tenant_edits_a_pod(h):
    for pod in h.some(h.pods_of(TENANT)):
        metadata, spec = pod["metadata"], {}
        match h.draw.one("labels", "annotations", "deadline", "owner", "selector"):
            case "labels":
                metadata["labels"] = metadata["labels"] | SHIELDED
            case "annotations":
                metadata["annotations"][names.PREEMPTIBLE_ANNOTATION] = "false"
            case "deadline":
                spec = {"activeDeadlineSeconds": 3600}
            case "owner":
                metadata["ownerReferences"] = [
                    {"kind": "DaemonSet", "uid": "x", "controller": True}
                ]
            case "selector" if is_gated(pod):
                spec = {"nodeSelector": h.pin() | pod["spec"].get("nodeSelector", {})}
        h.model.edit("Pod", key_of(pod), **spec)


@move(2)
def tenant_adds_a_workload(h):
    kind, template = h.draw.one(Deployment, StatefulSet, DaemonSet), _template(h)
    if kind is DaemonSet:
        template = {k: v for k, v in template.items() if k not in ("annotations", "affinity")}
        template.pop("nodeSelector", None)
    h.workloads.append(kind(h.model, h.name("w"), h.draw.one(1, 2, 3), **template))


@move(1)
def tenant_changes_a_workload(h):
    for workload in h.some(h.workloads):
        if h.draw.chance(0.3):
            workload.replicas = h.draw.one(0, 2, 4)
        else:
            workload.update(broken=h.draw.chance(0.2), cpu=h.size())


def _placement(h):
    cpu, named = h.size(), h.draw.one("plain", "plain", "low", "high")
    template = {"cpu": cpu, "priority": PRIORITIES[named], "priorityClassName": named}
    if h.draw.chance(0.15):
        template["nodeSelector"] = h.pin()
    elif h.draw.chance(0.12):
        whom = h.draw.one({"namespaceSelector": {}}, {"namespaces": h.owners})
        term = whom | {"labelSelector": {}, "topologyKey": h.draw.one(HOST, ZONE)}
        template["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    return template


def _template(h):
    """No pod of the tenant ends when it says that it will."""
    marks = (
        {names.DURATION_ANNOTATION: h.draw.one("5s", "30s", "1h")} if h.draw.chance(0.35) else {}
    )
    return _placement(h) | {
        "queue": TENANT,
        "annotations": marks,
        "labels": SHIELDED if h.draw.chance(0.3) else {},
        "terminationGracePeriodSeconds": h.draw.one(0, 0, 30, DAY),
        "owned": h.draw.chance(0.5),
    }


def _places(h):
    return h.draw.one(1, 2, 2, 3, h.capacity)


def _some_time(h):
    return format_time(h.model.now + h.draw.one(-60, 8, 8, 20, DAY, 3650 * DAY))
