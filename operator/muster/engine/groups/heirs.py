"""Keeps a place from the moment when the pod in it begins to stop.

The heir is a gated placeholder that is nominated to that pod's node. It costs no quota and cannot
be bound, but kube-scheduler counts it, so no pending pod gets the room when the pod has gone.
"""

from collections.abc import Sequence

from msgspec import Struct

from muster.engine.admission.granter import Granter
from muster.engine.groups.holdings import Holdings
from muster.engine.launch.launcher import Launcher
from muster.engine.model.group import Group
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.model.settings import Settings
from muster.engine.state.ledger import Ledger


class Heirs(Struct):
    settings: Settings
    ledger: Ledger
    launcher: Launcher
    granter: Granter
    holdings: Holdings

    def inherit(self, group: Group, queue: Queue) -> list[Placeholder]:
        """Make places of the heirs whose pods have gone, and return those."""
        if not (heirs := group.heirs):
            return []
        stopping = {pod.uid for pod in stopping_members(group)}
        places = []
        for heir in (heir for heir in heirs if heir.follows not in stopping):
            node = self.ledger.nodes.by_name.get(heir.pinned_to)
            heir.heir = False
            if heir.group == group.ref and node and self.granter.grant(heir, queue, node):
                if not self.ledger.overfull(heir):
                    heir.to_lift = True
                    places.append(heir)
                    continue
                self.ledger.release(heir)
            heir.heir = True
            self.holdings.release([heir])
        return places

    def appoint(
        self, group: Group, queue: Queue, wanted: Sequence[tuple[Pod, Seat]]
    ) -> list[Placeholder]:
        """Have an heir for each of these stopping pods, and no others. Return the new ones."""
        unclaimed = {heir.follows: heir for heir in group.heirs}
        new = []
        for pod, seat in wanted if self.settings.nominate else ():
            node = pod.node
            if not (node and node.suits(seat.shape)):
                continue
            if (heir := unclaimed.pop(pod.uid, None)) is None:
                if pod.has_had_heir:  # it was refused or deleted, and would be again
                    continue
                heir = self.holdings.describe(group, seat, node)
                heir.heir, heir.follows, heir.admitted_queue = True, pod.uid, queue.name
                heir.reshape(heir.shape.at(node.site_for(heir.shape)))
                self.holdings.enrol(group, heir)
                new.append(heir)
            pod.has_had_heir = True
            heir.stand_for(seat)
            if heir.uid:
                self.launcher.nominations.set(heir, node.name)
        self.holdings.release(unclaimed.values())
        return new


def stopping_members(group: Group) -> list[Pod]:
    return [p for p in group.members if p.deadline is not None and p.node_name and p.charge]
