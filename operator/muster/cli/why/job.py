"""A Job's answer is that of its oldest waiting pod, or else why it has none."""

from muster.api import crds, objects
from muster.api.objects import Job, Object
from muster.cli.membership import state_of
from muster.cli.snapshot import Snapshot
from muster.cli.why.answer import Answer
from muster.cli.why.reported import about_group, about_pod, count_states


class Event(Object, frozen=True):
    message: str = ""
    last_timestamp: str | None = None


def about_job(job: Job, refusals: list[Event], snapshot: Snapshot) -> Answer:
    """`refusals` are its FailedCreate Events."""
    metadata = job.metadata
    pods = sorted((pod for pod in snapshot.pods.values() if _owns(job, pod)), key=_created)
    waiting = [pod for state in ("Waiting", "Admitted") for pod in pods if state_of(pod) == state]
    running = [pod for pod in pods if state_of(pod) == "Running"]
    ends = (c for c in job.status.conditions if c.type in ("Complete", "Failed"))
    refusal = max(refusals, key=lambda event: event.last_timestamp or "", default=None)
    if refusal and pods and (refusal.last_timestamp or "") < _created(pods[-1]):
        refusal = None  # a pod has been created since
    answer = Answer("job", metadata.namespace, metadata.name, "Waiting", waiting=True)
    if end := next((c for c in ends if c.status == "True"), None):
        answer.state, answer.waiting = end.type, False
        answer.message = end.message or "it has ended"
    elif job.spec.suspend:
        answer.state = answer.reason = "Suspended"
        answer.message = "spec.suspend is true, so it has no pods"
    elif aside := _gang_aside(job, snapshot):
        answer = about_group(aside, snapshot)
        answer.kind, answer.name, answer.part_of = "job", metadata.name, [f"podgroup/{answer.name}"]
    elif waiting:
        answer = about_pod(waiting[0], snapshot)
        answer.kind, answer.name, answer.example = "job", metadata.name, answer.name
    elif refusal:
        answer.reason = "FailedCreate"
        answer.message = f"the Job controller cannot create its pods: {refusal.message}"
    elif running:
        answer.state, answer.waiting, answer.message = "Running", False, "none of its pods waits"
        answer.queue = about_pod(running[0], snapshot).queue
    else:
        answer.reason, answer.message = "NoPods", "the Job controller has no pod of it at present"
    answer.pods, answer.created = count_states(pods), metadata.creation_timestamp
    return answer


def _gang_aside(job: Job, snapshot: Snapshot) -> crds.PodGroup | None:
    for key, aside in snapshot.asides.items():
        if any(creator.uid == job.metadata.uid for creator in aside.creators):
            return snapshot.pod_groups[key]
    return None


def _owns(job: Job, pod: objects.Pod) -> bool:
    return any(owner.uid == job.metadata.uid for owner in pod.metadata.owner_references)


def _created(pod: objects.Pod) -> str:
    return pod.metadata.creation_timestamp or ""
