"""The guards on pods. The chart's matchConditions send only the pods that could break one."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from muster.api import names
from muster_webhook import controls, fields, marks
from muster_webhook.moves import bad_pod_move
from muster_webhook.pod import Pod
from muster_webhook.policy import Policy, is_daemon
from muster_webhook.review import Request, Verdict, quoted
from muster_webhook.stored import Stored

_OWN_ANNOTATIONS = (*names.OPERATOR_ANNOTATIONS, names.DAEMON_ANNOTATION)
_RECORDED = (*_OWN_ANNOTATIONS, *names.PROTECTED_USER_ANNOTATIONS)
_USERS_ANNOTATIONS = [key for key in names.PROTECTED_ANNOTATIONS if key not in _RECORDED]
_USERS_LABELS = [
    key for key in names.PROTECTED_LABELS if key not in (names.PLACEHOLDER_LABEL, names.QUEUE_LABEL)
]


async def validate_pod(request: Request, policy: Policy, stored: Stored) -> Verdict:
    if request.operation == "CREATE":
        return _on_create(request, policy)
    if request.operation == "UPDATE":
        return await _on_update(request, policy, stored)
    return Verdict()


def preset_node(pod: Pod, needs_gate: bool) -> Iterator[str]:
    """A way round the quota that no patch should hide."""
    if pod.spec.node_name and (needs_gate or pod.gates):
        cause = (
            "a pod cannot have both nodeName and scheduling gates"
            if pod.gates
            else "a preset node would bypass the queue's quota"
        )
        yield (
            f"spec.nodeName: {cause}; remove it, and choose the node with the nodeSelector "
            f"kubernetes.io/hostname: {quoted(pod.spec.node_name)} or with node affinity"
        )


def forgeries(pod: Pod) -> Iterator[str]:
    if names.PLACEHOLDER_LABEL in pod.metadata.labels:
        field = fields.label_field(names.PLACEHOLDER_LABEL)
        yield f"{field}: only Muster creates placeholders; remove it, or use a Reservation"
    if pod.spec.priority_class_name.startswith(names.PLACEHOLDER_CLASS_PREFIX):
        yield (
            f"spec.priorityClassName: {quoted(pod.spec.priority_class_name)} is for Muster's "
            "placeholders; name another PriorityClass"
        )


def _on_create(request: Request, policy: Policy) -> Verdict:
    pod = request.new(Pod)
    if policy.leaves_alone(request, pod):
        return Verdict(list(_node_with_gates(pod)))
    needs_gate = policy.needs_gate(request, pod)
    faults = list(preset_node(pod, needs_gate))
    # The mutator never sees a pod with the placeholder label, which is fault enough.
    explained = pod.spec.node_name or names.PLACEHOLDER_LABEL in pod.metadata.labels
    if needs_gate and not (policy.observe or names.GATE in pod.gates or explained):
        faults.append(
            f"spec.schedulingGates: the gate {names.GATE} is missing; create the pod again, and "
            "if this repeats, stop the other mutating webhook that removes it"
        )
    faults += marks.refusals(pod.metadata.labels, pod.metadata.annotations, pod.metadata.controller)
    reserved = names.OPERATOR_ANNOTATIONS if is_daemon(request, pod) else _OWN_ANNOTATIONS
    forged = [
        f"{fields.annotation_field(key)}: only Muster writes this; remove it"
        for key in reserved
        if key in pod.metadata.annotations
    ]
    return policy.enforce(faults, [*forgeries(pod), *forged])


async def _on_update(request: Request, policy: Policy, stored: Stored) -> Verdict:
    old, new = request.old(Pod), request.new(Pod)
    before, after = set(old.gates), set(new.gates)
    faults = [
        f"spec.schedulingGates: gates can only be removed, and {quoted(gate)} is new; set it "
        "when the pod is created"
        for gate in sorted(after - before)
    ]
    faults += _node_with_gates(new)
    if policy.is_operator(request):
        return policy.enforce(faults)
    if names.GATE in before - after and not policy.is_admin(request):
        admins = "".join(f" or the group {group}" for group in sorted(policy.admin_groups))
        faults.append(
            f"spec.schedulingGates: only Muster{admins} may lift {names.GATE}; leave it in "
            "place, and see `kubectl describe pod` for what the pod waits for"
        )
    labels = old.metadata.labels, new.metadata.labels, fields.label_field
    annotations = old.metadata.annotations, new.metadata.annotations, fields.annotation_field
    faults += [*_changes(_USERS_LABELS, *labels), *_changes(_USERS_ANNOTATIONS, *annotations)]
    faults += controls.refusals(new.metadata.annotations, old.metadata.annotations)
    faults += await bad_pod_move(old, new, request.namespace, stored)
    forged = list(_changes([names.PLACEHOLDER_LABEL], *labels))
    forged += _changes(_RECORDED, *annotations)
    return policy.enforce(faults, forged)


def _node_with_gates(pod: Pod) -> Iterator[str]:
    if pod.spec.node_name and pod.gates:
        yield "spec.nodeName: a pod cannot have both nodeName and scheduling gates; remove one"


def _changes(
    keys: Sequence[str], old: Mapping[str, str], new: Mapping[str, str], field: Callable[[str], str]
) -> Iterator[str]:
    for key in keys:
        if old.get(key) != new.get(key):
            mend = f"keep it at {quoted(old[key])}" if key in old else "leave it unset"
            yield f"{field(key)}: cannot be changed on an existing pod; {mend}, or create a new pod"
