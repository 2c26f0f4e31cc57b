"""The life of a PodGroup that the operator makes from its pods' annotations."""

import math
from typing import TYPE_CHECKING

import msgspec

from muster.api import names
from muster.api.crds import PodGroupSpec
from muster.engine.decisions import DeclareGroup, RetireGroup
from muster.engine.roster import Roster

if TYPE_CHECKING:
    from muster.engine.gang import Gang

_DECLARE_AGAIN = 10.0
_RETIRE_AFTER = 60.0


class Declaration:
    def __init__(self, gang: "Gang") -> None:
        self._gang = gang
        self.error = ""
        self._declared_at = -math.inf
        self._empty_since: float | None = None
        self._owners: set[str] = set()
        self._retired = False

    def declare(self) -> str:
        """Have the missing PodGroup created if a pod describes it, and say how things stand."""
        gang = self._gang
        pods = [pod for pod in gang.members if not pod.leaving]
        pod = next((pod for pod in pods if pod.declared_group), None)
        if pod is None or not any(member.gated for member in pods):
            return f"does not exist; create it, or give the pods {names.MIN_MEMBER_ANNOTATION}"
        try:
            spec = msgspec.json.decode(pod.declared_group, type=PodGroupSpec)
        except msgspec.DecodeError as error:
            return f"cannot be made from the annotations of pod {pod.name}: {error}"
        if gang.is_due(self._declared_at + _DECLARE_AGAIN):
            self._declared_at = gang.world.clock.now
            gang.is_due(self._declared_at + _DECLARE_AGAIN)
            gang.world.decisions.append(DeclareGroup(gang.ref, spec, pod.owner))
        return f"could not be created: {self.error}" if self.error else "is being created"

    def is_outlived(self, roster: Roster) -> bool:
        """Whether the gang is over, and another controller's pods now use its name."""
        gang = self._gang
        owners = {pod.owner.uid for pod in roster.live if pod.owner}
        if not (gang.one_by_one or gang.patience.failed) or any(roster.admitted.values()):
            self._owners |= owners
        self._owners.update(owner.uid for owner in gang.metadata.owner_references)
        return self._is_ours and bool(owners) and owners.isdisjoint(self._owners)

    def retire_if_abandoned(self) -> None:
        """With no owner, garbage collection would never remove it."""
        gang = self._gang
        if gang.members or gang.metadata.owner_references or not self._is_ours:
            self._empty_since = None
            return
        if self._empty_since is None:
            self._empty_since = gang.world.clock.now
        if gang.is_due(self._empty_since + _RETIRE_AFTER):
            self.retire()

    def retire(self) -> None:
        if not self._retired:
            self._retired = True
            self._gang.world.decisions.append(RetireGroup(self._gang.ref))

    @property
    def _is_ours(self) -> bool:
        return names.DECLARED_LABEL in self._gang.metadata.labels
