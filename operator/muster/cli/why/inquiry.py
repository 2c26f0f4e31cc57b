"""Reads no more than an answer needs: the whole cluster only for what Muster holds back."""

import time

from muster.api import crds, names, objects
from muster.cli.listing import get, list_all, list_if_allowed
from muster.cli.replay import Surroundings, read_surroundings, replay
from muster.cli.snapshot import Snapshot, take_snapshot
from muster.cli.why.advice import advise
from muster.cli.why.answer import Answer, Cause
from muster.cli.why.job import Event, about_job
from muster.cli.why.other_flavors import add_flavors
from muster.cli.why.reported import about_group, about_pod
from muster.cli.why.worked_out import work_out
from muster.kube.client import ApiError, Client, api_path

_VERSIONS = {"pod": "v1", "job": "batch/v1"}
_NOT_OURS = (
    "",
    "Unschedulable",
    "SchedulerError",
    "NotBound",
    "Suspended",
    "FailedCreate",
    "NoPods",
)


async def inquire(client: Client, kind: str, namespace: str, name: str) -> Answer:
    snapshot = await take_snapshot(client, namespace, everywhere=False)
    answer = await _reported(client, snapshot, kind, namespace, name)
    if answer.waiting and answer.reason not in _NOT_OURS:
        surroundings = None
        if snapshot.installation.known and not snapshot.denied:
            snapshot = await take_snapshot(client, namespace)
            answer = await _reported(client, snapshot, kind, namespace, name)
            surroundings = await read_surroundings(client, snapshot)
        if surroundings is None:
            limited = "You may not read the whole cluster, so this is what the operator reports."
            answer.note = answer.note or limited
        elif answer.waiting and answer.reason not in _NOT_OURS:
            add_replay(answer, snapshot, surroundings, time.time())
    if answer.waiting and answer.reason and not answer.causes:
        answer.causes = [Cause(answer.reason, answer.reason, answer.message)]
    answer.advice = advise(answer)
    return answer


def add_replay(answer: Answer, snapshot: Snapshot, surroundings: Surroundings, now: float) -> None:
    engine = replay(snapshot, surroundings, now)
    work_out(answer, engine)
    add_flavors(answer, engine, snapshot, surroundings, now)


async def names_of(client: Client, kind: str, namespace: str) -> list[str]:
    found = await list_all(client, _path(kind, namespace), objects.Object)
    return [view.metadata.name for view in found.values()]


async def _reported(
    client: Client, snapshot: Snapshot, kind: str, namespace: str, name: str
) -> Answer:
    path, key = _path(kind, namespace, name), f"{namespace}/{name}"
    try:
        if kind == "pod":
            pod = snapshot.pods[key] = snapshot.pods.get(key) or await get(
                client, path, objects.Pod
            )
            return about_pod(pod, snapshot)
        if kind == "podgroup":
            group = snapshot.pod_groups.get(key) or await get(client, path, crds.PodGroup)
            return about_group(group, snapshot)
        if kind == "reservation":
            held = snapshot.reservations.get(key) or await get(client, path, crds.Reservation)
            return about_group(held, snapshot)
        job = await get(client, path, objects.Job)
    except ApiError as error:
        if error.status == 404:
            raise ApiError(404, f"there is no {kind} {name} in namespace {namespace}") from error
        raise
    only = {"fieldSelector": f"involvedObject.uid={job.metadata.uid},reason=FailedCreate"}
    events = await list_if_allowed(client, api_path("v1", "events", namespace), Event, only)
    return about_job(job, list((events or {}).values()), snapshot)


def _path(kind: str, namespace: str, name: str = "") -> str:
    return api_path(_VERSIONS.get(kind, names.API_VERSION), f"{kind}s", namespace, name)
