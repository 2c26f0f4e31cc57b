"""What `muster why` would say, from the replay that the page shows."""

from typing import Any

from muster.cli.ui.digest import Digest
from muster.cli.why.answer import Answer
from muster.cli.why.inquiry import LIMITED, conclude, is_held_back
from muster.cli.why.job import about_job
from muster.cli.why.other_flavors import add_flavors
from muster.cli.why.reported import about_group, about_pod
from muster.cli.why.view import sections
from muster.cli.why.worked_out import work_out


def explain(digest: Digest, target: str) -> dict[str, Any]:
    """The target is `kind/namespace/name`."""
    kind, _, key = target.partition("/")
    snapshot, around = digest.sources.snapshot, digest.sources.surroundings
    if (answer := _reported(digest, kind, key)) is None:
        return {
            "state": "Gone",
            "sections": [("Why", ["there is no such object that you can see"])],
        }
    if is_held_back(answer) and digest.engine and around is not None:
        work_out(answer, digest.engine)
        add_flavors(answer, digest.engine, snapshot, around, digest.now)
    elif is_held_back(answer):
        answer.note = answer.note or LIMITED
    found = sections(conclude(answer, snapshot), digest.now, wide=False)
    return {"state": answer.reason or answer.state, "sections": list(found.items())}


def _reported(digest: Digest, kind: str, key: str) -> Answer | None:
    snapshot = digest.sources.snapshot
    if kind == "pod" and (pod := snapshot.pods.get(key)):
        return about_pod(pod, snapshot)
    if kind == "job" and (job := snapshot.jobs.get(key)):
        return about_job(job, [], snapshot)  # only Jobs with waiting pods have a row
    if kind == "podgroup" and (gang := snapshot.pod_groups.get(key)):
        return about_group(gang, snapshot)
    if kind == "reservation" and (reservation := snapshot.reservations.get(key)):
        return about_group(reservation, snapshot)
    return None
