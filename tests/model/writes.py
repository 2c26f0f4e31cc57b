"""What a decision says, and what it does to the manifest of a pod."""

from typing import NamedTuple

import msgspec

from model.pods import merge
from muster.api import names
from muster.api.duration import format_time
from muster.api.kinds import BY_NAME as KINDS
from muster.controller.actions import admission_marks
from muster.controller.pins import spec_patch
from muster.engine.model import decisions as d
from muster.engine.model.shape import pod_shape


class Summary(NamedTuple):
    """A decision in plain words."""

    action: str
    subject: str
    node: str = ""
    queue: str = ""
    reason: str = ""
    message: str = ""


def summarize(decision):
    action = type(decision).__name__
    match decision:
        case d.Nominate(pod, node):
            return Summary(action, pod.key, node)
        case d.Lift(pod, queue, node):
            return Summary(action, pod.key, node, queue, "backfilled" * decision.backfilled)
        case d.Hold(place):
            return Summary(action, place.key, decision.node, decision.queue, decision.role)
        case d.Evict(pod, _, message, reason):
            return Summary(action, pod.key, reason=reason, message=message)
        case d.Fail(pod, message):
            return Summary(action, pod.key, message=message)
        case d.Notice(subject, reason, message):
            key = f"{subject.namespace}/{subject.name}"
            return Summary(action, key, reason=reason, message=message)
        case d.Release(subject) | d.MarkRunning(subject) | d.Fence(subject):
            return Summary(action, subject.key)
        case d.Record(ref) | d.DeclareGroup(ref) | d.RetireGroup(ref):
            return Summary(action, f"{ref.namespace}/{ref.name}")
    raise TypeError(decision)


def patch_pod(pod, decision, now):
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    match decision:
        case d.Nominate(_, node):
            status["nominatedNodeName"] = node
        case d.Lift():
            spec["schedulingGates"] = [
                g for g in spec["schedulingGates"] if g["name"] != names.GATE
            ]
            metadata["annotations"] |= admission_marks(decision)
            if decision.pin:
                rules = pod_shape(msgspec.convert(pod, KINDS["Pod"].view), False).rules
                merge(spec, spec_patch(decision.pin, rules))
        case d.MarkRunning():
            metadata["annotations"][names.APPLICATION_STATE_ANNOTATION] = "Running"
        case d.Evict():
            status["conditions"] = [{"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}]
            forced = decision.grace is not None
            grace = 0 if forced else spec.get("terminationGracePeriodSeconds", 0)
            metadata["deletionTimestamp"] = format_time(now + grace)
            if not grace or not spec.get("nodeName"):
                status["phase"] = "Failed"
        case d.Fail():
            status["phase"] = "Failed"
