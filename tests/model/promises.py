"""What users must see in any history, judged from manifests."""

from collections import Counter, defaultdict

from model.draws import BETWEEN_PODS
from model.judge import find_room
from model.pods import (
    admitted_queue,
    bound_to,
    is_daemon,
    is_gated,
    is_pending,
    is_place,
    is_terminating,
    key_of,
    nominated_to,
    pinned_to,
    placements,
    requests,
)
from model.scheduler import choose_node
from model.writes import summarize
from muster.api import names
from muster.api.duration import parse_duration

_MOST_JUDGED = 5
_SLACK = 5


def no_max_is_exceeded(history):
    """A max may be lowered below what runs, so this compares with the highest that it has been."""
    used = defaultdict(Counter)
    for pod in history.model.live():
        queue = admitted_queue(pod)
        while queue:
            used[queue].update(requests(pod))
            queue = history.lasting_parent.get(queue)
    for queue, limits in history.highest_max.items():
        for resource, limit in limits.items():
            assert used[queue][resource] <= limit, f"queue {queue} is past its max of {resource}"


def a_restart_rebuilds_the_same_ledger(model):
    bound = {key_of(pod) for pod in model.live() if bound_to(pod)}
    before = {key: queue for key, queue in model.charges().items() if key in bound}
    model.restart()
    lost = before.items() - model.charges().items()
    assert not lost, f"a restart lost the charges {sorted(lost)}"


def a_run_starts_whole(model, owner):
    """Call when none of the owner's pods is admitted, and it has just created new ones."""
    pods, before = set(owner.active()), len(model.log)
    model.settle()
    group = model.objects["PodGroup"].get(f"team/{owner.gang}")
    if group is None or group["status"].get("released"):
        return
    writes = map(summarize, model.log[before:])
    lifted = {w.subject for w in writes if w.action == "Lift" and w.subject[5:] in pods}
    # Those with rules between pods are lifted one at a time, with places held for the rest.
    held = len(lifted) + len(model.placeholders(owner.gang[:40]))
    least = len(pods) if owner.gang != owner.name else min(len(pods), group["spec"]["minMember"])
    assert not lifted or held >= least, f"only {sorted(lifted)} of {sorted(pods)} were let in"


def no_gang_stays_in_part(history):
    """A pod that holds room for a gang below its minimum is evicted within the timeout."""
    model, since = history.model, {}
    for key, group in model.objects["PodGroup"].items():
        status, spec = group.get("status", {}), group["spec"]
        if spec.get("roles") or status.get("released") or "refusals" in history.draw.features:
            continue
        marked = (names.POD_GROUP_LABEL, key.split("/")[1])
        members = (p for p in model.live() if marked in p["metadata"]["labels"].items())
        bound = [pod for pod in members if bound_to(pod) and not is_terminating(pod)]
        if len(bound) + status.get("succeeded", 0) >= status.get("minMember", 0):
            continue
        if not (status.get("runs") or status.get("admittedAt") or status.get("rollingBack")):
            continue  # they ran before this PodGroup was made
        for pod in (p for p in bound if admitted_queue(p) and "ownerReferences" in p["metadata"]):
            # A change among the bound members may have made it whole between two looks.
            run = (key_of(pod), status.get("runs"), frozenset(map(key_of, bound)))
            since[run] = history.in_part_since.get(run, model.now)
            allowed = parse_duration(spec.get("timeout", "15m")) + _SLACK
            assert model.now - since[run] <= allowed, f"{key} stays in part: {status['message']}"
    history.in_part_since = since


def nothing_waits_for_room_that_is_there(history):
    model, live = history.model, history.model.live()
    rules_between_pods = not history.draw.features.isdisjoint(BETWEEN_PODS)
    hidden = any(_hides_room(pod, rules_between_pods) for pod in live)
    for pods in _waiting_units(model):
        if rules_between_pods and any(pod["spec"] != pods[0]["spec"] for pod in pods):
            continue  # a stated limit: unequal members under such rules are placed greedily
        key = key_of(pods[0])
        reason, message = model.describe(key)
        if reason == "ExceedsCluster":
            daemons = [(p, pinned_to(p)) for p in live if is_daemon(p) and not is_gated(p)]
            room = find_room(model.objects, pods, daemons)
        elif reason == "WaitingForNodes" and not hidden:
            # A nominee takes room, but is no company for a pod with affinity.
            bound = placements(live)
            nominees = [
                (pod, nominated_to(pod))
                for pod in live
                if nominated_to(pod) and not bound_to(pod) and pod not in pods
            ]
            room = find_room(model.objects, pods, bound) and find_room(
                model.objects, pods, bound + nominees
            )
        else:
            continue
        assert not room, f"{key} would fit on {room}, but has {reason}: {message}"


def what_was_lifted_fits(model):
    """Nor may the nomination of a pod that still waits keep it off its room."""
    for pod in filter(is_pending, model.live()):
        if names.POD_GROUP_LABEL in pod["metadata"]["labels"] and not model.settings.nominate:
            continue  # with nominations off, nothing steers a gang's members to their plan
        if (queue := admitted_queue(pod)) and not scales_up(model, queue):
            assert choose_node(model.objects, pod), f"{key_of(pod)} was let in, and has no room"


def _waiting_units(model):
    """The gated pods that start alone, and the small plain gangs that have never been admitted."""
    members = defaultdict(list)
    for pod in model.live():
        labels = pod["metadata"]["labels"]
        if names.POD_GROUP_LABEL in labels:
            members[f"{pod['metadata']['namespace']}/{labels[names.POD_GROUP_LABEL]}"].append(pod)
        elif _waits_plainly(pod):
            yield [pod]
    for key, pods in members.items():
        group = model.objects["PodGroup"].get(key)
        if not group or group["spec"].get("roles") or group["spec"].get("minResources"):
            continue
        status = group.get("status", {})
        fresh = not any(map(status.get, ("admittedAt", "attempts", "startedAt", "released")))
        whole = len(pods) == group["spec"]["minMember"] <= _MOST_JUDGED
        if fresh and whole and all(map(_waits_plainly, pods)):
            yield pods


def scales_up(model, queue):
    return model.objects["Queue"].get(queue, {}).get("spec", {}).get("whenFull") == "ScaleUp"


def _hides_room(pod, rules_between_pods):
    """Whether the engine rightly counts more for this pod than its manifest shows."""
    if is_place(pod) and rules_between_pods:
        return True  # the labels and ports of the pod that it stands for
    if bound_to(pod):
        return names.RESERVATION_LABEL in pod["metadata"]["labels"]  # the whole of its place
    return is_pending(pod) and bool(admitted_queue(pod))  # the node that was planned for it


def _waits_plainly(pod):
    claims = names.RESERVATION_LABEL in pod["metadata"]["labels"]
    return is_gated(pod) and not claims and not is_terminating(pod)
