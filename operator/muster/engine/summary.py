"""What the engine's state looks like from outside: the status of each of the three kinds."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from muster.api import crds
from muster.api.duration import format_time
from muster.api.names import STATE_AWARE_DISABLED_TAG
from muster.api.objects import Condition
from muster.api.quantity import format_amount, format_resources
from muster.engine.engine import Engine
from muster.engine.estimates import Estimate
from muster.engine.gang import Gang
from muster.engine.holder import Holder
from muster.engine.pod import Placeholder, Pod, Stage, Why
from muster.engine.queues import Queue
from muster.engine.reservation import Reservation

_MOST_APPLICATIONS = 20
_MOST_NODES = 1000  # keeps a Reservation's status far below the size limit of an object


def group_status(gang: Gang) -> crds.PodGroupStatus:
    live = [pod for pod in gang.members if not pod.leaving]
    bound = sum(bool(pod.node_name) for pod in live)
    why, patience = gang.explain(), gang.patience
    progress = f"{bound} of {len(live)} pods are bound"
    if patience.failed:
        phase, message = "Failed", patience.failed
    elif gang.one_by_one and not gang.members:
        phase, message = "Finished", "all its pods have ended"
    elif gang.one_by_one:
        phase = "Running" if gang.started_at is not None or bound else "Pending"
        message = f"timed out and released; {progress}" if patience.released else progress
    elif gang.admitted_at is not None:
        held = len(gang.places) + gang.owed
        phase, message = "Admitted", f"{progress}, and room is held for {held} more"
        message = why.message if why else message
    else:
        phase, message = "Infeasible" if gang.infeasible else "Pending", why.message if why else ""
    estimate, message = _with_estimate(gang, message)
    admitted = not patience.failed and (gang.admitted_at is not None or gang.one_by_one)
    return crds.PodGroupStatus(
        phase=phase,
        message=message,
        conditions=(_admitted(gang, admitted, why, message),),
        queue=gang.named_queue.name if gang.named_queue else "",
        position=estimate.position,
        estimated_start=_time(estimate.start),
        min_member=gang.spec.minimum,
        members=len(live),
        bound=bound,
        succeeded=gang.done.total(),
        attempts=gang.attempts,
        rolling_back=patience.rolling_back,
        released=patience.released,
        admitted_at=_time(gang.admitted_at),
        started_at=_time(gang.started_at),
        stalled_since=_time(patience.stalled_since),
        retry_at=_time(gang.retry_at if gang.retry_at > gang.world.clock.now else None),
    )


def reservation_status(reservation: Reservation) -> crds.ReservationStatus:
    nodes, replicas, why = (
        reservation.held_nodes(),
        reservation.spec.replicas,
        reservation.explain(),
    )
    reserved, claimed = nodes.total(), len(reservation.claimants)
    message = f"{reserved} of {replicas} places are held, and {claimed} claimed"
    available = reserved >= replicas and reservation.queue is not None
    if reservation.expired:
        phase, message = "Expired", "its ttl has passed; unclaimed room is released"
    elif available:
        phase = "Available"
    elif reservation.infeasible or reservation.overbooked:
        phase = "Infeasible"
    elif reservation.places or claimed or reservation.available_at is not None:
        phase = "Reserving"
    else:
        phase = "Pending"
    if why and phase != "Expired":
        message = f"{message}; {why.message}" if reserved else why.message
    estimate, message = _with_estimate(reservation, message)
    if reservation.booked or (reservation.ask and reservation.ask.booking):
        estimate = Estimate(0, reservation.start)
    admitted = len(reservation.places) + claimed >= replicas and reservation.queue is not None
    generation = reservation.metadata.generation
    return crds.ReservationStatus(
        phase=phase,
        message=message,
        conditions=(
            _admitted(reservation, admitted, why, message),
            Condition("Available", str(available), phase, message, observed_generation=generation),
        ),
        queue=reservation.named_queue.name if reservation.named_queue else "",
        position=estimate.position,
        estimated_start=_time(estimate.start),
        reserved=reserved,
        claimed=claimed,
        nodes=tuple(crds.NodeCount(*entry) for entry in sorted(nodes.items())[:_MOST_NODES]),
        available_at=_time(reservation.available_at),
        expires_at=_time(reservation.expires_at),
    )


class Census:
    """One count of all waiting and running pods, by queue and including descendants."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.running: Counter[Queue] = Counter()
        self.stranded: Counter[Queue] = Counter()
        self.waiting: dict[Queue, Counter[str]] = {}
        self.own_waiting: dict[Queue, Counter[str]] = {}
        self.examples: dict[tuple[Queue, str], str] = {}
        for queue in engine.world.queues.by_name.values():
            self._count(queue)
        self._promised = {
            queue: _promised(queue) for queue in engine.world.queues.root.children.values()
        }
        self._overcommitted = self._describe_overcommitment()

    def status(self, queue: Queue) -> crds.QueueStatus:
        waiting = self.waiting.get(queue, Counter())
        entries = tuple(
            crds.Waiting(reason, self.examples[queue, reason], count)
            for reason, count in waiting.most_common()
        )
        problem = self._engine.world.queues.problem(queue)
        warning = self._warning(queue)
        notes = [problem or f"{self.running[queue]} pods run and {waiting.total()} wait"]
        if entries and not problem:
            notes.append(entries[0].message)
        if self.stranded[queue]:
            notes.append(f"{self.stranded[queue]} admitted pods have not been bound in time")
        state = "Invalid" if problem else "Paused" if queue.policy.paused else "Ready"
        return crds.QueueStatus(
            used=dict(format_resources(queue.used)),
            borrowed=dict(format_resources(_borrowed(queue))),
            waiting_pods=waiting.total(),
            running_pods=self.running[queue],
            waiting=entries,
            applications=self._applications(queue),
            message="; ".join(filter(None, (*notes, warning))),
            conditions=(
                Condition("Ready", str(state == "Ready"), state, problem),
                Condition(
                    "Overcommitted",
                    str(bool(warning)),
                    "GuaranteesExceedCapacity" if warning else "GuaranteesFit",
                    warning,
                ),
            ),
        )

    def _applications(self, queue: Queue) -> tuple[crds.ApplicationStatus, ...]:
        """The newest applications of a StateAware queue, the one that is Starting first."""
        if queue.policy.ordering != "StateAware":
            return ()
        running = self._engine.world.ledger.applications.running
        newest = [running[key] for key in islice(reversed(queue.applications), _MOST_APPLICATIONS)]
        return tuple(
            crds.ApplicationStatus(
                namespace=application.key.partition("/")[0],
                id=application.key.partition("/")[2],
                state="Starting" if application.starting_in else "Running",
                pods=application.charges,
                tags={}
                if first is None or first.state_aware
                else {STATE_AWARE_DISABLED_TAG: "true"},
            )
            for application in sorted(newest, key=lambda a: (not a.starting_in, a.key))
            for first in (application.first,)
        )

    def _count(self, queue: Queue) -> None:
        lifted = [
            pod
            for pod in queue.charged
            if pod.stage is Stage.LIFTED and not isinstance(pod, Placeholder)
        ]
        reasons: Counter[str] = Counter()
        examples: dict[str, str] = {}
        lines = [line for line in self._engine.waitlist.backlog.lines(queue) if not line.mixed]
        whole_lines = [(line.head()[1].pods[0], line.size) for line in lines]
        counted = set(lines)
        others = (pod for pod in _named_pods(queue) if not (pod.ask and pod.ask.line in counted))
        for pod, count in (*whole_lines, *((pod, 1) for pod in others)):
            if why := self._engine.explain(pod):
                reasons[why.reason.value] += count
                examples.setdefault(why.reason.value, why.message)
        self.own_waiting[queue] = reasons
        stranded = sum(pod.stranded for pod in lifted)
        for level in queue.path:
            self.running[level] += len(lifted)
            self.stranded[level] += stranded
            self.waiting.setdefault(level, Counter()).update(reasons)
            for reason, message in examples.items():
                self.examples.setdefault((level, reason), message)

    def _describe_overcommitment(self) -> dict[str, str]:
        total, promised = (
            self._engine.world.nodes.total,
            sum(self._promised.values(), Counter[str]()),
        )
        return {
            name: f"the guarantees of all queues add up to {format_amount(name, amount)} {name}, "
            f"but the nodes have {format_amount(name, total.get(name, 0))}"
            for name, amount in promised.items()
            if amount > total.get(name, 0)
        }

    def _warning(self, queue: Queue) -> str:
        below = sum(map(_promised, queue.children.values()), Counter[str]())
        for name, limit in queue.policy.max.items():
            if below[name] > limit:
                return (
                    f"its children's guarantees add up to {format_amount(name, below[name])} "
                    f"{name}, but its max is {format_amount(name, limit)}"
                )
        return next(filter(None, map(self._overcommitted.get, +_promised(queue))), "")


