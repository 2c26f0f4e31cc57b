"""A gang's minimum, which follows the size of the controller that its pods belong to."""

from collections.abc import Iterable

from msgspec import Struct

from muster.api import names
from muster.api.labels import group_name, owner_id
from muster.engine.groups.roster import Roster
from muster.engine.model.group import Gang
from muster.engine.model.pod import Pod
from muster.engine.state.owners import Owner, Owners


class Sizing(Struct):
    owners: Owners

    def resize(self, gang: Gang, roster: Roster) -> None:
        """A run's minimum falls at once, but rises only as far as its members are bound."""
        gang.controllers.update(pod.owner.uid for pod in roster.live if pod.owner)
        gang.controllers.update(owner.uid for owner in gang.metadata.owner_references)
        by_role, minimum = _by_role(gang, roster), {}
        for role, stated in gang.spec.minimums.items():
            pods, before = by_role.get(role, []), gang.minimum.get(role, 0)
            minimum[role] = self._wanted(gang, stated, pods, gang.done[role])
            if gang.state.has_started:
                reached = roster.on_nodes(role) + gang.done[role]
                minimum[role] = (
                    min(minimum[role], max(before, reached)) if pods else min(stated, before)
                )
        gang.minimum.clear()
        gang.minimum.update(minimum)

    def stands(self, gang: Gang, role: str, pods: list[Pod], reached: int) -> bool:
        """Whether `resize` would leave a running role alone. A pod of each controller will do."""
        before, stated = gang.minimum[role], gang.spec.minimums.get(role, 0)
        wanted = self._wanted(gang, stated, pods, gang.done[role])
        return role not in gang.minimum or min(wanted, max(before, reached)) == before

    def forget_successes(self, gang: Gang, roster: Roster) -> None:
        """For a new run. A Job's size allows for them already, and it may have refilled them."""
        for role, pods in _by_role(gang, roster).items():
            if (owners := self._owners_of(pods)) and all(owner.part_done for owner in owners):
                del gang.done[role]

    def size_of(self, pods: Iterable[Pod]) -> int | None:
        """How many pods their controllers want; None if any is unknown."""
        owners = self._owners_of(pods)
        return sum(owner.size for owner in owners) if owners else None

    def expects_pods(self, gang: Gang) -> bool:
        """Whether a controller of its last run is going to create pods again."""
        known = filter(None, map(self.owners.by_uid.get, gang.controllers))
        return any(owner.size for owner in known)

    def _wanted(self, gang: Gang, stated: int, pods: list[Pod], done: int) -> int:
        """With the members that have succeeded, whose successors a run cannot lose either."""
        owners = self._owners_of(pods)
        size, part_done = sum(o.size for o in owners), all(o.part_done for o in owners)
        # A size of none beside live pods is news that has yet to arrive, or to take effect.
        if not owners or not (size or part_done):
            return stated
        if names.DECLARED_LABEL in gang.metadata.labels and not gang.spec.roles:
            if pods[0].sized_by_owner:
                return size + done
            if pods[0].owner and gang.ref.name == group_name(owner_id(pods[0].owner)):
                return min(stated, size) + done
        # Pods of other controllers may be yet to come, so only a Job's own progress counts.
        return min(stated, size) + done if part_done else stated

    def _owners_of(self, pods: Iterable[Pod]) -> list[Owner]:
        uids = {pod.owner.uid if pod.owner else "" for pod in pods}
        found = [self.owners.by_uid[uid] for uid in uids if uid in self.owners.by_uid]
        return found if len(found) == len(uids) else []


def _by_role(gang: Gang, roster: Roster) -> dict[str, list[Pod]]:
    by_role: dict[str, list[Pod]] = {}
    for pod in roster.live:
        by_role.setdefault(gang.role_of(pod), []).append(pod)
    return by_role
