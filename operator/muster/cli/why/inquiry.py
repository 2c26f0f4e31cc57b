"""Reads no more than an answer needs: the whole cluster only for what Muster holds back."""

import time

from muster.api import crds, objects
from muster.api.names import Reason
from muster.cli.listing import get_named, list_if_allowed
from muster.cli.records import READER_ROLE
from muster.cli.replay import Surroundings, read_past, read_surroundings, replay
from muster.cli.snapshot import Snapshot, take_snapshot
from muster.cli.why.advice import advise
from muster.cli.why.answer import Answer, Cause
from muster.cli.why.job import Event, about_job
from muster.cli.why.other_flavors import add_flavors
from muster.cli.why.reported import about_group, about_pod, holder_of
from muster.cli.why.worked_out import work_out
from muster.kube.client import Client, api_path

_NOT_OURS = (
    "",
    "Unschedulable",
    "SchedulerError",
    "NotBound",
    "Suspended",
    "FailedCreate",
    "NoPods",
)
LIMITED = "You may not read the whole cluster, so this is what the operator reports."
_NO_PAST = (
    f"Past use counts in its queue, and you lack the Role {READER_ROLE}, so this is what the "
    "operator reports."
)


async def inquire(client: Client, kind: str, namespace: str, name: str) -> Answer:
    snapshot = await take_snapshot(client, namespace, everywhere=False)
    answer = await _reported(client, snapshot, kind, namespace, name)
    if is_held_back(answer):
        surroundings = None
        if snapshot.installation.known and not snapshot.denied:
            snapshot = await take_snapshot(client, namespace)
            answer = await _reported(client, snapshot, kind, namespace, name)
            surroundings = await read_surroundings(client, snapshot)
        if surroundings is None:
            answer.note = answer.note or LIMITED
        elif is_held_back(answer):
            if await read_past(client, snapshot, answer.queue, time.time()):
                add_replay(answer, snapshot, surroundings, time.time())
            else:
                answer.note = answer.note or _NO_PAST
    return conclude(answer, snapshot)


def is_held_back(answer: Answer) -> bool:
    """By Muster, so that a replay can say more."""
    return answer.waiting and answer.reason not in _NOT_OURS


def conclude(answer: Answer, snapshot: Snapshot) -> Answer:
    if answer.waiting and answer.reason and not answer.causes:
        answer.causes = [Cause(answer.reason, answer.reason, answer.message)]
    if answer.reason == Reason.HELD:
        answer.held_by = holder_of(answer, snapshot)
    answer.advice = advise(answer)
    return answer


def add_replay(answer: Answer, snapshot: Snapshot, surroundings: Surroundings, now: float) -> None:
    engine = replay(snapshot, surroundings, now)
    work_out(answer, engine)
    add_flavors(answer, engine, snapshot, surroundings, now)


async def _reported(
    client: Client, snapshot: Snapshot, kind: str, namespace: str, name: str
) -> Answer:
    key, named = f"{namespace}/{name}", (client, kind, namespace, name)
    if kind == "pod":
        pod = snapshot.pods[key] = snapshot.pods.get(key) or await get_named(*named, objects.Pod)
        return about_pod(pod, snapshot)
    if kind == "podgroup":
        group = snapshot.pod_groups.get(key) or await get_named(*named, crds.PodGroup)
        return about_group(group, snapshot)
    if kind == "reservation":
        held = snapshot.reservations.get(key) or await get_named(*named, crds.Reservation)
        return about_group(held, snapshot)
    job = await get_named(*named, objects.Job)
    only = {"fieldSelector": f"involvedObject.uid={job.metadata.uid},reason=FailedCreate"}
    events = await list_if_allowed(client, api_path("v1", "events", namespace), Event, only)
    return about_job(job, list((events or {}).values()), snapshot)
