"""What the engine answers with. Each is a value, later reported back as confirmed or refused."""

from collections.abc import Mapping

from msgspec import Struct

from muster.api.crds import PodGroupSpec
from muster.api.objects import OwnerReference, Requirement, Toleration
from muster.engine.model.shape import Shape


class _Value(Struct, frozen=True, gc=False):
    """It is in no cycle, so the garbage collector need not track it."""


class Ref(_Value, frozen=True):
    """Names one object. The uid is empty while it does not exist."""

    kind: str
    namespace: str
    name: str
    uid: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Nominate(_Value, frozen=True):
    """Set `status.nominatedNodeName`, or clear it if the node is empty."""

    pod: Ref
    node: str


class Pin(_Value, frozen=True):
    """What a pod's spec gains, to keep it to its flavor and its domains. Never to a node."""

    flavor: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    required: tuple[Requirement, ...] = ()
    preferred: tuple[Requirement, ...] = ()


class Lift(_Value, frozen=True):
    """Remove our gate. The queue is empty for a pod that is no longer managed."""

    pod: Ref
    queue: str = ""
    node: str = ""
    admitted_at: float = 0.0
    created: float = 0.0
    in_gang: bool = False
    backfilled: bool = False
    left_starting: bool = False
    under: tuple[str, ...] = ()  # the queue's ancestors
    pin: Pin | None = None
    user: str | None = None  # if it has taken that of the pod that created it


class Hold(_Value, frozen=True):
    """Create a placeholder."""

    pod: Ref
    group: Ref
    queue: str
    node: str  # empty if it is left to the autoscaler
    shape: Shape
    role: str
    admitted_at: float
    kept_until: float
    class_name: str
    peers: tuple[tuple[str, Mapping[str, str]], ...]  # the role and labels of each kind of member
    follows: str = ""  # the uid of the stopping pod whose place it waits for, gated
    pin: Pin | None = None
    rank: int = -1
    user: str = ""


class Release(_Value, frozen=True):
    """Delete a placeholder."""

    pod: Ref


class Fence(_Value, frozen=True):
    """Create a pod that keeps unmanaged pods off a node. A `Release` takes it away."""

    fence: Ref
    node: str


class Evict(_Value, frozen=True):
    pod: Ref
    queue: str
    message: str
    reason: str = "Evicted"  # of the Event
    grace: float | None = None  # if set, the pod is deleted with this much, whatever shields it


class MarkRunning(_Value, frozen=True):
    """Record on an application's first pod that it has left Starting."""

    pod: Ref


class Fail(_Value, frozen=True):
    """Set a gated pod's phase to Failed."""

    pod: Ref
    message: str


class Record(_Value, frozen=True):
    """Store a PodGroup's or Reservation's status now: a restart depends on it."""

    group: Ref


class DeclareGroup(_Value, frozen=True):
    """Create the PodGroup that a pod's annotation describes."""

    group: Ref
    spec: PodGroupSpec
    owner: OwnerReference | None


class RetireGroup(_Value, frozen=True):
    """Delete a declared PodGroup that has neither pods nor an owner."""

    group: Ref


class Notice(_Value, frozen=True):
    """Record an Event."""

    subject: Ref
    reason: str
    message: str
    warning: bool = False


PodDecision = Nominate | Lift | Hold | Release | Evict | Fail | MarkRunning
Decision = PodDecision | Fence | Record | DeclareGroup | RetireGroup | Notice
