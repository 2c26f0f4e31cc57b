"""From a grant to a lifted gate: nominate, delete placeholders, check the plan, lift."""

import itertools
import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from muster.api.duration import format_duration
from muster.engine.clock import wake
from muster.engine.decisions import Hold, Lift, Nominate, Notice, Release
from muster.engine.nodes import Node
from muster.engine.pod import Placeholder, Pod, Stage
from muster.engine.queues import Queue
from muster.engine.shape import Shape
from muster.engine.world import World

# Plans wait this long to learn where a pod without a nomination lands, or that an old
# nomination has been withdrawn.
_UNSETTLED_FOR = 5.0
# Deadlines allow for a kube-scheduler that binds this slowly, as under its default rate limit.
BINDINGS_PER_SECOND = 20


class Launch(Struct, eq=False):
    """Pods that are lifted together or not at all."""

    pods: Sequence[Pod]
    spent: Sequence[Placeholder]
    unnominated: int  # the pods from this index on have their nominations
    lingering: int  # the placeholders from this index on are gone
    undeleted: Sequence[Placeholder]
    number: float = math.inf  # it waits for what was unsettled before this


class Launcher:
    def __init__(self, world: World) -> None:
        self._world = world
        self._numbers = itertools.count()
        self.launches: dict[Launch, None] = {}  # by rising number
        self._drafts: dict[Placeholder, int | None] = {}
        self._loose: OrderedDict[Pod, tuple[int, Shape]] = OrderedDict()
        self._loose_shapes: Counter[Shape] = Counter()
        self._fewest_options = 0
        self._moving: OrderedDict[Pod, tuple[int, float]] = (
            OrderedDict()
        )  # an old nomination still holds room
        self._singly: dict[Shape, OrderedDict[Pod, None]] = {}
        self._unwanted: dict[Pod, None] = {}
        # Unbound pods that must get the very node that was planned for them.
        self.pressing: set[Pod] = set()

    def grant(self, pod: Pod, queue: Queue, node: Node | None) -> None:
        pod.stage = Stage.GRANTED
        pod.admitted_queue = queue.name
        pod.admitted_at = self._world.clock.now
        self._world.ledger.charge(pod, queue, node)

    def start_alone(self, pod: Pod, node: Node | None, options: int, contested: bool) -> None:
        """Lift at once, unless kube-scheduler's own choice could take room that is counted on."""
        spread = pod.shape.traits.spread
        if node and spread and contested:
            # kube-scheduler would count the nominated ones as skew, so they go one at a time.
            line = self._singly.setdefault(pod.shape, OrderedDict())
            line[pod] = None
            if len(line) == 1:
                self.start([pod])
            return
        if node is None or pod.shape.traits.quota_only or spread:
            self.steer(pod, "")
            self._lift(pod)
            return
        loose = len(self._loose)
        fewest = self._fewest_options if loose and self._fewest_options < options else options
        mixed = loose > self._loose_shapes.get(pod.shape, 0)
        tight = pod.shape.social or (mixed and fewest <= loose + 1)
        if tight or contested or self.pressing or self._world.ledger.undersized or pod.nominated:
            self.start([pod], pressing=tight)
            return
        self._fewest_options = fewest
        self._loose[pod] = (next(self._numbers), pod.shape)
        self._loose_shapes[pod.shape] += 1
        self._lift(pod)

    def start(
        self, pods: Sequence[Pod], spent: Sequence[Placeholder] = (), pressing: bool = True
    ) -> None:
        spent = tuple(spent)
        launch = Launch(pods, spent, len(pods), len(spent), spent)
        self.launches[launch] = None
        for pod in pods:
            self.steer_to_plan(pod)
            pod.launch = launch
        if spent:
            wait = self._world.settings.bind_timeout + len(spent) / BINDINGS_PER_SECOND
            self._world.clock.alarm(launch, self._world.clock.now + wait, self._abandon)
        if pressing:
            self.pressing.update(pods)

    def create(self, place: Placeholder) -> None:
        """Have a placeholder created, once no nomination that is being withdrawn is in its way."""
        self._drafts.setdefault(place)

    def steer_to_plan(self, pod: Pod) -> None:
        self.steer(pod, pod.charge.node.name if pod.charge and pod.charge.node else "")

    def unsteer_later(self, pods: Iterable[Pod]) -> None:
        """Clear these nominations at the end of the step, unless they are renewed before."""
        self._unwanted.update((pod, None) for pod in pods if pod.nominated != pod.heir_to)

    def unsteer(self) -> None:
        for pod in list(self._unwanted):
            if pod.stage is Stage.WAITING and not pod.finished:
                self.steer(pod, pod.heir_to)
        self._unwanted.clear()

    def steer(self, pod: Pod, node: str) -> None:
        self._unwanted.pop(pod, None)
        node = node if self._world.settings.nominate else ""
        if node != pod.nominated:
            if pod.nominated:
                self._moving.setdefault(pod, (next(self._numbers), self._world.clock.now))
            pod.nominated = node
            pod.unconfirmed += 1
            self._world.decisions.append(Nominate(pod, node))

    def nomination_written(self, pod: Pod) -> None:
        pod.unconfirmed -= 1
        if not pod.unconfirmed:
            self._moving.pop(pod, None)

    def revoke(self, pod: Pod) -> None:
        """Undo a grant, with those of the pods that were to start beside it."""
        launch = pod.launch
        if launch:
            self._close(launch)
            self._delete_spent(launch)
        for member in launch.pods if launch else (pod,):
            member.launch = member.floor = None
            self.settled(member)
            if member.stage is Stage.GRANTED:
                member.stage = Stage.WAITING
                member.admitted_queue, member.backfilled = "", False
                self._world.ledger.release(member)
                self._world.touch(member)
                self.unsteer_later((member,))

    def settled(self, pod: Pod) -> None:
        """It is bound, or has ended, or kube-scheduler has found no node for it."""
        self.pressing.discard(pod)
        for shape, line in list(self._singly.items()):
            if pod in line:
                del line[pod]
                following = next(iter(line), None)
                if following is None:
                    del self._singly[shape]
                elif following.stage is Stage.GRANTED and following.launch is None:
                    self.start([following])
        if entry := self._loose.pop(pod, None):
            self._loose_shapes[entry[1]] -= 1
            if not self._loose_shapes[entry[1]]:
                del self._loose_shapes[entry[1]]

    def expect_binding(self, pod: Pod, beside: int = 0) -> None:
        due = pod.admitted_at + self._world.settings.bind_timeout + beside / BINDINGS_PER_SECOND
        self._world.clock.alarm(pod, due, self._give_back_room)

    def advance(self) -> None:
        if not self.launches and not self._drafts:
            return
        while self._loose and self._has_lapsed("loose", next(iter(self._loose)).admitted_at):
            self.settled(next(iter(self._loose)))
        while self._moving and self._has_lapsed("moving", next(iter(self._moving.values()))[1]):
            self._moving.popitem(last=False)
        number = next(self._numbers)
        moving = next(iter(self._moving.values()), (number + 1,))[0]
        for place, since in list(self._drafts.items()):
            self._drafts[place] = since = number if since is None else since
            if since < moving or place.released:
                self._create(place)
        unsettled = min(moving, next(iter(self._loose.values()), (moving,))[0])
        for launch in reversed(self.launches):
            if launch.number < math.inf:
                break
            launch.number = number
        for launch in list(self.launches):
            if launch.number >= unsettled:
                break
            if self._is_clear(launch):
                self._finish(launch)

    def _has_lapsed(self, name: str, since: float) -> bool:
        clock = self._world.clock
        if since + _UNSETTLED_FOR > clock.now:
            clock.alarm((self, name), since + _UNSETTLED_FOR, wake)
        return since + _UNSETTLED_FOR <= clock.now

    def _create(self, place: Placeholder) -> None:
        del self._drafts[place]
        if not place.released:
            place.requested_at = self._world.clock.now
            self._world.decisions.append(Hold(place))
            self._world.touch(place)

    def plan_holds(self, pod: Pod) -> bool:
        node = pod.charge.node if pod.charge else None
        return bool(node and node.accepts(pod.shape.rules) and not self._world.ledger.overfull(pod))

    def _is_clear(self, launch: Launch) -> bool:
        while launch.unnominated:
            if launch.pods[launch.unnominated - 1].unconfirmed:
                return False
            launch.unnominated -= 1
        if launch.undeleted:
            self._delete_spent(launch)
        while launch.lingering:
            place = launch.spent[launch.lingering - 1]
            if not (place.gone or place.deleted):
                return False
            launch.lingering -= 1
        return True

    def _delete_spent(self, launch: Launch) -> None:
        self._world.decisions += [Release(place) for place in launch.undeleted if not place.gone]
        launch.undeleted = ()

    def _finish(self, launch: Launch) -> None:
        for pod in launch.pods:
            if not self.plan_holds(pod):
                self.revoke(launch.pods[0])
                return
        self._close(launch)
        for pod in launch.pods:
            pod.launch = None
            self._lift(pod, len(launch.pods) - 1)
            if not pod.reservation:
                pod.floor = None
            if pod.group or pod.reservation:
                self._world.touch(pod)
            else:
                self.pressing.discard(pod)

    def _close(self, launch: Launch) -> None:
        del self.launches[launch]
        if launch.spent:
            self._world.clock.cancel(launch)

    def _abandon(self, launch: Launch) -> None:
        """A placeholder does not go, perhaps for a finalizer, so its room is still taken."""
        for place in launch.spent[: launch.lingering]:
            if not place.gone:
                place.spent = False
                self._world.touch(place)
                message = f"placeholder {place.name} was deleted for a handover but is still there"
                self._world.decisions.append(
                    Notice(place.holder, "PlaceholderStuck", message, True)
                )
        self.revoke(launch.pods[0])

    def _lift(self, pod: Pod, beside: int = 0) -> None:
        pod.stage = Stage.LIFTED
        pod.admitted_at = self._world.clock.now
        node = pod.charge.node if pod.charge else None
        self._world.decisions.append(Lift(pod, pod.admitted_queue, node.name if node else ""))
        self.expect_binding(pod, beside)

    def _give_back_room(self, pod: Pod) -> None:
        if pod.charge is None:
            return
        self.settled(pod)
        self.steer(pod, "")
        self._world.ledger.charge(pod, pod.charge.queue, None)
        waited = format_duration(self._world.settings.bind_timeout)
        cause = pod.unschedulable or "kube-scheduler has not reported on it"
        message = f"admitted {waited} ago and still not bound; it keeps its quota: {cause}"
        pod.stranded = True
        self._world.decisions.append(Notice(pod, "NotBound", message, warning=True))
