"""What becomes of a gang that stays incomplete, infeasible or half bound for too long."""

import math
from typing import TYPE_CHECKING

from muster.api.crds import PodGroupStatus
from muster.api.duration import format_duration, format_time, parse_time
from muster.api.names import Reason
from muster.engine.decisions import Evict, Fail, Notice
from muster.engine.pod import Pod, Stage, Why
from muster.engine.roster import Roster

if TYPE_CHECKING:
    from muster.engine.gang import Gang

_EVICT_AGAIN = 10.0


class Patience:
    def __init__(self, gang: "Gang") -> None:
        self._gang = gang
        self.timeout = math.inf
        self.stalled_since: float | None = None
        self.released = False
        self.failed = ""
        self.evict_after = 0.0
        self.rolling_back = False
        self._restarted = False
        # A back-off for being incomplete or infeasible ends as soon as its cause does.
        self._excusable = False

    def restore(self, status: PodGroupStatus) -> None:
        self.stalled_since = parse_time(status.stalled_since) if status.stalled_since else None
        self.released = status.released
        self.rolling_back = self._restarted = status.rolling_back
        self._excusable = not status.rolling_back
        self.failed = status.message or "it failed" if status.phase == "Failed" else ""

    def may_ask(self, roster: Roster) -> bool:
        """For a gang that is not admitted. Its `why` is set if it is incomplete or infeasible."""
        gang, stall = self._gang, self._gang.why
        if self._excusable and stall is None:
            gang.retry_at, self._excusable = 0.0, False
        if gang.backing_off():
            if stall:
                gang.why = Why(
                    stall.reason, f"{stall.message}. It timed out, and is {self._pause()}"
                )
            self.finish_rollback(roster)
            return False
        if self._restarted:
            self.finish_rollback(roster)
        unconfirmed = (pod.evicted and pod.deadline is None for pod in gang.members)
        self.rolling_back, self._restarted = self.rolling_back and any(unconfirmed), False
        if stall is None or not roster.live:
            self._stall(False)
        elif self._stall(True):
            self._act(roster, stall)
        return stall is None

    def finish_rollback(self, roster: Roster) -> None:
        if self.rolling_back or self.failed:
            message = self.failed or self._gang.setback.message
            preempted = not self._gang.attempts  # a timeout would have counted one
            self._evict(roster, message, everyone=bool(self.failed) or preempted)

    def preempt(self, message: str) -> None:
        """Its minimum is about to be evicted; the record lets a restarted operator finish that."""
        self._gang.notice("Preempted", message, warning=True)
        self._gang.attempts, self.rolling_back = 0, True
        self._gang.reset()

    def watch_start(self, roster: Roster) -> None:
        """For a gang of which some members are lifted, and whose minimum is not yet bound."""
        gang = self._gang
        if not self._stall(True):
            return
        unbound = [pod for pod in roster.live if pod.charge and not pod.node_name]
        absent = {role for role in roster.minimum if roster.vacancies(role) > 0}
        if gang.opened and not unbound and absent <= roster.stated:
            unclaimed = len(gang.places) + gang.owed
            gang.notice("RoomReleased", f"{unclaimed} places were not claimed in time")
            gang.start()
            return
        bound = sum(bool(pod.node_name) for pod in roster.live)
        message = f"only {bound} of {gang.spec.minimum} pods were bound"
        if unbound and unbound[0].unschedulable:
            message += f" (pod {unbound[0].name}: {unbound[0].unschedulable})"
        self._act(roster, Why(Reason.WAITING_FOR_NODES, message))

    def keep_failing(self, roster: Roster) -> None:
        """Pods that come after the failure fail too, in rounds that grow ever rarer."""
        gang = self._gang
        gang.why = Why(Reason.WAITING_FOR_MEMBERS, self.failed)
        self.finish_rollback(roster)
        gated = [pod for pod in roster.live if pod.stage is Stage.WAITING and pod.gated]
        if gated and gang.is_due(gang.retry_at):
            for pod in gated:
                pod.evicted = True
                gang.world.decisions.append(Fail(pod, self.failed))
            gang.back_off(gang.why)

    def why_failing(self) -> Why:
        message = f"{self.failed}. It is {self._pause()}; then this pod fails too"
        return Why(Reason.WAITING_FOR_MEMBERS, message)

    def eviction_refused(self) -> None:
        self.evict_after = self._gang.world.clock.now + _EVICT_AGAIN

    def _pause(self) -> str:
        gang = self._gang
        return f"backing off until {format_time(gang.retry_at)} after attempt {gang.attempts}"

    def _stall(self, stalled: bool) -> bool:
        """Start or stop the clock, and say whether it has run out."""
        gang = self._gang
        if not stalled:
            self.stalled_since = None
            return False
        if self.stalled_since is None:
            self.stalled_since = gang.world.clock.now
        return gang.is_due(self.stalled_since + self.timeout)

    def _act(self, roster: Roster, cause: Why) -> None:
        gang, action = self._gang, self._gang.spec.on_timeout
        message = f"timed out after {format_duration(self.timeout)}: {cause.message}"
        gang.notice("TimedOut", f"{message}. onTimeout is {action}", warning=True)
        self._excusable = gang.admitted_at is None
        self.rolling_back = not self._excusable and action == "Requeue"
        gang.reset()
        if action == "Release":
            self.released = True
        elif action == "Fail":
            self.failed = f"PodGroup {gang.ref.name} failed: it {message}"
            gang.retry_at = 0.0
        else:
            gang.back_off(Why(cause.reason, message))
            for pod in roster.staged(Stage.LIFTED):
                if pod.owner is None and self.rolling_back:
                    self._report_left_running(pod)

    def _report_left_running(self, pod: Pod) -> None:
        gang = self._gang
        message = (
            f"pod {pod.name} is not evicted with the rest of gang {gang.ref.name}, because no "
            "controller would create it again; delete it to free its room"
        )
        gang.notice("NotEvicted", message, warning=True)
        gang.world.decisions.append(Notice(pod, "NotEvicted", message, warning=True))

    def _evict(self, roster: Roster, message: str, everyone: bool) -> None:
        gang = self._gang
        pods = [pod for pod in roster.staged(Stage.LIFTED) if everyone or pod.owner]
        if pods and gang.is_due(self.evict_after):
            for pod in pods:
                pod.evicted = True
                gang.world.ledger.note_leaving(pod)
                gang.world.decisions.append(Evict(pod, f"gang {gang.ref.name}: {message}"))
