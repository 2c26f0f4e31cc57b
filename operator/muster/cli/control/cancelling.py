"""What `muster cancel` deletes, so that no controller makes the work again unnoticed."""

from muster.api import objects
from muster.cli.control.changes import Change, Plan
from muster.cli.control.target import Job, RefusedError, Target
from muster.cli.listing import list_if_allowed, path_of
from muster.cli.terminal import counted, some_of
from muster.kube.client import Client


async def plan_cancel(client: Client, target: Target) -> Plan:
    if target.kind == "podgroup":
        return await _of_gang(client, target)
    plan = Plan("cancelled", [Change(target.kind, target.view.metadata, None)])
    if (maker := _maker(target.view)) and (target.pods or target.kind == "job"):
        plan.notes.append(f"{_name(maker)} may make it again; delete that to end the work")
    elif target.kind == "pod":
        plan.notes += [f"podgroup/{gang.metadata.name} is left without it" for gang in target.gangs]
    return plan


async def _of_gang(client: Client, target: Target) -> Plan:
    own = target.view.metadata
    makers = {maker for pod in target.pods if (maker := _maker(pod))}
    # A Job may have no pod at present: suspended, backing off, or standing aside for a quota.
    uids = {owner.uid for owner in (*makers, *own.owner_references)}
    listed = await list_if_allowed(client, path_of("job", own.namespace), Job)
    jobs = [
        job
        for job in (listed or {}).values()
        if not job.has_ended and (job.metadata.uid in uids or job.gang == own.name)
    ]
    going = {view.metadata.uid for view in (*jobs, *target.pods)}
    makers.update(filter(None, map(_maker, jobs)))
    if own.controller and own.controller.kind not in ("Job", "Pod"):
        makers.add(own.controller)
    if left := {_name(maker) for maker in makers if maker.uid not in going}:
        raise RefusedError(
            f"{target} was not cancelled, since {some_of(left)} would make it again; delete that, "
            "or what owns it"
        )
    of_jobs = {job.metadata.uid for job in jobs}
    bare = [pod for pod in target.pods if not ((m := _maker(pod)) and m.uid in of_jobs)]
    changes = [Change("job", job.metadata, None) for job in jobs]
    changes += [Change("pod", pod.metadata, None) for pod in bare]
    parts = [some_of([f"job/{job.metadata.name}" for job in jobs])] if jobs else []
    parts += [counted(len(bare), "pod")] if bare else []
    done = f"cancelled, with {' and '.join(parts)}" if parts else "cancelled"
    return Plan(done, [*changes, Change("podgroup", own, None)])


def _maker(view: objects.Object) -> objects.OwnerReference | None:
    """A CronJob does not make the same run again."""
    owner = view.metadata.controller
    return owner if owner and owner.kind != "CronJob" else None


def _name(owner: objects.OwnerReference) -> str:
    return f"{owner.kind.lower()}/{owner.name}"
