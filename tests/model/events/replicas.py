"""The events of a random history that concern Deployments, StatefulSets and DaemonSets."""

from model.draws import BETWEEN_PODS
from model.events.table import Events
from model.filters import fits
from model.pods import bound_to, is_gated, is_pending, key_of, placements
from model.workloads import DaemonSet, Deployment, StatefulSet
from muster.api import names

_ONE_QUEUE_FOR_GOOD = {"edits", "namespaces", "slots", "bookings", "volumes", "scale-up"}
event = Events()


@event(4, "replicas")
def workload_arrives(h):
    name, replicas = h.name("w"), h.draw.one(1, 2, 3)
    template = h.draw.template(name) | {"owned": False, "queue": h.some_queue()}
    surge, unavailable = h.draw.one((1, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    deployment = Deployment(
        h.model, name, replicas, surge=surge, unavailable=unavailable, **template
    )
    others = [StatefulSet(h.model, name, replicas, **template)]
    if h.draw.chance(0.7, "outsiders"):
        others = [DaemonSet(h.model, name, namespace=h.draw.one("team", "outside"), cpu="500m")]
    h.workloads.append(h.draw.one(deployment, *others))
    controllers_act(h)


@event(5, "replicas")
def workload_is_changed(h):
    for workload in h.some(h.workloads):
        if h.draw.chance(0.1):
            workload.delete()
        elif h.draw.chance(0.2):
            workload.replicas = h.draw.one(0, 1, 2, 4)
        else:
            resized = h.draw.chance(0.3) and not isinstance(workload, DaemonSet)
            workload.update(broken=h.draw.chance(0.1), **h.draw.size() if resized else {})
    controllers_act(h)


@event(8, "replicas")
def controllers_act(h):
    for _ in range(h.draw.one(1, 2, 4)):
        for workload in h.workloads:
            workload.reconcile()
        if not h.draw.chance(0.7, "lag"):
            h.wait(h.draw.one(0, 0, 6, 35))


@event(4, "replicas")
def replica_is_replaced_in_a_calm(h):
    """Whatever else waits, the backlog does not get the room or the quota of a lost replica."""
    model = h.model
    h.wait(model.settings.replacement_timeout)
    if h.draw.features & {*BETWEEN_PODS, *_ONE_QUEUE_FOR_GOOD} or not _is_calm(h):
        return
    settled = [w for w in h.workloads if len(w.ready(w.revision)) == len(w.pods()) == w.replicas]
    for workload in h.some(w for w in settled if w.replicas and not (w.deleted or w.reconcile())):
        (pod,) = h.some(workload.ready())
        others = placements(p for p in model.live() if p is not pod)
        node = model.objects["Node"].get(bound_to(pod))
        timed = names.DURATION_ANNOTATION in pod["metadata"]["annotations"]
        if timed or not (node and fits(model.objects, pod, node, others)):
            return
        model.delete("Pod", key_of(pod))
        model.settle()
        workload.reconcile()
        model.settle()
        for waiting in filter(is_gated, workload.pods()):
            raise AssertionError(f"{key_of(waiting)} waits: {model.describe(key_of(waiting))}")


def _is_calm(h):
    """No preemptor, gang under repair or pending pod may take the room, and no turn is due."""
    queues = [queue["spec"] for queue in h.model.objects["Queue"].values()]
    claims = any(spec.get("guaranteed") or spec["ordering"] == "StateAware" for spec in queues)
    preempts = claims or "priorities" in h.draw.features
    lost = any(
        group.get("status", {}).get("admittedAt") for group in h.model.objects["PodGroup"].values()
    )
    return not (preempts or lost or any(map(is_pending, h.model.live())))
