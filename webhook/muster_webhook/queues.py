"""What the schema cannot check in a Queue: its amounts, and its place in the tree."""

from collections.abc import Iterator, Mapping

from muster.api.crds import FlavorQuota, Queue, QueueSpec
from muster.api.duration import parse_duration
from muster.api.names import MAX_QUEUE_DEPTH
from muster.api.quantity import Quantity, parse_millis
from muster.kube.client import ApiError
from muster_webhook import fields, locality
from muster_webhook.review import Verdict, quoted
from muster_webhook.stored import FindQueue

_Quotas = Mapping[str, QueueSpec | FlavorQuota]  # by field


async def check_queue(queue: Queue, old: Queue | None, find: FindQueue) -> Verdict:
    spec = queue.spec
    flavors = spec.flavors or ()
    quotas: dict[str, QueueSpec | FlavorQuota] = {"spec": spec}
    quotas |= {f"spec.flavors[{index}]": flavor for index, flavor in enumerate(flavors)}
    refusals = list(_bad_amounts(quotas))
    allowances = _allowances(spec)
    for field, amounts in allowances.items():
        refusals += fields.bad_quantities(field, amounts)
    refusals += locality.bad_flavor_names("spec.flavors", [flavor.name for flavor in flavors])
    durations = {
        "spec.startingTimeout": spec.starting_timeout,
        "spec.overtakeFor": spec.overtake_for,
        "spec.scaleUpTimeout": spec.scale_up_timeout,
        "spec.bookingHorizon": spec.booking_horizon,
        "spec.preemption.deadline": spec.preemption.deadline if spec.preemption else None,
        "spec.preemption.delay": spec.preemption.delay if spec.preemption else None,
        "spec.shortJobs.upTo": spec.short_jobs.up_to if spec.short_jobs else None,
        "spec.shortJobs.mayDelay": spec.short_jobs.may_delay if spec.short_jobs else None,
    }
    refusals += _bad_span("spec.maxDuration", spec.max_duration)
    if spec.fair_share:
        refusals += _bad_span("spec.fairShare.halfLife", spec.fair_share.half_life)
    for field, text in durations.items():
        refusals += fields.bad_duration(field, text)
    refusals += fields.bad_selector("spec.namespaceSelector", spec.namespace_selector)
    warnings = [
        warning
        for field, amounts in (_amounts(quotas) | allowances).items()
        for warning in fields.unknown_resources(field, amounts)
    ]
    ancestry = await _check_ancestry(queue, not old or old.spec.parent != spec.parent, find)
    return Verdict([*refusals, *ancestry.refusals], [*warnings, *ancestry.warnings])


def _amounts(quotas: _Quotas) -> dict[str, Mapping[str, Quantity]]:
    return {
        f"{field}.{name}": amounts or {}
        for field, quota in quotas.items()
        for name, amounts in (("guaranteed", quota.guaranteed), ("max", quota.max))
    }


def _allowances(spec: QueueSpec) -> dict[str, Mapping[str, Quantity]]:
    lists: dict[str, Mapping[str, Quantity]] = {
        f"spec.users[{index}].max": user.max for index, user in enumerate(spec.users or ())
    }
    if spec.per_user:
        lists["spec.perUser.max"] = spec.per_user.max
    if spec.budget:
        lists["spec.budget.hours"] = spec.budget.hours
    return lists


def _bad_span(field: str, text: str | None) -> list[str]:
    faults = list(fields.bad_duration(field, text))
    if text is not None and not faults and parse_duration(text) <= 0:
        return [f"{field}: {quoted(text)} is no time at all; write more than zero, or remove it"]
    return faults


def _bad_amounts(quotas: _Quotas) -> Iterator[str]:
    lists = _amounts(quotas)
    if unreadable := [fault for at in lists for fault in fields.bad_quantities(at, lists[at])]:
        yield from unreadable
        return
    for field in quotas:
        for name, amount in lists[f"{field}.guaranteed"].items():
            # The queue's own max counts over all flavors, so it bounds each of them too.
            for at in (f"{field}.max", "spec.max"):
                if name in lists[at] and parse_millis(amount) > parse_millis(lists[at][name]):
                    yield (
                        f"{field}.guaranteed[{name}]: {amount} is above the max of "
                        f"{lists[at][name]}; lower the guarantee or raise {at}[{name}]"
                    )
                    break


async def _check_ancestry(queue: Queue, newly_placed: bool, find: FindQueue) -> Verdict:
    path = [queue.metadata.name]
    while parent := queue.spec.parent:
        if parent in path:
            cycle = " -> ".join([*path, parent])
            return Verdict([f"spec.parent: {cycle} is a cycle; name another parent, or none"])
        if len(path) == MAX_QUEUE_DEPTH:
            refusal = (
                f"spec.parent: this Queue would be deeper than the limit of {MAX_QUEUE_DEPTH} "
                "levels; name a parent nearer the top"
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
