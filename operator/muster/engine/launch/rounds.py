"""Keeps apart, on each node, the handovers under way and the pods that are about to be bound.

While a claimant is nominated and its placeholder still exists, kube-scheduler counts that place
twice. A pod that it tries then does not fit, and loses its own nomination. So handovers go in
rounds: nominate all, delete their placeholders, lift all, and wait until they are bound.
"""

import functools
import math
from collections.abc import Sequence

from msgspec import Struct

from muster.engine.launch.nominations import Nominations
from muster.engine.model.clock import Clock, wake
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod
from muster.engine.state.ledger import Ledger

# Deadlines allow for a kube-scheduler that binds this slowly, as under its default rate limit.
BINDINGS_PER_SECOND = 20
# A placeholder that does not go, or a pod that is never tried, holds up its node this long.
_PATIENCE = 5.0
# Most pods stop within this time. A slower one's place is left unguarded while others are bound.
_WAIT_FOR_STOP = 10.0


class Launch(Struct, eq=False, gc=False):
    """Pods that are lifted together or not at all."""

    pods: Sequence[Pod]
    spent: Sequence[Placeholder]  # those that they take over, and that are not yet gone
    nodes: frozenset[str]
    unnominated: int  # the pods from this index on have their nominations
    begun_at: float = math.inf  # when its pods were nominated
    deleting: bool = False
    number: float = math.inf  # it waits for what was unsettled before this

    @property
    def is_put_off(self) -> bool:
        """Whether its nominations wait for the lifted pods that have none to be bound."""
        return self.begun_at == math.inf and not self.spent


class Rounds(Struct, eq=False):
    clock: Clock
    ledger: Ledger
    nominations: Nominations
    _handovers: dict[str, dict[Launch, None]] = {}  # that have begun, by node
    _withdrawing: dict[str, list[Pod]] = {}  # the early nominations of later rounds, by node

    def begin(self, launch: Launch) -> None:
        launch.begun_at = self.clock.now
        for pod in launch.pods:
            self.nominations.set_to_plan(pod)
        for node in launch.nodes if launch.spent else ():
            self._handovers.setdefault(node, {})[launch] = None

    def end(self, launch: Launch) -> None:
        for node in launch.nodes if self._handovers else ():
            self._handovers.get(node, {}).pop(launch, None)
            if not self._handovers.get(node, True):
                del self._handovers[node]

    def take_turns(self, launches: Sequence[Launch], in_flight: int) -> list[Launch]:
        """Begin the rounds that are due, and return the launches that may go on.

        On each node, none passes a handover that waits for its round.
        """
        is_busy = functools.cache(lambda name: self._is_busy(name, in_flight))
        awaited: set[str] = set()
        going = []
        for launch in launches:
            behind = not awaited.isdisjoint(launch.nodes)
            next_round = launch.spent and launch.begun_at == math.inf
            if next_round and (behind or any(map(is_busy, launch.nodes))):
                awaited |= launch.nodes
            elif launch.spent or launch.deleting or not behind:
                going.append(launch)
        for launch in going:
            if launch.begun_at == math.inf:
                self.begin(launch)
        return going

    def _is_busy(self, name: str, in_flight: int) -> bool:
        """Whether the node's last round, or any other pod lifted onto it, is still to be bound."""
        node = self.ledger.nodes.by_name.get(name)
        since = [launch.begun_at for launch in self._handovers.get(name, ())]
        for pod in self.ledger.nodes.pods_on(node.index) if node else ():
            if pod.untried and pod.queue and not isinstance(pod, Placeholder):
                since.append(pod.admitted_at)
        patience = _PATIENCE + in_flight / BINDINGS_PER_SECOND
        return bool(since) and self._is_before(max(since) + patience, name)

    def clear_way(self, pod: Pod, since: float) -> bool:
        """Return whether kube-scheduler sees its room. Withhold the nominations that hide it."""
        if (node := pod.node) is None:
            return True
        if self._withdraw_early(node.name):
            return False
        handovers = self._handovers.get(node.name, ())
        doubled = [p for h in handovers for p in h.spent if _lingers_on(p, node)]
        if doubled and not self._fits_beside(pod, node, doubled):
            return False
        withheld, put_off = self.nominations.withheld, self.nominations.put_off
        nominees = [
            other
            for other in self.nominations.nominees.uncharged_on(node.name)
            if other.shape.priority >= pod.shape.priority
            and not (isinstance(other, Placeholder) and other.spent)
            and (other.unconfirmed or other not in withheld or other in put_off)
        ]
        if not nominees:
            return True
        repels = pod.shape.inter_pod or any(other.shape.inter_pod for other in nominees)
        if not repels and self._fits_beside(pod, node, [*doubled, *nominees]):
            return True
        stopping = any(isinstance(other, Placeholder) for other in nominees)
        if not (stopping and self._is_before(since + _WAIT_FOR_STOP, pod)):
            for other in nominees:
                self.nominations.withhold(other)
        return False

    def is_hidden(self, place: Placeholder) -> bool:
        """Whether kube-scheduler cannot see its room, as it counts stopping pods and their heirs.

        An heir is not withheld for it, since that would only leave another place unguarded.
        """
        if (node := place.node) is None:
            return False
        nominees = self.nominations.nominees.uncharged_on(node.name)
        heirs = [other for other in nominees if isinstance(other, Placeholder) and other.heir]
        return bool(heirs) and not self._fits_beside(place, node, heirs)

    def _withdraw_early(self, name: str) -> bool:
        """A claimant that was nominated while it waited doubles its place until its round comes.

        Return whether any such nomination still stands.
        """
        early = [p for p in self.nominations.nominees.on(name) if p.place_size and not p.steered_to]
        for pod in early:
            self.nominations.set(pod, "")
        if standing := [p for p in self._withdrawing.pop(name, []) + early if p.unconfirmed]:
            self._withdrawing[name] = standing
        return bool(standing)

    def restore_nominations(self) -> None:
        """Once the pods for whose sake they were withheld are bound."""
        nodes = self.ledger.nodes
        for pod in list(self.nominations.withheld):
            node = nodes.by_name.get(pod.nominated)
            others = nodes.pods_on(node.index) if node else ()
            if pod in self.nominations.put_off:
                due = not self.nominations.awaits_binding(pod.nominated)
            else:
                due = all(p.node_name or isinstance(p, Placeholder) for p in others)
            if pod.charge or due:
                self.nominations.restore(pod)

    def _fits_beside(self, pod: Pod, node: Node, others: Sequence[Pod]) -> bool:
        free = self.ledger.nodes.free
        return all(
            not (taken := sum(other.requests.get(name, 0) for other in others))
            or taken <= free[name].item(node.index)
            for name in pod.requests
        )

    def _is_before(self, moment: float, subject: object) -> bool:
        if moment > self.clock.now:
            self.clock.alarm((self, subject), moment, wake)
        return moment > self.clock.now


def _lingers_on(place: Placeholder, node: Node) -> bool:
    return (place.node_name or place.pinned_to) == node.name and not (place.gone or place.deleted)
