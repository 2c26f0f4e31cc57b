"""The pods that a gang has and lacks, as a ResourceQuota sees them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from muster.api.aside import Aside, Batch, Creator
from muster.api.footprint import Footprint
from muster.engine.model.group import Gang
from muster.engine.model.pod import Pod
from muster.engine.state.owners import Owners


class Needs(NamedTuple):
    whole: Aside  # once the gang runs, only what it lacks
    present: Sequence[Batch]
    missing: Sequence[Batch]
    movable: bool
    running: bool = False


class QuotaNeeds(Struct):
    owners: Owners

    def measure(self, gang: Gang, live: Sequence[Pod]) -> Needs | None:
        """None if its controllers are taking its pods away."""
        owners = [self.owners.by_uid.get(uid) for uid in sorted({p.owner_uid for p in live})]
        if not any(owner is None or (owner.size and not owner.suspended) for owner in owners):
            return None
        known = list(filter(None, owners))
        running = gang.admitted_at is not None or not all(pod.gated for pod in live)
        present, missing = self._count(gang, live, running)
        present = [] if running else present
        whole = Aside(
            pods=(*present, *missing),
            creators=tuple(
                Creator(o.ref.kind, o.ref.name, o.ref.uid, o.generation, o.size) for o in known
            ),
            since=min(part.created for part in known or live),
            priority=max(pod.shape.priority for pod in live),
            generation=gang.metadata.generation,
        )
        return Needs(whole, present, missing, all(owners) and not running, running)

    def recall(self, gang: Gang, live: Sequence[Pod], aside: Aside) -> Needs | None:
        """None if anything has changed that the measurement rests on."""
        for creator in aside.creators:
            owner = self.owners.by_uid.get(creator.uid)
            if not owner or (owner.generation, owner.size) != (creator.generation, creator.size):
                return None
        if not aside.creators or aside.generation != gang.metadata.generation:
            return None
        if gang.admitted_at is not None:
            return None
        if not all(pod.gated and pod.owner_uid in self.owners.by_uid for pod in live):
            return None
        return Needs(aside, _batches(live), aside.pods, movable=True)

    def _count(
        self, gang: Gang, live: Sequence[Pod], running: bool
    ) -> tuple[list[Batch], list[Batch]]:
        by_role: dict[str, list[Pod]] = {}
        for pod in live:
            by_role.setdefault(gang.role_of(pod), []).append(pod)
        stated = {role.name for role in gang.spec.roles if role.resources is not None}
        made = Counter(pod.owner_uid for pod in live)
        present: list[Batch] = []
        missing: list[Batch] = []
        for role, least in gang.minimum.items():
            pods, wanted = by_role.get(role, []), max(least - gang.done[role], 0)
            present += _batches(pods[:wanted])
            lacking = wanted - len(pods)
            # Placeholders stand for the unborn, and those are charged already.
            if running and (role in stated or gang.places):
                continue
            for uid, sample in {pod.owner_uid: pod for pod in pods}.items():
                owner = self.owners.by_uid.get(uid)
                if owner and (count := min(lacking, owner.size - made[uid])) > 0:
                    missing.append(Batch(sample.footprint, count))
                    lacking -= count
            if lacking > 0 and role not in stated:
                smallest = min((pod.footprint for pod in pods or live), key=_size)
                missing.append(Batch(smallest, lacking, guessed=True))
        return present, missing


def _batches(pods: Iterable[Pod]) -> list[Batch]:
    return [Batch(*entry) for entry in Counter(pod.footprint for pod in pods).items()]


def _size(footprint: Footprint) -> tuple[int, int]:
    return len(footprint.requests), footprint.amount("cpu")
