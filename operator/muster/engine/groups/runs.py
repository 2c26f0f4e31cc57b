"""A gang's state machine. Each run starts whole, whatever ended the last."""

import math

from msgspec import Struct

from muster.api import crds
from muster.api.duration import parse_time, read_time
from muster.engine.groups.holdings import Holdings
from muster.engine.groups.roster import Roster
from muster.engine.groups.sizing import Sizing
from muster.engine.model.clock import Clock
from muster.engine.model.group import Gang, State
from muster.engine.model.pod import Stage
from muster.engine.state.agenda import Agenda
from muster.engine.state.outbox import Outbox
from muster.engine.waiting.asks import Asks

_TIMED_OUT = {State.WAITING, State.RELEASED, State.FAILED}  # by onTimeout; a preemption waits too
_IN_A_RUN = {State.BOUND, State.RUNNING, State.REPAIRING}
# docs/reference/gangs.md draws this.
TRANSITIONS = {
    State.WAITING: {State.ADMITTED, *_TIMED_OUT},
    State.ADMITTED: {State.BOUND, State.RUNNING, *_TIMED_OUT},
    **{state: {*_IN_A_RUN, State.ENDED, *_TIMED_OUT} for state in _IN_A_RUN},
    State.RELEASED: {State.ENDED},
    State.ENDED: {State.WAITING},
    State.FAILED: set(),
}


class Runs(Struct):
    """A change that a restart could not work out again from the pods is recorded at once."""

    clock: Clock
    agenda: Agenda
    outbox: Outbox
    asks: Asks
    holdings: Holdings
    sizing: Sizing

    def admit(self, gang: Gang, where: str) -> None:
        _move(gang, State.ADMITTED)
        gang.admitted_at, gang.ran_for = self.clock.now, set()
        gang.had_its_turn = gang.rolling_back = False
        self._record(gang)
        self.outbox.notice(gang, "Admitted", f"holding {where}")

    def has_opened(self, gang: Gang) -> bool:
        since = (gang.admitted_at or 0) - 1  # stored times have whole seconds
        lifted = (pod for pod in gang.members if pod.stage is Stage.LIFTED)
        gang.opened = gang.opened or any(pod.admitted_at >= since for pod in lifted)
        return gang.opened

    def start(self, gang: Gang) -> None:
        """Its minimum is bound, or what it lacks has been given up."""
        _move(gang, State.BOUND if gang.ready_timeout < math.inf else State.RUNNING)
        gang.started_at, gang.retry_at, gang.owed = self.clock.now, 0.0, 0
        gang.runs += 1
        gang.attempts = gang.attempts if gang.state is State.BOUND else 0
        self.asks.withdraw(gang)
        self.holdings.release(place for place in gang.places if place.kept_until == math.inf)
        self._record(gang)

    def follow(self, gang: Gang, roster: Roster) -> None:
        """Make the changes that follow from its members alone."""
        if gang.state.has_started and self._is_over(gang, roster):
            _move(gang, State.ENDED)
            self.holdings.dissolve(gang)
        elif gang.state in _IN_A_RUN:
            waits = gang.ready_timeout < math.inf and roster.unstarted
            state = State.REPAIRING if roster.lost else State.BOUND if waits else State.RUNNING
            if state is not gang.state:
                gang.attempts = 0 if state is State.RUNNING else gang.attempts
                _move(gang, state)
        if gang.state is not State.ENDED:
            gang.ran_for.update(pod.owner_uid for pod in roster.staged(Stage.LIFTED))

    def begin_next(self, gang: Gang, roster: Roster) -> None:
        """Members that succeeded count on only if their controller is retrying the rest."""
        owners = {pod.owner_uid for pod in roster.live}
        if gang.done.total() >= gang.minimum.total() or "" in owners or not owners <= gang.ran_for:
            gang.done.clear()
        self.sizing.forget_successes(gang, roster)
        gang.controllers, gang.had_its_turn = owners - {""}, False
        gang.attempts, gang.retry_at = 0, 0.0
        self.reset(gang)

    def reset(self, gang: Gang, state: State = State.WAITING) -> None:
        """Hold nothing, and stop being admitted."""
        _move(gang, state)
        self.holdings.dissolve(gang)
        gang.admitted_at = gang.started_at = None
        gang.opened, gang.owed = False, 0
        self._record(gang)

    def preempt(self, gang: Gang, message: str) -> None:
        """Its minimum is about to be evicted; the record lets a restarted operator finish that."""
        if gang.state is not State.ENDED:
            self.outbox.warn(gang, "Preempted", message)
            gang.attempts, gang.rolling_back = 0, True
            self.reset(gang)

    def _is_over(self, gang: Gang, roster: Roster) -> bool:
        if any(roster.admitted.values()) or (gang.released and roster.live):
            return False
        # The last few members of a run that has done its work could never make up another.
        worked = all(gang.done[role] >= least for role, least in gang.minimum.items())
        ours = all(pod.owner_uid in gang.ran_for for pod in roster.live)
        few = 0 < len(roster.live) < gang.minimum.total()
        more_to_come = (self.sizing.size_of(roster.live) or 0) > len(roster.live)
        return more_to_come or not (worked and ours and few)

    def _record(self, gang: Gang) -> None:
        self.outbox.record(gang)
        self.agenda.touch(gang)


def _move(gang: Gang, state: State) -> None:
    if state not in TRANSITIONS[gang.state]:
        raise RuntimeError(f"{gang} cannot go from {gang.state.name} to {state.name}")
    # A restart finds every run RUNNING, with the clock of the state that it was really in.
    if not (gang.state is State.RUNNING and state in _IN_A_RUN):
        gang.stalled_since = None
    gang.state = state


def restore(gang: Gang, view: crds.PodGroup) -> None:
    """Take up what an earlier operator recorded."""
    status = view.status
    times = (status.admitted_at, status.started_at, status.stalled_since)
    gang.admitted_at, gang.started_at, gang.stalled_since = (
        parse_time(t) if t else None for t in times
    )
    gang.retry_at, gang.attempts = read_time(status.retry_at, 0.0), status.attempts
    gang.done[""], gang.runs, gang.last_queue = status.succeeded, status.runs, status.queue
    gang.user = status.user
    gang.rolling_back = gang.rollback_restored = status.rolling_back
    gang.excusable, gang.restored = not status.rolling_back, gang.admitted_at is not None
    if status.phase == "Failed":
        gang.state, gang.failed = State.FAILED, status.message or "it failed"
    elif status.phase == "Finished":
        gang.state = State.ENDED
    elif status.released:
        gang.state = State.RELEASED
    elif gang.admitted_at is not None:
        gang.state = State.ADMITTED if gang.started_at is None else State.RUNNING
    gang.runs = max(gang.runs, gang.started_at is not None)
    # Only the total is stored. If the roles' minimums have been raised, each is found by its pods.
    if not view.spec.roles:
        gang.minimum[""] = status.min_member or view.spec.min_member
    elif status.min_member in (0, view.spec.minimum):
        gang.minimum.update(view.spec.minimums)
