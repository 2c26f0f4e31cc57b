"""The words for each cause. Nothing reads them back."""

import math
from collections.abc import Iterator, Sequence

from muster.api.duration import format_time
from muster.api.names import Why
from muster.api.quantity import format_amount
from muster.api.resource_names import stated
from muster.engine.model import causes
from muster.engine.model.node import Constraint
from muster.engine.model.queues import Queue

_RULED_OUT = {
    Constraint.SELECTOR: "not matching its nodeSelector or node affinity",
    Constraint.SITE: "outside its group's topology domain",
    Constraint.CLAIMS: "without the devices that are allocated to it",
    Constraint.VOLUMES: "unable to reach its volumes",
    Constraint.TAINTS: "tainted or cordoned",
    Constraint.AVOIDED: "avoided for now, after a kubelet's rejection",
}
_OWN_RULES = {Constraint.HOST_PORT: "its host ports"}
_MOST_FURTHER_CAUSES = 5


def in_words(cause: causes.Cause, noun: str, queue: Queue) -> Why:
    """`noun` is what waits, and `queue` where."""
    return Why(cause.reason, _message(cause, noun, queue))


def also_in_words(further: Sequence[causes.Cause], noun: str, queue: Queue) -> str:
    """What follows the words of the first cause."""
    told = [f". Also, {_message(cause, noun, queue)}" for cause in further[:_MOST_FURTHER_CAUSES]]
    untold = len(further) - len(told)
    return "".join(told) + (f". `muster why` has {_count(untold, 'more cause')}" if untold else "")