def _named_pods(queue: Queue) -> Iterator[Pod]:
    for subject in queue.dependents:
        if isinstance(subject, Pod):
            yield subject
        elif not getattr(subject, "reservation", None):  # else its Reservation lists them
            yield from subject.members


def _promised(queue: Queue) -> Counter[str]:
    below = sum(map(_promised, queue.children.values()), Counter[str]())
    return below | Counter(queue.policy.guaranteed if queue.defined or queue.used else {})


def _borrowed(queue: Queue) -> Counter[str]:
    borrowed = Counter(queue.used) - Counter(queue.policy.guaranteed)
    if "pods" not in queue.policy.guaranteed:
        del borrowed["pods"]
    return borrowed


def _with_estimate(holder: Holder, message: str) -> tuple[Estimate, str]:
    estimate = holder.ask and holder.explainer.estimates.of(holder.ask)
    if not holder.ask or not estimate:
        return Estimate(0, None), message
    start = estimate.start and math.ceil(estimate.start)
    return estimate._replace(start=start), f"{message}. {estimate.describe(holder.ask.queue)}"


def _admitted(holder: Holder, admitted: bool, why: Why | None, message: str) -> Condition:
    reason = "Admitted" if admitted else why.reason.value if why else "WaitingForTurn"
    generation = holder.metadata.generation
    return Condition("Admitted", str(admitted), reason, message, observed_generation=generation)


def _time(moment: float | None) -> str | None:
    return None if moment is None or moment == math.inf else format_time(moment)
