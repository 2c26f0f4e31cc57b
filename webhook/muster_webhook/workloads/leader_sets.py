"""Tells whoever applies a JobSet or a LeaderWorkerSet that its gang would never start."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muster.api import kinds, names
from muster.api.crds import PodGroupSpec
from muster.api.leaders import JOBSET_BY_SELECTOR, JOBSET_EXCLUSIVE, LWS_EXCLUSIVE, RECIPE
from muster.api.objects import Metadata, Object, OwnerReference, View
from muster_webhook import leaders, marks
from muster_webhook.inheritance import passed_down
from muster_webhook.mutation import prepare_pod
from muster_webhook.pod import Draft, Pod, Spec
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict


class _Template(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: Spec = Spec()


class _JobSpec(View, frozen=True):
    template: _Template = _Template()
    parallelism: int = 1


class _Job(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: _JobSpec = _JobSpec()


class _ReplicatedJob(View, frozen=True):
    template: _Job = _Job()
    replicas: int = 1


class _Group(View, frozen=True):
    leader_template: _Template | None = None
    worker_template: _Template = _Template()
    size: int = 1


class _Spec(View, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    leader_worker_template: _Group = _Group()
    startup_policy: object = None  # a word in a LeaderWorkerSet, and a map in a JobSet
    group_identity: str = ""


class _Set(Object, frozen=True):
    spec: _Spec = _Spec()


class _Part(NamedTuple):
    field: str
    template: _Template
    size: int  # a leader and its workers
    delay: str  # the setting that holds the workers back
    jobs: int = 0


def warn_of_leaders(request: Request, policy: Policy) -> Verdict:
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    whole, is_jobset = request.new(_Set), request.kind.kind == "JobSet"
    kind = kinds.JOB if is_jobset else kinds.STATEFUL_SET
    owner = OwnerReference(kind.api_version, kind.name, whole.metadata.name, controller=True)
    warnings, recipes = [], set()
    for part in _jobs(whole, policy) if is_jobset else _group(whole):
        pod = Pod(replace(part.template.metadata, owner_references=(owner,)), part.template.spec)
        draft, verdict = prepare_pod(pod, policy, request.uid, daemon=False, needs_gate=True)
        told = [f"its pods will be refused: {refusal}" for refusal in verdict.refusals]
        told = told or [*_gang_warnings(part, draft, is_jobset), *verdict.warnings]
        warnings += [f"{part.field}: {warning}" for warning in told]
        recipes.add(_recipe(draft) is not None)
    if len(recipes) > 1 and not is_jobset:
        warnings.append(f"give both templates the gang's annotations, as in {RECIPE}")
    if any(recipes) and whole.spec.group_identity == "Hash":
        warnings.append(
            "with groupIdentity: Hash a leader has no name when it is admitted, so its workers "
            "cannot join its gang and never start; use Ordinal"
        )
    return Verdict(warnings=warnings)


def _jobs(whole: _Set, policy: Policy) -> Iterator[_Part]:
    for index, replicated in enumerate(whole.spec.replicated_jobs):
        job, template = replicated.template, replicated.template.spec.template
        stated = whole.metadata.annotations | job.metadata.annotations
        late = JOBSET_EXCLUSIVE in stated and JOBSET_BY_SELECTOR not in stated
        own = passed_down(job.metadata, policy.dialects, template.spec.scheduler_name)
        metadata = Metadata(
            labels=own.labels | template.metadata.labels,
            annotations=own.annotations | template.metadata.annotations,
        )
        yield _Part(
            f"spec.replicatedJobs[{index}]",
            replace(template, metadata=metadata),
            job.spec.parallelism,
            "exclusive topology" if late else "",
            replicated.replicas,
        )


def _group(whole: _Set) -> Iterator[_Part]:
    group = whole.spec.leader_worker_template
    delay = "LeaderReady" if whole.spec.startup_policy == "LeaderReady" else ""
    delay = "exclusive topology" if whole.metadata.annotations.get(LWS_EXCLUSIVE) else delay
    for name, template in (("leader", group.leader_template), ("worker", group.worker_template)):
        if template:
            yield _Part(f"spec.leaderWorkerTemplate.{name}Template", template, group.size, delay)


def _has_controllers_gang(draft: Draft) -> bool:
    return draft.labels.get(names.POD_GROUP_LABEL) == marks.controllers_gang(draft.pod.metadata)


def _recipe(draft: Draft) -> leaders.Json | None:
    return leaders.recipe_in(draft.annotations) if _has_controllers_gang(draft) else None


def _gang_warnings(part: _Part, draft: Draft, is_jobset: bool) -> Iterator[str]:
    if recipe := _recipe(draft):
        if (size := leaders.size_of(recipe)) != part.size:
            yield f"the roles add up to {size} pods, but a leader and its workers are {part.size}"
        if part.jobs > names.MAX_ROLES:
            yield f"with more than {names.MAX_ROLES} replicas, each Job is a gang by itself"
    elif _has_controllers_gang(draft) and not is_jobset:
        yield f"all leaders become one gang, apart from their workers; see {RECIPE}"
        return
    if part.delay and part.size > 1 and _needs_workers(draft, part.size):
        yield (
            f"with {part.delay}, workers are created only once their leader is placed, so the "
            f"gang never starts; give it the roles in {RECIPE}"
        )


def _needs_workers(draft: Draft, size: int) -> bool:
    """False if the spec is in a PodGroup, whose own status then tells."""
    if not (text := draft.annotations.get(names.GROUP_SPEC_ANNOTATION)):
        least = size if _has_controllers_gang(draft) else 0
        return (marks.min_member(draft.annotations) or least) > 1
    try:
        spec = msgspec.json.decode(text, type=PodGroupSpec)
    except (msgspec.DecodeError, RecursionError):  # observe mode lets a broken one through
        return False
    return spec.min_member + sum(r.min_member for r in spec.roles if r.resources is None) > 1
