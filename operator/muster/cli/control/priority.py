"""What `muster prioritize` writes."""

from muster.api import crds, names, objects
from muster.cli.control.changes import Change, Plan, annotate
from muster.cli.control.target import Job, RefusedError, Target, awaits_admission
from muster.cli.membership import Membership, gang_key, is_gated, own_mark
from muster.cli.owners import list_owners
from muster.cli.snapshot import Snapshot, take_snapshot
from muster.cli.terminal import counted
from muster.kube.client import Client

_PRIORITY = names.PRIORITY_ANNOTATION
_HIGHEST = 2**31 - 1


async def plan_priority(client: Client, target: Target, number: int | None) -> Plan:
    target.require_waiting()
    view = target.view
    if target.kind == "pod" and (gang := view.metadata.labels.get(names.POD_GROUP_LABEL)):
        raise RefusedError(f"{target} waits with its gang; prioritize podgroup/{gang}")
    notes: list[str] = []
    if number is None:
        snapshot = await take_snapshot(client, target.namespace)
        owners = await list_owners(client, snapshot.only_namespace)
        number, notes = first_in_queue(target, snapshot, {o.metadata.uid: o for o in owners})
    target.require_effect(_PRIORITY, str(number))
    plan = Plan(f"has priority {number}", notes=notes)
    if not isinstance(view, crds.PodGroup):
        plan.changes.append(annotate(target.kind, view, _PRIORITY, str(number)))
    # A PodGroup's priority counts unless it is 0, then a pod's own, and only then its Job's.
    gangs = (gang for gang in target.gangs if gang is view or gang.spec.priority)
    plan.changes += [Change("podgroup", g.metadata, {"spec": {"priority": number}}) for g in gangs]
    if isinstance(view, Job) or (isinstance(view, crds.PodGroup) and not number):
        stating = (pod for pod in target.waiting if own_mark(pod.metadata, _PRIORITY))
        plan.changes += [annotate("pod", pod, _PRIORITY, None) for pod in stating]
    if isinstance(view, Job) and (later := _stated(view.spec.template)) not in (None, number):
        plan.notes.append(f"the pods that it makes later have its template's priority, {later}")
    return plan


def first_in_queue(
    target: Target, snapshot: Snapshot, owners: dict[str, objects.Object]
) -> tuple[int, list[str]]:
    """The least number above all else that waits there, and what may still come before it."""
    membership = Membership(snapshot)
    queue = _queue_of(target, membership)
    own_pods = {pod.metadata.key for pod in target.pods}
    own_gangs = {gang.metadata.key for gang in target.gangs}
    rivals = [
        pod
        for key, pod in snapshot.pods.items()
        if is_gated(pod)
        and key not in own_pods
        and gang_key(pod) not in own_gangs
        and membership.queue_of(pod) == queue
    ]
    gangs = set(map(gang_key, rivals))
    numbers = [
        group.spec.priority
        for key, group in snapshot.pod_groups.items()
        if key in gangs
        or (key not in own_gangs and awaits_admission(group) and group.status.queue == queue)
    ]
    for pod in rivals:
        owner = owners.get(pod.metadata.controller.uid) if pod.metadata.controller else None
        numbers += [_stated(one) or 0 for one in (pod, owner) if one]
    highest = max([0, *numbers])
    notes = []
    if highest >= _HIGHEST:
        notes.append(f"other work in queue {queue} has the highest priority too")
    level = max((pod.spec.priority for pod in target.waiting), default=0)
    if above := sum(pod.spec.priority > level for pod in rivals):
        notes.append(f"a higher PriorityClass keeps {counted(above, 'pod')} ahead of it")
    if snapshot.only_namespace and queue != snapshot.only_namespace:
        notes.append(f"you see only namespace {target.namespace}; other work may have more")
    if (policy := membership.tree.named(queue).policy).order.sharing:
        notes.append(f"queue {queue} has ordering {policy.ordering}, so shares count too")
    return min(highest + 1, _HIGHEST), notes


def _queue_of(target: Target, membership: Membership) -> str:
    view = target.view
    if target.waiting:
        return membership.queue_of(target.waiting[0])
    if named := next((g.status.queue or g.spec.queue for g in target.gangs), ""):
        return named
    own = view.metadata
    template = view.spec.template.metadata.labels if isinstance(view, Job) else {}
    return (
        own.annotations.get(names.MOVED_TO_ANNOTATION)
        or (own.labels | template).get(names.QUEUE_LABEL)
        or membership.namespace(target.namespace).queue
    )


def _stated(view: objects.Object) -> int | None:
    try:
        return int(view.metadata.annotations.get(_PRIORITY, ""))
    except ValueError:
        return None
