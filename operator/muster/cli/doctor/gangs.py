"""Finds gangs that hold nodes with fewer members than they need. It trusts no phase to say so."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from muster.api import crds, names
from muster.api.duration import read_time
from muster.api.objects import Pod
from muster.cli.doctor.finding import Finding, hidden
from muster.cli.membership import gang_key, is_placeholder, refusal_in, state_of
from muster.cli.snapshot import Snapshot
from muster.cli.terminal import counted, some_of


def gangs_in_part(snapshot: Snapshot, now: float) -> Finding:
    if "podgroups" in snapshot.denied:
        return hidden("gangs", "PodGroups")
    pods: dict[str, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods.values():
        pods[gang_key(pod)].append(pod)
    recent = now - snapshot.installation.settings.bind_timeout
    found = [
        f"{key} runs {running} of {_minimum(group)}"
        for key, group in snapshot.pod_groups.items()
        if (running := sum(map(_runs, pods[key]))) and _lacks_members(group, pods[key], recent)
    ]
    if not found:
        total = counted(len(snapshot.pod_groups), "gang")
        return Finding("gangs", "ok", f"none of {total} stands in part")
    advice = (
        "Those members hold room, and probably wait for the rest. "
        "muster why podgroup/NAME says what keeps the rest."
    )
    return Finding("gangs", "warning", some_of(found), advice)


def _minimum(group: crds.PodGroup) -> int:
    return group.status.min_member or group.spec.minimum


def _lacks_members(group: crds.PodGroup, pods: Sequence[Pod], recent: float) -> bool:
    """What was admitted after `recent` may still be on its way to a node."""
    spec, status = group.spec, group.status
    starting = not status.started_at and read_time(status.admitted_at, 0) > recent
    if starting or status.released:  # with onTimeout: Release, a part is what was asked for
        return False
    # Pods that are left from an earlier Job of the same name are not of this run.
    owners = {pod.metadata.controller for pod in pods if _runs(pod)}
    done = [p for p in pods if p.has_done_its_work and p.metadata.controller in owners]
    present = Counter(map(_role, [*done, *(pod for pod in pods if _has_room(pod, recent))]))
    lacking = _minimum(group) - present.total()
    if _minimum(group) == spec.minimum and spec.roles:
        lacking = sum(max(role.min_member - present[role.name], 0) for role in spec.roles)
    return lacking > max(status.succeeded - len(done), 0)  # those may have been deleted


def _runs(pod: Pod) -> bool:
    leaving = pod.metadata.deletion_timestamp
    return state_of(pod) == "Running" and not (leaving or is_placeholder(pod))


def _has_room(pod: Pod, recent: float) -> bool:
    """A placeholder has it for a member to come."""
    if pod.metadata.deletion_timestamp:
        return False
    if state_of(pod) != "Admitted":
        return state_of(pod) == "Running"
    refusal = refusal_in(pod.status.conditions, "PodScheduled")
    lifted = pod.metadata.annotations.get(names.ADMITTED_AT_ANNOTATION)
    fresh = read_time(lifted or pod.metadata.creation_timestamp, 0) > recent
    return fresh and not (refusal and refusal.reason == "Unschedulable")


def _role(pod: Pod) -> str:
    if is_placeholder(pod):
        return pod.metadata.annotations.get(names.PLACE_ROLE_ANNOTATION, "")
    return pod.metadata.labels.get(names.ROLE_LABEL, "")
