"""A Job written for Kueue arrives suspended, and leaves it to Kueue to resume it."""

from collections.abc import Iterator

from muster.api import names
from muster.api.objects import Object
from muster_webhook.dialects import kueue
from muster_webhook.pod import map_edits, put
from muster_webhook.review import Request, Verdict
from muster_webhook.workloads.managers import managers_of
from muster_webhook.workloads.workload import Workload

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Field managers that send a whole manifest, though not by server-side apply.
_APPLIERS = ("kubectl-client-side-apply", "kubectl-replace", "argocd", "helm")


def stand_in_for_kueue(request: Request, job: Workload, old: Workload | None) -> Verdict:
    """Resume it when it is new, and when its manifest comes again. Others may suspend it."""
    if not _waits_for_kueue(job):
        return Verdict()
    if not (_came_suspended(old) if old else job.spec.suspend):
        return Verdict()
    sent, patch, warnings = request.new(Object).metadata.annotations, [], []
    if old is None or names.UNSUSPENDED_ANNOTATION in old.metadata.annotations:
        noted = sent | {names.UNSUSPENDED_ANNOTATION: "true"}
        patch += map_edits("/metadata/annotations", sent, noted)
    if job.spec.suspend and (old is None or (not old.spec.suspend and _is_applied(request))):
        patch.append(put("/spec/suspend", False))
        if old:
            warnings.append(
                "spec.suspend: stays false, as it would under Kueue; to suspend this Job, use "
                "kubectl patch or kubectl edit"
            )
    return Verdict(warnings=warnings, patch=patch)


def kueue_warnings(job: Workload, stored: bool) -> Iterator[str]:
    """`stored` is false for a Job that a CronJob has yet to make."""
    if stored and job.spec.suspend and _waits_for_kueue(job):
        yield "spec.suspend: Muster does not resume this Job; set it to false to let it run"
    if job.spec.managed_by.startswith(kueue.PREFIX):
        yield "spec.managedBy: only Kueue would run this Job; remove the field"


def _waits_for_kueue(job: Workload) -> bool:
    # Any other owner, such as a JobSet, decides for itself when its Jobs are suspended.
    owner = job.metadata.controller
    labelled = bool(job.metadata.labels.get(kueue.QUEUE_LABEL))
    return labelled and (owner is None or owner.kind == "CronJob")


def _came_suspended(old: Workload) -> bool:
    annotations = old.metadata.annotations
    # Earlier releases left no note, but kubectl's copy of the manifest tells.
    applied = annotations.get(_LAST_APPLIED, "")
    return names.UNSUSPENDED_ANNOTATION in annotations or '"suspend":true' in applied


def _is_applied(request: Request) -> bool:
    return any(
        entry.operation == "Apply" or entry.manager.startswith(_APPLIERS)
        for entry in managers_of(request, "spec", "suspend")
    )