def _message(cause: causes.Cause, noun: str, queue: Queue) -> str:
    level = f"queue {(cause.level or queue).name}"
    on_path = level + (f" (above queue {queue.name})" if cause.level is not queue else "")
    match cause:
        case causes.ExceedsQuota(_, key, needed):
            need, limit = (format_amount(key.resource, n) for n in (needed, key.limit))
            return f"this {noun} needs {need} {key.resource}, but the max of {on_path} is {limit}"
        case causes.ExceedsCluster(_, misfit, flavors):
            report = _misfit(misfit, "") + _hint(misfit, queue)
            return f"this {noun} would not fit{_in(flavors)} even on an empty cluster: {report}"
        case causes.NoFlavor(_, named, unknown, barred):
            faults = [f"no Flavor is named {', '.join(unknown)}"] * bool(unknown)
            faults += [f"{level} may not use {', '.join(barred)}"] * bool(barred)
            if rest := [name for name in named if name not in (*unknown, *barred)]:
                faults.append(f"its nodeSelector rules out {', '.join(rest)}")
            fault = "; ".join(faults) or f"its nodeSelector rules out all those of {level}"
            return f"this {noun} has no flavor to run in: {fault}"
        case causes.Paused(_, everywhere):
            return "every queue is paused" if everywhere else f"{on_path} is paused"
        case causes.BudgetSpent(_, resource, renews_at):
            spent = f"has spent its budget of {resource} hours"
            return f"{on_path} {spent}, which renews at {format_time(renews_at)}"
        case causes.ExceedsUserLimit(_, user, resource, most, needed):
            allowed = f"user {user} may use {format_amount(resource, most)} in {on_path}"
            return f"this {noun} needs {_amount(resource, needed)}, but {allowed}"
        case causes.UserAtLimit(_, user, "", most, _, running):
            return f"user {user} has {running} applications in {on_path}, and may run {most}"
        case causes.UserAtLimit(_, user, resource, most, needed, used, ahead):
            has = (
                f"{format_amount(resource, max(most - used, 0))} of {_amount(resource, most)} free"
            )
            before = f", and their earlier work {format_amount(resource, ahead)}" if ahead else ""
            need = format_amount(resource, needed)
            return f"user {user} has {has} in {on_path}; this {noun} needs {need}{before}"
        case causes.TooManyApplications(_, running, most):
            return f"{level} has {running} applications, and its maxRunningApplications is {most}"
        case causes.AnotherIsStarting():
            until = "until its second pod is admitted or startingTimeout passes"
            return f"another application in {level} is Starting, {until}"
        case causes.ShortOfQuota(_, keys, needs):
            key = min((key for key in keys if key.scope is cause.level), key=lambda k: k.resource)
            amounts = (max(key.free, 0), key.limit, needs[key.resource])
            free, limit, need = (format_amount(key.resource, amount) for amount in amounts)
            return f"{on_path} has {free} of {limit} {key.resource} free; this {noun} needs {need}"
        case causes.ShortOfNodes(_, causes.Misfit() as misfit, gathering, flavors):
            kept = ". Room that comes free is kept for it" if gathering else ""
            report = _misfit(misfit, " free") + kept + _hint(misfit, queue)
            return f"no room for this {noun}{_in(flavors)}: {report}"
        case causes.ShortOfNodes(flavors=flavors):
            return f"the nodes{_in(flavors)} have no room for this {noun} now"
        case causes.Booked(_, due):
            in_way = f"this {noun} would neither have ended nor could it be evicted by then"
            return f"the room is booked from {format_time(due)}, and {in_way}"
        case causes.Overbooked(_, due, earlier, short, quota, places):
            lack = f"there will be room for {places - short} of its {places} places"
            if quota:
                lack = f"{level} will be {_amount(quota.resource, short)} short"
            return (
                f"this booking cannot be honoured: by {format_time(due)} {lack}, beside "
                f"{earlier} earlier bookings and the running work that will not have ended"
            )
        case causes.TooManyBookings(_, most):
            return f"this booking cannot be honoured: {level} has {most} already, which is the most"
        case causes.QuotaKept(_, key, other, amount):
            rival = f"an earlier {other} that needs {format_amount(key.resource, amount)}"
            return f"the free {key.resource} of {on_path} is kept for {rival}"
        case causes.NodesKept(_, other_queue, pods):
            rival = f"earlier work of {pods} pods in queue {other_queue.name}"
            return f"node room that would suit this {noun} is kept for {rival}"
        case causes.KeptForReplacement(scope):
            what = f"free quota of {on_path}" if scope else f"node room that would suit this {noun}"
            return f"the {what} is kept a short while for the replacement of the pod that left it"
        case causes.Next():
            return f"this {noun} is next"
    raise TypeError(f"no words for {cause}")


def owed_in_words(owed: causes.Owed) -> str:
    holders = "; ".join(
        f"queue {queue.name}"
        + (f", shielded by {' and '.join(s.value for s in shields)}" if shields else "")
        for queue, shields in owed.holders
    )
    text = (
        f". It is within the guarantee of queue {owed.level.name}, whose room is lent to {holders}"
    )
    if not owed.may_evict:
        return f"{text}. Its preemption policy is Never"
    if not any(holder.shields for holder in owed.holders):
        return text
    if owed.deadline == math.inf:
        return f"{text}. Set preemption.deadline on its queue to overrule that"
    return f"{text}. Nothing shields them from {format_time(owed.deadline)} (preemption.deadline)"


def hindrance_in_words(hindrance: causes.Hindrance) -> str:
    if hindrance.budget:
        return f"PodDisruptionBudget {hindrance.budget} stands in the way of evictions"
    if hindrance.fragmented:
        return "Nothing is evicted: the room that it may take is fragmented across nodes"
    return "Nothing is evicted: what it may take would not be enough"


def _in(flavors: Sequence[str]) -> str:
    if named := [name for name in flavors if name]:
        return f" in flavor{'s' * (len(named) > 1)} {' and '.join(named)}"
    return " outside the flavors" if flavors else ""


