"""The life of a PodGroup that the operator makes from its pods' annotations."""

import msgspec
from msgspec.structs import replace

from muster.api import names
from muster.api.crds import PodGroupSpec
from muster.api.native import describe_group
from muster.api.objects import OwnerReference
from muster.engine.groups.roster import Roster
from muster.engine.groups.sizing import Sizing
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import DeclareGroup, RetireGroup
from muster.engine.model.group import Gang
from muster.engine.state.agenda import Agenda
from muster.engine.state.outbox import Outbox

_DECLARE_AGAIN = 10.0
_RETIRE_AFTER = 60.0


class Declarations(msgspec.Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    sizing: Sizing

    def declare(self, gang: Gang) -> str:
        """Have the missing PodGroup created if a pod describes it, and say how things stand."""
        pods = [pod for pod in gang.members if not pod.leaving]
        pod = next((pod for pod in pods if pod.declared_gang or pod.sized_by_owner), None)
        if pod is None and (native := next((p.native_group for p in pods if p.native_group), "")):
            return f"is yet to be mirrored from {describe_group(native)}; see that it exists"
        if pod is None or not any(member.gated for member in pods):
            return f"does not exist; create it, or give the pods {names.MIN_MEMBER_ANNOTATION}"
        if pod.sized_by_owner and not (size := self.sizing.size_of([pod])):
            return (
                f"has no size: pod {pod.name} has neither {names.MIN_MEMBER_ANNOTATION} nor a Job, "
                "ReplicaSet or StatefulSet that wants pods"
            )
        try:
            declared = pod.declared_gang or f'{{"minMember": {size}}}'
            spec = msgspec.json.decode(declared, type=PodGroupSpec)
        except msgspec.DecodeError as error:
            return f"cannot be made from the annotations of pod {pod.name}: {error}"
        if self.agenda.is_due(gang, gang.declared_at + _DECLARE_AGAIN):
            gang.declared_at = self.clock.now
            self.agenda.look_again(gang, _DECLARE_AGAIN)
            spec = replace(spec, topology=spec.topology or pod.topology)
            itself = OwnerReference("v1", "Pod", pod.name, pod.uid)
            self.outbox.append(DeclareGroup(gang.ref, spec, itself if pod.own_gang else pod.owner))
        refusal = gang.declare_error
        return f"could not be created: {refusal}" if refusal else "is being created"

    def is_outlived(self, gang: Gang, roster: Roster) -> bool:
        """Whether the gang is over, and another controller's pods now use its name."""
        owners = {pod.owner.uid for pod in roster.live if pod.owner}
        if not (gang.one_by_one or gang.failed) or any(roster.admitted.values()):
            gang.owners |= owners
        gang.owners.update(owner.uid for owner in gang.metadata.owner_references)
        return _is_declared(gang) and bool(owners) and owners.isdisjoint(gang.owners)

    def retire_if_abandoned(self, gang: Gang) -> None:
        """With no owner, garbage collection would never remove it."""
        if gang.members or gang.metadata.owner_references or not _is_declared(gang):
            gang.empty_since = None
            return
        if gang.empty_since is None:
            gang.empty_since = self.clock.now
        if self.agenda.is_due(gang, gang.empty_since + _RETIRE_AFTER):
            self.retire(gang)

    def retire(self, gang: Gang) -> None:
        if not gang.retired:
            gang.retired = True
            self.outbox.append(RetireGroup(gang.ref))


def _is_declared(gang: Gang) -> bool:
    return names.DECLARED_LABEL in gang.metadata.labels
