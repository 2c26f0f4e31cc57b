"""The queue tree with what each level uses and waits for, implicit queues included."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from muster.api import crds, names, objects
from muster.api.quantity import Resources, parse_resources
from muster.api.resource_names import by_flavor, flavored, is_class_resource, is_device
from muster.cli.charges import Charges
from muster.cli.membership import Membership, is_gated, is_placeholder, refusal_in, state_of
from muster.cli.snapshot import Snapshot
from muster.engine.model.queues import Queue
from muster.engine.model.rights import borrowed
from muster.engine.model.unknown_resources import unknown_resources

ALL_PAUSED = "every queue is paused, until `muster resume --all`"
UNREPORTED = "NotReported"  # the operator has written no reason on the pod yet


class Budget(msgspec.Struct, rename="camel"):
    """A queue's own, with what the operator reports of it."""

    period: str
    hours: dict[str, str]
    when_spent: str
    spent_percent: dict[str, int]
    renews_at: str
    state: str  # BudgetLow, BudgetSpent or empty

    def __str__(self) -> str:
        parts = (
            f"{f'{self.spent_percent[name]}%' if name in self.spent_percent else '?'} "
            f"of {hours} {name} hours"
            for name, hours in self.hours.items()
        )
        renewal = self.renews_at and f"; it renews at {self.renews_at}"
        return f"{' and '.join(parts)} spent in this {self.period.lower()}{renewal}"


@dataclass
class QueueUsage:
    """Amounts and counts include descendants. CPU is in millicores. Some names are `Flavored`."""

    name: str
    parent: str
    depth: int
    # Missing: it is named, but there is no such Queue. Unknown: the caller may not list Queues.
    source: Literal["Queue", "Implicit", "Missing", "Unknown"]
    state: Literal["Ready", "Paused", "Invalid", "Unknown"]
    problem: str
    ordering: str
    weight: float
    guaranteed: Resources
    max: Resources
    warning: str = ""  # about a limit that has no effect
    may_use: tuple[str, ...] = ()  # the Flavors that it lists
    flavor_warning: str = ""  # about those of them that do not exist
    used: Counter[str] = field(default_factory=Counter)
    running: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # pods, by reason
    partial: bool = False  # only the caller's namespace is counted
    all_paused: bool = False  # by `muster pause`
    draining: Literal["", "Draining", "Drained"] = ""
    draining_since: str | None = None
    budget: Budget | None = None
    reported_borrowed: Resources | None = None  # if `used` is the operator's figure

    @property
    def borrowed(self) -> Resources:
        if self.reported_borrowed is not None:
            return self.reported_borrowed
        return borrowed(self.used, self.guaranteed)

    @property
    def flavors(self) -> list[str]:
        """Those that it lists, in its order, and then any others that it uses."""
        return list(dict.fromkeys((*self.may_use, *sorted(by_flavor(+self.used)))))

    @property
    def warnings(self) -> str:
        return "; ".join(filter(None, (self.warning, self.flavor_warning)))

    @property
    def marks(self) -> list[str]:
        """What holds its work back, or soon will, besides its `state`."""
        return list(filter(None, (self.draining, self.budget.state if self.budget else "")))

    @property
    def devices(self) -> set[str]:
        """Those in use. They are too dear to leave out of view for want of a limit."""
        return {name for name in +self.used if is_device(name)}


def queue_usage(snapshot: Snapshot, membership: Membership | None = None) -> list[QueueUsage]:
    """Each queue comes before its children, and siblings are in order of name."""
    membership = membership or Membership(snapshot)
    tree = membership.tree
    own: dict[Queue, list[objects.Pod]] = {}
    for pod in membership.managed_pods():
        if state_of(pod) not in ("Succeeded", "Failed"):
            own.setdefault(tree.named(membership.queue_of(pod)), []).append(pod)
    charges = Charges(snapshot, (p for pods in own.values() for p in pods if _is_charged(p)))
    capacity = charges.engine.queries.capacity if charges.engine else snapshot.capacity
    if charges.engine:
        tree.set_twins(charges.engine.queues.twins)
        while tree.to_reread:
            tree.reread(tree.named(tree.to_reread.pop()))
    for name, namespace in membership.namespaces.items():
        if namespace.managed and snapshot.only_namespace in ("", name):
            tree.named(namespace.queue)
    rows: dict[Queue, QueueUsage] = {}
    pending = _children(tree.root)
    while pending:
        queue = pending.pop()
        rows[queue] = _row(queue, snapshot, membership, capacity)
        pending += _children(queue)
    for queue, pods in own.items():
        used, running, waiting = _count(pods, charges)
        for row in (rows[level] for level in queue.path):
            row.used += used
            row.running += running
            row.waiting += waiting
    for row in rows.values():
        if view := snapshot.queues.get(row.name):
            _take_status(row, view.status, charges.exact)
    return list(rows.values())


