"""What happens to a new pod. This is the only call that an ordinary pod costs.

Every step leaves a pod that it has already seen unchanged, since the API server calls again
when a later webhook edits the pod.
"""

from muster.api import names
from muster_webhook import marks
from muster_webhook.application import assign_application
from muster_webhook.asides import stands_aside
from muster_webhook.dialects.translation import translate
from muster_webhook.jobs import name_gang
from muster_webhook.pod import Draft, Pod
from muster_webhook.policy import Policy, is_daemon
from muster_webhook.review import Request, Verdict
from muster_webhook.validation import forgeries, preset_node

_UNCOUNTED_DEVICES = (
    "spec.resourceClaims: Muster does not count claimed devices, in quota or in node fit"
)


def mutate_pod(request: Request, policy: Policy) -> Verdict:
    if request.operation != "CREATE":
        return Verdict()
    pod = request.new(Pod)
    if policy.leaves_alone(request, pod):
        return Verdict()
    needs_gate = policy.needs_gate(request, pod)

    draft = Draft.of(pod)
    _reset_own_annotations(draft, is_daemon(request, pod))
    name_gang(draft)
    foreign = translate(draft, policy.dialects, request.uid)
    if policy.observe:
        # A broken foreign mark stops the translation short, and here it does not stop the pod.
        assign_application(draft, request.uid)
    else:
        if draft.scheduler_name in policy.absent_schedulers:
            draft.scheduler_name = "default-scheduler"
        if needs_gate and names.GATE not in draft.gates:
            draft.gates.append(names.GATE)

    # The draft is checked, and not the pod, so that whatever a step writes is checked too.
    faults = [*preset_node(pod, needs_gate), *foreign.refusals]
    faults += marks.refusals(draft.labels, draft.annotations)
    faults += stands_aside(draft, request.namespace, policy.asides)
    judged = policy.enforce(faults, forgeries(pod))
    warnings = [*judged.warnings, *marks.warnings(draft.labels, draft.annotations)]
    warnings += foreign.warnings
    if pod.spec.resource_claims:
        warnings.append(_UNCOUNTED_DEVICES)
    return Verdict(judged.refusals, warnings, draft.patch())


def _reset_own_annotations(draft: Draft, daemon: bool) -> None:
    # Dropped rather than refused: a manifest saved from a running pod carries them.
    for key in (*names.OPERATOR_ANNOTATIONS, names.DAEMON_ANNOTATION):
        draft.annotations.pop(key, None)
    if daemon:
        draft.annotations[names.DAEMON_ANNOTATION] = "true"
