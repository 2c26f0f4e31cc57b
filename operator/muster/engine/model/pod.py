"""The engine's record of a pod: what was observed, and what was decided but is not yet seen."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from msgspec import Struct, field

from muster.api.crds import Topology
from muster.api.footprint import Footprint
from muster.api.locality import NO_RANK
from muster.api.names import QUEUE_LABEL, Why
from muster.api.objects import OwnerReference
from muster.api.quantity import Resources
from muster.api.selectors import named_nodes
from muster.engine.model.decisions import Ref
from muster.engine.model.node import Node
from muster.engine.model.queues import Queue, QueueMarks
from muster.engine.model.room import Room, Tally, copy_of
from muster.engine.model.shape import Shape, Traits

# Creation times have whole seconds only, so the order of arrival breaks ties.
arrivals = itertools.count()
# A pod that is still there this long after its grace period has a dead kubelet.
STUCK_AFTER = 30.0
BLANK = Shape.of(Traits(requests=(("pods", 1),)))


class Stage(Enum):
    WAITING = "waiting"  # gated and uncharged
    GRANTED = "granted"  # gated and charged; everything can still be undone
    LIFTED = "lifted"  # the gate is gone, or its removal is on its way
    ENDED = "ended"


class Charge(Struct, frozen=True, gc=False):
    queue: Queue | None  # None for an unmanaged pod
    node: Node | None  # None while no node is planned or known
    requests: Resources
    application: str
    tallies: tuple[Tally, ...]
    user: str = ""
    flavor: str = ""


class DeviceClaim(NamedTuple):
    """A ResourceClaim that a pod uses."""

    name: str  # empty until Kubernetes has made it from its template
    template: str = ""
    implied: bool = False  # kube-scheduler has made it for an extended resource


class Mark(NamedTuple):
    """An annotation that a pod's controller can have too."""

    text: str = ""
    inherited: bool = False


class Delay(NamedTuple):
    """What short jobs have cost work in its present wait."""

    seconds: float = 0.0
    until: float = -math.inf


NO_DELAY = Delay()


class Seat(Struct, eq=False, gc=False):
    """A pod, or the description of one that does not exist yet."""

    shape: Shape
    namespace: str
    labels: Mapping[str, str]
    role: str = ""
    rank: int = NO_RANK  # within its role

    def shaped(self, shape: Shape) -> "Seat":
        return Seat(shape, self.namespace, self.labels, self.role, self.rank)


