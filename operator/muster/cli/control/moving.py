"""What `muster move` writes."""

from muster.api import names, objects
from muster.cli.control.changes import Change, Plan
from muster.cli.control.target import RefusedError, Target, awaits_admission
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
    label = {"metadata": {"labels": {names.QUEUE_LABEL: queue}}}
    if target.kind == "job":
        plan.changes.append(Change("job", target.view.metadata, label))
        plan.notes += [f"all of podgroup/{gang.metadata.name} moves" for gang in target.gangs]
    if not target.gangs:
        plan.changes += [Change("pod", pod.metadata, label) for pod in target.waiting]
    if admitted := len(target.pods) - len(target.waiting):
        plan.notes.append(f"the old queue keeps the {counted(admitted, 'pod')} already admitted")
    return plan


def _require_movable(target: Target) -> None:
    if isinstance(target.view, objects.Pod) and (
        gang := target.view.metadata.labels.get(names.POD_GROUP_LABEL)
    ):
        raise RefusedError(f"{target} waits with its gang; move podgroup/{gang}")
    for pod in target.waiting:
        if reservation := pod.metadata.labels.get(names.RESERVATION_LABEL):
            raise RefusedError(f"{target} waits in the queue of reservation/{reservation}")
    for group in target.gangs:
        if not awaits_admission(group):
            state = f"podgroup/{group.metadata.name} is {group.status.phase}"
            raise RefusedError(f"{target} is not waiting: {state}")
