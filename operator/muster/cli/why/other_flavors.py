"""Whether work that names its flavors would start in another: a replay without those names."""

import dataclasses
from typing import TypeVar

from msgspec.structs import replace

from muster.api import crds, names, objects
from muster.api.names import Reason
from muster.cli.membership import gang_key, is_gated
from muster.cli.replay import Surroundings, replay
from muster.cli.snapshot import Snapshot
from muster.cli.why.answer import Answer, Remedy
from muster.cli.why.worked_out import subject_of
from muster.engine.engine import Engine

V = TypeVar("V", bound=objects.Object)

_FOR_ROOM = (
    *(Reason.WAITING_FOR_QUOTA, Reason.WAITING_FOR_NODES),
    *(Reason.EXCEEDS_QUOTA, Reason.EXCEEDS_CLUSTER),
)


def add_flavors(
    answer: Answer, engine: Engine, snapshot: Snapshot, surroundings: Surroundings, now: float
) -> None:
    """For an answer that this engine has worked out."""
    if answer.source != "replay" or not answer.queue:
        return
    listed = engine.queues.named(answer.queue).flavors
    usable = sorted(snapshot.flavors) if listed is None else listed
    answer.flavors = [name for name in usable if name in snapshot.flavors]
    tried = {name for cause in answer.causes for name in cause.flavors}
    if answer.reason not in _FOR_ROOM or tried.issuperset(answer.flavors):
        return
    parts = _parts(answer, snapshot)
    if (opened := _opened(snapshot, parts)) == snapshot:
        return
    given = _given(replay(opened, surroundings, now), parts)
    if others := [name for name in answer.flavors if name in given - tried]:
        answer.remedies.append(Remedy("AllowFlavor", flavors=others))


def _parts(answer: Answer, snapshot: Snapshot) -> set[tuple[str, str]]:
    """The kind and key of all that asks together."""
    kind, key = subject_of(answer)
    if kind.name == "Reservation":
        return {(kind.name, key)}
    gang = key if kind.name == "PodGroup" else gang_key(snapshot.pods[key])
    if not gang:
        return {("Pod", key)}
    members = (key for key, pod in snapshot.pods.items() if gang_key(pod) == gang and is_gated(pod))
    return {("PodGroup", gang), *(("Pod", key) for key in members)}


def _opened(snapshot: Snapshot, parts: set[tuple[str, str]]) -> Snapshot:
    def opened(kind: str, table: dict[str, V]) -> dict[str, V]:
        return {key: _any_flavor(v) if (kind, key) in parts else v for key, v in table.items()}

    return dataclasses.replace(
        snapshot,
        pods=opened("Pod", snapshot.pods),
        pod_groups=opened("PodGroup", snapshot.pod_groups),
        reservations=opened("Reservation", snapshot.reservations),
    )


def _any_flavor(view: V) -> V:
    if isinstance(view, crds.PodGroup):
        roles = tuple(replace(role, flavors=()) for role in view.spec.roles)
        return replace(view, spec=replace(view.spec, flavors=(), roles=roles))
    if isinstance(view, crds.Reservation):
        template = _any_flavor(view.spec.template)
        return replace(view, spec=replace(view.spec, flavors=(), template=template))
    marks = {k: v for k, v in view.metadata.annotations.items() if k != names.FLAVORS_ANNOTATION}
    return replace(view, metadata=replace(view.metadata, annotations=marks))


def _given(engine: Engine, parts: set[tuple[str, str]]) -> set[str]:
    """The flavors in which its pods, or its placeholders, have been given nodes."""
    found = set()
    for pod in engine.pods.values():
        holder = getattr(pod, "group", pod.ref)
        if pod.node and (holder.kind, holder.key) in parts:
            found.add(pod.shape.rules.site.flavor_name)
    return found
