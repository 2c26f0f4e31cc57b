"""What the engine answers with. Each is later reported back as confirmed or refused."""

from dataclasses import dataclass

from muster.api.crds import PodGroupSpec
from muster.api.objects import OwnerReference
from muster.engine.pod import HolderRef, Placeholder, Pod


@dataclass(slots=True)
class Nominate:
    """Set `status.nominatedNodeName`, or clear it if the node is empty."""

    pod: Pod
    node: str


@dataclass(slots=True)
class Lift:
    """Remove our gate. The queue is empty for a pod that is no longer managed."""

    pod: Pod
    queue: str
    node: str


@dataclass(slots=True)
class Hold:
    """Create a placeholder."""

    pod: Placeholder


@dataclass(slots=True)
class Release:
    """Delete a placeholder."""

    pod: Placeholder


@dataclass(slots=True)
class Evict:
    pod: Pod
    message: str
    reason: str = "Evicted"  # of the Event


@dataclass(slots=True)
class MarkRunning:
    """Record on an application's first pod that it has left Starting."""

    pod: Pod


@dataclass(slots=True)
class Fail:
    """Set a gated pod's phase to Failed."""

    pod: Pod
    message: str


@dataclass(slots=True)
class Record:
    """Store a PodGroup's or Reservation's status now: a restart depends on it."""

    holder: HolderRef


@dataclass(slots=True)
class DeclareGroup:
    """Create the PodGroup that a pod's annotation describes."""

    holder: HolderRef
    spec: PodGroupSpec
    owner: OwnerReference | None


@dataclass(slots=True)
class RetireGroup:
    """Delete a declared PodGroup that has neither pods nor an owner."""

    holder: HolderRef


@dataclass(slots=True)
class Notice:
    """Record an Event."""

    subject: Pod | HolderRef
    reason: str
    message: str
    warning: bool = False


PodDecision = Nominate | Lift | Hold | Release | Evict | Fail | MarkRunning
Decision = PodDecision | Record | DeclareGroup | RetireGroup | Notice