def _domain(fit: causes.DomainFit) -> str:
    kind = fit.key.rpartition("/")[2]
    if not fit.labelled:
        return f"no node has the label {fit.key}, which its topology requires"
    if fit.slice_size:
        slices = f"{fit.most} of its {_count(fit.needed, 'slice')} of {fit.slice_size} pods"
        report = f"there is room for {slices}, each in one {kind}"
    elif fit.most >= fit.needed:
        report = f"its {fit.needed} pods would fit but for its topology, by {kind}"
    elif fit.whole_nodes:
        report = f"no {kind} has more than {fit.most} of the {fit.needed} nodes needed"
    else:
        report = f"no {kind} has room for more than {fit.most} of its {fit.needed} pods"
    if fit.next_free is None:
        return report
    short = fit.most < fit.needed and not fit.slice_size
    who = f"{kind} {fit.next_free[0]} will" if short else "there will be room"
    return f"{report}; {who} at {format_time(fit.next_free[1])}"


def _hint(misfit: causes.Misfit, queue: Queue) -> str:
    if misfit.domain:
        return ""
    fit = misfit.shape
    has_room = fit and not any(one.nodes_short for one in fit.resources)
    rules = [out.constraint for out in fit.ruled_out] if fit and has_room else misfit.own_rules
    if Constraint.AFFINITY in rules:
        return ""  # more nodes of the same kind would bring it no closer to the pods that it wants
    return f". If the cluster has an autoscaler, set whenFull: ScaleUp on queue {queue.name}"


def _misfit(misfit: causes.Misfit, free: str) -> str:
    """`free` is " free" if it is about what is free now, and empty if about capacity."""
    if misfit.domain:
        return _domain(misfit.domain)
    if misfit.own_rules:
        rules = " and ".join(_OWN_RULES.get(rule, rule.value) for rule in misfit.own_rules)
        as_it_is = f"; as it is, there is room for {misfit.fitting}" if misfit.fitting else ""
        return f"its {misfit.seats} pods would fit but for {rules}{as_it_is}"
    if (fit := misfit.shape) is None:
        totals = ", ".join(
            f"{_amount(name, needed)} of the {format_amount(name, room)}{free}"
            for name, needed, room in misfit.totals
            if name != "pods"
        )
        apart = f"do not fit together on {_count(misfit.nodes, 'suitable node')}"
        return f"its {misfit.seats} pods {apart}; they need {totals or 'a slot each'}"
    if not fit.nodes:
        return (
            "there are no such nodes" if fit.shape.rules.site.flavor else "the cluster has no nodes"
        )
    nodes, reasons = _count(fit.nodes, "node"), "; ".join(_shape_fit(fit, free))
    if not reasons and fit.left and fit.shape.inter_pod:
        reasons = "its host ports, pod affinity or topology spread leave no node for the rest"
    if misfit.seats == 1:
        return f"of {nodes}, {reasons}"
    sizes = stated(fit.shape.requests).items()
    size = ", ".join(_amount(name, amount) for name, amount in sizes if name != "pods")
    head = f"there is room for {misfit.fitting} of its {_count(fit.pods, 'pod')}"
    return f"{head}{size and f' of {size}'} on {nodes}: {reasons}"


def _shape_fit(fit: causes.ShapeFit, free: str) -> Iterator[str]:
    for out in fit.ruled_out:
        yield f"{out.nodes} {_RULED_OUT.get(out.constraint, f'ruled out by {out.name}')}"
    for name, short, best, total, slots in fit.resources:
        amount, whole = fit.shape.requests[name], f"{_amount(name, total)}{free}"
        if short:
            need, most = format_amount(name, amount), format_amount(name, best)
            yield f"{short} short of {name} (a pod needs {need}, the best of them has {most}{free})"
        if slots >= fit.pods or (fit.pods == 1 and not free):
            continue
        if total >= amount * fit.pods:
            yield f"the {whole} in all are fragmented across nodes"
        elif fit.pods > 1:
            yield f"together they need {format_amount(name, amount * fit.pods)}, of {whole}"


def _amount(name: str, amount: int) -> str:
    return f"{format_amount(name, amount)} {name}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
