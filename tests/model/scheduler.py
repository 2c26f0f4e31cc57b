"""Chooses nodes as kube-scheduler does, on plain manifests."""

from model.filters import fits, liking, room
from model.pods import bound_to, is_live, name_of, nominated_to, placements, priority


def choose_node(objects, pod):
    """The nominated node if it fits, else the emptiest that it prefers; None if no node does."""
    bound, nominees = _others(objects, pod)
    nodes = objects["Node"]
    fitting = [name for name in nodes if _passes(objects, pod, nodes[name], bound, nominees)]
    if nominated_to(pod) in fitting:
        return nominated_to(pod)

    def free_cpu(name):
        return room(nodes[name], (p for p, where in bound + nominees if where == name))["cpu"]

    return max(fitting, key=lambda name: (liking(pod, nodes[name]), free_cpu(name)), default=None)


def choose_victims(objects, pod):
    """The pods of lower priority whose end would make room, on the node that loses the fewest."""
    if pod["spec"].get("preemptionPolicy") == "Never":
        return []
    bound, nominees = _others(objects, pod)
    options = {}
    for name, node in objects["Node"].items():
        lower = [p for p, where in bound if where == name and priority(p) < priority(pod)]
        staying = [
            (p, where) for p, where in bound if where != name or priority(p) >= priority(pod)
        ]
        if not (lower and _passes(objects, pod, node, staying, nominees)):
            continue
        for other in sorted(lower, key=priority, reverse=True):
            if _passes(objects, pod, node, [*staying, (other, name)], nominees):
                staying.append((other, name))
            else:
                options.setdefault(name, []).append(other)
    return options.get(nominated_to(pod)) or min(options.values(), key=len, default=[])


def fail(objects, pod):
    """Record that no node fits, and return whether that changes the pod.

    A pod that could preempt and finds no victims loses its nomination. It is tried again, and
    loses it again, only once other pods have come or gone.
    """
    status = pod["status"]
    changed = not status.get("conditions")
    status["conditions"] = [{"type": "PodScheduled", "reason": "Unschedulable"}]
    bound = [other["metadata"]["uid"] for other, _ in _others(objects, pod)[0]]
    tried = pod.get("failedBeside") != bound  # views ignore fields that they do not know
    pod["failedBeside"] = bound
    if tried and nominated_to(pod) and pod["spec"].get("preemptionPolicy") != "Never":
        status["nominatedNodeName"], changed = "", True
    return changed


def _others(objects, pod):
    live = [other for other in objects["Pod"].values() if other is not pod and is_live(other)]
    ahead = (other for other in live if not bound_to(other) and priority(other) >= priority(pod))
    return (
        placements(live),
        [(other, nominated_to(other)) for other in ahead if nominated_to(other)],
    )


def _passes(objects, pod, node, bound, nominees):
    """Nominees count only on the node being checked, and the pod must also fit without them."""
    here = [(other, where) for other, where in nominees if where == name_of(node)]
    return fits(objects, pod, node, bound + here) and (not here or fits(objects, pod, node, bound))
