"""What becomes of a gang that stays incomplete, infeasible or half bound for too long."""

from msgspec import Struct

from muster.api.duration import format_duration
from muster.api.names import Reason, Why
from muster.engine.groups.holdings import Holdings, describe_pause
from muster.engine.groups.roster import Roster
from muster.engine.groups.runs import Runs
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict, Fail
from muster.engine.model.group import Gang
from muster.engine.model.pod import Pod, Stage
from muster.engine.state.agenda import Agenda
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox

_EVICT_AGAIN = 10.0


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
        unconfirmed = (pod.evicted and pod.deadline is None for pod in gang.members)
        gang.rolling_back, gang.rollback_restored = gang.rolling_back and any(unconfirmed), False
        if stall is None or not roster.live:
            gang.stalled_since = None
        elif self._has_run_out(gang):
            self._act(gang, roster, stall)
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
        if not self._has_run_out(gang):
            return
        unbound = [pod for pod in roster.live if pod.charge and not pod.node_name]
        absent = {role for role in roster.minimum if roster.vacancies(role) > 0}
        if gang.opened and not unbound and absent <= roster.stated:
            unclaimed = len(gang.places) + gang.owed
            self.outbox.notice(gang, "RoomReleased", f"{unclaimed} places were not claimed in time")
            self.runs.start(gang)
            return
        bound = sum(bool(pod.node_name) for pod in roster.live)
        message = f"only {bound} of {gang.spec.minimum} pods were bound"
        if unbound and unbound[0].unschedulable:
            message += f" (pod {unbound[0].name}: {unbound[0].unschedulable})"
        self._act(gang, roster, Why(Reason.WAITING_FOR_NODES, message))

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

    def _has_run_out(self, gang: Gang) -> bool:
        """Start the clock, unless it runs already."""
        if gang.stalled_since is None:
            gang.stalled_since = self.clock.now
        return self.agenda.is_due(gang, gang.stalled_since + gang.timeout)

    def _act(self, gang: Gang, roster: Roster, stall: Why) -> None:
        action = gang.spec.on_timeout
        message = f"timed out after {format_duration(gang.timeout)}: {stall.message}"
        self.outbox.warn(gang, "TimedOut", f"{message}. onTimeout is {action}")
        gang.excusable = gang.admitted_at is None
        gang.rolling_back = not gang.excusable and action == "Requeue"
        self.runs.reset(gang)
        if action == "Release":
            gang.released = True
        elif action == "Fail":
            gang.failed, gang.retry_at = f"PodGroup {gang.ref.name} failed: it {message}", 0.0
        else:
            self.holdings.back_off(gang, Why(stall.reason, message))
        for pod in roster.staged(Stage.LIFTED) if gang.rolling_back else ():
            for subject in (gang, pod) if pod.owner is None else ():
                message = (
                    f"pod {pod.name} is not evicted with the rest of gang {gang.ref.name}, because "
                    "no controller would create it again; delete it to free its room"
                )
                self.outbox.warn(subject, "NotEvicted", message)
