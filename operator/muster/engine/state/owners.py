"""The Jobs, ReplicaSets and StatefulSets that own pods, and how many pods each wants."""

from msgspec import Struct

from muster.api import names, objects
from muster.api.duration import read_time
from muster.engine.model.decisions import Ref

_CONTROLS = (names.HOLD_ANNOTATION, names.PRIORITY_ANNOTATION, names.MOVED_TO_ANNOTATION)
_NO_CONTROLS = ("", "", "")


class Owner(Struct, frozen=True, gc=False):
    ref: Ref
    size: int  # the pods that it runs at once, when it is not suspended
    part_done: bool = False  # a Job, some of whose pods will never run again
    suspended: bool = False
    generation: int = 0
    created: float = 0.0
    controls: tuple[str, ...] = _NO_CONTROLS  # its hold, its priority, and where it was moved to


class Owners(Struct):
    by_uid: dict[str, Owner] = {}
    changed: set[str] = set()  # uids, since the engine last looked
    controlled: set[str] = set()  # those of them whose controls have changed
    _uids: dict[tuple[str, str], str] = {}

    def observe(self, kind: str, key: str, view: objects.Job | objects.Replicated | None) -> None:
        new = _read(kind, view) if view else None
        old = self.by_uid.pop(self._uids.pop((kind, key), ""), None)
        if new:
            self.by_uid[new.ref.uid], self._uids[kind, key] = new, new.ref.uid
        if new and new.controls != (old.controls if old else _NO_CONTROLS):
            self.controlled.add(new.ref.uid)
        if new != old:
            self.changed.update(owner.ref.uid for owner in (old, new) if owner)


def _read(kind: str, view: objects.Job | objects.Replicated) -> Owner:
    ref = Ref(kind, view.metadata.namespace, view.metadata.name, view.metadata.uid)
    generation, created = view.metadata.generation, read_time(view.metadata.creation_timestamp, 0)
    controls = tuple(view.metadata.annotations.get(key, "").strip() for key in _CONTROLS)
    controls = controls if any(controls) else _NO_CONTROLS
    if isinstance(view, objects.Replicated):
        return Owner(ref, view.spec.replicas, False, False, generation, created, controls)
    spec, status = view.spec, view.status
    done = status.succeeded + _count_indexes(status.failed_indexes or "")
    if spec.completions is None:  # one success ends it: no pod is created after that
        left = 0 if done else spec.parallelism
    else:
        left = max(spec.completions - done, 0)
    ended = any(c.type in ("Complete", "Failed") and c.status == "True" for c in status.conditions)
    size = 0 if ended else min(spec.parallelism, left)
    return Owner(ref, size, bool(done), spec.suspend, generation, created, controls)


def _count_indexes(ranges: str) -> int:
    """Such as `1,3-5`, which the API server has validated."""
    bounds = (part.split("-") for part in ranges.split(",") if part)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in bounds)
