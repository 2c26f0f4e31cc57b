"""Applications have no object, so they are put together from their pods."""

from collections import Counter

import msgspec

from muster.api import names, objects
from muster.api.duration import format_time, read_time
from muster.api.labels import owner_id
from muster.api.quantity import format_resources
from muster.api.requests import effective_requests
from muster.api.standing import NOT_IN_LINE, Standing, standing_of_group, standing_of_pod
from muster.cli.membership import (
    Membership,
    application_of,
    gang_key,
    is_placeholder,
    refusal_in,
    state_of,
)
from muster.cli.snapshot import Snapshot


class Application(msgspec.Struct, rename="camel"):
    namespace: str
    id: str
    queue: str
    state: str
    pods: dict[str, int]  # by state
    tags: dict[str, str]
    used: dict[str, str]
    created: str | None
    reason: str  # why its oldest waiting pod waits
    message: str
    name: str  # as kubectl would name it, unless its author chose the id
    user: str
    requests: dict[str, str]  # of all its pods that have not ended
    position: int | None  # in its queue
    estimated_start: str | None
    started: str | None


def applications(snapshot: Snapshot, now: float) -> list[Application]:
    """By namespace, and then oldest first."""
    membership = Membership(snapshot)
    members: dict[tuple[str, str], list[objects.Pod]] = {}
    for pod in sorted(membership.managed_pods(), key=_seniority):
        if not is_placeholder(pod):
            members.setdefault((pod.metadata.namespace, application_of(pod)), []).append(pod)
    return [
        _summarise(name, pods, snapshot, membership, now) for (_, name), pods in members.items()
    ]


def _seniority(pod: objects.Pod) -> tuple[str, str, str]:
    return pod.metadata.namespace, pod.metadata.creation_timestamp or "", pod.metadata.name


def _summarise(
    name: str, pods: list[objects.Pod], snapshot: Snapshot, membership: Membership, now: float
) -> Application:
    states = Counter(map(state_of, pods))
    charged = [pod for pod in pods if state_of(pod) in ("Admitted", "Running")]
    waiting = [pod for pod in pods if state_of(pod) == "Waiting"]
    first = (charged or waiting or pods)[0]
    queue = membership.queue_of(first)
    opts_out = first.metadata.labels.get(names.STATE_AWARE_LABEL) == "false"
    if len(charged) == 1 and not opts_out and _is_starting(first, queue, membership, now):
        state = "Starting"
    elif charged:
        state = "Running" if states["Running"] else "Admitted"
    elif waiting:
        state = "Waiting"
    else:
        state = state_of(pods[-1])  # a retry that succeeded outweighs the failure before it
    reports = (refusal_in(pod.status.conditions, names.ADMITTED_CONDITION) for pod in waiting)
    report = next(filter(None, reports), objects.Condition())
    gang = snapshot.pod_groups.get(gang_key(first))
    standings = [*map(standing_of_pod, waiting)]
    if gang and waiting:
        standings.append(standing_of_group(gang.status))
    standing = min((s for s in standings if s.position), key=_position, default=NOT_IN_LINE)
    admissions = (pod.metadata.annotations.get(names.ADMITTED_AT_ANNOTATION) for pod in pods)
    started = min(filter(None, (read_time(text, 0) for text in admissions)), default=None)
    user = first.metadata.annotations.get(names.USER_ANNOTATION, "")
    return Application(
        namespace=first.metadata.namespace,
        id=name,
        queue=queue,
        state=state,
        pods={key.lower(): count for key, count in states.items()},
        tags={names.STATE_AWARE_DISABLED_TAG: "true"} if opts_out else {},
        used=_requests(charged),
        created=pods[0].metadata.creation_timestamp,
        reason=report.reason,
        message=report.message,
        name=_name(name, pods),
        user=user or (gang.status.user if gang else ""),
        requests=_requests([*charged, *waiting]),
        position=standing.position or None,
        estimated_start=standing.estimated_start,
        started=format_time(started) if started else None,
    )


def _position(standing: Standing) -> int:
    return standing.position


def _requests(pods: list[objects.Pod]) -> dict[str, str]:
    total = Counter[str]()
    for pod in pods:
        total.update(effective_requests(pod.spec, pod.status))
    return format_resources(total)


def _name(application: str, pods: list[objects.Pod]) -> str:
    """The id that the webhook makes up is not a name that any command takes."""
    first, owners = pods[0].metadata, {pod.metadata.controller for pod in pods}
    if first.labels.get(names.STATE_AWARE_LABEL) != "false" or len(owners) > 1:
        return application
    owner = first.controller
    if owner and owner.kind == "Job" and (gang_key(pods[0]) or application == owner_id(owner)):
        return f"job/{owner.name}"
    return application


def _is_starting(pod: objects.Pod, queue: str, membership: Membership, now: float) -> bool:
    annotations, policy = pod.metadata.annotations, membership.tree.named(queue).policy
    admitted = annotations.get(names.ADMITTED_AT_ANNOTATION) or pod.metadata.creation_timestamp
    return (
        policy.order.state_aware
        and annotations.get(names.APPLICATION_STATE_ANNOTATION) != "Running"
        and now < read_time(admitted, 0) + policy.starting_timeout
    )
