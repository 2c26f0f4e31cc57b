"""Applications have no object, so they are put together from their pods."""

from collections import Counter

import msgspec

from muster.api import names, objects
from muster.api.duration import read_time
from muster.api.quantity import format_resources
from muster.api.requests import effective_requests
from muster.cli.membership import Membership, application_of, is_placeholder, refusal_in, state_of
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


def applications(snapshot: Snapshot, now: float) -> list[Application]:
    """By namespace, and then oldest first."""
    membership = Membership(snapshot)
    members: dict[tuple[str, str], list[objects.Pod]] = {}
    for pod in sorted(membership.managed_pods(), key=_seniority):
        if not is_placeholder(pod):
            members.setdefault((pod.metadata.namespace, application_of(pod)), []).append(pod)
    return [_summarise(name, pods, membership, now) for (_, name), pods in members.items()]


def _seniority(pod: objects.Pod) -> tuple[str, str, str]:
    return pod.metadata.namespace, pod.metadata.creation_timestamp or "", pod.metadata.name


def _summarise(
    name: str, pods: list[objects.Pod], membership: Membership, now: float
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
    used = Counter[str]()
    for pod in charged:
        used.update(effective_requests(pod.spec, pod.status))
    reports = (refusal_in(pod.status.conditions, names.ADMITTED_CONDITION) for pod in waiting)
    report = next(filter(None, reports), objects.Condition())
    return Application(
        namespace=first.metadata.namespace,
        id=name,
        queue=queue,
        state=state,
        pods={key.lower(): count for key, count in states.items()},
        tags={names.STATE_AWARE_DISABLED_TAG: "true"} if opts_out else {},
        used=format_resources(used),
        created=pods[0].metadata.creation_timestamp,
        reason=report.reason,
        message=report.message,
    )


def _is_starting(pod: objects.Pod, queue: str, membership: Membership, now: float) -> bool:
    annotations, policy = pod.metadata.annotations, membership.tree.named(queue).policy
    admitted = annotations.get(names.ADMITTED_AT_ANNOTATION) or pod.metadata.creation_timestamp
    return (
        policy.ordering == "StateAware"
        and annotations.get(names.APPLICATION_STATE_ANNOTATION) != "Running"
        and now < read_time(admitted, 0) + policy.starting_timeout
    )
