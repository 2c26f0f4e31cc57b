"""Work ends, or is deleted."""

from model.events.table import Events
from model.pods import (
    admitted_queue,
    bound_to,
    is_place,
    key_of,
    name_of,
)
from muster.api import names
from muster.api.duration import parse_duration, parse_time

event = Events()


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


def _bound(h):
    return [pod for pod in h.model.live() if bound_to(pod)]


def _running(h):
    return [pod for pod in _bound(h) if not is_place(pod)]
