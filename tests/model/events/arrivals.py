"""Pods, gangs and Reservations arrive, and their owners change them."""

import json

from model import promises
from model.controllers import GangOwner, gang_job
from model.events.table import Events
from model.pods import (
    key_of,
)
from muster.api import names
from muster.api.duration import format_time
from support import manifests

OTHER_GATE = {"name": "example.com/other"}
event = Events()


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


def _gates(pod):
    return pod["spec"].get("schedulingGates", ())
