"""The steps that edit a workload, in order. Each sees what those before it wrote."""

from collections.abc import Mapping

from muster.api.objects import Metadata, Object
from muster_webhook import controls
from muster_webhook.document import ANNOTATIONS, Document
from muster_webhook.inheritance import inherited_by
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict
from muster_webhook.stored import Stored
from muster_webhook.workloads.moving import note_move
from muster_webhook.workloads.mutation import mutate_workload
from muster_webhook.workloads.users import record_user
from muster_webhook.workloads.workload import Workload, read_workloads


async def admit_workload(request: Request, policy: Policy, stored: Stored) -> Verdict:
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    new, old = read_workloads(request)
    document = Document(request.object)
    verdict = _bad_controls(request, policy)
    verdict += Verdict(warnings=record_user(document, request, policy))
    if old:
        _cancel_removed_controls(document, old, request.old(Object).metadata.annotations)
    if new.kind == "Job":
        verdict += await note_move(document, request, policy, stored)
    verdict += Verdict(patch=document.patch)
    return verdict + mutate_workload(document.edited(request), policy)


def admit_other(request: Request, policy: Policy) -> Verdict:
    """ReplicaSets, ReplicationControllers, Reservations and custom kinds hand no marks down."""
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    document = Document(request.object)
    verdict = Verdict(warnings=record_user(document, request, policy), patch=document.patch)
    if request.kind.kind == "ReplicaSet" and not request.kind.is_custom:
        verdict += _bad_controls(request, policy)
    return verdict


def _bad_controls(request: Request, policy: Policy) -> Verdict:
    before = request.old(Object).metadata.annotations if request.operation == "UPDATE" else {}
    return policy.enforce(controls.refusals(request.new(Object).metadata.annotations, before))


def _cancel_removed_controls(new: Document, old: Workload, before: Mapping[str, str]) -> None:
    """A copy would outlive the annotation: in a Job's pods, or on a Deployment's ReplicaSet."""
    if old.kind == "Job":
        copied: Mapping[str, str] = inherited_by(old.template or Metadata()).annotations
    else:
        copied = before if old.kind == "Deployment" else {}
    for key, value in controls.among(copied).items():
        if key in before and new.read(ANNOTATIONS, key) is None and value != controls.NEUTRAL[key]:
            new.write(ANNOTATIONS, key, controls.NEUTRAL[key])
