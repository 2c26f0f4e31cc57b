"""From a grant to a lifted gate: nominate, delete placeholders, check the plan, lift."""

import itertools
import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from muster.engine.launch.fences import Fences
from muster.engine.launch.nominations import Nominations
from muster.engine.launch.pins import Pins
from muster.engine.launch.roaming import Roaming
from muster.engine.launch.rounds import BINDINGS_PER_SECOND, Launch, Rounds
from muster.engine.launch.unbound import Unbound
from muster.engine.model.clock import Clock, wake
from muster.engine.model.counts import add_counts
from muster.engine.model.decisions import Hold, Lift, Notice, Release
from muster.engine.model.locality import ANYWHERE
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.settings import Settings
from muster.engine.model.shape import PodTerm, Shape, affinity_terms
from muster.engine.state.agenda import Agenda
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox

# Plans wait this long to learn where a pod without a nomination lands, or that an old
# nomination has been withdrawn.
_UNSETTLED_FOR = 5.0


class Launcher(Struct, eq=False):
    settings: Settings
    clock: Clock
    ledger: Ledger
    agenda: Agenda
    outbox: Outbox
    nominations: Nominations
    rounds: Rounds
    roaming: Roaming
    unbound: Unbound
    pins: Pins
    fences: Fences
    launches: dict[Launch, None] = {}  # by rising number
    # Unbound pods that must get the very node that was planned for them.
    need_their_node: set[Pod] = set()
    lost: list[tuple[Pod, str]] = []  # claimants whose room went during the handover
    _launch_of: dict[Pod, Launch] = {}
    _drafts: dict[Placeholder, int | None] = {}
    # The inter-pod terms of the launches that were planned while some pods were roaming.
    _terms: dict[Launch, set[PodTerm]] = {}
    # Nominated, and not yet bound. That keeps no pod of a higher priority off their room.
    _steered: dict[Pod, int] = {}
    _steered_priorities: dict[int, int] = {}
    _singly: dict[Shape, dict[Pod, None]] = {}

    def is_launching(self, pod: Pod) -> bool:
        return pod in self._launch_of

    def start_alone(self, pod: Pod, options: int, contested: bool) -> None:
        """Lift at once, unless kube-scheduler's own choice could take room that is counted on."""
        shape, node = pod.shape, pod.node
        contested = contested or bool(node and self.nominations.nominees.uncharged_on(node.name))
        if node and shape.traits.spread and contested:
            # kube-scheduler would count the nominated ones as skew, so they go one at a time.
            line = self._singly.setdefault(shape, {})
            line[pod] = None
            if len(line) == 1:
                self.start([pod])
            return
        if node is None or (shape.traits.quota_only and not options) or shape.traits.spread:
            self.nominations.set(pod, "")
            self._lift(pod)
            return
        tight = shape.inter_pod or self.roaming.is_tight_for(shape, options)
        contested = contested or shape.priority > min(self._steered_priorities, default=math.inf)
        contested = contested or self.pins.is_steered(pod)
        if tight or contested or self.need_their_node or self.ledger.undersized or pod.nominated:
            self.start((pod,), exact=tight)
            return
        self.let_roam(pod, options)
        self._lift(pod)

    def let_roam(self, pod: Pod, options: int) -> None:
        self.roaming.add(pod, options, next(self.nominations.sequence))

    def bound(self, pod: Pod) -> None:
        """Call while it is still charged to the node that was planned for it."""
        if pod in self.roaming.pods and not (pod.node and pod.node.name == pod.node_name):
            # kube-scheduler would preempt this pod for one that must keep away from it.
            for launch, terms in list(self._terms.items()):
                if any(self.ledger.neighbours.selects(term, pod) for term in terms):
                    self.revoke(launch.pods[0])
        self.settled(pod)

    def make_way(self, bound: Pod) -> list[Pod]:
        """Undo the plans that it has spoilt. Return the lifted pods that now need another.

        Else the room that it was planned for would go to later work, and not to these.
        """
        node, unplanned = bound.node, list[Pod]()
        if not (node and (self.roaming.pods or self.launches) and self.ledger.overfull(bound)):
            return unplanned
        others = list(self.ledger.nodes.pods_on(node.index))
        for pod in reversed(others):
            launch = self._launch_of.get(pod)
            if launch and launch.is_put_off and self.ledger.overfull(pod):
                self.revoke(pod)
        for pod in others:
            if pod in self.roaming.pods and self.ledger.overfull(pod):
                self.ledger.charge(pod, pod.queue, None)
                unplanned.append(pod)
        return unplanned

    def start(
        self, pods: Sequence[Pod], spent: Sequence[Placeholder] = (), exact: bool = True
    ) -> None:
        nodes = [node.name for pod in pods if (node := pod.node)]
        nodes += [place.node_name or place.pinned_to for place in spent]
        launch = Launch(pods, spent, frozenset(nodes), len(pods))
        self.launches[launch] = None
        for pod in pods:
            self._launch_of[pod] = launch
            if pod not in self._steered:
                self._steered[pod] = pod.shape.priority
                add_counts(self._steered_priorities, {pod.shape.priority: 1}, 1)
        tentative = bool(self.roaming.pods) and not spent
        if tentative and (terms := affinity_terms({pod.shape for pod in pods})):
            self._terms[launch] = terms
        # A new nomination could hide the last room from a pod that is lifted and has none.
        put_off = tentative and not any(pod.nominated for pod in pods)
        if not (spent or put_off):
            self.rounds.begin(launch)
        if exact or put_off:
            self.need_their_node.update(pods)

    def create(self, place: Placeholder) -> None:
        """Have a placeholder created or lifted, once no outdated nomination is in its way."""
        self._drafts.setdefault(place)

    def revoke(self, pod: Pod) -> None:
        """Undo a grant, with those of the pods that were to start beside it."""
        launch = self._launch_of.get(pod)
        if launch:
            self._close(launch)
        queue, exact = pod.queue, bool(pod.place_size)
        for member in launch.pods if launch else (pod,):
            member.place_size = None
            self.settled(member)
            if member.stage is Stage.GRANTED:
                member.stage, member.admitted_queue, member.backfilled = Stage.WAITING, "", False
                self.ledger.release(member)
                member.reshape(member.shape.at(ANYWHERE))
                self.agenda.touch(member)
                self.nominations.clear_later((member,))
        if launch and exact and not launch.deleting:
            self._take_back(launch.spent, queue)
        elif launch:
            self._delete_spent(launch)

    def not_bound(self, pod: Pod) -> None:
        """kube-scheduler has found no node for this lifted pod."""
        self._stop_steering(pod)
        self.unbound.note(pod)

    def move(self, pod: Pod, node: Node) -> None:
        """Plan other room for a lifted pod."""
        self.ledger.charge(pod, pod.queue, node)
        self.nominations.set_to_plan(pod)
        pod.stranded, self.unbound.members[pod] = False, self.clock.now
        self.clock.alarm(pod, self.clock.now + self.settings.bind_timeout, self._give_back_room)

    def settled(self, pod: Pod) -> None:
        """It is bound or has ended, or nothing waits for it any longer."""
        self.unbound.members.pop(pod, None)
        self._stop_steering(pod)

    def _stop_steering(self, pod: Pod) -> None:
        self.need_their_node.discard(pod)
        if (priority := self._steered.pop(pod, None)) is not None:
            add_counts(self._steered_priorities, {priority: 1}, -1)
        for shape, line in list(self._singly.items()):
            if pod in line:
                del line[pod]
                following = next(iter(line), None)
                if following is None:
                    del self._singly[shape]
                elif following.stage is Stage.GRANTED and not self.is_launching(following):
                    self.start([following])
        self.roaming.discard(pod)

    def expect_binding(self, pod: Pod, beside: int = 0) -> None:
        due = pod.admitted_at + self.settings.bind_timeout + beside / BINDINGS_PER_SECOND
        self.clock.alarm(pod, due, self._give_back_room)

    def plan_holds(self, pod: Pod) -> bool:
        return self.unbound.plan_holds(pod)

    def advance(self) -> None:
        """Create and lift all that no longer has to wait for kube-scheduler to catch up."""
        self.nominations.clear_unwanted()
        self.rounds.restore_nominations()
        for pod, refused_at in self.unbound.members.items():
            self.rounds.clear_way(pod, refused_at)
        if not self.launches and not self._drafts:
            return
        roaming, moving = self.roaming.pods, self.nominations.moving
        while roaming and self._has_lapsed("roaming", next(iter(roaming)).admitted_at):
            self.settled(next(iter(roaming)))
        while moving and self._has_lapsed("moving", next(iter(moving.values())).since):
            moving.popitem(last=False)
        number = next(self.nominations.sequence)
        first_moving = next(iter(moving.values()), (number + 1,))[0]
        for place, since in list(self._drafts.items()):
            self._drafts[place] = since = number if since is None else since
            if place.to_lift and not place.released and self.rounds.is_hidden(place):
                continue  # its nomination keeps the room
            # An heir is gated, so nothing is in its way, and it races the end of its pod.
            if since < first_moving or place.released or place.heir:
                self._create(place)
        unsettled = min(first_moving, next(iter(roaming.values()), (first_moving,))[0])
        for launch in reversed(self.launches):
            if launch.number < math.inf:
                break
            launch.number = number
        due = list(itertools.takewhile(lambda launch: launch.number < unsettled, self.launches))
        due += self._undisturbed(itertools.islice(self.launches, len(due), None))
        for launch in self.rounds.take_turns(due, len(self.need_their_node)):
            if self._is_clear(launch):
                self._finish(launch)

    def _undisturbed(self, launches: Iterable[Launch]) -> list[Launch]:
        """The lone pods whose room nothing that is unsettled could take or hide."""
        lone = [one for one in launches if len(one.pods) == 1 and not (one.spent or one.deleting)]
        if not lone or any(shape.inter_pod for shape in self.roaming.shapes):
            return []
        left = {name for move in self.nominations.moving.values() for name in move.nodes}
        free, roaming = self.ledger.nodes.free, self.roaming.requests()

        def is_safe(pod: Pod) -> bool:
            if not (node := pod.node) or node.name in left or pod.shape.inter_pod:
                return False
            return all(roaming[name] <= free[name].item(node.index) for name in pod.requests)

        return [launch for launch in lone if is_safe(launch.pods[0])]

    def _has_lapsed(self, name: str, since: float) -> bool:
        if since + _UNSETTLED_FOR > self.clock.now:
            self.clock.alarm((self, name), since + _UNSETTLED_FOR, wake)
        return since + _UNSETTLED_FOR <= self.clock.now

    def _create(self, place: Placeholder) -> None:
        del self._drafts[place]
        if not place.released and self.fences.loose.hold_up(place):
            self.fences.stand_around([place])
        if place.to_lift and place.requested_at is not None and not place.released:
            place.to_lift, place.requested_at = False, self.clock.now
            self.outbox.append(
                Lift(place.ref, place.admitted_queue, place.pinned_to, self.clock.now)
            )
            self.agenda.touch(place)
        elif not place.released:
            place.to_lift, follows = False, place.follows if place.heir else ""
            place.requested_at = self.clock.now
            where = (place.ref, place.group, place.admitted_queue, place.pinned_to)
            peers = tuple((seat.role, seat.labels) for seat in (place, *place.peers))
            terms = (place.admitted_at, place.kept_until, place.class_name, peers)
            rest = (follows, self.pins.of(place), place.rank, place.user)
            self.outbox.append(Hold(*where, place.shape, place.role, *terms, *rest))
            self.agenda.touch(place)

    def _is_clear(self, launch: Launch) -> bool:
        while launch.unnominated:
            if launch.pods[launch.unnominated - 1].unconfirmed:
                return False
            launch.unnominated -= 1
        if launch.spent and not (launch.deleting or self.fences.stand_around(launch.pods)):
            return False
        if launch.spent:
            if not launch.deleting:
                wait = self.settings.bind_timeout + len(launch.spent) / BINDINGS_PER_SECOND
                self.clock.alarm(launch, self.clock.now + wait, self._abandon)
            self._delete_spent(launch)
            launch.spent = [place for place in launch.spent if not (place.gone or place.deleted)]
        loose = self.fences.loose
        if launch.spent or (loose.lingering and any(map(loose.hold_up, launch.pods))):
            return False
        return not [pod for pod in launch.pods if not self.rounds.clear_way(pod, launch.begun_at)]

    def _delete_spent(self, launch: Launch) -> None:
        if not launch.deleting:
            launch.deleting = True
            self.outbox.extend([Release(place.ref) for place in launch.spent if not place.gone])

    def _take_back(self, places: Sequence[Placeholder], queue: Queue | None) -> None:
        """Their placeholders were never deleted, so they go on holding the room."""
        for place in (place for place in places if not place.finished):
            place.released = place.spent = False
            node = self.ledger.nodes.named(place.node_name or place.pinned_to)
            self.ledger.charge(place, queue, node)
            self.agenda.touch(place)

    def _finish(self, launch: Launch) -> None:
        if not all(map(self.plan_holds, launch.pods)):
            for pod in launch.pods if launch.deleting else ():
                if pod.node and not self.plan_holds(pod):
                    self.lost.append((pod, pod.node.name))
            self.revoke(launch.pods[0])
            return
        self._close(launch)
        for pod in launch.pods:
            self._lift(pod, len(launch.pods) - 1)
            if not pod.reservation:
                pod.place_size = None
            if pod.gang or pod.reservation:
                self.agenda.touch(pod)
            else:
                self.need_their_node.discard(pod)

    def _close(self, launch: Launch) -> None:
        del self.launches[launch]
        self._terms.pop(launch, None)
        self.clock.cancel(launch)
        self.rounds.end(launch)
        for pod in launch.pods:
            del self._launch_of[pod]

    def _abandon(self, launch: Launch) -> None:
        """A placeholder does not go, perhaps for a finalizer, so its room is still taken."""
        for place in launch.spent:
            if not place.gone:
                place.spent = False
                self.agenda.touch(place)
                message = f"placeholder {place.name} was deleted for a handover but is still there"
                self.outbox.append(Notice(place.group, "PlaceholderStuck", message, True))
        self.revoke(launch.pods[0])

    def _lift(self, pod: Pod, beside: int = 0) -> None:
        pod.stage, pod.admitted_at = Stage.LIFTED, self.clock.now
        marks = (pod.admitted_at, pod.created, bool(pod.gang), pod.backfilled, pod.left_starting)
        node, queue = pod.node.name if pod.node else "", pod.queue
        under = tuple([level.name for level in queue.path[1:]]) if queue and queue.defined else ()
        gains = (self.pins.of(pod), pod.user if pod.inherited_user else None)
        self.outbox.append(Lift(pod.ref, pod.admitted_queue, node, *marks, under, *gains))
        self.expect_binding(pod, beside)

    def _give_back_room(self, pod: Pod) -> None:
        if pod.charge:
            self._stop_steering(pod)
            self.unbound.give_back_room(pod)
