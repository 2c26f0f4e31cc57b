"""Hands a workload's own marks down to its template, so that applying it again changes nothing."""

from collections.abc import Iterator
from typing import Any

from muster.api import names
from muster.api.objects import Metadata
from muster_webhook import fields, marks
from muster_webhook.dialects import kueue, volcano
from muster_webhook.inheritance import with_inherited
from muster_webhook.pod import map_edits, put
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict
from muster_webhook.workloads.suspension import stand_in_for_kueue
from muster_webhook.workloads.workload import (
    Workload,
    edits_pod_template,
    read_workloads,
    recorded,
)


def mutate_workload(request: Request, policy: Policy) -> Verdict:
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    new, old = read_workloads(request)
    template = new.template or Metadata()
    labels, annotations = template.labels, template.annotations
    record, warnings = new.wanted_record(policy.dialects, old), []
    if old and old.is_fixed:
        record = old.record
        labels, annotations = _with_earlier_copies(new, old)
    elif old and old.rolls_out and not edits_pod_template(request):
        if record == old.wanted_record(policy.dialects):
            # Marks from before Muster read them are no reason to replace pods.
            record = old.record
        elif record != old.record:
            warnings.append(
                f"the marks on this {new.kind} have changed, so its pods are rolled out"
            )
    patch = _edits(new, labels, recorded(annotations, record))
    if new.kind != "Job":
        return Verdict(warnings=warnings, patch=patch)
    judged = policy.enforce(() if old else job_refusals(new.with_record(record)))
    resumed = stand_in_for_kueue(request, new, old) if "kueue" in policy.dialects else Verdict()
    return Verdict(judged.refusals, [*judged.warnings, *resumed.warnings], [*patch, *resumed.patch])


def job_refusals(job: Workload) -> Iterator[str]:
    """A Job's template cannot be corrected later, so these stop the Job itself."""
    annotations = with_inherited(job.pod().metadata).annotations
    field = fields.annotation_field(names.GANG_ANNOTATION)
    if names.GANG_ANNOTATION in job.pod().metadata.annotations:
        field = f"spec.template.{field}"
    choice = annotations.get(names.GANG_ANNOTATION, "false")
    yield from fields.bad_choice(field, choice)
    sized_by_job = choice == "true" and not marks.states_size(annotations)
    if sized_by_job and not 1 <= job.size <= names.MAX_MEMBERS:
        yield (
            f"{field}: this Job runs {job.size} pods at once; a gang needs parallelism and "
            f"completions from 1 to {names.MAX_MEMBERS}"
        )


def _with_earlier_copies(new: Workload, old: Workload) -> tuple[dict[str, str], dict[str, str]]:
    """Earlier releases wrote these into a Job's template, where they can no longer change."""
    now, before = new.template or Metadata(), old.template or Metadata()
    labels = {
        key: value
        for key, value in before.labels.items()
        if key == kueue.QUEUE_LABEL and new.metadata.labels.get(key) == value
    }
    copied = [key for key in volcano.OWNER_ANNOTATIONS if key in new.metadata.annotations]
    if now.annotations.get(names.GANG_ANNOTATION) == "true":
        copied.append(names.MIN_MEMBER_ANNOTATION)
    annotations = {key: before.annotations[key] for key in copied if key in before.annotations}
    return now.labels | labels, annotations | now.annotations


def _edits(
    workload: Workload, labels: dict[str, str], annotations: dict[str, str]
) -> list[dict[str, Any]]:
    path, template = f"{workload.template_path}/metadata", workload.template or Metadata()
    edits = [
        *map_edits(f"{path}/labels", template.labels, labels),
        *map_edits(f"{path}/annotations", template.annotations, annotations),
    ]
    return [put(path, {}), *edits] if edits and workload.template is None else edits
