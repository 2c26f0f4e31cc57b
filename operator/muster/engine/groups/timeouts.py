"""What becomes of a gang that stays incomplete, infeasible, in part or unstarted for too long."""

from msgspec import Struct

from muster.api.duration import format_duration
from muster.api.names import Reason, Why
from muster.engine.groups.holdings import Holdings, describe_pause
from muster.engine.groups.roster import Roster
from muster.engine.groups.runs import Runs
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict, Fail
from muster.engine.model.group import Gang, State
from muster.engine.model.pod import Pod, Stage
from muster.engine.state.agenda import Agenda
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox

_EVICT_AGAIN = 10.0
_STATES = {"Requeue": State.WAITING, "Release": State.RELEASED, "Fail": State.FAILED}


class Timeouts(Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    ledger: Ledger
    holdings: Holdings
    runs: Runs

    def may_ask(self, gang: Gang, roster: Roster) -> bool:
        """For a gang that is not admitted. Its `why` is set if it is incomplete or infeasible."""
        stall = gang.why
        if gang.excusable and stall is None:
            gang.retry_at, gang.excusable = 0.0, False
        if self.holdings.is_backing_off(gang):
            if stall:
                message = f"{stall.message}. It timed out, and is {describe_pause(gang)}"
                gang.why = Why(stall.reason, message)
            self.finish_rollback(gang, roster)
            return False
        if gang.rollback_restored:
            self.finish_rollback(gang, roster)
        # Members whose eviction was refused hold room in vain, even while the rest only queue.
        survivors = [p for p in roster.staged(Stage.LIFTED) if p.owner and p.admitted_queue]
        unconfirmed = any(pod.evicted and pod.deadline is None for pod in gang.members)
        gang.rolling_back &= unconfirmed or bool(survivors)
        gang.rollback_restored = False
        in_part = bool(survivors and (gang.runs or gang.rolling_back) and roster.lost)
        if not (in_part or (stall and roster.live)):
            gang.stalled_since = None
        elif self._has_run_out(gang, gang.timeout):
            self._act(gang, roster, stall or _in_part(gang, roster), gang.timeout, in_part)
            return False
        return stall is None

    def finish_rollback(self, gang: Gang, roster: Roster) -> None:
        if not (gang.rolling_back or gang.failed):
            return
        everyone = gang.failed or not gang.attempts  # preempted: a timeout would have counted one
        pods = [pod for pod in roster.staged(Stage.LIFTED) if everyone or pod.owner]
        message = f"gang {gang.ref.name}: {gang.failed or gang.setback.message}"
        for pod in pods if pods and self.agenda.is_due(gang, gang.evict_after) else ():
            pod.evicted = True
            self.ledger.note_leaving(pod)
            self.outbox.append(Evict(pod.ref, pod.admitted_queue, message))

    def watch_start(self, gang: Gang, roster: Roster) -> None:
        """For a gang of which some members are lifted, and whose minimum is not yet bound."""
        if not self._has_run_out(gang, gang.timeout):
            return
        unbound = any(pod.charge and not pod.node_name for pod in roster.live)
        absent = {role for role in roster.minimum if roster.vacancies(role) > 0}
        if gang.opened and not unbound and absent <= roster.stated:
            unclaimed = len(gang.places) + gang.owed
            self.outbox.notice(gang, "RoomReleased", f"{unclaimed} places were not claimed in time")
            self.runs.start(gang)
        else:
            self._act(gang, roster, _in_part(gang, roster), gang.timeout)

    def watch_run(self, gang: Gang, roster: Roster) -> None:
        if gang.state is State.REPAIRING and self._has_run_out(gang, gang.timeout):
            self._act(gang, roster, _in_part(gang, roster), gang.timeout)
        elif gang.state is State.BOUND and self._has_run_out(gang, gang.ready_timeout):
            late = roster.unstarted
            message = f"{len(late)} pods were bound and did not start, such as {late[0].name}"
            self._act(gang, roster, Why(Reason.WAITING_FOR_MEMBERS, message), gang.ready_timeout)
        elif gang.state is State.RUNNING:
            gang.stalled_since = None

    def keep_failing(self, gang: Gang, roster: Roster) -> None:
        """Pods that come after the failure fail too, in rounds that grow ever rarer."""
        gang.why = Why(Reason.WAITING_FOR_MEMBERS, gang.failed)
        self.finish_rollback(gang, roster)
        gated = [pod for pod in roster.live if pod.stage is Stage.WAITING and pod.gated]
        if gated and self.agenda.is_due(gang, gang.retry_at):
            for pod in gated:
                pod.evicted = True
                self.outbox.append(Fail(pod.ref, gang.failed))
            self.holdings.back_off(gang, gang.why)

    def eviction_refused(self, gang: Gang, pod: Pod, message: str) -> None:
        gang.evict_after = self.clock.now + _EVICT_AGAIN
        self.outbox.warn(gang, "EvictionRefused", f"pod {pod.name}: {message}")

    def _has_run_out(self, gang: Gang, timeout: float) -> bool:
        """Start the clock, unless it runs already."""
        if gang.stalled_since is None:
            gang.stalled_since = self.clock.now
        return self.agenda.is_due(gang, gang.stalled_since + timeout)

    def _act(
        self, gang: Gang, roster: Roster, stall: Why, after: float, in_part: bool = True
    ) -> None:
        action = gang.spec.on_timeout
        message = f"timed out after {format_duration(after)}: {stall.message}"
        self.outbox.warn(gang, "TimedOut", f"{message}. onTimeout is {action}")
        gang.excusable, gang.rolling_back = not in_part, in_part and action == "Requeue"
        self.runs.reset(gang, _STATES[action])
        if action == "Fail":
            gang.failed, gang.retry_at = f"PodGroup {gang.ref.name} failed: it {message}", 0.0
        elif action == "Requeue":
            self.holdings.back_off(gang, Why(stall.reason, message))
        for pod in roster.staged(Stage.LIFTED) if gang.rolling_back else ():
            for subject in (gang, pod) if pod.owner is None else ():
                message = (
                    f"pod {pod.name} is not evicted with the rest of gang {gang.ref.name}, because "
                    "no controller would create it again; delete it to free its room"
                )
                self.outbox.warn(subject, "NotEvicted", message)


def _in_part(gang: Gang, roster: Roster) -> Why:
    bound = sum(bool(pod.node_name) for pod in roster.live)
    message = f"only {bound} of {gang.minimum.total()} pods were bound"
    unbound = next((pod for pod in roster.live if pod.charge and not pod.node_name), None)
    if unbound and unbound.unschedulable:
        message += f" (pod {unbound.name}: {unbound.unschedulable})"
    return Why(Reason.WAITING_FOR_NODES, message)
