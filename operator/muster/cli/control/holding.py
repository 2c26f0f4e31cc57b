"""What `muster hold` and `muster resume` write."""

from collections.abc import Iterator

from muster.api import crds, names, objects
from muster.cli.control.changes import Change, Plan, annotate
from muster.cli.control.target import Job, RefusedError, Target, owner_name
from muster.cli.terminal import counted, some_of
from muster.kube.client import Client

_HOLD = names.HOLD_ANNOTATION


async def plan_hold(_: Client, target: Target) -> Plan:
    target.require_waiting()
    view = target.view
    if isinstance(view, objects.Pod) and _says(target.owner(view)) == "false":
        owner = owner_name(view)
        raise RefusedError(f'{owner} has {_HOLD}: "false", which overrules its pods; hold {owner}')
    target.require_effect(_HOLD, "true")
    plan = Plan("held", [annotate(target.kind, view, _HOLD, "true")])
    if isinstance(view, crds.PodGroup):
        plan.changes = [Change(target.kind, view.metadata, {"spec": {"hold": True}})]
    if admitted := len(target.pods) - len(target.waiting):
        plan.notes.append(f"a hold does not stop the {counted(admitted, 'pod')} already admitted")
    return plan


async def plan_resume(_: Client, target: Target) -> Plan:
    view, changes = target.view, []
    if isinstance(view, crds.PodGroup) and view.spec.hold:
        changes.append(Change(target.kind, view.metadata, {"spec": {"hold": False}}))
    if isinstance(view, Job):
        # A Job's template cannot be changed, so its hold has to be overruled.
        wanted = "false" if _says(view.spec.template) == "true" else None
        if _says(view) != wanted:
            changes.append(annotate("job", view, _HOLD, wanted))
    changes += [annotate("pod", pod, _HOLD, None) for pod in target.waiting if _says(pod) == "true"]
    if others := some_of(set(_other_holders(target))):
        remark = f"{target} is still held by {others}; resume that"
        if not changes:
            raise RefusedError(remark)
        return Plan("resumed", changes, [remark])
    return Plan("resumed" if changes else "is not held", changes)


def _other_holders(target: Target) -> Iterator[str]:
    if target.kind != "podgroup":
        yield from (f"podgroup/{gang.metadata.name}" for gang in target.gangs if gang.spec.hold)
    if target.kind != "job":
        yield from (owner_name(p) for p in target.waiting if _says(target.owner(p)) == "true")


def _says(view: objects.Object | None) -> str | None:
    return view.metadata.annotations.get(_HOLD) if view else None
