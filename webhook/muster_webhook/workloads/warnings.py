"""Tells whoever applies a workload what would otherwise be told only to its controller."""

from collections.abc import Iterator

from muster.api import names
from muster.api.objects import Metadata
from muster_webhook import controls, marks
from muster_webhook.dialects.translation import DIALECTS
from muster_webhook.inheritance import with_inherited
from muster_webhook.mutation import prepare_pod
from muster_webhook.pod import Draft
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict, quoted
from muster_webhook.stored import Stored
from muster_webhook.unknown_flavors import named_in_marks, unknown_flavors
from muster_webhook.workloads.mutation import job_refusals
from muster_webhook.workloads.suspension import kueue_warnings
from muster_webhook.workloads.workload import Workload, read_workloads


async def warn_of_workload(request: Request, policy: Policy, stored: Stored) -> Verdict:
    """Never refuses: a workload with a fault must still be open to correction and to scaling."""
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    workload, old = read_workloads(request)
    job = workload.job(policy.dialects)
    maker = job or workload
    draft, verdict = _try_pod(maker, request, policy)
    warnings = [f"its pods will be refused: {refusal}" for refusal in verdict.refusals]
    if job:
        judged = policy.enforce(job_refusals(job))
        warnings += [f"its Jobs will be refused: {refusal}" for refusal in judged.refusals]
        warnings += [f"its Jobs: {warning}" for warning in judged.warnings]
    warnings += _gang_warnings(maker, draft)
    if old and maker.kind == "StatefulSet":
        warnings += _changed_gang(draft, _try_pod(old, request, policy)[0])
    warnings += _not_in_effect(workload, policy, fixed=bool(old and old.is_fixed))
    warnings += _unread(workload, policy, f"a {workload.kind}")
    if job:
        warnings += [*_not_in_effect(job, policy), *_unread(job, policy, "a jobTemplate")]
    if maker.kind == "Job" and "kueue" in policy.dialects:
        warnings += kueue_warnings(maker, stored=job is None)
    unknown = await unknown_flavors(named_in_marks(draft.annotations), stored)
    warnings += [f"its pods: {warning}" for warning in (*unknown, *verdict.warnings)]
    return Verdict(warnings=list(dict.fromkeys(warnings)))


def _try_pod(workload: Workload, request: Request, policy: Policy) -> tuple[Draft, Verdict]:
    daemon = workload.kind == "DaemonSet"
    exempt = daemon and request.namespace in policy.daemonset_namespaces
    return prepare_pod(workload.pod(), policy, request.uid, daemon=daemon, needs_gate=not exempt)


def _gang_warnings(workload: Workload, draft: Draft) -> Iterator[str]:
    """What only the controller's own spec shows."""
    if workload.kind == "DaemonSet" or not (minimum := _own_minimum(workload, draft)):
        return
    if minimum > workload.size > 0:
        yield (
            f"the gang's minimum is {minimum}, but this {workload.kind} runs {workload.size} at "
            f"once, so the gang starts with {workload.size}"
        )
    # A Job that asks for its gang in Muster's own words is refused instead.
    if minimum > names.MAX_MEMBERS and (workload.rolls_out or not any(job_refusals(workload))):
        field = "replicas" if workload.rolls_out else "parallelism"
        yield f"spec.{field}: a gang has at most {names.MAX_MEMBERS} pods; split it"
    in_turn = workload.kind == "StatefulSet" and workload.spec.pod_management_policy != "Parallel"
    if in_turn and min(minimum, workload.size) > 1:
        yield (
            "spec.podManagementPolicy: each pod is created only once the last is ready, so the "
            "gang never starts; create the StatefulSet with Parallel"
        )


def _own_minimum(workload: Workload, draft: Draft) -> int:
    """Of a gang that has only this workload's pods; 0 if there is none, or that is unknown."""
    annotations = draft.annotations
    if annotations.get(names.GANG_ANNOTATION) == "true" and not marks.states_size(annotations):
        return workload.size
    if draft.labels.get(names.POD_GROUP_LABEL) != marks.controllers_gang(draft.pod.metadata):
        return 0
    return marks.min_member(annotations) or 0


def _changed_gang(new: Draft, old: Draft) -> Iterator[str]:
    name = new.labels.get(names.POD_GROUP_LABEL)
    if name and name != old.labels.get(names.POD_GROUP_LABEL):
        yield (
            "running pods cannot join the gang, and a StatefulSet replaces one at a time; delete "
            "its pods together, so that the gang can start"
        )


def _not_in_effect(workload: Workload, policy: Policy, fixed: bool = False) -> Iterator[str]:
    template, kind = workload.template or Metadata(), workload.kind
    own = workload.own_marks(policy.dialects).by_place()
    stated, given = _by_place(template), _by_place(with_inherited(template))
    # What the operator reads from the workload itself need not reach its pods.
    live = {("annotation", key) for key in controls.NEUTRAL if kind != "CronJob"}
    if kind == "Job" and names.MOVED_TO_ANNOTATION in workload.metadata.annotations:
        live.add(("label", names.QUEUE_LABEL))
    own = {mark: value for mark, value in own.items() if mark not in live}
    if kind == "DaemonSet":
        for key in controls.among(workload.metadata.annotations):
            yield f"Muster does not read the annotation {key} on a DaemonSet; put it on the pods"
    if fixed:
        mend = "since the Job has started; create the Job again"
    elif workload.rolls_out:
        mend = "until the next rollout; run kubectl rollout restart"
    else:
        mend = f"until the {kind}'s labels, annotations or template next change"
    for (place, key), value in own.items():
        if stated.get((place, key), value) != value:
            yield (
                f"the {place} {key} is {quoted(value)} on the {kind}, but "
                f"{quoted(stated[place, key])} on its template, which wins; keep one"
            )
        elif given.get((place, key)) != value:
            yield f"the {place} {key} on the {kind} does not reach its pods {mend}"
    for place, key in sorted(given.keys() - stated.keys() - own.keys() - live):
        yield f"its pods keep the {place} {quoted(key)} {mend}"


def _by_place(metadata: Metadata) -> dict[tuple[str, str], str]:
    places = (("label", metadata.labels), ("annotation", metadata.annotations))
    return {(place, key): value for place, marks in places for key, value in marks.items()}


def _unread(workload: Workload, policy: Policy, subject: str) -> Iterator[str]:
    # What the template has too is judged with the pods. A Job without labels gets its template's.
    skipped = (
        _by_place(workload.template or Metadata()) | workload.own_marks(policy.dialects).by_place()
    )
    left = [
        mark
        for mark, value in _by_place(workload.metadata).items()
        if value and mark not in skipped
    ]
    active = [DIALECTS[name] for name in policy.dialects]
    prefixes = tuple(prefix for dialect in active for prefix in dialect.prefixes)
    for place in ("label", "annotation"):
        keys = [key for at, key in left if at == place]
        yield from marks.unread(keys, place, subject)
        for key in keys:
            if key.lower().startswith(prefixes) and not any(key in one.notes for one in active):
                yield f"Muster does not honour the {place} {quoted(key)} on {subject}"
