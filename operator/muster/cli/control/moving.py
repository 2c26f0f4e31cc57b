"""What `muster move` writes."""

from muster.api import names, objects
from muster.cli.control.changes import Change, Plan
from muster.cli.control.target import RefusedError, Target, awaits_admission, owner_name
from muster.cli.membership import Membership
from muster.cli.snapshot import take_snapshot
from muster.cli.terminal import counted
from muster.kube.client import Client


async def plan_move(client: Client, target: Target, queue: str) -> Plan:
    target.require_waiting()
    _require_movable(target)
    snapshot = await take_snapshot(client, target.namespace, everywhere=False)
    # For a caller who cannot see these, the webhook judges.
    if "queues" not in snapshot.denied and target.namespace in snapshot.namespaces:
        membership = Membership(snapshot)
        tree = membership.tree
        if refusal := tree.refusal(tree.named(queue), membership.namespace(target.namespace)):
            raise RefusedError(f"{target} cannot be moved: {refusal.message}")
    plan = Plan(f"moved to queue {queue}")
    # A PodGroup's queue wins over its pods' labels, so the gang moves in one write.
    plan.changes = [
        Change("podgroup", g.metadata, {"spec": {"queue": queue}}) for g in target.gangs
    ]
    own = target.view.metadata
    if target.kind == "job":
        # The webhook notes a move only when the label changes.
        noted = own.annotations.get(names.MOVED_TO_ANNOTATION) == queue
        if own.labels.get(names.QUEUE_LABEL) == queue and not noted:
            plan.changes.append(_label(target, None))
        shared = (gang for gang in target.gangs if names.DECLARED_LABEL not in gang.metadata.labels)
        plan.notes += [f"all of podgroup/{gang.metadata.name} moves" for gang in shared]
    if target.kind != "podgroup":
        plan.changes.append(_label(target, queue))
    return plan


def _label(target: Target, queue: str | None) -> Change:
    patch = {"metadata": {"labels": {names.QUEUE_LABEL: queue}}}
    return Change(target.kind, target.view.metadata, patch)


def _require_movable(target: Target) -> None:
    if isinstance(pod := target.view, objects.Pod):
        if gang := pod.metadata.labels.get(names.POD_GROUP_LABEL):
            raise RefusedError(f"{target} waits with its gang; move podgroup/{gang}")
        if (job := target.owner(pod)) and names.MOVED_TO_ANNOTATION in job.metadata.annotations:
            raise RefusedError(f"{target} follows {owner_name(pod)}, which was moved; move that")
    if admitted := len(target.pods) - len(target.waiting):
        raise RefusedError(f"{target} is not waiting: it has {counted(admitted, 'admitted pod')}")
    for member in target.waiting:
        if reservation := member.metadata.labels.get(names.RESERVATION_LABEL):
            raise RefusedError(f"{target} waits in the queue of reservation/{reservation}")
    for group in target.gangs:
        if not awaits_admission(group):
            state = f"podgroup/{group.metadata.name} is {group.status.phase}"
            raise RefusedError(f"{target} is not waiting: {state}")
