"""Applications that have something admitted, and their StateAware state."""

from msgspec import Struct, field

from muster.api.quantity import Resources
from muster.engine.clock import Clock
from muster.engine.pod import Placeholder, Pod, Stage
from muster.engine.queues import Queue


class Application(Struct, eq=False):
    key: str
    charges: int = 0
    used: Resources = field(default_factory=dict)
    first: Pod | None = None
    starting_in: Queue | None = None

    def hangs_on(self, pod: Pod) -> bool:
        """Whether it is a driver alone, which cannot end until pods like this one have run."""
        first = self.first
        return (
            first is not None
            and self.charges == 1
            and first.charge is not None
            and first.state_aware
            and (first.shape is not pod.shape or first.owner != pod.owner)
        )


class Applications:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.running: dict[str, Application] = {}
        self.starting: dict[Queue, dict[Application, None]] = {}
        self.changed: set[str] = set()  # those whose waiting pods may now be judged otherwise
        self.unmarked: list[Pod] = []  # a pod that is still gated gets its mark with the lift
        self.opened: set[Queue] = set()  # queues where an application has left Starting

    def add(self, pod: Pod, queue: Queue) -> Application:
        application = self.running.get(pod.application)
        if application is None:
            application = self.running[pod.application] = Application(pod.application)
        application.charges += 1
        self._note(application)
        if isinstance(pod, Placeholder):
            return application
        first = application.first
        if first is None:
            application.first = pod
            if queue.policy.ordering == "StateAware":
                self._start(application, pod, queue)
        elif pod is not first:
            if pod.admitted_at < first.admitted_at:  # a restart lists pods by name
                application.first = pod
            if queue.policy.ordering == "StateAware" and pod.state_aware:
                # Whichever of them outlives the other must tell a restarted operator.
                self.unmarked += [
                    p for p in (first, pod) if p.stage is Stage.LIFTED and not p.followed
                ]
                first.followed = pod.followed = True
            self._stop_starting(application)
        return application

    def remove(self, application: Application) -> None:
        application.charges -= 1
        self._note(application)
        if not application.charges:
            self._stop_starting(application)
            del self.running[application.key]
            self.changed.add(application.key)

    def _note(self, application: Application) -> None:
        first = application.first
        if application.charges <= 2 and (first is None or first.charge is not None):
            self.changed.add(application.key)

    def _start(self, application: Application, pod: Pod, queue: Queue) -> None:
        until = pod.admitted_at + queue.policy.starting_timeout
        if pod.state_aware and not pod.followed and until > self._clock.now:
            application.starting_in = queue
            self.starting.setdefault(queue, {})[application] = None
            self._clock.alarm(application, until, self._stop_starting)

    def _stop_starting(self, application: Application) -> None:
        queue, application.starting_in = application.starting_in, None
        if queue is not None:
            self._clock.cancel(application)
            del self.starting[queue][application]
            if not self.starting[queue]:
                del self.starting[queue]
            self.opened.add(queue)

    def refusal(self, level: Queue, coming: int = 0, starting: bool = False) -> str:
        """Say why one more application cannot start at this level."""
        limit = level.policy.max_applications
        if limit is not None and len(level.applications) + coming >= limit:
            return (
                f"queue {level.name} has {len(level.applications) + coming} applications, and "
                f"its maxRunningApplications is {limit}"
            )
        if level.policy.ordering == "StateAware" and (starting or level in self.starting):
            return (
                f"another application in queue {level.name} is Starting, until its second pod "
                "is admitted or startingTimeout passes"
            )
        return ""
