"""One view of every kind that makes pods from a template."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from muster.api import kinds, names
from muster.api.objects import Metadata, Object, OwnerReference, View
from muster_webhook import controls
from muster_webhook.inheritance import Marks, inherited_by, passed_down, with_inherited
from muster_webhook.pod import Pod, Spec
from muster_webhook.review import MalformedError, Request, quoted

# By the kind of workload, the API version and kind of its pods' controller.
_CONTROLLERS = {
    "Job": (kinds.JOB.api_version, kinds.JOB.name),
    "CronJob": (kinds.JOB.api_version, kinds.JOB.name),
    "Deployment": (kinds.REPLICA_SET.api_version, kinds.REPLICA_SET.name),
    "StatefulSet": (kinds.STATEFUL_SET.api_version, kinds.STATEFUL_SET.name),
    "DaemonSet": ("apps/v1", "DaemonSet"),
}


class _Template(View, frozen=True):
    metadata: Metadata | None = None
    spec: Spec = Spec()


class _Spec(View, frozen=True):
    template: _Template = _Template()
    job_template: "_JobTemplate | None" = None
    replicas: int = 1
    pod_management_policy: str = ""
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = ""


class _JobTemplate(View, frozen=True):
    metadata: Metadata | None = None
    spec: _Spec = _Spec()


class _Status(View, frozen=True):
    start_time: str | None = None


class _Object(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _WholeTemplates(View, frozen=True):
    template: dict[str, Any] = {}


class _Whole(Object, frozen=True):
    spec: _WholeTemplates = _WholeTemplates()


@dataclass(frozen=True, slots=True)
class Workload:
    kind: str
    metadata: Metadata  # with what it has inherited itself, as a CronJob's Job does
    spec: _Spec
    started: bool = False

    @property
    def template(self) -> Metadata | None:
        """The metadata of what it makes, which for a CronJob is a Job."""
        return (self.spec.job_template or self.spec.template).metadata

    @property
    def template_path(self) -> str:
        return "/spec/jobTemplate" if self.spec.job_template else "/spec/template"

    @property
    def record(self) -> str:
        """The marks that its template has inherited so far."""
        return (self.template or Metadata()).annotations.get(names.INHERITED_ANNOTATION, "")

    @property
    def rolls_out(self) -> bool:
        """Whether a change to the template replaces pods."""
        return self.kind not in ("Job", "CronJob")

    @property
    def is_fixed(self) -> bool:
        """Kubernetes lets a Job's template change only until the Job first starts."""
        return self.kind == "Job" and (self.started or not self.spec.suspend)

    @property
    def size(self) -> int:
        spec = self.spec
        if self.kind != "Job":
            return spec.replicas
        # A Job never runs more pods than it has completions left.
        return (
            spec.parallelism
            if spec.completions is None
            else min(spec.parallelism, spec.completions)
        )

    def own_marks(self, dialects: Collection[str]) -> Marks:
        template = (self.spec.job_template or self).spec.template
        own = passed_down(self.metadata, dialects, template.spec.scheduler_name)
        if self.kind == "CronJob":
            return own
        # The operator reads these from the pods' controller, so that a change replaces no pod.
        rest = {k: v for k, v in own.annotations.items() if k not in controls.NEUTRAL}
        return Marks(own.labels, rest)

    def wanted_record(self, dialects: Collection[str], old: "Workload | None" = None) -> str:
        own = self.own_marks(dialects)
        if self.kind == "Job":
            # As they were at its creation: the operator may see a pod before its Job.
            source = inherited_by(old.template or Metadata()) if old else self.metadata
            own = Marks(own.labels, own.annotations | controls.among(source.annotations))
        return own.without(self.template or Metadata()).encode()

    def job(self, dialects: Collection[str]) -> "Workload | None":
        """A CronJob's next Job, as it will be once it is admitted."""
        if (template := self.spec.job_template) is None:
            return None
        owner = OwnerReference("batch/v1", self.kind, self.metadata.name, controller=True)
        metadata = with_inherited(template.metadata or Metadata())
        metadata = replace(metadata, name=self.metadata.name, owner_references=(owner,))
        job = Workload("Job", metadata, replace(template.spec, job_template=None))
        return job.with_record(job.wanted_record(dialects))

    def with_record(self, record: str) -> "Workload":
        """For a workload that makes pods itself."""
        old = self.template or Metadata()
        metadata = replace(old, annotations=recorded(old.annotations, record))
        spec = replace(self.spec, template=replace(self.spec.template, metadata=metadata))
        return Workload(self.kind, self.metadata, spec, self.started)

    def pod(self) -> Pod:
        """A pod as its controller would send it."""
        owner = OwnerReference(*_CONTROLLERS[self.kind], self.metadata.name, controller=True)
        metadata = replace(self.template or Metadata(), owner_references=(owner,))
        return Pod(metadata, self.spec.template.spec)


def recorded(annotations: dict[str, str], record: str) -> dict[str, str]:
    others = {k: v for k, v in annotations.items() if k != names.INHERITED_ANNOTATION}
    return others | {names.INHERITED_ANNOTATION: record} if record else others


def read_workloads(request: Request) -> tuple[Workload, Workload | None]:
    """The new one, and on an update the old one."""
    kind = request.kind.kind or "Job"
    if kind not in _CONTROLLERS:
        raise MalformedError(f"request.kind: {quoted(kind)} is none of {', '.join(_CONTROLLERS)}")

    def read(view: _Object) -> Workload:
        return Workload(
            kind, with_inherited(view.metadata), view.spec, bool(view.status.start_time)
        )

    new = read(request.new(_Object))
    return new, read(request.old(_Object)) if request.operation == "UPDATE" else None


def edits_pod_template(request: Request) -> bool:
    """Whether an update changes anything in it but the record of inherited marks."""

    def content(whole: _Whole, view: _Object) -> tuple[object, ...]:
        metadata = view.spec.template.metadata or Metadata()
        spec = whole.spec.template.get("spec")
        return spec, replace(metadata, annotations=recorded(metadata.annotations, ""))

    new = content(request.new(_Whole), request.new(_Object))
    return new != content(request.old(_Whole), request.old(_Object))
