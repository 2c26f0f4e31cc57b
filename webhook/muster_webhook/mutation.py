"""What happens to a new pod. This is the only call that an ordinary pod costs.

Every step leaves a pod that it has already seen unchanged, since the API server calls again
when a later webhook edits the pod.
"""

from muster.api import names
from muster_webhook import inheritance, leaders, marks
from muster_webhook.application import assign_application
from muster_webhook.asides import stands_aside
from muster_webhook.dialects.translation import translate
from muster_webhook.pod import DEFAULT_SCHEDULER, Draft, Pod
from muster_webhook.policy import Policy, is_daemon
from muster_webhook.reapplied import keep_edits
from muster_webhook.review import Request, Verdict
from muster_webhook.submitters import record_on_pod
from muster_webhook.validation import forgeries, preset_node


def mutate_pod(request: Request, policy: Policy) -> Verdict:
    if request.operation == "UPDATE":
        return keep_edits(request, policy)
    if request.operation != "CREATE":
        return Verdict()
    pod = request.new(Pod)
    if policy.leaves_alone(request, pod):
        return Verdict()
    daemon, needs_gate = is_daemon(request, pod), policy.needs_gate(request, pod)
    draft, verdict = prepare_pod(pod, policy, request.uid, daemon=daemon, needs_gate=needs_gate)
    # Not part of what a workload is warned about, since it passes.
    aside = policy.enforce(stands_aside(draft, request.namespace, policy.asides))
    refusals, warnings = [*verdict.refusals, *aside.refusals], [*aside.warnings, *verdict.warnings]
    warnings += record_on_pod(draft, pod.metadata, request, policy)
    return Verdict(refusals, warnings, draft.patch(pod))


def prepare_pod(
    sent: Pod, policy: Policy, request_uid: str, *, daemon: bool, needs_gate: bool
) -> tuple[Draft, Verdict]:
    """Also run on a workload's template, to foretell what its pods will be told."""
    pod = Pod(inheritance.with_inherited(sent.metadata), sent.spec)
    draft = Draft.of(pod)
    _reset_own_annotations(draft, daemon)
    _name_gang(draft)
    foreign = translate(draft, policy.dialects, request_uid)
    # In observe mode too, since no other scheduler would ever bind the pod.
    if draft.scheduler_name in policy.absent_schedulers:
        draft.scheduler_name = DEFAULT_SCHEDULER
    if policy.observe:
        # A broken foreign mark stops the translation short, and here it does not stop the pod.
        assign_application(draft, request_uid)
    elif needs_gate and names.GATE not in draft.gates:
        draft.gates.append(names.GATE)

    # The draft is checked, and not the pod, so that whatever a step writes is checked too.
    owner = pod.metadata.controller
    faults = [*preset_node(pod, needs_gate), *inheritance.refusals(pod.metadata), *foreign.refusals]
    faults += marks.refusals(draft.labels, draft.annotations, owner)
    judged = policy.enforce(faults, forgeries(pod))
    warnings = [*judged.warnings, *marks.warnings(draft.labels, draft.annotations, owner)]
    warnings += foreign.warnings
    return draft, Verdict(judged.refusals, warnings)


def _name_gang(draft: Draft) -> None:
    """Done on the pod, since a new Job has no uid yet, and perhaps no name."""
    annotations, metadata = draft.annotations, draft.pod.metadata
    if annotations.get(names.GANG_ANNOTATION) != "true" or draft.labels.get(names.POD_GROUP_LABEL):
        return
    if leaders.name_gang(draft):
        return
    # A gang that nothing gives a size would wait for ever.
    sized = marks.states_size(annotations) or marks.has_known_size(metadata.controller)
    if sized and (name := marks.controllers_gang(metadata)):
        draft.labels[names.POD_GROUP_LABEL] = name


def _reset_own_annotations(draft: Draft, daemon: bool) -> None:
    # Dropped rather than refused: a manifest saved from a running pod carries them.
    for key in (*names.OPERATOR_ANNOTATIONS, names.DAEMON_ANNOTATION):
        draft.annotations.pop(key, None)
    if daemon:
        draft.annotations[names.DAEMON_ANNOTATION] = "true"
