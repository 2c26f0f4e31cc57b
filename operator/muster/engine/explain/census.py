"""One count of all waiting and running pods, by queue and including descendants."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from muster.api import crds
from muster.api.duration import format_time
from muster.api.names import STATE_AWARE_DISABLED_TAG, UNKNOWN_FLAVOR, UNKNOWN_RESOURCE, Why
from muster.api.objects import Condition
from muster.api.quantity import Quantity, Resources, format_amount, format_resources
from muster.api.resource_names import by_flavor, stated
from muster.engine.explain.explainer import Explainer
from muster.engine.explain.time_status import budget_conditions, budget_status, drained_condition
from muster.engine.model.counts import total_of
from muster.engine.model.group import Gang
from muster.engine.model.locality import Site
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.rights import borrowed
from muster.engine.model.unknown_resources import unknown_resources
from muster.engine.state.controls import Controls
from muster.engine.state.ledger import Ledger
from muster.engine.state.queue_choices import QueueChoices

_MOST_APPLICATIONS = 20


class Census:
    def __init__(
        self,
        choices: QueueChoices,
        ledger: Ledger,
        explainer: Explainer,
        why: Callable[[str], Why | None],
        controls: Controls,
    ) -> None:
        self._controls = controls
        self._choices, self._ledger, self._explainer, self._why = choices, ledger, explainer, why
        self.running, self.stranded = Counter[Queue](), Counter[Queue]()
        self.owed_since = explainer.debts.waiting_since()
        self.waiting: dict[Queue, Counter[str]] = {}
        self.own_waiting: dict[Queue, Counter[str]] = {}
        self.examples: dict[tuple[Queue, str], str] = {}
        total, self._below = ledger.nodes.total, _promised_below(choices.tree.root)
        self._overcommitted = {
            name: f"the guarantees of all queues add up to {format_amount(name, amount)} {name}, "
            f"but the nodes have {format_amount(name, total.get(name, 0))}"
            for name, amount in self._below[choices.tree.root].items()
            if amount > total.get(name, 0)
        }

    def count(self) -> Iterator[None]:
        """Fill it in. The engine may be stepped wherever this yields."""
        for queue in list(self._choices.tree.by_name.values()):
            yield from self._count(queue)
            yield

    def status(self, name: str) -> crds.QueueStatus:
        queue = self._choices.tree.named(name)
        waiting = self.waiting.get(queue, Counter())
        entries = tuple(
            crds.Waiting(reason, self.examples[queue, reason], count)
            for reason, count in waiting.most_common()
        )
        problem = self._choices.tree.problem(queue)
        warning = self._warning(queue)
        notes = [problem or f"{self.running[queue]} pods run and {waiting.total()} wait"]
        if entries and not problem:
            notes.append(entries[0].message)
        if self.stranded[queue]:
            notes.append(f"{self.stranded[queue]} admitted pods have not been bound in time")
        if (paused := queue.paused_by) and not problem:
            own = "paused, as every queue is" if paused.policy.all_paused else "paused"
            notes.insert(0, own if paused is queue else f"paused by queue {paused.name}")
        state = "Invalid" if problem else "Paused" if paused else "Ready"
        unknown = unknown_resources(queue, self._ledger.nodes.total)
        remarks = (
            [Condition(UNKNOWN_RESOURCE, "True", UNKNOWN_RESOURCE, unknown)] if unknown else []
        )
        if missing := self._ledger.nodes.flavors.warning(queue.policy.flavors or ()):
            remarks.append(Condition(UNKNOWN_FLAVOR, "True", UNKNOWN_FLAVOR, missing))
        parts, since = self._ledger.spending.parts(queue), self._controls.draining_since(queue)
        remarks += budget_conditions(queue, parts)
        if since is not None:
            notes.insert(0, "draining")
            remarks.append(drained_condition(queue, waiting))
        above = borrowed(queue.used, queue.policy.guaranteed)
        used_in, borrowed_in = by_flavor(queue.used), by_flavor(above)
        return crds.QueueStatus(
            used=_quantities(queue.used),
            borrowed=_quantities(above),
            flavors=tuple(
                crds.FlavorUse(
                    n, _quantities(used_in.get(n, {})), _quantities(borrowed_in.get(n, {}))
                )
                for n in dict.fromkeys((*(queue.policy.flavors or ()), *sorted(used_in)))
            ),
            budget=budget_status(queue, parts),
            draining_since=None if since is None else format_time(since),
            waiting_pods=waiting.total(),
            running_pods=self.running[queue],
            waiting=entries,
            applications=self._applications(queue),
            message="; ".join(
                filter(None, (*notes, warning, *(remark.message for remark in remarks)))
            ),
            conditions=(
                Condition("Ready", str(state == "Ready"), state, problem),
                Condition(
                    "Overcommitted",
                    str(bool(warning)),
                    "GuaranteesExceedCapacity" if warning else "GuaranteesFit",
                    warning,
                ),
                *remarks,
            ),
        )

    def flavor_status(self, name: str) -> crds.FlavorStatus | None:
        nodes = self._ledger.nodes
        if (flavor := nodes.flavors.by_name.get(name)) is None:
            return None
        count, overlaps = int(nodes.on_site(Site(flavor)).sum()), nodes.overlaps(flavor)
        problem = "; ".join(
            f"{len(shared)} nodes, such as {min(shared)}, are also in Flavor {other.name}; "
            f"they count in {keeper.name}, which is older"
            for (other, keeper), shared in overlaps.items()
        )
        used = total_of(queue.used for queue in self._choices.tree.root.children.values())
        return crds.FlavorStatus(
            nodes=count,
            capacity=_quantities(by_flavor(+Counter(nodes.total)).get(name, {})),
            used=_quantities(by_flavor(used).get(name, {})),
            message=problem or (f"{count} nodes" if count else "no node has its labels"),
            conditions=(
                Condition(
                    "Ready", str(not problem), "Overlapping" if problem else "Ready", problem
                ),
            ),
        )

    def _applications(self, queue: Queue) -> tuple[crds.ApplicationStatus, ...]:
        """The newest applications of a StateAware queue, the one that is Starting first."""
        if not queue.policy.order.state_aware:
            return ()
        running = self._ledger.applications.running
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

    def _count(self, queue: Queue) -> Iterator[None]:
        charged, reasons, examples = (
            self._ledger.charged_to(queue),
            Counter[str](),
            dict[str, str](),
        )
        lifted = [p for p in charged if p.stage is Stage.LIFTED and not isinstance(p, Placeholder)]
        asks, backlog = self._explainer.asks.of, self._explainer.asks.backlog
        # A whole line of lone pods waits for one reason.
        lines = {line: len(line.asks) for line in backlog.lines(queue) if not line.has_groups}
        for line, count in lines.items():
            yield
            if line.asks and not line.has_groups and not (ask := line.head()).pods[0].gone:
                reason = self._explainer.cause(ask).reason.value
                reasons[reason] += count
                # A message costs a placement more than a reason does.
                if reason not in examples and (why := self._explainer.why(ask.subject)):
                    examples[reason] = why.message
        # A lone pod that was given a PodGroup is named both ways.
        for pod in dict.fromkeys(self._named_pods(queue)):
            yield
            counted = pod in asks and backlog.line_of.get(asks[pod]) in lines
            if not (counted or pod.gone) and (why := self._why(pod.key)):
                reasons[why.reason.value] += 1
                examples.setdefault(why.reason.value, why.message)
        self.own_waiting[queue] = reasons
        stranded = sum(pod.stranded for pod in lifted)
        for level in queue.path if lifted or reasons else (queue,):
            self.running[level] += len(lifted)
            self.stranded[level] += stranded
            self.waiting.setdefault(level, Counter()).update(reasons)
            for reason, message in examples.items():
                self.examples.setdefault((level, reason), message)

    def _named_pods(self, queue: Queue) -> Iterator[Pod]:
        for subject in self._choices.naming(queue):
            if isinstance(subject, Pod):
                yield subject
            elif not (isinstance(subject, Gang) and subject.reservation):  # which lists them
                yield from subject.members

    def _warning(self, queue: Queue) -> str:
        below = self._below.get(queue, Counter())
        for key in (key for key in queue.own_quotas if below[key.resource] > key.limit):
            name = key.resource
            promised, limit = format_amount(name, below[name]), format_amount(name, key.limit)
            return f"its children's guarantees add up to {promised} {name}, but its max is {limit}"
        return next(filter(None, map(self._overcommitted.get, +_promised(queue, below))), "")


def _quantities(amounts: Resources) -> dict[str, Quantity]:
    return dict(format_resources(stated(amounts)))


def _promised_below(root: Queue) -> dict[Queue, Counter[str]]:
    below: dict[Queue, Counter[str]] = {}
    for queue in reversed(list(root.subtree())):
        below[queue] = total_of(_promised(child, below[child]) for child in queue.children.values())
    return below


def _promised(queue: Queue, below: Counter[str]) -> Counter[str]:
    return below | Counter(queue.policy.guaranteed if queue.defined or queue.used else {})
