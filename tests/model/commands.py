"""What the commands would read and answer, for a model in place of a cluster."""

import msgspec

from model.machinery import NAMESPACE
from muster.api import kinds
from muster.api.kinds import BY_NAME as KINDS
from muster.cli.installation import Installation
from muster.cli.replay import replay
from muster.cli.snapshot import Snapshot
from muster.cli.ui.digest import Digest
from muster.cli.ui.sources import Sources
from muster.cli.ui.summary import Choices, summarise
from muster.cli.why.advice import advise
from muster.cli.why.reported import about_group, about_pod, holder_of
from muster.cli.why.worked_out import work_out


def listed(model, kind):
    return {k: msgspec.convert(item, KINDS[kind].view) for k, item in model.objects[kind].items()}


def snapshot_of(model):
    installation = Installation(known=True, settings=model.settings)
    listing = ("Pod", "Namespace", "Queue", "PodGroup", "Reservation")
    return Snapshot(installation, "", set(), *(listed(model, kind) for kind in listing))


def why(model, name, kind="Pod", replayed=True):
    snapshot = snapshot_of(model)
    view = listed(model, kind)[f"{NAMESPACE}/{name}"]
    answer = about_pod(view, snapshot) if kind == "Pod" else about_group(view, snapshot)
    if replayed:
        snapshot.past = model.engine.usage.days(model.now)
        work_out(answer, replay(snapshot, {kinds.NODE: listed(model, "Node")}, model.now))
    if answer.reason == "Held":
        answer.held_by = holder_of(answer, snapshot)
    answer.advice = advise(answer)
    return answer


def plain(lines):
    return "\n".join(line.plain for line in lines)


def page(snapshot, now, surroundings=None, **choices):
    """What `muster ui` would send. With surroundings it replays."""
    summary = summarise(Digest(Sources(snapshot, surroundings), now), Choices(**choices))
    return msgspec.json.decode(msgspec.json.encode(summary))
