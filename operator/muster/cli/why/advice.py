"""What the user could change, for each cause."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from muster.api import names
from muster.api.names import Reason
from muster.api.quantity import parse_resources
from muster.api.standing import Unknown
from muster.cli.usage import UNREPORTED
from muster.cli.why.answer import Answer, Cause, Domain, Limit, Remedy
from muster.cli.why.worked_out import ADMISSIBLE
from muster.engine.model import causes
from muster.engine.model.node import Constraint

_DOCTOR = "If this lasts, run `muster doctor`: the operator may be down."
_GENERAL: dict[str, str] = {
    Reason.QUEUE_NOT_FOUND: "Have the Queue created or corrected, or submit again to one that "
    "`muster queues` lists.",
    Reason.QUEUE_NOT_ALLOWED: "Submit again to another queue, or have an administrator admit "
    "this namespace.",
    Reason.QUEUE_PAUSED: "Ask an administrator to end the pause.",
    Reason.QUEUE_DRAINING: "Move it to another queue with `muster move`, or ask an administrator "
    "when spec.draining will be unset.",
    Reason.BUDGET_SPENT: "Wait for the budget to renew, have it raised, or use `muster move`.",
    Reason.OTHER_GATES: "See the controller that owns each gate. Muster lifts only its own.",
    Reason.WAITING_FOR_TURN: "Wait for its turn.",
    Reason.WAITING_FOR_QUOTA: "Wait for running work to end, request less, or have the limit "
    "raised.",
    Reason.WAITING_FOR_NODES: "Wait, mend what the message names, or have suitable nodes added.",
    Reason.WAITING_FOR_VOLUME: "Create or mend the claim; `kubectl describe pvc` shows its state.",
    Reason.WAITING_FOR_MEMBERS: "Create the missing pods or PodGroup, or lower minMember. A Job's "
    "parallelism must reach it.",
    Reason.WAITING_FOR_RESERVATION: "Check that the Reservation exists and that the pod fits its "
    "template, or raise its replicas.",
    Reason.EXCEEDS_QUOTA: "Request less, or have the limit that the message names raised.",
    Reason.EXCEEDS_CLUSTER: "Mend what the message names, or have suitable nodes added.",
    "Unschedulable": "Muster does not hold it back. Mend what the scheduler names, or wait for "
    "room.",
    "NotBound": "If this lasts, check that the scheduler in spec.schedulerName runs.",
    "Suspended": "Set spec.suspend to false, or see the controller that suspended it.",
    "FailedCreate": "Mend what the message names. The Job controller tries again by itself.",
    UNREPORTED: _DOCTOR,
    ADMISSIBLE: _DOCTOR,
}
_BACKFILL = f"Wait, or give it a {names.DURATION_ANNOTATION} that ends before the room is needed."
_FOR_KIND: dict[str, str] = {
    causes.Paused.__name__: "Ask an administrator to unset spec.paused on queue {queue}.",
    causes.TooManyApplications.__name__: "Wait for an application to end, or have "
    "maxRunningApplications of queue {queue} raised.",
    causes.AnotherIsStarting.__name__: "Wait for that application to start.",
    causes.BudgetSpent.__name__: "Wait until {renews_at}, have budget.hours.{resource} of queue "
    "{queue} raised, or use `muster move`. `muster usage --by user` shows who spent it.",
    causes.Booked.__name__: _BACKFILL,
    causes.Overbooked.__name__: "Book fewer places, or another time.",
}
_FOR_REMEDY = {
    "Wait": "Wait for running work to end.",
    "RequestLess": "Request less for each pod.",
    "ReopenNodes": "Have the cordoned or unhealthy nodes brought back.",
}
_FOR_CONSTRAINT: dict[str, str] = {
    Constraint.SELECTOR: "Loosen its nodeSelector or node affinity",
    Constraint.VOLUMES: "Use volumes that other nodes can reach",
    Constraint.TOPOLOGY: "Make its required topology preferred, or require a wider domain",
    Constraint.HOST_PORT: "Drop or change its host ports",
}
_ABOUT_QUOTA = (causes.ShortOfQuota.__name__, causes.ExceedsQuota.__name__)
_ABOUT_NODES = (causes.ShortOfNodes.__name__, causes.ExceedsCluster.__name__)


def advise(answer: Answer) -> list[str]:
    if not answer.waiting:
        return []
    if answer.booked and answer.reason == Reason.WAITING_FOR_TURN:
        return ["Wait, or set an earlier spec.startTime."]
    found = answer.causes or [Cause(answer.reason, answer.reason, answer.message)]
    lines = [_for_remedy(one) for one in answer.remedies if one.change == "AllowFlavor"]
    lines += [line for cause in found for line in _for_cause(cause, answer)]
    if answer.start_unknown == Unknown.NO_DURATION:
        lines.append(f"Annotate pods with {names.DURATION_ANNOTATION} to get start estimates.")
    lines += [
        f"Run `muster why {name} -n {answer.namespace}`."
        for name in answer.part_of
        if answer.reason == Reason.WAITING_FOR_RESERVATION and name.startswith("reservation/")
    ]
    return list(dict.fromkeys(lines))


def _for_cause(cause: Cause, answer: Answer) -> Iterator[str]:
    if cause.kind in _ABOUT_QUOTA and answer.limits:
        yield from map(_for_limits, _binding_together(answer.limits))
    elif cause.reason == Reason.HELD:
        work = answer.held_by or f"{answer.kind}/{answer.name}"
        yield f"Run `muster resume {work} -n {answer.namespace}`. It has kept its age."
    elif cause.everywhere:
        yield "Ask an administrator to run `muster resume --all`."
    elif cause.user:
        yield _for_user(cause)
    elif cause.kind == causes.NoFlavor.__name__:
        yield from _for_no_flavor(cause, answer)
    elif cause.domain and not cause.domain.labelled:
        yield f"Correct {cause.domain.label} in its topology, or have the nodes given that label."
    elif cause.kind in _ABOUT_NODES and answer.source == "replay":
        yield from map(_for_remedy, answer.remedies)
        if cause.domain:
            yield from _for_domain(cause.domain)
        if not answer.remedies:
            yield "No one change to its pods would give them nodes; see what rules each node out."
        if answer.remedies != [Remedy("Loosen", Constraint.AFFINITY)]:  # else it lacks company
            yield "Have nodes added that suit it."
    elif cause.kind in _FOR_KIND:
        yield _FOR_KIND[cause.kind].format(**asdict(cause))
    elif cause.reason in _GENERAL:
        yield _GENERAL[cause.reason]


def _for_user(cause: Cause) -> str:
    field = f"max.{cause.resource}" if cause.resource else "maxRunningApplications"
    more = f"have a higher {field} given to {cause.user} in spec.users of queue {cause.queue}"
    if cause.reason == Reason.EXCEEDS_QUOTA:
        return f"Request less, or {more}."
    return f"Wait for other work of {cause.user} to end, cancel some of it, or {more}."


def _for_no_flavor(cause: Cause, answer: Answer) -> Iterator[str]:
    if unknown := ", ".join(cause.unknown_flavors):
        yield f"Correct the name {unknown}, or have a Flavor of that name created."
    if barred := ", ".join(cause.barred_flavors):
        yield f"Have {barred} added to spec.flavors of queue {answer.queue} and of those above it."
    if not cause.flavors or set(cause.flavors) - {*cause.unknown_flavors, *cause.barred_flavors}:
        yield "Drop the labels of its nodeSelector that contradict its flavors."
    if answer.flavors:
        yield f"Name a flavor that its queue may use: {', '.join(answer.flavors)}."


def _for_domain(domain: Domain) -> Iterator[str]:
    if 0 < domain.most < domain.needed and not domain.slice_size:
        room = f"has room for {domain.most} of its {domain.needed} pods"
        yield f"Make it smaller: the best domain of {domain.label} {room}."


def _binding_together(limits: Sequence[Limit]) -> Iterator[list[Limit]]:
    """By resource. One flavor is enough, so each is a way out, with the limits over all."""
    for resource in dict.fromkeys(limit.resource for limit in limits):
        own = [limit for limit in limits if limit.resource == resource]
        for flavor in dict.fromkeys(limit.flavor for limit in own if limit.flavor) or [""]:
            yield [limit for limit in own if limit.flavor in ("", flavor)]


def _for_limits(limits: Sequence[Limit]) -> str:
    """For one resource. Meeting one level's limit is of no use while another's binds."""
    name = limits[0].resource

    def number(amount: str) -> int:
        return parse_resources({name: amount}).get(name, 0)

    bounds = (one.max if number(one.needed) > number(one.max) else one.free for one in limits)
    within = min(bounds, key=number)
    levels = " and ".join(
        f"to {one.enough} {one.flavor and f'for flavor {one.flavor} '}in queue {one.queue}"
        for one in limits
    )
    start = f"Request at most {within} {name}, or have" if number(within) else "Have"
    return f"{start} max.{name} raised {levels}."


def _for_remedy(remedy: Remedy) -> str:
    if remedy.change == "AllowFlavor":
        return f"Add {' and '.join(remedy.flavors)} to its flavors: it would start there now."
    if remedy.change == "Loosen":
        change = _FOR_CONSTRAINT.get(remedy.constraint, f"Loosen {remedy.constraint}")
        return f"{change}: without that, the nodes have room for it."
    if remedy.change == "Tolerate":
        taints = " and ".join(remedy.taints)
        return f"Tolerate {taints}, if those nodes are meant for this work: they have room for it."
    return _FOR_REMEDY[remedy.change]
