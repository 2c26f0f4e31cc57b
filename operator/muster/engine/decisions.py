"""What the engine answers with. Each is later reported back as confirmed or refused."""

from msgspec import Struct

from muster.api.crds import PodGroupSpec
from muster.api.objects import OwnerReference
from muster.engine.pod import HolderRef, Placeholder, Pod


class Nominate(Struct):
    """Set `status.nominatedNodeName`, or clear it if the node is empty."""

    pod: Pod
    node: str


class Lift(Struct):
    """Remove our gate. The queue is empty for a pod that is no longer managed."""

    pod: Pod
    queue: str
    node: str


class Hold(Struct):
    """Create a placeholder."""

    pod: Placeholder


class Release(Struct):
    """Delete a placeholder."""

    pod: Placeholder


class Evict(Struct):
    pod: Pod
    message: str
    reason: str = "Evicted"  # of the Event


class MarkRunning(Struct):
    """Record on an application's first pod that it has left Starting."""

    pod: Pod


class Fail(Struct):
    """Set a gated pod's phase to Failed."""

    pod: Pod
    message: str


class Record(Struct):
    """Store a PodGroup's or Reservation's status now: a restart depends on it."""

    holder: HolderRef


class DeclareGroup(Struct):
    """Create the PodGroup that a pod's annotation describes."""

    holder: HolderRef
    spec: PodGroupSpec
    owner: OwnerReference | None


class RetireGroup(Struct):
    """Delete a declared PodGroup that has neither pods nor an owner."""

    holder: HolderRef


class Notice(Struct):
    """Record an Event."""

    subject: Pod | HolderRef
    reason: str
    message: str
    warning: bool = False


PodDecision = Nominate | Lift | Hold | Release | Evict | Fail | MarkRunning
Decision = PodDecision | Record | DeclareGroup | RetireGroup | Notice
