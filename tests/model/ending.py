"""The end of a history: running work finishes until nothing moves, and nothing may be starved."""

import itertools

from model.draws import HOST, ZONE, ZONES
from model.filters import fits
from model.judge import find_room
from model.pods import (
    admitted_queue,
    bound_to,
    is_gated,
    is_pending,
    is_place,
    key_of,
    placements,
)
from model.promises import scales_up
from muster.api import names
from support import manifests

# Only a user or an administrator can end these waits.
_HOPELESS = {
    "ExceedsQuota",
    "ExceedsCluster",
    "OtherGates",
    "QueueNotAllowed",
    "QueueNotFound",
    "WaitingForMembers",
    "WaitingForReservation",
    "WaitingForVolume",
}
_RUN_TIME = 40
_LULL = 1000  # longer than any timeout or back-off
_MOST_ROUNDS = 200
_NEW_NODE = {"cpu": 32, "memory": "64Gi", "gpu": 16}


def drain(history):
    model = history.model
    _mend_the_cluster(history)
    idle = 0
    for _ in range(_MOST_ROUNDS):
        model.settle()
        moved = _autoscale(model, history.node_kinds)
        if not (moved or _running(model)):
            moved = _delete_stranded_work(model)
        history.wait(_LULL if idle else _RUN_TIME)
        running = _running(model)
        model.finish(*running)
        phases = [status.phase for status in _reservations(model).values()]
        idle = 0 if moved or running or "Available" in phases else idle + 1
        if idle == 3:
            return _nothing_is_starved(model)
    raise AssertionError("the cluster never drains")


def _mend_the_cluster(history):
    model = history.model
    model.refuse = lambda decision: None
    history.owners.clear()
    model.delete("ResourceQuota", *model.objects["ResourceQuota"])
    for name, queue in model.objects["Queue"].items():
        if queue["spec"].get("paused"):
            history.set_queue(name, paused=False)
    for name, node in model.objects["Node"].items():
        if node["spec"].get("unschedulable"):
            model.edit("Node", name, unschedulable=False)


def _autoscale(model, kinds):
    """Add a node for each pending pod of a ScaleUp queue that a new node would take."""
    added = False
    for pod, zone, kind in itertools.product(model.live(), ZONES, kinds):
        wanted = is_pending(pod) and scales_up(model, admitted_queue(pod))
        if (
            wanted
            and key_of(pod) in model.objects["Pod"]
            and _fits_a_new_node(model, pod, {ZONE: zone, **kind})
        ):
            model.nodes(**_NEW_NODE, labels={ZONE: zone, **kind})
            model.settle()
            added = True
    return added


def _fits_a_new_node(model, pod, labels):
    amounts = manifests.resources(**_NEW_NODE) | {"pods": "110"}
    node = manifests.node("new", amounts, {HOST: "new", **labels})
    objects = model.objects | {"Node": model.objects["Node"] | {"new": node}}
    return fits(objects, pod, node, placements(model.live()))


def _delete_stranded_work(model):
    """While nothing runs, users give up on what no node takes, new or old.

    That is work which is already admitted, and so holds quota, and work that wants to be near pods
    that will never come.
    """
    pods = model.live()
    stranded = [p for p in pods if is_pending(p) or (is_gated(p) and _lacks_company(model, p))]
    holders = [
        pod["metadata"]["annotations"][names.HOLDER_ANNOTATION].split("/")[:2]
        for pod in filter(is_place, stranded)
    ]
    holders += [
        ("Reservation", model.get(key, "Reservation")["metadata"]["name"])
        for key, status in _reservations(model).items()
        if status.phase == "Pending" and _lacks_company(model, _member_of(model, key))
    ]
    for kind, name in holders:
        label = names.POD_GROUP_LABEL if kind == "PodGroup" else names.RESERVATION_LABEL
        stranded += [pod for pod in pods if pod["metadata"]["labels"].get(label) == name]
        model.delete(kind, name)
    model.delete("Pod", *(key_of(pod) for pod in stranded if not is_place(pod)))
    return bool(stranded or holders)


def _lacks_company(model, pod):
    attracted = "podAffinity" in pod["spec"].get("affinity", {})
    return attracted and not find_room(model.objects, [pod])


def _member_of(model, key):
    template = model.get(key, "Reservation")["spec"]["template"]
    return template | {"metadata": template["metadata"] | {"namespace": key.split("/")[0]}}


def _nothing_is_starved(model):
    for pod in filter(is_gated, model.live()):
        reason, message = model.describe(key_of(pod))
        assert reason in _HOPELESS, f"{key_of(pod)} waits for ever with {reason}: {message}"
    for key, status in _reservations(model).items():
        over = status.phase in ("Expired", "Infeasible") or status.conditions[0].reason in _HOPELESS
        assert over, f"{key} is {status.phase} for ever: {status.message}"


def _running(model):
    return [key_of(pod) for pod in model.live() if bound_to(pod) and not is_place(pod)]


def _reservations(model):
    return {key: model.status(key, "Reservation") for key in model.objects["Reservation"]}
