"""The engine's one entrance: tell it facts, step it with the time, and carry out its decisions."""

from collections.abc import Callable

from muster.engine.admission.admission import Admission
from muster.engine.explain.census import Census
from muster.engine.explain.estimates import Estimates
from muster.engine.explain.explainer import Explainer
from muster.engine.explain.group_status import GroupStatuses
from muster.engine.facts import Facts
from muster.engine.groups.losses import Losses
from muster.engine.groups.quota_line import QuotaLine
from muster.engine.groups.reconciler import Reconciler
from muster.engine.intake import Intake
from muster.engine.launch.fences import Fences
from muster.engine.launch.launcher import Launcher
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Decision, MarkRunning
from muster.engine.model.group import Group
from muster.engine.model.queues import Queue
from muster.engine.model.settings import Settings
from muster.engine.model.time_slice import TimeSlice
from muster.engine.outcomes import Outcomes
from muster.engine.parts import Parts
from muster.engine.preemption.preemptor import Preemptor
from muster.engine.preemption.rollouts import Rollouts
from muster.engine.queries import Queries
from muster.engine.state.agenda import Agenda
from muster.engine.state.controls import Controls
from muster.engine.state.device_claims import DeviceClaims
from muster.engine.state.faults import Faults
from muster.engine.state.ledger import Ledger
from muster.engine.state.meter import Meter
from muster.engine.state.outbox import Outbox
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.state.spending import Spending
from muster.engine.waiting.asks import Asks


class Engine:
    def __init__(self, settings: Settings) -> None:
        parts = self.parts = Parts(settings)
        facts, outcomes = parts[Facts], parts[Outcomes]
        # `tell` takes a kind, an object's key, and its view or None if it is gone; in any order.
        self.tell, self.set_namespace_queue = facts.tell, facts.set_namespace_queue
        self.confirm, self.refuse = outcomes.confirm, outcomes.refuse
        self.is_wanted, self.set_admitted = outcomes.is_wanted, facts.set_admitted
        self.queries, self.status_of = parts[Queries], parts[GroupStatuses].of
        self.quota_line, self.usage = parts[QuotaLine], parts[Meter]
        # For the operator's reports to read.
        self.pods, self.groups, self.queues = facts.pods.by_key, facts.groups, facts.queues
        self.namespaces, self.priority_classes = facts.namespaces, facts.templates.priority_classes
        self._restarted = True
        self._reviewing = self._admitting = TimeSlice()

    def step(self, now: float, new_slice: Callable[[], TimeSlice] = TimeSlice) -> list[Decision]:
        """Act on everything told so far, unless a slice ends first: see `is_unfinished`."""
        self._reviewing, self._admitting = new_slice(), new_slice()
        self._catch_up(now)
        phases = (self._take_in_pods, self._step_groups, self._admit, self._preempt, self._launch)
        for _ in self.parts[Faults].rounds("a step"):
            # A phase returns True if it has left work for an earlier one.
            if not any(phase() for phase in phases):
                break
        return self._take_decisions()

    def _catch_up(self, now: float) -> None:
        self.parts[Explainer].forget()
        self.parts[Clock].advance(now)
        self.parts[Facts].spread_changes()

    def _take_in_pods(self) -> bool:
        self.parts[Intake].run()
        self.parts[Spending].review()
        self.parts[Facts].spread_changes()
        return bool(self.parts[Agenda].pods)

    def _step_groups(self) -> bool:
        agenda = self.parts[Agenda]
        return bool(agenda.groups or agenda.reviews) and self.parts[Reconciler].run(self._reviewing)

    def _admit(self) -> bool:
        if self._restarted:  # room that victims have left belongs to their preemptor
            self._restarted = False
            self.parts[Preemptor].run(restarted=True)
        self.parts[Losses].run()
        self.parts[Admission].run(self._admitting)
        return bool(self.parts[Agenda].groups)

    def _preempt(self) -> bool:
        admission = self.parts[Admission]
        if admission.postpones_preemption:
            return False
        return self.parts[Preemptor].run() or admission.is_due

    def _launch(self) -> bool:
        self.parts[Launcher].advance()
        self.parts[Fences].tend()
        self.parts[Preemptor].evictor.start()
        if not self.parts[Admission].is_unfinished:
            self.parts[Rollouts].run()
        self.parts[Spending].review()
        return bool(self.parts[Agenda])

    def _take_decisions(self) -> list[Decision]:
        outbox, unmarked = self.parts[Outbox], self.parts[Ledger].applications.unmarked
        decisions = [*outbox, *(MarkRunning(pod.ref) for pod in unmarked)]
        outbox.clear()
        unmarked.clear()
        return decisions

    def file_early(self, now: float) -> None:
        """Before the first step: put the lone pods told so far in line, and decide nothing."""
        self._catch_up(now)
        self.parts[Intake].file_lone_pods()

    @property
    def is_unfinished(self) -> bool:
        """Whether the last step has left work for the next."""
        return bool(self.parts[Agenda].reviews) or self.parts[Admission].is_unfinished

    def awaits_review(self, group: Group) -> bool:
        return self.parts[Agenda].reviews.has(group.ref.namespace, group)

    @property
    def next_alarm(self) -> float:
        """When to step again if no fact arrives."""
        return self.parts[Clock].next_alarm

    def census(self) -> Census:
        census = self.blank_census()
        for _ in census.count():
            pass
        return census

    def blank_census(self) -> Census:
        parts = self.parts
        return Census(
            parts[QueueChoices], parts[Ledger], parts[Explainer], self.queries.why, parts[Controls]
        )

    def recount(self) -> list[str]:
        """Call right after a step. Correct every total that has drifted, and name it."""
        pods = (*self.pods.values(), *self.parts[Fences].loose.stand_ins.values())
        return self.parts[Ledger].recount(pods, self.queues.by_name.values())

    def prune(self) -> None:
        """Forget the queues, names and selectors that are no longer in use."""
        parts = self.parts

        def in_use(queue: Queue) -> bool:
            return bool(parts[Ledger].charged_to(queue) or parts[QueueChoices].naming(queue))

        parts[DeviceClaims].prune()
        parts[Ledger].pasts.prune()
        self.queues.forget_parents(lambda queue: bool(queue.used))
        for queue in self.queues.prune(in_use):
            parts[Asks].backlog.forget(queue)
            parts[Estimates].forget(queue)
