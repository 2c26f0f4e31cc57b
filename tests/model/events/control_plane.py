"""Events lag, writes are refused, the operator is killed, and time passes."""

from model import promises
from model.events.arrivals import (
    driver_arrives,
    equal_pods_arrive,
    gang_arrives,
    pod_arrives,
    reservation_arrives,
)
from model.events.endings import pod_exits
from model.events.table import Events
from model.pods import (
    bound_to,
    is_pending,
    key_of,
)
from model.scheduler import choose_node
from model.writes import summarize

event = Events()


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
    h.model.refuse = lambda write: message if summarize(write).action == refused else None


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