def _take_status(row: QueueUsage, status: crds.QueueStatus, exact: bool) -> None:
    """The operator has counted the pods, nodes and claims that this caller cannot see."""
    needs_fleet = bool(status.flavors) or any(map(is_class_resource, status.used))
    if row.partial or (needs_fleet and not exact):
        row.used = Counter(parse_resources(status.used))
        row.reported_borrowed = parse_resources(status.borrowed).copy()
        for entry in status.flavors:
            for amounts, part in ((row.used, entry.used), (row.reported_borrowed, entry.borrowed)):
                for name, amount in parse_resources(part).items():
                    amounts[flavored(name, entry.name)] = amount
    if row.partial:
        row.running, row.partial = status.running_pods, False
        row.waiting = Counter({entry.reason: entry.pods for entry in status.waiting})


def _children(queue: Queue) -> list[Queue]:
    return [queue.children[name] for name in sorted(queue.children, reverse=True)]


def _row(
    queue: Queue, snapshot: Snapshot, membership: Membership, capacity: Resources
) -> QueueUsage:
    policy, problem = queue.policy, membership.tree.problem(queue)
    row = QueueUsage(
        name=queue.name,
        parent=queue.parent.name if queue.parent else "",
        depth=len(queue.path) - 1,
        source="Queue" if queue.defined else "Implicit",
        state="Invalid" if problem else "Paused" if queue.paused_by or snapshot.paused else "Ready",
        problem=problem,
        ordering=policy.ordering,
        weight=policy.weight,
        guaranteed=policy.guaranteed,
        max=policy.max,
        may_use=policy.flavors or (),
        partial=bool(snapshot.only_namespace),
        all_paused=bool(snapshot.paused),
    )
    if view := snapshot.queues.get(queue.name):
        remarks = (c for c in view.status.conditions if c.type == names.UNKNOWN_RESOURCE)
        row.warning = next((condition.message for condition in remarks), "")
    else:  # its limits come from queueDefaults or its namespace, and it has no status
        row.warning = unknown_resources(queue, capacity)
    _add_draining_and_budget(row, queue, snapshot)
    row.flavor_warning = _unknown_flavors(row, snapshot)
    if "queues" in snapshot.denied:
        row.source = row.state = "Unknown"
    elif not (
        queue.defined or queue.name in snapshot.namespaces or "namespaces" in snapshot.denied
    ):
        row.source, row.state = "Missing", "Invalid"
        row.problem, row.guaranteed, row.max = f"queue {queue.name} does not exist", {}, {}
        row.warning, row.flavor_warning, row.may_use = "", "", ()
    return row


def _add_draining_and_budget(row: QueueUsage, queue: Queue, snapshot: Snapshot) -> None:
    defaults = snapshot.installation.settings.queue_defaults
    own, *above = (snapshot.queues.get(level.name) or crds.Queue() for level in queue.path)
    for view in (own, *above):
        if defaults.draining if view.spec.draining is None else view.spec.draining:
            row.draining = "Drained" if names.DRAINED in _holding(view) else "Draining"
            row.draining_since = view.status.draining_since
            break
    if budget := own.spec.budget or defaults.budget:
        holding, status = _holding(own), own.status.budget or crds.BudgetStatus()
        state = next((c for c in (names.BUDGET_SPENT, names.BUDGET_LOW) if c in holding), "")
        hours = {name: str(amount) for name, amount in budget.hours.items()}
        row.budget = Budget(
            budget.period, hours, budget.when_spent, status.spent_percent, status.renews_at, state
        )


def _holding(view: crds.Queue) -> set[str]:
    return {condition.type for condition in view.status.conditions if condition.status == "True"}


def _unknown_flavors(row: QueueUsage, snapshot: Snapshot) -> str:
    if "flavors" in snapshot.denied:
        view = snapshot.queues.get(row.name)
        remarks = (
            (c for c in view.status.conditions if c.type == names.UNKNOWN_FLAVOR) if view else ()
        )
        return next((f"queue {row.name}: {condition.message}" for condition in remarks), "")
    unknown = ", ".join(name for name in row.may_use if name not in snapshot.flavors)
    return unknown and f"queue {row.name}: no Flavor is named {unknown}"


def _is_charged(pod: objects.Pod) -> bool:
    return not pod.spec.scheduling_gates


def _count(pods: list[objects.Pod], charges: Charges) -> tuple[Counter[str], int, Counter[str]]:
    used, running, waiting = Counter[str](), 0, Counter[str]()
    for pod in pods:
        if is_gated(pod):
            reported = refusal_in(pod.status.conditions, names.ADMITTED_CONDITION)
            waiting[reported.reason if reported else UNREPORTED] += 1
        elif _is_charged(pod):
            used.update(charges.of(pod))
            running += not is_placeholder(pod)
    return used, running, waiting
