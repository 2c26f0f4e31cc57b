"""Applications that have something admitted, and their StateAware state."""

from msgspec import Struct

from muster.api.quantity import Resources
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.state.freed import Freed


class Application(Struct, eq=False, gc=False):
    key: str
    charges: int = 0
    used: Resources = {}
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


class Applications(Struct):
    clock: Clock
    freed: Freed
    running: dict[str, Application] = {}
    changed: set[str] = set()  # those whose waiting pods may now be judged otherwise
    unmarked: list[Pod] = []  # a pod that is still gated gets its mark with the lift

    def add(self, pod: Pod, queue: Queue) -> str:
        application = self.running.get(pod.application)
        if application is None:
            application = self.running[pod.application] = Application(pod.application)
        application.charges += 1
        self._note(application)
        if isinstance(pod, Placeholder):
            return application.key
        first = application.first
        if first is None:
            application.first = pod
            if queue.policy.order.state_aware:
                self._start(application, pod, queue)
        elif pod is not first:
            if pod.admitted_at < first.admitted_at:  # a restart lists pods by name
                application.first = pod
            if queue.policy.order.state_aware and pod.state_aware:
                # Whichever of them outlives the other must tell a restarted operator.
                lifted = (p for p in (first, pod) if p.stage is Stage.LIFTED)
                self.unmarked += [p for p in lifted if not p.left_starting]
                first.left_starting = pod.left_starting = True
            self._stop_starting(application)
        return application.key

    def remove(self, key: str) -> None:
        application = self.running[key]
        application.charges -= 1
        self._note(application)
        if not application.charges:
            self._stop_starting(application)
            del self.running[key]
            self.changed.add(key)

    def _note(self, application: Application) -> None:
        first = application.first
        if application.charges <= 2 and (first is None or first.charge is not None):
            self.changed.add(application.key)

    def _start(self, application: Application, pod: Pod, queue: Queue) -> None:
        until = pod.admitted_at + queue.policy.starting_timeout
        if pod.state_aware and not pod.left_starting and until > self.clock.now:
            application.starting_in = queue
            queue.starting += 1
            self.clock.alarm(application, until, self._stop_starting)

    def _stop_starting(self, application: Application) -> None:
        queue, application.starting_in = application.starting_in, None
        if queue is not None:
            self.clock.cancel(application)
            queue.starting -= 1
            self.freed.levels.add(queue)