class Pod(Seat, kw_only=True):
    name: str
    key: str
    arrival: int = field(default_factory=arrivals.__next__)

    # What its object says. `Pods` writes these.
    uid: str = ""
    created: float = 0.0
    owner: OwnerReference | None = None
    requests: Resources = field(default_factory=lambda: BLANK.requests)
    footprint: Footprint = Footprint()  # read only for the members of gangs
    application: str = ""
    gang: str = ""
    reservation: str = ""
    declared_gang: str = ""  # a PodGroup spec, as JSON
    sized_by_owner: bool = False  # its gang is as large as its controller says
    native_group: str = ""  # kube-scheduler may bind none of that group until it can bind all
    preferred_queue: str = ""
    state_aware: bool = True
    topology: Topology | None = None  # of its gang, as its annotations state it
    flavors: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()  # of volumes
    device_claims: tuple[DeviceClaim, ...] = ()
    declared: float = math.inf  # its duration
    user: str = ""
    user_from: str = ""  # the name and uid of the pod that created it
    stated_hold: Mark = Mark()
    stated_priority: Mark = Mark()
    preemptible: bool = True
    grace: float = 0.0
    service: bool = False  # it restarts for ever
    gated: bool = False
    other_gates: tuple[str, ...] = ()
    node_name: str = ""
    phase: str = ""
    has_done_its_work: bool = False
    ready: bool = False
    started_at: float = 0.0
    deadline: float | None = None  # set once it is terminating
    gone: bool = False
    unschedulable: str = ""
    seen_nomination: str = ""
    rejection: str = ""  # why its kubelet would not run it

    # What was decided.
    stage: Stage = Stage.WAITING
    named_queue: Queue | None = None
    why: Why | None = None  # why it is not even asking
    charge: Charge | None = None
    payer: str | None = None  # the user of its group, who is charged for it
    inherited_user: bool = False  # so its lift must record it
    moved_to: str = ""  # the queue that its Job has been moved to
    on_hold: bool = False
    was_held: bool = False  # so it may be older than work that has been given its turn
    delay: Delay = NO_DELAY
    precedence: int = 0  # within its queue, after its priority
    time_limit: float = math.inf  # of the queue that it is charged to
    metered: bool = False
    victim: bool = False  # of a preemption, so its hours are lost
    own_gang: str = ""  # that it has been given, though its marks name none
    place_size: Resources | None = None  # of the place that it took over
    admitted_queue: str = ""
    admitted_under: tuple[str, ...] = ()  # as a restart found it
    admitted_flavor: str = ""  # likewise
    admitted_at: float = 0.0
    backfilled: bool = False
    left_starting: bool = False  # its application has had a second pod
    nominated: str = ""
    unconfirmed: int = 0  # nominations on their way
    replaces_on: str = ""  # the node of the leaving member that it replaces
    steered_to: str = ""  # our own nomination, as against one of kube-scheduler's
    has_had_heir: bool = False
    evicted: bool = False
    preempted: bool = False  # its place, if it has one, goes with it
    hurried: bool = False  # its grace period is being cut short
    stranded: bool = False  # lifted, and not bound in time

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key} {self.stage.value}>"

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.namespace, self.name, self.uid)

    @property
    def duration(self) -> float:
        return min(self.declared, self.time_limit)

    @property
    def owner_uid(self) -> str:
        return self.owner.uid if self.owner else ""

    @property
    def queue_marks(self) -> QueueMarks:
        return QueueMarks(
            "", self.moved_to or self.labels.get(QUEUE_LABEL, ""), self.preferred_queue
        )

    @property
    def queue(self) -> Queue | None:
        """The queue that is charged for it."""
        return self.charge.queue if self.charge else None

    @property
    def node(self) -> Node | None:
        """The node whose room it takes, bound or not."""
        return self.charge.node if self.charge else None

    @property
    def held(self) -> Resources:
        """Its requests, or the place that it is in if that is larger."""
        return self.charge.requests if self.charge else self.requests

    @property
    def finished(self) -> bool:
        return self.gone or self.phase in ("Succeeded", "Failed")

    @property
    def untried(self) -> bool:
        """It is lifted, and kube-scheduler has neither bound nor refused it yet."""
        return self.stage is Stage.LIFTED and not (self.node_name or self.unschedulable)

    @property
    def leaving(self) -> bool:
        return self.evicted or self.deadline is not None

    @property
    def only_node(self) -> str:
        """The node that its affinity names, as that of a DaemonSet pod or a placeholder does."""
        affinity = self.shape.rules.affinity
        named = named_nodes(affinity) if affinity else None
        return named.pop() if named and len(named) == 1 else ""

    def reshape(self, shape: Shape) -> None:
        """For a change in what is added to the requests that it states."""
        self.shape, self.requests = shape, shape.requests

    def is_stuck(self, now: float) -> bool:
        return self.deadline is not None and now >= self.deadline + STUCK_AFTER


class Placeholder(Pod, kw_only=True):
    """A pause pod that holds one place. It stands in the ledger before it exists."""

    group: Ref
    stage: Stage = Stage.LIFTED
    pinned_to: str = ""
    class_name: str = ""  # the PriorityClass that its group named
    kept_until: float = math.inf
    settled_in: bool = False  # its node has suited it, or may have before a restart
    starting_since: float | None = None  # set while it waits for its node to be ready
    requested_at: float | None = None
    released: bool = False
    deleted: bool = False  # before the watch ever showed it
    spent: bool = False  # a member has taken over its charge
    peers: Sequence[Seat] = ()  # the seats that its inter-pod terms may be about
    heir: bool = False  # gated and uncharged, while a stopping pod still fills the place
    follows: str = ""  # that pod's uid
    to_lift: bool = False  # it has inherited the place, and its gate is still to be removed
    stated: Resources | None = None  # by its pod, to which a LimitRange may have added

    def reshape(self, shape: Shape) -> None:
        self.shape = shape
        self.requests = shape.traits.completed(self.stated) if self.stated else shape.requests

    @property
    def size(self) -> Resources:
        """Without its shared claims, whose charge moves from one of their users to another."""
        traits = self.shape.traits
        if not traits.claimed.borne:
            return self.requests
        own = traits._replace(claimed=traits.claimed.bearing({}))
        return own.completed(self.stated or dict(traits.requests))

    def stand_for(self, seat: Seat) -> None:
        """It keeps its tolerations, which may have come from a webhook that the seat lacks."""
        shape, own = seat.shape.as_placeholder(), self.shape.rules.tolerations
        if more := tuple(one for one in own if one not in shape.rules.tolerations):
            rules = shape.rules._replace(tolerations=shape.rules.tolerations + more)
            shape = Shape.of(shape.traits._replace(rules=rules))
        shape = shape.at(self.shape.rules.site).claiming(self.shape.traits.claimed)
        self.shape, self.labels, self.role = shape, seat.labels, seat.role


def room_without(room: Room, pods: Iterable[Pod]) -> Room:
    """A copy, in which the room of these pods counts as free."""
    room = copy_of(room)
    for pod in pods:
        if node := pod.node:
            held = pod.held
            for name in room.keys() & held.keys():
                room[name][node.index] += held[name]
    return room
