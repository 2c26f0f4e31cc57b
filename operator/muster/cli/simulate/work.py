"""What is submitted to a simulation, and what becomes of it."""

from dataclasses import dataclass, field

from muster.api import crds, objects
from muster.api.quantity import Resources


@dataclass(slots=True, eq=False)
class Outcome:
    """One job: a trace row, a gang, a batch Job or a lone pod. Times count from the start."""

    name: str
    submit: float = 0.0
    queue: str = ""
    user: str = ""
    already_running: bool = False
    start: float | None = None
    end: float | None = None
    runtime: float = 0.0  # if nothing held it up
    evictions: int = 0
    waiting: int = 0  # pods
    running: int = 0
    failed: bool = False
    reason: str = ""
    message: str = ""
    flavors: tuple[str, ...] = ()  # in which its pods have run


@dataclass(slots=True, eq=False)
class Work:
    """Equal pods, of which a number must succeed."""

    outcome: Outcome | None  # None for what Muster does not manage
    metadata: objects.Metadata
    spec: objects.PodSpec
    requests: Resources
    runtime: float
    parallelism: int = 1
    remaining: int = 1
    group: crds.PodGroup | None = None  # it comes and goes with the work
    # Pods that exist at the start, each with the time that it has left to run.
    existing: list[tuple[objects.Pod, float]] = field(default_factory=list)
    live: int = 0

    @property
    def submit(self) -> float:
        return self.outcome.submit if self.outcome else 0.0
