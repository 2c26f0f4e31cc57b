"""What the schema cannot check in a Queue: its amounts, and its place in the tree."""

from collections.abc import Iterator

from muster.api.crds import Queue, QueueSpec
from muster.api.quantity import parse_millis
from muster.kube.client import ApiError
from muster_webhook import fields
from muster_webhook.review import Verdict, quoted
from muster_webhook.stored import FindQueue

_MAX_DEPTH = 100


async def check_queue(queue: Queue, old: Queue | None, find: FindQueue) -> Verdict:
    spec = queue.spec
    refusals = list(_bad_amounts(spec))
    durations = {
        "spec.startingTimeout": spec.starting_timeout,
        "spec.overtakeFor": spec.overtake_for,
        "spec.scaleUpTimeout": spec.scale_up_timeout,
        "spec.bookingHorizon": spec.booking_horizon,
        "spec.preemption.deadline": spec.preemption.deadline if spec.preemption else None,
        "spec.preemption.delay": spec.preemption.delay if spec.preemption else None,
    }
    for field, text in durations.items():
        refusals += fields.bad_duration(field, text)
    refusals += fields.bad_selector("spec.namespaceSelector", spec.namespace_selector)
    warnings = [
        *fields.unknown_resources("spec.guaranteed", spec.guaranteed),
        *fields.unknown_resources("spec.max", spec.max),
    ]
    ancestry = await _check_ancestry(queue, not old or old.spec.parent != spec.parent, find)
    return Verdict([*refusals, *ancestry.refusals], [*warnings, *ancestry.warnings])


def _bad_amounts(spec: QueueSpec) -> Iterator[str]:
    guaranteed, limits = spec.guaranteed or {}, spec.max or {}
    if unreadable := [
        *fields.bad_quantities("spec.guaranteed", guaranteed),
        *fields.bad_quantities("spec.max", limits),
    ]:
        yield from unreadable
        return
    for name, amount in guaranteed.items():
        if name in limits and parse_millis(amount) > parse_millis(limits[name]):
            yield (
                f"spec.guaranteed[{name}]: {amount} is above the max of {limits[name]}; lower "
                f"the guarantee or raise spec.max[{name}]"
            )


async def _check_ancestry(queue: Queue, newly_placed: bool, find: FindQueue) -> Verdict:
    path = [queue.metadata.name]
    while parent := queue.spec.parent:
        if parent in path:
            cycle = " -> ".join([*path, parent])
            return Verdict([f"spec.parent: {cycle} is a cycle; name another parent, or none"])
        if len(path) == _MAX_DEPTH:
            refusal = (
                f"spec.parent: this Queue would be deeper than the limit of {_MAX_DEPTH} levels; "
                "name a parent nearer the top"
            )
            return Verdict([refusal] if newly_placed else [])
        try:
            found = await find(parent)
        except ApiError as error:
            return Verdict(
                [f"spec.parent: cannot read Queue {quoted(parent)} ({error}); try again"]
            )
        if found is None:
            # Not refused: tools apply a tree of Queues in any order.
            return Verdict(
                warnings=[f"spec.parent: the ancestor {quoted(parent)} does not exist yet"]
            )
        path.append(parent)
        queue = found
    return Verdict()
