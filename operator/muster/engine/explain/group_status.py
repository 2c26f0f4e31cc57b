"""The status of a PodGroup and of a Reservation."""

import math

from msgspec import Struct

from muster.api import crds
from muster.api.duration import format_time
from muster.api.names import Why
from muster.api.objects import Condition
from muster.api.standing import NOT_IN_LINE, Standing
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Group, Reservation, State
from muster.engine.state.groups import Groups
from muster.engine.waiting.asks import Asks

_MOST_NODES = 1000  # keeps a Reservation's status far below the size limit of an object


class GroupStatuses(Struct):
    clock: Clock
    groups: Groups
    asks: Asks
    explainer: Explainer
    estimates: Estimates

    def of(self, ref: Ref) -> crds.PodGroupStatus | crds.ReservationStatus | None:
        if (group := self.groups.find(ref)) is None:
            return None
        ask, why = self.asks.of.get(group), self.explainer.why(group)
        standing = self.estimates.of(ask) if ask else NOT_IN_LINE
        if isinstance(group, Gang):
            return _of_gang(group, why, standing, self.clock.now)
        return _of_reservation(group, why, standing, group.booked or bool(ask and ask.booking))


def _of_gang(gang: Gang, why: Why | None, standing: Standing, now: float) -> crds.PodGroupStatus:
    live = [pod for pod in gang.members if not pod.leaving]
    bound = sum(bool(pod.node_name) for pod in live)
    progress = f"{bound} of {len(live)} pods are bound"
    if gang.failed:
        phase, message = "Failed", gang.failed
    elif gang.state is State.ENDED and gang.expects_pods:
        phase, message = "Pending", "its pods have ended, and its next run will start whole"
    elif gang.state is State.ENDED:
        phase, message = "Finished", "all its pods have ended"
    elif gang.state is State.RELEASED:
        phase, message = "Running" if bound else "Pending", f"timed out and released; {progress}"
    elif gang.state is State.BOUND:
        deadline = _deadline(gang, gang.ready_timeout)
        phase, message = "Admitted", f"{progress}, but too few have started; {deadline}"
    elif gang.state is State.REPAIRING:
        below = f"{progress}, which is below its minimum of {gang.minimum.total()}"
        phase, message = "Running", f"{below}; {_deadline(gang, gang.timeout)}"
    elif gang.state is State.RUNNING:
        phase, message = "Running", progress
    elif gang.admitted_at is not None:
        held = f"{progress}, and room is held for {len(gang.places) + gang.owed} more"
        phase, message = "Admitted", why.message if why else held
    else:
        phase, message = "Infeasible" if gang.infeasible else "Pending", why.message if why else ""
    message += standing.sentence
    admitted = not gang.failed and gang.state is not State.WAITING and not gang.expects_pods
    return crds.PodGroupStatus(
        phase=phase,
        message=message,
        conditions=(_admitted(gang, admitted, why, message),),
        queue=gang.named_queue.name if gang.named_queue else "",
        position=standing.position,
        estimated_start=standing.estimated_start,
        start_unknown=standing.start_unknown,
        user=gang.user,
        min_member=gang.minimum.total() or gang.spec.minimum,
        members=len(live),
        bound=bound,
        succeeded=gang.done.total(),
        runs=gang.runs,
        attempts=gang.attempts,
        rolling_back=gang.rolling_back,
        released=gang.released,
        admitted_at=_time(gang.admitted_at),
        started_at=_time(gang.started_at),
        stalled_since=_time(gang.stalled_since),
        retry_at=_time(gang.retry_at if gang.retry_at > now else None),
    )


def _of_reservation(
    reservation: Reservation, why: Why | None, standing: Standing, booked: bool
) -> crds.ReservationStatus:
    nodes, replicas = reservation.held_nodes(), reservation.spec.replicas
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
    message += standing.sentence
    if booked:
        standing = Standing(estimated_start=_time(reservation.start))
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
        position=standing.position,
        estimated_start=standing.estimated_start,
        start_unknown=standing.start_unknown,
        reserved=reserved,
        claimed=claimed,
        nodes=tuple(crds.NodeCount(*entry) for entry in sorted(nodes.items())[:_MOST_NODES]),
        requeued_at=_time(reservation.since if reservation.since > reservation.created else None),
        available_at=_time(reservation.available_at),
        expires_at=_time(reservation.expires_at),
    )


def _deadline(gang: Gang, timeout: float) -> str:
    return f"{gang.spec.on_timeout} applies at {_time((gang.stalled_since or 0) + timeout)}"


def _admitted(group: Group, admitted: bool, why: Why | None, message: str) -> Condition:
    reason = "Admitted" if admitted else why.reason.value if why else "WaitingForTurn"
    generation = group.metadata.generation
    return Condition("Admitted", str(admitted), reason, message, observed_generation=generation)


def _time(moment: float | None) -> str | None:
    return None if moment is None or moment == math.inf else format_time(moment)
