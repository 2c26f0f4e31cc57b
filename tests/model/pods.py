"""What can be read off a pod's manifest."""

import msgspec

from muster.api import names, objects
from muster.api.requests import effective_requests


def name_of(item):
    return item["metadata"]["name"]


def key_of(item):
    return f"{item['metadata']['namespace']}/{name_of(item)}"


def is_place(pod):
    return names.PLACEHOLDER_LABEL in pod["metadata"]["labels"]


def is_daemon(pod):
    return names.DAEMON_ANNOTATION in pod["metadata"]["annotations"]


def is_live(pod):
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def has_gates(pod):
    return bool(pod["spec"].get("schedulingGates"))


def is_gated(pod):
    """Whether it is a user's pod that waits for Muster."""
    return {"name": names.GATE} in pod["spec"].get("schedulingGates", ()) and not is_place(pod)


def is_pending(pod):
    """Whether kube-scheduler is looking for a node for it."""
    return not (bound_to(pod) or has_gates(pod) or is_terminating(pod))


def bound_to(pod):
    return pod["spec"].get("nodeName")


def placements(pods):
    """Those that are bound, as (pod, node name)."""
    return [(pod, bound_to(pod)) for pod in pods if bound_to(pod)]


def pinned_to(pod):
    """The node of a DaemonSet's pod."""
    affinity = pod["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return term["matchFields"][0]["values"][0]


def nominated_to(pod):
    return pod["status"].get("nominatedNodeName")


def admitted_queue(pod):
    return pod["metadata"]["annotations"].get(names.ADMITTED_QUEUE_ANNOTATION)


def priority(pod):
    return pod["spec"].get("priority", 0)


def requests(pod):
    if "requests" not in pod:  # a cache; views ignore fields that they do not know
        pod["requests"] = effective_requests(msgspec.convert(pod["spec"], objects.PodSpec))
    return pod["requests"]


def merge(target, patch):
    """As the API server applies a patch whose lists are atomic."""
    for field, value in patch.items():
        if isinstance(value, dict):
            target[field] = merge(dict(target.get(field) or {}), value)
        else:
            target[field] = value
    return target
