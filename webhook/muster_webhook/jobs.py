"""What a batch Job knows and its pods do not, written into its template when it is created."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jsonpatch

from muster.api import names
from muster.api.labels import group_name, owner_id
from muster.api.objects import Metadata, Object, View
from muster_webhook import marks
from muster_webhook.dialects import kueue, volcano
from muster_webhook.pod import Draft
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict, quoted

_GANG_FIELD = f"spec.template.{marks.annotation_field(marks.GANG_ANNOTATION)}"


class _Template(View, frozen=True):
    metadata: Metadata | None = None


class _Spec(View, frozen=True):
    template: _Template = _Template()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = ""


class _Job(Object, frozen=True):
    spec: _Spec = _Spec()


@dataclass(slots=True)
class _Draft:
    labels: dict[str, str]
    annotations: dict[str, str]
    suspend: bool

    @classmethod
    def of(cls, job: _Job) -> "_Draft":
        template = job.spec.template.metadata or Metadata()
        return cls(dict(template.labels), dict(template.annotations), job.spec.suspend)

    def document(self, job: _Job) -> dict[str, Any]:
        # What the Job lacks has to be added whole, and what it has must not be replaced.
        fields = {"labels": self.labels, "annotations": self.annotations}
        metadata = {field: values for field, values in fields.items() if values}
        template = {"metadata": metadata} if metadata or job.spec.template.metadata else {}
        return {"spec": {"suspend": self.suspend, "template": template}}


def mutate_job(request: Request, policy: Policy) -> Verdict:
    if request.operation != "CREATE":
        return Verdict()
    job = request.new(_Job)
    draft = _Draft.of(job)
    judged = policy.enforce(_size_gang(job, draft))
    warnings = list(judged.warnings)
    if marks.GANG_ANNOTATION in job.metadata.annotations.keys() - draft.annotations.keys():
        field = marks.annotation_field(marks.GANG_ANNOTATION)
        warnings.append(f"{field}: has no effect here; move it to {_GANG_FIELD}")
    if "kueue" in policy.dialects:
        warnings += _stand_in_for_kueue(job, draft, unsuspend=not policy.observe)
    if "volcano" in policy.dialects:
        for key in volcano.OWNER_ANNOTATIONS:
            if key in job.metadata.annotations:
                draft.annotations.setdefault(key, job.metadata.annotations[key])
    patch = jsonpatch.make_patch(_Draft.of(job).document(job), draft.document(job))
    return Verdict(judged.refusals, warnings, list(patch))


def name_gang(draft: Draft) -> None:
    """Done on the pod, since a new Job has no uid yet, and perhaps no name."""
    owner = draft.pod.metadata.controller
    wanted = draft.annotations.get(marks.GANG_ANNOTATION) == "true"
    if wanted and owner and not draft.labels.get(names.POD_GROUP_LABEL):
        draft.labels[names.POD_GROUP_LABEL] = group_name(owner_id(owner))


def _size_gang(job: _Job, draft: _Draft) -> Iterator[str]:
    choice, spec = draft.annotations.get(marks.GANG_ANNOTATION, "false"), job.spec
    if choice not in ("true", "false"):
        yield f'{_GANG_FIELD}: {quoted(choice)} is not understood; write "true" or "false"'
    if choice != "true" or names.MIN_MEMBER_ANNOTATION in draft.annotations:
        return
    # A Job never runs more pods than it has completions left.
    size = min(spec.parallelism, spec.parallelism if spec.completions is None else spec.completions)
    if not 1 <= size <= names.MAX_MEMBERS:
        yield (
            f"{_GANG_FIELD}: this Job runs {size} pods at once; a gang needs parallelism and "
            f"completions from 1 to {names.MAX_MEMBERS}"
        )
    draft.annotations[names.MIN_MEMBER_ANNOTATION] = str(size)


def _stand_in_for_kueue(job: _Job, draft: _Draft, unsuspend: bool) -> Iterator[str]:
    labels, owner = job.metadata.labels, job.metadata.controller
    if not labels.get(kueue.QUEUE_LABEL):
        return
    draft.labels[kueue.QUEUE_LABEL] = labels[kueue.QUEUE_LABEL]
    # Any other owner, such as a JobSet, decides for itself when its Jobs are suspended.
    if unsuspend and (owner is None or owner.kind == "CronJob"):
        draft.suspend = False
    for place, keys in (("label", labels), ("annotation", job.metadata.annotations)):
        for key in keys:
            if key.startswith(kueue.PREFIX) and key != kueue.QUEUE_LABEL:
                yield f"Muster does not honour the {place} {quoted(key)} on a Job"
    if job.spec.managed_by.startswith(kueue.PREFIX):
        yield "spec.managedBy: only Kueue would run this Job; remove the field"
