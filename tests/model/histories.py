"""The events of a random history. To add one, write a function under `@event`.

Events change manifests and leave the engine to hear of it later, so several may be in flight. The
model audits the engine after every step, and `promises.py` checks what users see.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from model import promises, replica_events
from model.controllers import GangOwner, gang_job
from model.draws import CLAIMS, TAINT, TIERS, ZONE, ZONES
from model.ending import drain
from model.filters import fits
from model.pods import (
    admitted_queue,
    bound_to,
    has_gates,
    is_pending,
    is_place,
    key_of,
    name_of,
    placements,
)
from model.scheduler import choose_node
from muster.api import names
from muster.api.duration import format_time, parse_duration, parse_time
from support import manifests

LENGTH = 50
OTHER_GATE = {"name": "example.com/other"}
TREES = (
    {"top": None, "a": "top", "b": "top"},
    {"a": None, "b": None, "c": None},
    {"top": None, "mid": "top", "a": "mid", "b": "mid", "c": "top"},
    {"top": None, "a": "top", "b": "top", "c": None},
)


class Event(NamedTuple):
    happen: Callable
    weight: float
    feature: str | None


EVENTS = []


def event(weight, feature=None):
    """It happens only in the histories that have drawn its feature."""

    def register(function):
        EVENTS.append(Event(function, weight, feature))
        return function

    return register


def play(h):
    """Run a `History` from an empty cluster to its end."""
    h.model.namespace("outside", managed=False)
    h.model.add(*_storage())
    for _ in range(h.draw.one(1, 2, 2, 3, 3, 4)):
        node_joins(h)
    for name, parent in h.draw.one(*TREES).items():
        h.set_queue(name, parent=parent, **h.draw.policy())
    events = [e for e in EVENTS if e.feature is None or e.feature in h.draw.features]
    for chosen in h.random.choices(events, [e.weight for e in events], k=LENGTH):
        h.on_event(chosen.happen.__name__)
        chosen.happen(h)
        promises.no_max_is_exceeded(h)
        if not h.draw.chance(0.8, "lag"):
            h.rest()
    h.on_event("the_cluster_drains")
    drain(h)


# Work arrives


@event(8)
def pod_arrives(h):
    name = h.name("p")
    h.model.pod(name, queue=h.some_queue(), **h.draw.template(name))


@event(4)
def equal_pods_arrive(h):
    name = h.name("e")
    h.model.pods(name, h.draw.one(2, 3, 5), queue=h.some_queue(), **h.draw.template(name))


@event(6, "applications")
def application_grows(h):
    queue = h.some_queue()
    app = f"{queue}-{h.draw.one(1, 2, 3)}"
    h.model.pods(h.name("a"), h.draw.one(1, 1, 2), queue=queue, app=app, **h.draw.template(app))


@event(1)
def pod_arrives_without_a_clear_queue(h):
    name = h.name("q")
    template = h.draw.template(name)
    if h.draw.chance(0.5):
        template["annotations"][names.PREFERRED_QUEUE_ANNOTATION] = h.some_queue()
    h.model.pod(name, queue=h.draw.one(None, None, "missing"), **template)


@event(0.5)
def pod_arrives_behind_another_gate(h):
    name = h.name("o")
    h.model.pod(name, queue=h.some_queue(), schedulingGates=[OTHER_GATE], **h.draw.template(name))


@event(0.5)
def other_gate_is_lifted(h):
    for pod in h.some(p for p in h.model.live() if OTHER_GATE in _gates(p)):
        h.model.edit(
            "Pod", key_of(pod), schedulingGates=[g for g in _gates(pod) if g != OTHER_GATE]
        )


@event(5, "gangs")
def gang_arrives(h):
    name, size = h.name("g"), h.draw.one(2, 2, 3, 4)
    template = h.templates[name] = h.draw.template(name) | {"group": name}
    h.model.add(manifests.pod_group(name, size, queue=h.some_queue(), **h.draw.timeout()))
    h.model.pods(name, size + h.draw.one(0, 0, 0, 0, -1, 1), **template)


@event(1.5, "gangs")
def mixed_gang_arrives(h):
    name, size = h.name("g"), h.draw.one(2, 3, 4)
    h.model.add(manifests.pod_group(name, size, queue=h.some_queue(), **h.draw.timeout()))
    for index in range(size):
        h.model.pod(f"{name}{index}", group=name, owned=True, **h.draw.placement(name))


@event(2, "gangs")
def declared_gang_arrives(h):
    name, size = h.name("d"), h.draw.one(2, 3)
    template = h.draw.template(name) | {"group": name, "queue": h.some_queue()}
    spec = {"minMember": size, "queue": template["queue"], **h.draw.timeout()}
    template["annotations"] |= h.draw.one(
        {names.MIN_MEMBER_ANNOTATION: str(size)}, {names.GROUP_SPEC_ANNOTATION: json.dumps(spec)}
    )
    h.templates[name] = template
    h.model.pods(name, size, **template)


@event(2, "gangs")
def driver_arrives(h):
    """Its executors come later, and are described by their role."""
    name, size, rules = h.name("s"), h.draw.size(), h.draw.node_rules()
    executors = {"minMember": h.draw.one(1, 2, 3), "resources": manifests.resources(**size)}
    roles = [{"name": "driver"}, {"name": "executor", **executors, **rules}]
    h.model.add(manifests.pod_group(name, roles=roles, queue=h.some_queue(), **h.draw.timeout()))
    h.model.pod(f"{name}d", group=name, role="driver", cpu=1, owned=True)
    h.templates[name] = size | rules | {"group": name, "role": "executor", "owned": True}


@event(1, "gangs")
def gang_with_min_resources_arrives(h):
    name = h.name("m")
    spec = {"minResources": h.draw.quota(2, 4, 6), "queue": h.some_queue(), **h.draw.timeout()}
    h.model.add(manifests.pod_group(name, h.draw.one(1, 1, 2), **spec))
    template = h.templates[name] = h.draw.template(name) | {"group": name}
    h.model.pods(name, h.draw.one(1, 2), **template)


@event(4, "gangs")
def members_arrive(h):
    for template in h.some([t for t in h.templates.values() if "group" in t][-3:]):
        if h.draw.chance(0.15):
            template = template | h.draw.size()
        h.model.pods(h.name("j"), h.draw.one(1, 1, 2), **template)


@event(0.7, "gangs")
def gang_is_resized(h):
    groups = h.model.objects["PodGroup"]
    for key in h.some(key for key in groups if groups[key]["spec"].get("minMember")):
        h.model.edit("PodGroup", key, minMember=h.draw.one(1, 2, 3, 4))


@event(3, "gangs")
def gang_owner_arrives(h):
    name, size = h.name("w"), h.draw.one(2, 3, 4)
    template = h.draw.template(name) | {"queue": h.some_queue()}
    if h.draw.chance(0.5):
        h.model.add(manifests.pod_group(name, size, **h.draw.timeout()))
        template["group"] = name
    if h.draw.chance(0.3):
        h.owners.append(GangOwner(h.model, name, "ReplicaSet", template=template, replicas=size))
    else:
        h.owners.append(gang_job(h.model, name, size, size + h.draw.one(0, 0, 1, 4), **template))


@event(1.5, "gangs")
def gang_owner_is_scaled_or_suspended(h):
    for owner in h.some(h.owners):
        if owner.kind == "Job" and h.draw.chance(0.5):
            owner.edit(suspend=not h.model.get(owner.name, "Job")["spec"].get("suspend"))
        else:
            field = "parallelism" if owner.kind == "Job" else "replicas"
            owner.edit(**{field: h.draw.one(0, 1, 2, 3, 4)})


@event(3, "gangs")
def gang_runs_again(h):
    """All its pods go at once, and other work takes some of their room before they are back."""
    h.rest()
    for owner in h.some(owner for owner in h.owners if owner.active()):
        if h.draw.chance(0.5):
            h.model.finish(*owner.active(), phase="Failed")
        else:
            h.model.delete("Pod", *owner.active())
        pod_arrives(h)
        h.model.settle()
        owner.sync()
        promises.a_run_starts_whole(h.model, owner)


@event(3, "reservations")
def reservation_arrives(h, **spec):
    name = h.name("r")
    template = h.draw.placement(name)
    spec |= {
        "template": manifests.pod_template(**template),
        "mode": h.draw.one("AllOrNothing", "Trickle"),
        "ttl": h.draw.one("1m", "10m", "10m"),
    }
    h.model.add(manifests.reservation(name, h.draw.one(1, 2, 3), queue=h.some_queue(), **spec))
    h.templates[name] = template | {"reservation": name, "owned": True}


@event(2.5, "bookings")
def booking_arrives(h):
    reservation_arrives(h, startTime=format_time(h.model.now + h.draw.one(20, 90, 500)))


@event(3, "reservations")
@event(1, "bookings")
def claimants_arrive(h):
    for template in h.some([t for t in h.templates.values() if "reservation" in t][-3:]):
        if h.draw.chance(0.3):
            template = template | h.draw.size()
        if h.draw.chance(0.3, "gangs"):
            h.model.gang(h.name("c"), 2, h.draw.timeout(), **template)
        else:
            h.model.pods(h.name("c"), h.draw.one(1, 1, 2), **template)


@event(1.5, "reservations")
def reservation_is_scaled(h):
    for key in h.some(h.model.objects["Reservation"]):
        h.model.edit("Reservation", key, replicas=h.draw.one(0, 1, 2, 3, 4))


event(4, "replicas")(replica_events.workload_arrives)
event(5, "replicas")(replica_events.workload_is_changed)
event(8, "replicas")(replica_events.controllers_act)
event(4, "replicas")(replica_events.replica_is_replaced_in_a_calm)


# Work ends


@event(6)
def pod_exits(h):
    for pod in h.some(_running(h)):
        h.model.finish(key_of(pod), phase=h.draw.one("Succeeded", "Succeeded", "Failed"))


@event(2, "gangs")
def gang_exits(h):
    for group in h.some(h.model.objects["PodGroup"].values()):
        marked = (names.POD_GROUP_LABEL, name_of(group))
        members = [p for p in _bound(h) if marked in p["metadata"]["labels"].items()]
        h.model.finish(*map(key_of, members), phase=h.draw.one("Succeeded", "Succeeded", "Failed"))


@event(4, "durations")
def pods_end_as_declared(h):
    for pod in _bound(h):
        marks = pod["metadata"]["annotations"]
        if admitted_queue(pod) and (duration := marks.get(names.DURATION_ANNOTATION)):
            began = parse_time(marks[names.ADMITTED_AT_ANNOTATION])
            if began + parse_duration(duration) <= h.model.now:
                h.model.finish(key_of(pod))


@event(2, "grace")
def pod_begins_to_stop(h):
    for pod in h.some(_running(h)):
        h.model.terminate(key_of(pod), h.draw.one(5, 60))


@event(2)
def something_is_deleted(h):
    kind = h.draw.one("Pod", "Pod", "Pod", "PodGroup", "Reservation")
    h.model.delete(kind, *h.some(h.model.objects[kind]))


# Pods that Muster does not admit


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


# Administrators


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


# The operator, the API server and the clock


@event(8, "lag")
def some_events_and_writes_get_through(h):
    h.model.deliver(h.draw.one(1, 2, 4, 8))
    if h.draw.chance(0.8):
        h.model.write(h.draw.one(1, 2, 4))
    if h.draw.chance(0.5):
        h.model.schedule()


@event(2, "refusals")
def writes_are_refused_or_taken_again(h):
    refused = h.draw.one(None, None, *["Hold", "Evict"] * 2, "Fail", "DeclareGroup", "Nominate")
    message = h.draw.one("exceeded quota: pods", "denied by a policy")
    h.model.refuse = lambda write: message if h.model.summarize(write).action == refused else None


@event(1, "refusals")
def kubelet_rejects_a_placeholder(h):
    for place in h.some(filter(bound_to, h.model.placeholders())):
        h.model.finish(key_of(place), phase="Failed")


@event(1.5, "stalls")
def scheduler_stalls_while_work_arrives(h):
    h.model.scheduling = False
    h.draw.one(pod_arrives, gang_arrives, driver_arrives, reservation_arrives)(h)
    if h.draw.chance(0.5):  # so that a gang may be bound in part
        h.model.settle()
        for pod in h.some(filter(is_pending, h.model.live())):
            if node := choose_node(h.model.objects, pod):
                h.model.edit("Pod", key_of(pod), nodeName=node)
    h.wait(h.draw.one(25, 130))
    h.model.scheduling = True


@event(7)
def time_passes(h):
    h.wait(h.draw.one(1, 6, 6, 35, 35, 130, 400))
    h.model.prune()


@event(2, "restarts")
def operator_is_killed(h):
    h.model.restart()


@event(1, "restarts")
def operator_restarts_at_rest(h):
    h.wait(6)
    promises.a_restart_rebuilds_the_same_ledger(h.model)


@event(3)
def work_arrives_or_ends_in_a_calm(h):
    """With no event in flight and nothing else to take the room, every lift must be sound."""
    h.rest()
    calm = not any(map(is_pending, h.model.live()))
    h.draw.one(pod_arrives, equal_pods_arrive, gang_arrives, pod_exits)(h)
    h.rest()
    if calm:
        promises.what_was_lifted_fits(h.model)


_CLAIM = "PersistentVolumeClaim"


def _storage():
    in_zone = {"matchExpressions": [manifests.requirement(ZONE, "In", ZONES[0])]}
    yield {
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}}},
    }
    yield {
        "kind": "StorageClass",
        "metadata": {"name": "zonal"},
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": [ZONES[1]]}]}],
    }


def _bound(h):
    return [pod for pod in h.model.live() if bound_to(pod)]


def _running(h):
    return [pod for pod in _bound(h) if not is_place(pod)]


def _ungated(h):
    return [pod for pod in h.model.live() if not has_gates(pod)]


def _volumes(pod):
    return pod["spec"].get("volumes", ())


def _gates(pod):
    return pod["spec"].get("schedulingGates", ())
