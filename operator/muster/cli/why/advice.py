"""What the user could change, for each reason."""

from muster.api import names
from muster.api.names import Reason
from muster.api.standing import Unknown
from muster.cli.usage import UNREPORTED
from muster.cli.why.answer import Answer
from muster.cli.why.worked_out import ADMISSIBLE
from muster.engine.model.node import Constraint

_DOCTOR = "If this lasts, run `muster doctor`: the operator may be down."
_GENERAL: dict[str, str] = {
    Reason.QUEUE_NOT_FOUND: "Have the Queue created or corrected, or submit again to one that "
    "`muster queues` lists.",
    Reason.QUEUE_NOT_ALLOWED: "Submit again to another queue, or have an administrator admit "
    "this namespace.",
    Reason.QUEUE_PAUSED: "Ask an administrator to unset spec.paused on that Queue.",
    Reason.OTHER_GATES: "See the controller that owns each gate. Muster lifts only its own.",
    Reason.WAITING_FOR_TURN: "Wait, or submit again with a higher PriorityClass.",
    Reason.WAITING_FOR_QUOTA: "Wait for running work to end, request less, or have the limit "
    "raised.",
    Reason.WAITING_FOR_NODES: "Wait for running work to end, request less for each pod, or have "
    "nodes added.",
    Reason.WAITING_FOR_VOLUME: "Create or mend the claim; `kubectl describe pvc` shows its state.",
    Reason.WAITING_FOR_MEMBERS: "Create the missing pods or PodGroup, or lower minMember. A Job's "
    "parallelism must reach it.",
    Reason.WAITING_FOR_RESERVATION: "Check that the Reservation exists and that the pod fits its "
    "template, or raise its replicas.",
    Reason.EXCEEDS_QUOTA: "Request less, use another queue, or have the max raised.",
    Reason.EXCEEDS_CLUSTER: "Request less, check selectors and tolerations, or have suitable "
    "nodes added.",
    "Unschedulable": "Muster does not hold it back. Mend what the scheduler names, or wait for "
    "room.",
    "NotBound": "If this lasts, check that the scheduler in spec.schedulerName runs.",
    "Suspended": "Set spec.suspend to false, or see the controller that suspended it.",
    "FailedCreate": "Mend what the message names. The Job controller tries again by itself.",
    UNREPORTED: _DOCTOR,
    ADMISSIBLE: _DOCTOR,
}
_FOR_CONSTRAINT: dict[str, str] = {
    Constraint.SELECTOR: "Loosen its nodeSelector or node affinity",
    Constraint.TAINTS: "Tolerate the taint, if those nodes are meant for this work",
}


def advise(answer: Answer) -> list[str]:
    if not answer.waiting:
        return []
    if answer.booked and answer.reason == Reason.WAITING_FOR_TURN:
        return ["Wait, or set an earlier spec.startTime."]
    lines = []
    for limit in answer.limits:
        within = limit.max if answer.reason == Reason.EXCEEDS_QUOTA else limit.free
        less = "" if within == "0" else f"request at most {within} {limit.resource}, or "
        line = f"{less}have max.{limit.resource} of queue {limit.queue} raised above {limit.max}."
        lines.append(line[0].upper() + line[1:])
    if not lines and answer.reason in _GENERAL:
        lines.append(_GENERAL[answer.reason])
    if answer.reason in (Reason.WAITING_FOR_NODES, Reason.EXCEEDS_CLUSTER):
        lines += [
            f"{_FOR_CONSTRAINT[out.constraint]}: it rules out {out.nodes} of {fit.nodes} nodes."
            for fit in answer.nodes
            for out in fit.ruled_out
            if out.constraint in _FOR_CONSTRAINT
        ]
    if answer.start_unknown == Unknown.NO_DURATION:
        lines.append(f"Annotate pods with {names.DURATION_ANNOTATION} to get start estimates.")
    lines += [
        f"Run `muster why {name} -n {answer.namespace}`."
        for name in answer.part_of
        if answer.reason == Reason.WAITING_FOR_RESERVATION and name.startswith("reservation/")
    ]
    return list(dict.fromkeys(lines))
